"""A replay with a past: the recording of its stops, and the way back to any of them."""

import sys
import weakref
from collections import deque
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.source import label_of
from spa_jupyter.model.stepping import StopKind
from spa_jupyter.stepping.console import Entry
from spa_jupyter.stepping.moves import Event, Goal, Move, goal_of
from spa_jupyter.stepping.output import Printed
from spa_jupyter.stepping.python.previews import Previewer, transformation_of
from spa_jupyter.stepping.replay import Replay, Start
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.snapshots import Camera, LiveFrame, Stop
from spa_jupyter.stepping.threads import ReplayTimeout, run_bounded

MOST_STOPS = 2000

_CUT_SHORT = "Paused before the step was done, as it took so long. This may be an endless loop."
_BUSY = "Still running, in code that cannot be paused. Step again to wait, or restart."
_END = "The replay has reached the end of the window."
_OTHER_PATH = (
    "Run again, the code took another path than the recorded one, so it depends on something "
    "besides the record. The recording now shows the new path."
)


@dataclass
class _Leg:
    """How a stop was reached, and what was typed there. It outlives the stop's snapshot."""

    move: Move | None
    event: Event
    shown_error: int
    cut_short: bool
    entries: list[tuple[Entry, int]] = field(default_factory=list)


class Session:
    def __init__(self, replayable: Replayable, start: Start, seconds: float) -> None:
        self.start = start
        self.stops: deque[Stop] = deque(maxlen=MOST_STOPS)
        self.divergence: str | None = None
        self._replayable, self._seconds = replayable, seconds
        self._previewer = Previewer(replayable.masker)
        self._camera = Camera(self._previewer)
        self._legs: list[_Leg] = []
        self._at = self._replay_at = 0
        """The legs at which the user stands, and the replay."""
        self._edited = False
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
        return len(self._legs) - len(self.stops)

    @property
    def position(self) -> int:
        return self._at - self.forgotten

    @property
    def stop(self) -> Stop:
        return self.stops[self.position]

    @property
    def frames(self) -> list[LiveFrame]:
        is_latest = self._at == len(self._legs) - 1
        return list(self.stop.frames) if is_latest else self._camera.frames_of_past(self.stop)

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
            return self._run(entry, frame, printed)
        except (ReplayTimeout, KeyboardInterrupt):
            repeatable = False
            raise
        finally:
            if repeatable:
                self._legs[self._at].entries.append((entry, frame))
            if entry.may_alter:
                self._retake(entry.assigns)

    def close(self) -> None:
        """End the replay's thread. The recording stays, and using it starts another."""
        self._close_replay()
        self._replay_at = sys.maxsize

    def _launch(self) -> None:
        self._replay, self._replay_at = Replay(self._replayable, self.start), 0
        self._close_replay = weakref.finalize(self, self._replay.close)
        self._close_replay.atexit = False

    def _goal(self, move: Move, origin: int) -> Goal:
        return goal_of(move, self._legs[origin].event, self._legs[origin].shown_error)

    def _is_recorded(self, move: Move) -> bool:
        if self._at + 1 == len(self._legs):
            return False
        here, after = self._legs[self._at : self._at + 2]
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
        stop = self._camera.take(replay, event, before, note)
        shown_error = event.error or (self._legs[-1].shown_error if self._legs else 0)
        self._legs.append(_Leg(move, event, shown_error, replay.cut_short))
        self.stops.append(stop)
        self._at = self._replay_at = len(self._legs) - 1
        self.divergence = self.divergence or self._compare_with_executor()
        if replay.interrupted:
            raise KeyboardInterrupt

    def _compare_with_executor(self) -> str | None:
        source, replay = self._replayable, self._replay
        expected, error = source.expected, replay.first_error
        as_captured = (self.start.index, self.start.step) == (source.index, source.failing_step)
        if not (expected and as_captured and replay.first_call_ended) or self._edited:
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
        while len(self._legs) > self._at + 1:
            self._legs.pop()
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
        leg, event = self._legs[self._at], self._reached
        shown = [(frame.place.function, frame.place.line) for frame in self.stop.frames]
        found = [(at.frame.f_code.co_name, at.line) for at in self._replay.positions(event)[0]]
        if shown != found or (event.kind, event.index) != (leg.event.kind, leg.event.index):
            if leg.event.kind is not StopKind.BUSY:
                self.divergence = _OTHER_PATH
            self._forget_future()
            self.stops[-1] = self._camera.take(self._replay, event, None, None)
        leg.event = event

    def _repeat(self, number: int) -> None:
        leg = self._legs[number]
        goal = None if leg.move is None else self._goal(leg.move, number - 1)
        if leg.cut_short:
            goal = partial(_is_past, leg.event.tick)
        libraries = leg.move is Move.INTO_LIBRARIES
        self._reached = self._replay.advance(goal, 2 * self._seconds, libraries)
        if self._replay.interrupted:
            raise KeyboardInterrupt
        self._replay_at = number
        for entry, frame in leg.entries:
            with suppress(Exception):  # it was reported when it was typed
                self._run(entry, frame, Printed(), self._reached)

    def _run(
        self, entry: Entry, frame: int, printed: Printed, event: Event | None = None
    ) -> object:
        replay = self._replay
        positions, _ = replay.positions(event or self.stop.event)
        call = partial(entry.run, positions[frame].frame if positions else None)
        given = replay.flow.call.value
        try:
            # On a copy, so that trying `random()` does not alter what the code draws next.
            with replay.randomness.copy().in_use():
                return run_bounded(
                    partial(call, given), self._seconds, self._replayable.context, printed
                )
        finally:
            # Before 3.13, stale `f_locals` would be written back over a shared closure variable.
            for at in positions:
                _ = at.frame.f_locals

    def _retake(self, assigned: bool) -> None:
        old = self.stop
        new = self._camera.take(self._replay, old.event, old, old.data.note)
        if assigned or new.sketches != old.sketches:
            self._edited = True
            self._forget_future()
            self.stops[-1] = replace(new, data=replace(old.data, frames=new.data.frames))


def _is_past(tick: int, event: Event) -> bool:
    return event.tick >= tick
