"""The values and code of a trusted file, ready to be stepped through and fixed with no Spark.

The saved functions are defined in namespaces of their own, which stand for their author's
notebook. What the reader defines under one of their names is copied there, so the patcher finds
it just as it finds a cell that was run again.
"""

import base64
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager
from dataclasses import fields, replace
from functools import cache, partial
from pathlib import PurePath
from types import FunctionType
from typing import Any

from spa_jupyter.executor.live_code.journal import MISSING
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.errors import NotLive
from spa_jupyter.model.failures import GroupData, Place
from spa_jupyter.model.fixing import Change, TrialData
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.spa_file import LiveData, LiveReplay, Slot
from spa_jupyter.model.values import Placeholder, Preview
from spa_jupyter.patching.codes import global_names
from spa_jupyter.patching.patcher import Patcher
from spa_jupyter.sharing.portable_pickles import Importer
from spa_jupyter.spark.unpickling import as_in_task
from spa_jupyter.stepping.python.batches import per_record_step
from spa_jupyter.stepping.python.previews import replay_previewer
from spa_jupyter.stepping.python.window import try_fix
from spa_jupyter.stepping.replayable import Expected, Replayable

_STEP_FIELDS = frozenset(each.name for each in fields(Step))


class Revived:
    def __init__(self, live: LiveData, readers: dict[str, object]) -> None:
        """This runs the file's code. `readers` is the namespace of whoever loaded it."""
        self.data = live
        self._importer, self._masker = Importer(live.sources), Masker()
        self._readers, self._seen = readers, dict(readers)
        self._stages: list[int] = []
        self._broken: dict[int, str] = {}
        replays = (checkpoint.replay for checkpoint in live.checkpoints.values())
        for stage in sorted({each.stage for each in replays if isinstance(each, LiveReplay)}):
            try:
                self._importer.settle(self._pickle(stage))
                self._stages.append(stage)
            except Exception as error:
                self._broken[stage] = f"{type(error).__name__}: {error}"
        self._patcher = Patcher(
            lambda: {str(stage): self._saved_steps(stage) for stage in self._stages},
            self._masker,
            self._importer.spaces.values(),
        )

    @property
    def troubles(self) -> list[str]:
        """Why some of the code could not be loaded."""
        return list(dict.fromkeys(self._broken.values()))

    def value(self, slot: Slot, shown: Preview) -> Any:
        """A fresh copy, or a placeholder."""
        try:
            if isinstance(slot, int):
                return self._load(slot)
        except Exception as error:
            slot = f"cannot be unpickled here: {type(error).__name__}"
        return Placeholder(shown.text, shown.type, str(slot))

    def replayable(self, checkpoint: str) -> Replayable:
        return self._replayable(checkpoint, self._steps, self._running)

    def _replayable(
        self,
        checkpoint: str,
        steps: Callable[[int, int | None, bool], list[Step]],
        running: Callable[[bool], AbstractContextManager[object]],
    ) -> Replayable:
        live = self.data.checkpoints.get(checkpoint)
        replay = live.replay if live else "It came after the live values were taken."
        if not live or isinstance(replay, str):
            raise NotLive(f"This checkpoint was saved with nothing to replay. {replay}")
        if why := self._broken.get(replay.stage):
            raise NotLive(f"The saved code does not load here ({why}). Install what it needs.")
        previewer = replay_previewer(self._masker)  # it learns the secrets in what it is shown
        for name, slot in (item for frame in live.frames for item in frame.items()):
            previewer.preview(self.value(slot, Preview("", "")), name)
        return Replayable(
            load_steps=partial(steps, replay.stage, replay.form),
            load_records=partial(self._load, replay.records),
            window_start=replay.window_start,
            index=replay.index,
            failing_step=replay.failing_step,
            partition=replay.partition,
            action=replay.action,
            expected=replay.expected and Expected(*replay.expected),
            context=partial(as_in_task, replay.partition),
            masker=self._masker,
            keywords=replay.keywords,
            load_arguments=None
            if replay.arguments is None
            else partial(self._load, replay.arguments),
            running=running,
        )

    def changes(self) -> list[Change]:
        self._take_redefinitions()
        return self._patcher.changes()

    def edit(self, place: Place, source: str) -> None:
        self._take_redefinitions()
        self._patcher.edit(replace(place, file=self._file_of(place)), source)

    def try_fix(self, groups: Iterable[GroupData]) -> TrialData:
        windows, notes = [], []
        # Finding what changed is slow, so it is done once for all windows.
        running, steps = cache(self._running), cache(self._steps)
        for group in groups:
            for member in group.members:
                try:
                    windows.append(self._replayable(member.id, steps, running))
                except NotLive as refusal:
                    notes.append(f"{group.error_type} was not tried. {refusal}")
        trial = try_fix(windows)
        return replace(trial, notes=(*dict.fromkeys(notes), *trial.notes))

    def _file_of(self, place: Place) -> str:
        """A frame may name a worker's copy of a module, in another folder."""
        files = self._importer.files
        if place.library or place.file in files.values():
            return place.file
        alike = [file for file, source in self.data.sources.items() if source.label == place.label]
        if not alike:
            raise NotLive(f"The source of {place.label} was not saved, so it cannot be edited.")
        folders = set(PurePath(place.file).parts)
        return files[max(alike, key=lambda file: len(folders & {*PurePath(file).parts}))]

    def _pickle(self, number: int) -> bytes:
        return base64.b64decode(self.data.pickles[number])

    def _load(self, number: int) -> Any:
        return self._importer.loads(self._pickle(number))

    def _saved_steps(self, stage: int) -> list[Step]:
        saved = ({**step, "shape": Shape[step["shape"]]} for step in self._load(stage))
        return [Step(**{name: step[name] for name in _STEP_FIELDS & {*step}}) for step in saved]

    def _steps(self, stage: int, form: int | None, current: bool) -> list[Step]:
        steps = self._saved_steps(stage)
        steps = self._patcher.current(steps) if current else steps
        return steps if form is None else [per_record_step(steps[0], *self._load(form))]

    def _running(self, current: bool) -> AbstractContextManager[object]:
        if current:
            self._take_redefinitions()
        return self._patcher.running(current)

    def _take_redefinitions(self) -> None:
        now = dict(self._readers)
        changed = [name for name in now if now[name] is not self._seen.get(name, MISSING)]
        self._seen = now
        for space in self._importer.spaces.values():
            for name in changed:
                if name in space and not name.startswith("__"):
                    self._adopt(name, space)

    def _adopt(self, name: str, space: dict[str, Any]) -> None:
        """The reader's function sees the saved globals, and the reader's where there are none."""
        value = space[name] = self._readers[name]
        if type(value) is not FunctionType or value.__globals__ is not self._readers:
            return
        code = value.__code__
        space[name] = FunctionType(code, space, None, value.__defaults__, value.__closure__)
        space[name].__kwdefaults__ = value.__kwdefaults__
        for read in global_names(code):
            if read in self._readers and read not in space:
                self._adopt(read, space)
