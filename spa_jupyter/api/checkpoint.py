"""Checkpoints, and the groups that failures form."""

from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from spa_jupyter.api.stepper import Frame, Stepper, frame_at
from spa_jupyter.debugging import replays
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.scans import fetch_and_locate
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.failures import CheckpointData, GroupData, InputRecord
from spa_jupyter.model.values import NO_RECORD
from spa_jupyter.views import static, text

if TYPE_CHECKING:
    from spa_jupyter.api.lineage import Trace


class Checkpoint:
    """One record at the moment that it failed or hit a breakpoint.

    Its values are the real ones. Only what it displays is masked.
    """

    def __init__(self, session: Session, group: Group, captured: Captured) -> None:
        self._session, self._group, self._captured = session, group, captured

    @property
    def record(self) -> Any:
        """The record as it entered the stage's user code, or `NO_RECORD`."""
        record = self._captured.record
        return NO_RECORD if record is None else self._captured.live(record)

    @property
    def row(self) -> Any:
        """A DataFrame's whole row or an aggregate's key, where that is known; else None."""
        row = self._captured.row
        return None if row is None else self._captured.live(row)

    @property
    def arguments(self) -> tuple[Any, ...]:
        """What the failing function was given."""
        return tuple(map(self._captured.live, self._captured.arguments))

    @property
    def partition(self) -> int | None:
        return self._captured.wire["partition"]

    @property
    def index(self) -> int | None:
        """The record's place in its partition, from 0."""
        return self._captured.wire["index"]

    @property
    def window(self) -> list[Any]:
        """The record and its neighbours, in order."""
        return list(map(self._captured.live, self._captured.window))

    @property
    def window_start(self) -> int:
        """The index of the window's first record."""
        return self._captured.wire["window_start"]

    @cached_property
    def frames(self) -> list[Frame]:
        """Outermost first, and none of Spark's or Spa's."""
        live = self._captured.live
        return [
            frame_at(frame.place, {name: live(value) for name, value in frame.locals.items()})
            for frame in self._captured.frames
        ]

    def fetch(self) -> Self:
        """Run a job on this partition, to fill in the records that were too large to travel."""
        fetch_and_locate.fetch(self._session, self._captured)
        return self

    def locate(self) -> InputRecord | None:
        """The record's file and line, or its position in a collection. It may run a job."""
        return fetch_and_locate.locate(self._session, self._captured)

    def replay(self) -> Stepper:
        """Run the failing function here, paused before its first line. Side effects repeat."""
        recorder = self._session.saved_replays.recorder(self._captured.id)
        return Stepper(replays.replayable(self._session, self._captured), recorder)

    def trace(self) -> "Trace":
        """A trace from this record, back to the input that it came from."""
        from spa_jupyter.api.lineage import trace_checkpoint

        return trace_checkpoint(self._session, self._captured)

    def __repr__(self) -> str:
        return text.checkpoint_headline(*self._data())

    def __str__(self) -> str:
        return text.checkpoint_text(*self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.checkpoint_bundle(*self._data())

    def _data(self) -> tuple[GroupData, CheckpointData]:
        with self._session.lock:
            group = self._group.data()
            return group, self._captured.data(group.stack)


class FailureGroup:
    """Failures of the same type at the same place in the same call stack."""

    def __init__(self, session: Session, group: Group) -> None:
        self._session, self._group = session, group

    @property
    def error_type(self) -> str:
        """The class name of the innermost cause, or Spark's error class for a JVM error."""
        return self._group.outline.wire["error_type"]

    @property
    def message(self) -> str:
        with self._session.lock:
            return (self._group.members or [self._group.outline])[0].message

    @property
    def hint(self) -> str | None:
        """What to do about it, where that is known."""
        return self._group.hint

    @property
    def count(self) -> int:
        return self._group.count

    @property
    def exact(self) -> bool:
        """Whether the whole input was seen."""
        return self._group.exact

    @property
    def checkpoints(self) -> list[Checkpoint]:
        """The first 100."""
        return checkpoints_of(self._session, self._group)

    def __repr__(self) -> str:
        return str(self).partition("\n")[0]

    def __str__(self) -> str:
        return text.group_text(self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.group_bundle(self._data())

    def _data(self) -> GroupData:
        with self._session.lock:
            return self._group.data()


def checkpoints_of(session: Session, group: Group) -> list[Checkpoint]:
    return [Checkpoint(session, group, member) for member in group.members]
