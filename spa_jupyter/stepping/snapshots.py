"""Records a paused replay: masked data for the panel, and values for the API."""

import copy
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import islice
from types import CodeType
from typing import Any

from spa_jupyter.executor.capture.previews import Sketch
from spa_jupyter.model.failures import Place
from spa_jupyter.model.source import Positions, place_of
from spa_jupyter.model.stepping import PausedFrame, Returned, StopData, StopKind
from spa_jupyter.model.values import Placeholder
from spa_jupyter.stepping.moves import Event
from spa_jupyter.stepping.python.previews import Previewer
from spa_jupyter.stepping.replay import Position, Replay
from spa_jupyter.stepping.tracing import is_users

_MOST_COPIED_ITEMS = 2000
_DEEPEST_COPY = 8
_DICTS = (dict, defaultdict, Counter, OrderedDict)
_COPIED = frozenset((*_DICTS, list, tuple, set, deque, bytearray))
_SPANNED = (StopKind.EXPRESSION, StopKind.EXCEPTION)


@dataclass(frozen=True)
class LiveFrame:
    place: Place
    locals: Mapping[str, object]
    """Not masked. Built-in collections are as they were at the stop, unless they are large."""


@dataclass(frozen=True)
class Stop:
    event: Event
    data: StopData
    frames: tuple[LiveFrame, ...]
    error: BaseException | None
    sketches: tuple[Mapping[str, Sketch], ...]


class _Copier:
    """Copies built-in collections, which later steps may alter. It runs no code of the user's."""

    def __init__(self) -> None:
        self._items_left = _MOST_COPIED_ITEMS

    def copy(self, value: Any, depth: int = 0) -> Any:
        kind = type(value)
        if kind not in _COPIED or len(value) > self._items_left or depth > _DEEPEST_COPY:
            return value
        self._items_left -= len(value)
        if kind in (list, tuple):
            return kind([self.copy(item, depth + 1) for item in value])
        copied = copy.copy(value)
        if kind in _DICTS:
            for key, item in list(copied.items()):
                if type(item) in _COPIED:
                    copied[key] = self.copy(item, depth + 1)
        return copied


class Camera:
    def __init__(self, previewer: Previewer) -> None:
        self._previewer = previewer
        self._places: dict[tuple[CodeType, str, Positions], Place] = {}

    def take(self, replay: Replay, event: Event, before: Stop | None, note: str | None) -> Stop:
        previewer, flow = self._previewer, replay.flow
        positions, omitted = replay.positions(event)
        # Names such as ".0" are the compiler's own.
        scopes = [
            {name: value for name, value in dict(at.frame.f_locals).items() if name[0] != "."}
            for at in positions
        ]
        sketches = tuple(
            {name: previewer.sketch(value) for name, value in scope.items()} for scope in scopes
        )
        # Secrets are learnt from all frames before any frame is shown.
        for depth, scope in enumerate(sketches):
            known = before.sketches[depth] if before and depth < len(before.sketches) else {}
            for name, sketch in scope.items():
                if known.get(name) != sketch:
                    previewer.masker.learn(sketch, name)
        shown, live = [], []
        for depth, at in enumerate(positions):
            place = self._place(at, event.kind in _SPANNED or at is not positions[-1])
            shown.append(self._frame(place, sketches[depth], _same(before, event, depth, place)))
            copies = {name: _Copier().copy(value) for name, value in scopes[depth].items()}
            live.append(LiveFrame(place, copies))
        error = flow.error if event.kind is StopKind.EXCEPTION else None
        returned = None
        if latest := flow.latest_return:
            returned = Returned(latest[0], previewer.preview(latest[1], latest[0]))
        data = StopData(
            event.kind,
            event.index,
            event.step,
            tuple(shown),
            given=None if event.kind is StopKind.END else previewer.preview(flow.call.value),
            returned=returned,
            error=None if error is None else previewer.raised(error),
            printed=previewer.masker.text(replay.printed.take()),
            note=note,
            omitted_frames=omitted,
        )
        return Stop(event, data, tuple(live), error, sketches)

    def frames_of_past(self, stop: Stop) -> list[LiveFrame]:
        """With a placeholder for each value that was not copied, and has changed since."""
        frames = []
        for live, shown, sketches in zip(stop.frames, stop.data.frames, stop.sketches, strict=True):
            values = dict(live.locals)
            for name, value in live.locals.items():
                # The copy of a set may be in another order.
                is_copied_set = type(value) is set and len(value) <= _MOST_COPIED_ITEMS
                if not is_copied_set and self._previewer.sketch(value) != sketches[name]:
                    then = shown.locals[name]
                    values[name] = Placeholder(then.text, then.type, "a later step changed it")
            frames.append(LiveFrame(live.place, values))
        return frames

    def _frame(
        self,
        place: Place,
        sketches: Mapping[str, Sketch],
        before: tuple[Mapping[str, Sketch], PausedFrame] | None,
    ) -> PausedFrame:
        previews, changed = {}, set()
        for name, sketch in sketches.items():
            if before and before[0].get(name) == sketch:
                previews[name] = before[1].locals[name]
                continue
            previews[name] = self._previewer.masker.preview(sketch, name)
            if before:
                changed.add(name)
        return PausedFrame(place, previews, frozenset(changed))

    def _place(self, at: Position, spanned: bool) -> Place:
        code = at.frame.f_code
        positions: Positions = (at.line, None, None, None)
        if spanned:
            positions = next(islice(code.co_positions(), max(at.instruction, 0) // 2, None))
        key = (code, code.co_filename, positions)
        if key not in self._places:
            self._places[key] = place_of(
                code.co_name,
                code.co_filename,
                code.co_firstlineno,
                positions,
                not is_users(code),
                self._previewer.masker,
            )
        return self._places[key]


def _same(
    before: Stop | None, event: Event, depth: int, place: Place
) -> tuple[Mapping[str, Sketch], PausedFrame] | None:
    """How the frame at `depth` looked at the stop before, if it was there."""
    if before is None or depth >= len(before.frames):
        return None
    frame = before.data.frames[depth]
    if (frame.place.function, frame.place.file) != (place.function, place.file):
        return None
    return (before.sketches[depth], frame) if before.event.call == event.call else None
