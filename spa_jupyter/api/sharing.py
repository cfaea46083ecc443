"""`spa.configure`, `spa.load`, and the run that is loaded."""

import os
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from operator import attrgetter
from typing import Any, NoReturn

from spa_jupyter.api.run import Checkpoint, FailureGroup, Ignored, Run, Trial
from spa_jupyter.api.stepper import Frame, Stepper, frame_at
from spa_jupyter.debugging.saved_replays import SavedReplays
from spa_jupyter.model import spa_file
from spa_jupyter.model.errors import BadOption, NotLive, SpaWarning
from spa_jupyter.model.failures import CheckpointData, Finding, GroupData, InputRecord, Place
from spa_jupyter.model.fixing import Change
from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.options import checked_flag
from spa_jupyter.model.privacy import SETTINGS, mark_as_saved
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.spa_file import LiveCheckpoint, SavedRun, Slot
from spa_jupyter.model.values import NO_RECORD, Placeholder, Preview, Value, value_of
from spa_jupyter.sharing.inner_functions import function_in as function_in
from spa_jupyter.sharing.loaded_code import Revived
from spa_jupyter.views import text

_ONLY_TEXT = "only its text was loaded"


def load(path: str | os.PathLike[str], trust: bool = False) -> Run:
    """A saved run. The file is read as JSON, and nothing in it runs.

    With `trust`, the live values and code that were saved are restored too, for `replay`, `edit`
    and `try_fix`. That runs code from the file, so trust it only as you would a script.
    """
    checked_flag("trust", trust)
    saved = spa_file.read(path)
    mark_as_saved(saved.run)
    with spa_file.refusing_damage(path):
        text.run_text(saved.run)
    return LoadedRun(_restored(saved, path, trust, sys._getframe(1).f_globals))


def configure(mask: Iterable[str | re.Pattern[str]] = (), data: bool = True) -> None:
    """Set what Spa keeps to itself. Each call replaces both settings.

    `mask` holds names, such as "ssn" or "*_email", whose values are hidden, and regular
    expressions, whose matches are. With `data=False`, only shapes and types are saved. A team's
    policy, in the file that `SPA_POLICY` names, holds whatever is set here.
    """
    checked_flag("data", data)
    is_one = isinstance(mask, str | bytes) or not isinstance(mask, Iterable)
    try:
        SETTINGS.configure([mask] if is_one else mask, data)
    except ValueError as error:
        raise BadOption(str(error)) from None


def _restored(saved: SavedRun, path: object, trust: bool, readers: dict[str, object]) -> "_File":
    if saved.live is None:
        return _File(saved, None, "The file has none: ask for one from save(path, live=True).")
    if not trust:
        return _File(saved, None, "If you trust the file, use spa.load(path, trust=True).")
    if saved.live.python != spa_file.THIS_PYTHON:
        theirs = ascii(saved.live.python[:20]).strip("'")
        why = (
            f"They were saved by Python {theirs}, whose compiled code does not run on this "
            f"Python {spa_file.THIS_PYTHON}. To step through it, load it with Python {theirs}."
        )
        warnings.warn(f"{path} is shown without its live values. {why}", SpaWarning, stacklevel=3)
        return _File(saved, None, why)
    with spa_file.refusing_damage(path):
        live = spa_file.unpacked(saved.live)
    revived = Revived(live, readers)
    for trouble in revived.troubles:
        message = f"Some of the code in {path} does not load here ({trouble})."
        warnings.warn(message, SpaWarning, stacklevel=3)
    return _File(saved, revived)


@dataclass(frozen=True)
class _File:
    saved: SavedRun
    revived: Revived | None
    why_not_live: str = ""
    saved_replays: SavedReplays = field(default_factory=SavedReplays)
    """The reader's own replays."""

    def require_live(self) -> Revived:
        if self.revived is None:
            raise NotLive(f"That needs the run's live values and code. {self.why_not_live}")
        return self.revived


class _WithoutSpark:
    def _no_session(self) -> NoReturn:
        raise NotLive(
            "That needs the Spark job, and this run was loaded from a file. "
            "Run the job again with Spa to do it.",
            slug="needs-spark",
        )

    _session: Any = property(_no_session)
    """Whatever reaches for a loaded run's Spark session raises `NotLive`."""

    def __init__(self, loaded: _File) -> None:
        self._loaded = loaded

    def _ipython_display_(self) -> None:
        raise NotImplementedError  # IPython then takes the static form


def _as_saved(path: str) -> Any:
    """In place of a property that asks the session: the saved data has the same fact."""
    return property(attrgetter(path))


