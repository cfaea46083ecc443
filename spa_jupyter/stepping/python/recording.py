"""A replay with a past: the recording of its stops, and the way back to any of them."""

import copy
import sys
import time
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from types import CodeType
from typing import Any

from spa_jupyter.executor.capture.previews import Sketch
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.failures import Place
from spa_jupyter.model.source import Positions, label_of, place_of
from spa_jupyter.model.stepping import PausedFrame, Returned, StopData, StopKind
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.stepping.python.console import Entry
from spa_jupyter.stepping.python.previews import replay_previewer, transformation_of
from spa_jupyter.stepping.python.replay import (
    Event,
    Goal,
    Move,
    Position,
    Replay,
    Start,
    Tap,
    ends_move,
    is_users,
)
from spa_jupyter.stepping.python.threads import Printed, ReplayTimeout, run_bounded
from spa_jupyter.stepping.replayable import Replayable

_MOST_COPIED_ITEMS = 2000
_DEEPEST_COPY = 8
_DICTS = (dict, defaultdict, Counter, OrderedDict)
_COPIED = frozenset((*_DICTS, list, tuple, set, deque, bytearray))
_SPANNED = (StopKind.EXPRESSION, StopKind.EXCEPTION)
MOST_STOPS = 2000

_CUT_SHORT = "Paused before the step was done, as it took so long. This may be an endless loop."
_BUSY = "Still running, in code that cannot be paused. Step again to wait, or restart."
_END = "The replay has reached the end of the window."
_OTHER_PATH = (
    "Run again, the code took another path than the recorded one, so it depends on something "
    "besides the record. The recording now shows the new path."
)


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


class _StopTaker:
    """Reads a paused replay: masked data for the panel, and values for the API."""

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
        in_same_call = before if before and before.event.call == event.call else None
        for depth, at in enumerate(positions):
            place = self._place(at, event.kind in _SPANNED or at is not positions[-1])
            shown.append(self._frame(place, sketches[depth], in_same_call, depth))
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
        self, place: Place, sketches: Mapping[str, Sketch], before: Stop | None, depth: int
    ) -> PausedFrame:
        """`before` is the stop before, if that was in the same call."""
        preview = self._previewer.masker.preview
        if before and depth < len(before.frames):
            old, known = before.data.frames[depth], before.sketches[depth]
            if (old.place.function, old.place.file) == (place.function, place.file):
                changed = frozenset(name for name in sketches if known.get(name) != sketches[name])
                previews = {
                    name: preview(sketch, name) if name in changed else old.locals[name]
                    for name, sketch in sketches.items()
                }
                return PausedFrame(place, previews, changed)
        previews = {name: preview(sketch, name) for name, sketch in sketches.items()}
        return PausedFrame(place, previews, frozenset())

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


@dataclass
class _Visit:
    """How a stop was reached, and what was typed there. It outlives the stop's snapshot."""

    move: Move | None
    event: Event
    shown_error: int
    cut_short: bool
    entries: list[tuple[Entry, int]] = field(default_factory=list)


