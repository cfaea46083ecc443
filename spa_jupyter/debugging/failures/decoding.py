"""Turns what workers sent into masked model data."""

import linecache
import os
import pickle
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from spa_jupyter.debugging.failures.secret_sources import Headers, learn_from_code
from spa_jupyter.executor.capture.cutting import Cutter
from spa_jupyter.executor.capture.previews import Sketch, Sketcher
from spa_jupyter.executor.wire import Packed, WireFrame
from spa_jupyter.model.errors import report_fault
from spa_jupyter.model.failures import FrameData, Place
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.source import label_of, place_of
from spa_jupyter.model.values import Value


class Decoder:
    """One for each run, so that a secret seen once is hidden everywhere in it."""

    def __init__(self, window: int) -> None:
        self.masker = Masker()
        self.headers = Headers()
        self._window = window
        self._places: dict[tuple[Any, ...], Place] = {}

    def sketch(self, packed: Packed) -> Sketch:
        pickled, sketch, _ = packed
        # A worker leaves out the sketch only for built-in data, which unpickles with no code run.
        sketched: Sketch = sketch or Sketcher(Cutter(self._window)).sketch(
            pickle.loads(pickled or b"")
        )
        return sketched

    def values(self, named: Iterable[tuple[str, Packed]]) -> list[Value]:
        sketched = [(name, packed, self.sketch(packed)) for name, packed in named]
        for name, _, sketch in sketched:
            self.masker.learn(sketch, name)
        return [
            Value(self.masker.preview(sketch, name), pickled, missing)
            for name, (pickled, _, missing), sketch in sketched
        ]

    def frames(self, wire: Sequence[tuple[Any, ...]]) -> tuple[FrameData, ...]:
        frames = [WireFrame(*each) for each in wire]
        for frame in frames:
            self.place(frame)  # first, for the secrets that its code names
        values = iter(self.values(item for frame in frames for item in frame.locals.items()))
        return tuple(
            FrameData(self.place(frame), {name: next(values) for name in frame.locals})
            for frame in frames
        )

    def place(self, frame: WireFrame) -> Place:
        key = frame[:-1]
        if key not in self._places:
            function, file, first_line, positions, library = key
            file = _on_driver(file)
            self._places[key] = place_of(
                function, file, first_line, positions, library, self.masker
            )
            if not library:
                learn_from_code(self.masker, self._places[key])
        return self._places[key]


def where(file: str, line: int) -> str:
    return f"{label_of(file)} line {line}"


def tell_faults(faults: list[str]) -> None:
    for fault in faults:
        report_fault("do its work on an executor", fault.strip().splitlines()[-1][:300], fault)


def _on_driver(file: str) -> str:
    """An executor has its own copy of a module, in another folder or inside an archive."""
    if file.startswith("<") or linecache.getlines(file):
        return file
    stem = os.path.splitext(file)[0].removesuffix(os.sep + "__init__")
    parts = stem.replace("\\", "/").split("/")
    for start in range(len(parts)):
        module = sys.modules.get(".".join(parts[start:]))
        path = getattr(module, "__file__", None)
        if isinstance(path, str) and linecache.getlines(path, vars(module)):
            return path
    return file
