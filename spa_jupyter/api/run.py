"""What a debug block or cell leaves behind: the run, its failures, ignored records and trials."""

import os
import warnings
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from pyspark.sql import Column, DataFrame

from spa_jupyter.api.reports import RunPart, display_live
from spa_jupyter.api.stepper import Frame, Stepper, frame_at
from spa_jupyter.debugging import replays
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.open_run import record_of
from spa_jupyter.debugging.resume import fixes, resuming
from spa_jupyter.debugging.scans import fetch_and_locate, finding_all, rejects, rejects_in_spark
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, SpaWarning
from spa_jupyter.model.failures import CheckpointData, Finding, GroupData, InputRecord, Place
from spa_jupyter.model.fixing import Change, TrialData
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.options import Mode
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.spa_file import SavedRun
from spa_jupyter.model.values import NO_RECORD
from spa_jupyter.spark.previews import ShownValue
from spa_jupyter.views import static, text

if TYPE_CHECKING:
    import pandas

    from spa_jupyter.api.flow import Flow
    from spa_jupyter.api.lineage import Trace
    from spa_jupyter.api.slowness import Explanation

_COLUMNS = ["record", "row", "error_type", "message", "where", "partition", "index"]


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
    def batch(self) -> int | None:
        """In a stream, the micro-batch's id."""
        return self._captured.batch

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
        found = fetch_and_locate.locate(self._session, self._captured)
        return found and replace(found, _shown=ShownValue(self._session.decoder.masker))

    def replay(self) -> Stepper:
        """Run the failing function here, paused before its first line. Side effects repeat.

        For an error in the JVM, it is paused at the DataFrame's step that fails on the row.
        """
        recorder = self._session.saved_replays.recorder(self._captured.id)
        return Stepper(replays.for_stepper(self._session, self._captured), recorder)

    def as_test(self) -> str:
        """The source of a pytest function that calls the failing function on this record."""
        from spa_jupyter.sharing.trying_tests import tried_test

        return tried_test(self._session, self._captured.id).source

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
    def column(self) -> str | None:
        """The column that holds the bad values of a failing expression, if one does."""
        return self._group.offenders.column if self._group.offenders else None

    @property
    def values(self) -> list[tuple[Any, int]]:
        """The bad values with their counts, most frequent first, once they have been found."""
        return list(self._group.offenders.values) if self._group.offenders else []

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
        return [Checkpoint(self._session, self._group, each) for each in self._group.members]

    def __repr__(self) -> str:
        return str(self).partition("\n")[0]

    def __str__(self) -> str:
        return text.group_text(self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.group_bundle(self._data())

    def _ipython_display_(self) -> None:
        display_live(lambda: RunPart(self._session, group=self._data().id))

    def _data(self) -> GroupData:
        with self._session.lock:
            return self._group.data()


class _Changes(list[Change]):
    """It shows as the diffs."""

    def __repr__(self) -> str:
        return str(self._repr_mimebundle_()["text/plain"])

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.changes_bundle(tuple(self))


class Run:
    """All that the actions of one block or cell found. It stays usable after they end."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def failures(self) -> list[FailureGroup]:
        """Largest first. In ignore-and-debug mode, the ignored records are among them.

        This waits for a search that is under way, and starts none.
        """
        self._session.actions.wait_for_searches()
        return self._failures_so_far()

    def _failures_so_far(self) -> list[FailureGroup]:
        session = self._session
        with session.lock:
            groups = session.failures.ranked()
            if session.options.mode is Mode.IGNORE_AND_DEBUG:
                failed = session.failures.by_signature
                ignored = session.ignored.groups.ranked()
                groups += [each for each in ignored if each.outline.wire["signature"] not in failed]
            groups.sort(key=lambda group: -group.count)
        return [FailureGroup(session, group) for group in groups]

    @property
    def ignored(self) -> "Ignored":
        return Ignored(self._session)

    @property
    def hits(self) -> list[Checkpoint]:
        """The checkpoints that breakpoints and watchpoints have left so far."""
        session = self._session
        with session.lock:
            groups = session.hits.groups.by_signature.values()
            return [hit for group in groups for hit in FailureGroup(session, group).checkpoints]

    @property
    def findings(self) -> list[Finding]:
        """Trouble that failed no action, such as an error that a retry cured."""
        return self._session.findings

    def find_all(self, side_effects: bool = False) -> list[FailureGroup]:
        """Scan the whole input of the latest failed action, and return exact `failures`.

        Nothing is written. A `foreach` function runs again only if `side_effects` is true.
        """
        finding_all.find_all(self._session, side_effects)
        return self.failures

    def changes(self) -> list[Change]:
        """The changes of code that a resume would apply, each with `name` and `diff`."""
        changes = fixes.changes(self._session)
        fixes.mark_seen(self._session)
        return _Changes(changes)

    def edit(self, frame: Frame | FailureGroup, source: str | Column) -> None:
        """Replace a frame's function or lambda by new source, from the resume on.

        Or replace a group's failing expression, by SQL text or a `Column`. No file is written.
        """
        if isinstance(frame, Frame) and isinstance(source, str):
            self._edit(frame._place, source)
        elif isinstance(frame, FailureGroup) and isinstance(source, str | Column):
            fixes.edit_expression(self._session, frame._group, source)
        else:
            raise BadOption(
                "edit takes a checkpoint's frame and the new source as text, or one of this run's "
                "failures and the new expression as SQL text or a Column."
            )

    def try_fix(self) -> "Trial":
        """Run the old and the current code here, on every captured window. Side effects repeat."""
        return Trial(fixes.try_fix(self._session))

    def skip(self, checkpoint: Checkpoint) -> None:
        """Drop this one record on resume. For a UDF, that is every row with its arguments."""
        fixes.override(self._session, self._own(checkpoint))

    def substitute(self, checkpoint: Checkpoint, record: object) -> None:
        """Use `record` in this one's place on resume. For a UDF, it is a dict of arguments."""
        fixes.override(self._session, self._own(checkpoint), record)

    def resume(self, scope: str | None = None, ignore: float | None = None) -> Any:
        """Finish the latest failed action with the current code, and return its value.

        It keeps the work that no changed code produced, so the value is a fresh run's. A `scope`
        says instead what runs again: only the "failed" and unstarted partitions, all since the
        last "persisted" dataset, or "all". With `ignore`, failing records are dropped from now on,
        up to that percentage.
        """
        value, outcome = resuming.resume(self._session, scope, ignore)
        print(outcome.sentence)
        return value

    def discard(self) -> None:
        """Give the failed action up: unwind a paused cell, and free what is held in Spark."""
        resuming.discard(self._session)

    def flow(self) -> "Flow":
        """`spa.flow` of the latest action on a DataFrame. That runs it again, with its UDFs."""
        from spa_jupyter.api.flow import flow_of_run

        return flow_of_run(self._session)

    def explain(self) -> "Explanation":
        """Why this run took longer than the earlier ones of its name."""
        from spa_jupyter.api.slowness import Explanation

        return Explanation(record_of(self._session).explain(may_run_jobs=True))

    def save(self, path: str | os.PathLike[str], live: bool = False) -> None:
        """Write a `.spa` file for `spa.load`, or a self-contained page if `path` ends in `.html`.

        With `live`, the file also holds the real values and code, so that others can step through
        it and try a fix. Those cannot be masked.
        """
        from spa_jupyter.sharing import saving

        saving.check_saving(path, live)
        for caution in saving.write(self._saved(live), path):
            warnings.warn(caution, SpaWarning, stacklevel=2)

    def _saved(self, live: bool) -> SavedRun:
        from spa_jupyter.sharing import saving

        self._session.actions.wait_for_searches()
        values = saving.live_values(self._session) if live else None
        with self._session.lock:
            failures = tuple(each._data().id for each in self._failures_so_far())
            return SavedRun(self._session.snapshot(), failures, values)

    def _edit(self, place: Place, source: str) -> None:
        fixes.edit(self._session, place, source)

    def _data(self) -> RunData:
        self._session.actions.wait_for_searches()
        return self._session.snapshot()

    def _own(self, checkpoint: Checkpoint) -> Captured:
        if not isinstance(checkpoint, Checkpoint) or checkpoint._session is not self._session:
            raise BadOption("Give one of this run's checkpoints: run.failures[0].checkpoints[0].")
        return checkpoint._captured

    def __repr__(self) -> str:
        return text.run_text(self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.static_bundle(self._data())

    def _ipython_display_(self) -> None:
        if not self._data().all_groups:
            raise NotImplementedError  # with no records to page, the static form says it all
        display_live(lambda: RunPart(self._session))


def run_of(session: Session) -> Run:
    """The same object each time."""
    return session.handle(Run)


def data_of(run: Run) -> RunData:
    return run._data()


def saved_of(run: Run, live: bool) -> SavedRun:
    return run._saved(live)


class Ignored:
    """Over all the run's actions. A record that Spark computed twice counts once."""

    def __init__(self, session: Session) -> None:
        self._session = session

    @property
    def count(self) -> int:
        with self._session.lock:
            return self._session.ignored.count

    @property
    def total(self) -> int:
        """How many records were read."""
        with self._session.lock:
            return self._session.ignored.total

    @property
    def records(self) -> list[Any]:
        """The first 1,000, as they entered their stage's user code. They are not masked."""
        with self._session.lock:
            return [ignored.live() for ignored in self._session.ignored.kept]

    def to_pandas(self) -> "pandas.DataFrame":
        """The first 1,000 records, with their errors and places. Secrets are masked."""
        import pandas

        with self._session.lock:
            rows = list(rejects.described(self._session.ignored.kept))
        has_rows = any("row" in each for each in rows)
        return pandas.DataFrame(rows, columns=[c for c in _COLUMNS if c != "row" or has_rows])

    def to_spark(self, side_effects: bool = False) -> DataFrame:
        """Every one, whole and not masked: its columns, then `_error_type`, `_error` and `_where`.

        If the run had no room for them all, the input runs again, cut off from the outside unless
        `side_effects` is true.
        """
        return rejects_in_spark.to_spark(self._session, side_effects)

    def save(self, path: str | os.PathLike[str], side_effects: bool = False) -> None:
        """Write every one to a file on the driver, as JSON Lines.

        If the run had no room for them all, this needs `side_effects` to run the input again.
        """
        rejects.save(self._session, path, side_effects)

    def __repr__(self) -> str:
        return text.ignored_text(self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return static.ignored_bundle(self._data())

    def _ipython_display_(self) -> None:
        if not self._data().groups:
            raise NotImplementedError
        display_live(lambda: RunPart(self._session, is_ignored=True))

    def _data(self) -> IgnoredData:
        with self._session.lock:
            return self._session.ignored.data()


class Trial:
    """Lists of records, as they entered their stage's user code. They are not masked."""

    def __init__(self, data: TrialData) -> None:
        self._data = data

    @property
    def cured(self) -> list[Any]:
        return [tried.value for tried in self._data.cured]

    @property
    def still_failing(self) -> list[Any]:
        return [tried.value for tried in self._data.still_failing]

    @property
    def changed(self) -> list[Any]:
        """Good records that now give another result, or fail."""
        return [tried.value for tried in self._data.changed]

    def __repr__(self) -> str:
        return shareable(self._data).sentence