class Recording:
    def __init__(self, replayable: Replayable, start: Start, seconds: float) -> None:
        self.start = start
        self.stops: deque[Stop] = deque(maxlen=MOST_STOPS)
        self.divergence: str | None = None
        self.replayable, self._seconds = replayable, seconds
        self._previewer = replay_previewer(replayable.masker)
        self._stop_taker = _StopTaker(self._previewer)
        self._visits: list[_Visit] = []
        self._at = self._replay_at = 0
        """The visits at which the user stands, and the replay."""
        self.is_edited = False
        """Whether the console has assigned a name, or altered a local."""
        self._launch()
        try:
            event = self._replay.advance(None, seconds)
            self.transformations = tuple(map(transformation_of, self._replay.flow.steps))
            self._record(None, event)
        except BaseException:
            self.close()
            raise

    @property
    def forgotten(self) -> int:
        return len(self._visits) - len(self.stops)

    @property
    def position(self) -> int:
        return self._at - self.forgotten

    @property
    def stop(self) -> Stop:
        return self.stops[self.position]

    @property
    def frames(self) -> list[LiveFrame]:
        is_latest = self._at == len(self._visits) - 1
        return list(self.stop.frames) if is_latest else self._stop_taker.frames_of_past(self.stop)

    def back(self) -> None:
        self._at = max(self._at - 1, self.forgotten)
        if self.forgotten and not self.position:
            note = f"Only the latest {MOST_STOPS:,} stops are kept. For earlier ones, restart."
            self.stops[0] = replace(self.stop, data=replace(self.stop.data, note=note))

    def forward(self, move: Move) -> None:
        if self._is_recorded(move):
            self._at += 1
        elif self.stop.event.kind is not StopKind.END:
            self._catch_up()
            self._forget_future()
            libraries = move is Move.INTO_LIBRARIES
            goal = self._goal(move, self._at)
            self._record(move, self._replay.advance(goal, self._seconds, libraries))

    def evaluate(self, entry: Entry, frame: int, printed: Printed) -> object:
        self._catch_up()
        if self.stop.event.kind is StopKind.BUSY:
            raise Refused(
                "The code is still running. Step again to wait for it, or restart.", slug="busy"
            )
        count = max(len(self.stop.frames), 1)
        if not -count <= frame < count:
            raise BadOption(f"There is no frame {frame}: choose from {-count} to {count - 1}.")
        repeatable = entry.may_alter
        try:
            return self._run(entry, frame, printed, self.stop.event)
        except (ReplayTimeout, KeyboardInterrupt):
            repeatable = False
            raise
        finally:
            if repeatable:
                self._visits[self._at].entries.append((entry, frame))
            if entry.may_alter:
                self._retake(entry.assigns)

    @property
    def last_altered_step(self) -> int | None:
        """Of those in which the console may have changed something, up to the present stop."""
        visits = self._visits[: self._at + 1]
        return max((visit.event.step for visit in visits if visit.entries), default=None)

    def run_out(self, steps: int, seconds: float, printed: Printed) -> Tap:
        """Run to the window's end, with what was typed, and keep what the first steps give."""
        tap, deadline = Tap(steps), time.monotonic() + seconds
        self._close_replay()
        self._launch(tap)
        try:
            for number in range(self._at + 1):
                self._repeat(number)
            tap.passes_on, event = False, self._reached
            while event.kind is not StopKind.END:
                if (left := deadline - time.monotonic()) <= 0:
                    raise ReplayTimeout(f"The window was still running after {seconds:g} s.")
                event = self._replay.advance(lambda _: False, left)
                if self._replay.interrupted:
                    raise KeyboardInterrupt
            printed.write(self._replay.printed.take())
        finally:
            self.close()
        return tap

    def close(self) -> None:
        """End the replay's thread. The recording stays, and using it starts another."""
        self._close_replay()
        self._replay_at = sys.maxsize

    def _launch(self, tap: Tap | None = None) -> None:
        self._replay, self._replay_at = Replay(self.replayable, self.start, tap), 0
        self._close_replay = weakref.finalize(self, self._replay.close)
        self._close_replay.atexit = False

    def _goal(self, move: Move, origin: int) -> Goal:
        visit = self._visits[origin]
        return partial(ends_move, move, visit.event, visit.shown_error)

    def _is_recorded(self, move: Move) -> bool:
        if self._at + 1 == len(self._visits):
            return False
        here, after = self._visits[self._at : self._at + 2]
        if after.move is move:
            return True
        adjacent = after.event.tick == here.event.tick + 1
        same_frames = Move.INTO_LIBRARIES not in (move, after.move)
        return adjacent and same_frames and self._goal(move, self._at)(after.event)

    def _record(self, move: Move | None, event: Event) -> None:
        replay, before = self._replay, self.stop if self.stops else None
        note = {StopKind.BUSY: _BUSY, StopKind.END: _END}.get(event.kind)
        waited = before is not None and before.event.kind is StopKind.BUSY
        if note is None and replay.cut_short and not waited:
            note = "Interrupted." if replay.interrupted else _CUT_SHORT
        elif move is None and replay.first_call is None and not replay.cut_short:
            name = self.transformations[self.start.step].name
            note = f"Record {self.start.index} does not get as far as {name}."
        stop = self._stop_taker.take(replay, event, before, note)
        shown_error = event.error or (self._visits[-1].shown_error if self._visits else 0)
        self._visits.append(_Visit(move, event, shown_error, replay.cut_short))
        self.stops.append(stop)
        self._at = self._replay_at = len(self._visits) - 1
        self.divergence = self.divergence or self._compare_with_executor()
        if replay.interrupted:
            raise KeyboardInterrupt

    def _compare_with_executor(self) -> str | None:
        source, replay = self.replayable, self._replay
        expected, error = source.expected, replay.first_error
        as_captured = (self.start.index, self.start.step) == (source.index, source.failing_step)
        if not (expected and as_captured and replay.first_call_ended) or self.is_edited:
            return None
        if error is not None and expected.matches(error):
            return None
        place = f" at {label_of(expected.file)} line {expected.line}" if expected.file else ""
        there = f"On the executor this record raised {expected.error_type}{place}."
        here = "did not fail" if error is None else f"raised {type(error).__name__}"
        if error is not None and type(error).__name__ == expected.error_type:
            here += " somewhere else"
        if self.start.current_code:
            return f"{there} With the current code it {here}."
        return (
            f"{there} Here it {here}, so the code depends on something that differs here, such "
            "as a file, the time or earlier records. The captured frames show what happened there."
        )

    def _forget_future(self) -> None:
        while len(self._visits) > self._at + 1:
            self._visits.pop()
            self.stops.pop()

    def _catch_up(self) -> None:
        """Bring the replay to where the user stands, by making the same moves again."""
        if self._replay_at == self._at:
            return
        try:
            if self._replay_at > self._at:
                self._close_replay()
                self._launch()
                self._repeat(0)
            while self._replay_at < self._at:
                self._repeat(self._replay_at + 1)
        except BaseException:
            self.close()
            raise
        self._replay.printed.take()
        visit, event = self._visits[self._at], self._reached
        shown = [(frame.place.function, frame.place.line) for frame in self.stop.frames]
        found = [(at.frame.f_code.co_name, at.line) for at in self._replay.positions(event)[0]]
        if shown != found or (event.kind, event.index) != (visit.event.kind, visit.event.index):
            if visit.event.kind is not StopKind.BUSY:
                self.divergence = _OTHER_PATH
            self._forget_future()
            self.stops[-1] = self._stop_taker.take(self._replay, event, None, None)
        visit.event = event

    def _repeat(self, number: int) -> None:
        visit = self._visits[number]
        move_goal = None if visit.move is None else self._goal(visit.move, number - 1)
        tick = visit.event.tick
        goal = (lambda event: event.tick >= tick) if visit.cut_short else move_goal
        libraries = visit.move is Move.INTO_LIBRARIES
        self._reached = self._replay.advance(goal, 2 * self._seconds, libraries)
        if self._replay.interrupted:
            raise KeyboardInterrupt
        self._replay_at = number
        for entry, frame in visit.entries:
            with suppress(Exception):  # it was reported when it was typed
                self._run(entry, frame, Printed(), self._reached)

    def _run(self, entry: Entry, frame: int, printed: Printed, event: Event) -> object:
        replay = self._replay
        positions, _ = replay.positions(event)
        chosen = positions[frame].frame if positions else None
        call = partial(entry.run, chosen, replay.flow.call.value)
        try:
            # Trying `random()` must not alter what the code draws next.
            with replay.randomness.in_use():
                return run_bounded(call, self._seconds, self.replayable.context, printed)
        finally:
            # Before 3.13, stale `f_locals` would be written back over a shared closure variable.
            for at in positions:
                _ = at.frame.f_locals

    def _retake(self, assigned: bool) -> None:
        old = self.stop
        new = self._stop_taker.take(self._replay, old.event, old, old.data.note)
        if assigned or new.sketches != old.sketches:
            self.is_edited = True
            self._forget_future()
            self.stops[-1] = replace(new, data=replace(old.data, frames=new.data.frames))