class LoadedRun(_WithoutSpark, Run):
    @property
    def failures(self) -> list[FailureGroup]:
        saved = self._loaded.saved
        return [LoadedGroup(self._loaded, saved.groups[id]) for id in saved.failures]

    @property
    def ignored(self) -> Ignored:
        return LoadedIgnored(self._loaded)

    @property
    def hits(self) -> list[Checkpoint]:
        groups = (LoadedGroup(self._loaded, group) for group in self._data().hits)
        return [hit for group in groups for hit in group.checkpoints]

    @property
    def findings(self) -> list[Finding]:
        return list(self._data().findings)

    def changes(self) -> list[Change]:
        return self._loaded.require_live().changes()

    def try_fix(self) -> Trial:
        run = self._data()
        return Trial(self._loaded.require_live().try_fix((*run.groups, *run.ignored.groups)))

    def _edit(self, place: Place, source: str) -> None:
        self._loaded.require_live().edit(place, source)

    def _data(self) -> RunData:
        run = self._loaded.saved.run
        return replace(run, recordings=(*run.recordings, *self._loaded.saved_replays.recordings))

    def _saved(self, live: bool) -> SavedRun:
        if live:
            self._loaded.require_live()
        saved = self._loaded.saved
        return replace(saved, run=self._data(), live=saved.live if live else None)


class LoadedGroup(_WithoutSpark, FailureGroup):
    error_type = _as_saved("_shown.error_type")
    message = _as_saved("_shown.message")
    hint = _as_saved("_shown.hint")
    count = _as_saved("_shown.count")
    exact = _as_saved("_shown.exact")

    def __init__(self, loaded: _File, group: GroupData) -> None:
        self._loaded, self._shown = loaded, group

    @property
    def checkpoints(self) -> list[Checkpoint]:
        return [LoadedCheckpoint(self._loaded, self._shown, each) for each in self._shown.members]

    def _data(self) -> GroupData:
        return self._shown


class LoadedCheckpoint(_WithoutSpark, Checkpoint):
    """Without live values, built-in data is read back from its masked text."""

    partition = _as_saved("_member.partition")
    batch = _as_saved("_member.batch")
    index = _as_saved("_member.index")
    window_start = _as_saved("_member.window_start")

    def __init__(self, loaded: _File, group: GroupData, member: CheckpointData) -> None:
        self._loaded, self._shown, self._member = loaded, group, member
        live = loaded.revived and loaded.revived.data.checkpoints.get(member.id)
        self._live = live or LiveCheckpoint((), (), (), "")

    @property
    def record(self) -> Any:
        return NO_RECORD if self.index is None else self.window[self.index - self.window_start]

    @property
    def row(self) -> Any:
        row = self._member.row or (None if self._live.row is None else self._member.record)
        return row and self._value(row, self._live.row)

    @property
    def arguments(self) -> tuple[Any, ...]:
        return tuple(self._values(self._member.arguments, self._live.arguments))

    @property
    def window(self) -> list[Any]:
        return self._values(self._member.window, self._live.window)

    @cached_property
    def frames(self) -> list[Frame]:
        frames, slots = [], dict(enumerate(self._live.frames))
        for depth, frame in enumerate(self._shown.frames_of(self._member)):
            held = slots.get(depth, {})
            values = {name: self._value(v, held.get(name)) for name, v in frame.locals.items()}
            frames.append(frame_at(frame.place, values))
        return frames

    def locate(self) -> InputRecord | None:
        if location := self._member.location:
            return replace(location, value=Placeholder("its value", "", "not saved"))
        return super().locate()

    def replay(self) -> Stepper:
        loaded, id = self._loaded, self._member.id
        return Stepper(loaded.require_live().replayable(id), loaded.saved_replays.recorder(id))

    def _data(self) -> tuple[GroupData, CheckpointData]:
        return self._shown, self._member

    def _values(self, shown: tuple[Value, ...], slots: tuple[Slot, ...]) -> list[object]:
        held = dict(enumerate(slots))
        return [self._value(value, held.get(at)) for at, value in enumerate(shown)]

    def _value(self, shown: Value, slot: Slot | None) -> Any:
        if self._loaded.revived and slot is not None:
            return self._loaded.revived.value(slot, shown.preview)
        if shown.missing:
            return Placeholder(shown.preview.text, shown.preview.type, shown.missing)
        return value_of(shown.preview, _ONLY_TEXT)


class LoadedIgnored(_WithoutSpark, Ignored):
    count = _as_saved("_loaded.saved.run.ignored.count")
    total = _as_saved("_loaded.saved.run.ignored.total")

    @property
    def records(self) -> list[Any]:
        if not self.count:
            return []
        revived = self._loaded.require_live()
        return [revived.value(slot, Preview("", "a record")) for slot in revived.data.ignored]

    def _data(self) -> IgnoredData:
        return self._loaded.saved.run.ignored
