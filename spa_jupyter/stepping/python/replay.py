"""One run of a window in a thread of its own, paused and resumed from outside."""

import queue
import sys
import threading
from contextlib import ExitStack
from dataclasses import dataclass
from traceback import walk_tb
from types import FrameType
from typing import NamedTuple

from spa_jupyter.model.stepping import StopKind
from spa_jupyter.stepping.python.flow import Call
from spa_jupyter.stepping.python.threads import (
    Abandoned,
    Printed,
    Randomness,
    ReplayFailed,
    ReplayTimeout,
    UserThread,
    printing_to,
)
from spa_jupyter.stepping.python.tracing import (
    Event,
    Goal,
    TracedFlow,
    allow_opcode_events,
    is_entry,
    is_users,
)
from spa_jupyter.stepping.replayable import Replayable

MOST_TICKS = 200_000
"""How far one move goes before it gives up on its goal."""
_SECONDS_TO_PAUSE = 0.25
_OUTER_FRAMES, _INNER_FRAMES = 5, 25


@dataclass(frozen=True)
class Start:
    """Which call a replay first pauses in, and on what terms it runs."""

    index: int
    step: int
    earlier_calls: int
    """How many of the record's values reach the step before the one wanted."""
    current_code: bool
    randomness: Randomness


class Position(NamedTuple):
    frame: FrameType
    line: int
    instruction: int


class Replay:
    """Holds no reference to its stepper, so that a forgotten stepper is collected."""

    flow: TracedFlow
    event: Event

    def __init__(self, replayable: Replayable, start: Start) -> None:
        self.printed = Printed()
        self.randomness = start.randomness.copy()
        self.cut_short = self.interrupted = False
        """Whether the latest move stopped before its goal, and whether the user made it."""
        self.first_call: int | None = None
        """The serial of the call that the replay was started for, once that is reached."""
        self.first_call_ended = False
        self.first_error: BaseException | None = None
        self._replayable, self._start = replayable, start
        self._goal: Goal = self._is_start
        self._calls_seen: set[int] = set()
        self._last_tick = sys.maxsize
        self._hurry = self._started = self._busy = False
        self._fault: BaseException | None = None
        self._paused = threading.Event()
        self._config: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._surroundings = ExitStack()
        self._thread = UserThread(self._run)

    def advance(self, goal: Goal | None, seconds: float, libraries: bool = False) -> Event:
        """Run until `goal` holds; None is the start. An interrupt only cuts the move short."""
        # After a wait, the pause comes at the first chance rather than at a goal.
        self.cut_short, self.interrupted = self._busy, False
        with self.randomness.in_use():
            try:
                self._resume(goal or self._is_start, libraries)
                self._paused.wait(seconds)
            except KeyboardInterrupt:
                self.interrupted = True
            if not self._paused.is_set():
                self._hurry = True
                self._paused.wait(_SECONDS_TO_PAUSE)
        self._busy = not self._paused.is_set()
        if self._fault is not None:
            reason = self._replayable.masker.text(f"{type(self._fault).__name__}: {self._fault}")
            raise ReplayFailed(f"The code or records could not be replayed here ({reason}).")
        if not self._busy:
            return self.event
        if not hasattr(self, "flow"):
            raise ReplayTimeout(f"The code and records were still loading after {seconds:g} s.")
        self.cut_short = True
        return self.flow.event(StopKind.BUSY, len(self.flow.stack))

    def positions(self, event: Event) -> tuple[list[Position], int]:
        """The frames to show, outermost first, and how many were left out between them."""
        stack = [Position(frame, frame.f_lineno, frame.f_lasti) for frame in self.flow.stack[:]]
        if event.kind is StopKind.EXCEPTION and self.flow.error is not None:
            # Frames that the error has already unwound still have their locals.
            live, entry = set(self.flow.stack), self.flow.error.__traceback__
            for frame, line in walk_tb(entry):
                assert entry is not None
                if frame not in live and is_users(frame.f_code):
                    stack.append(Position(frame, line, entry.tb_lasti))
                entry = entry.tb_next
        omitted = max(0, len(stack) - _OUTER_FRAMES - _INNER_FRAMES)
        del stack[_OUTER_FRAMES : _OUTER_FRAMES + omitted]
        return stack, omitted

    def close(self) -> None:
        if self._paused.is_set():
            self._thread.abandoned = True
        else:
            self._thread.abandon()
        self._config.put(None)
        if self._started:
            self._thread.join()

    def _resume(self, goal: Goal, libraries: bool) -> None:
        if not self._started:
            self._started = True
            self._thread.start()
        elif not self._busy and self.event.kind is not StopKind.END:
            self._goal, self._hurry = goal, False
            self._last_tick = self.flow.ticks + MOST_TICKS
            self.flow.libraries, self.flow.latest_return = libraries, None
            self._paused.clear()
            self._config.put(None)

    def _is_start(self, event: Event) -> bool:
        if event.index != self._start.index or self.first_call_ended:
            return is_entry(event) or event.kind is StopKind.EXCEPTION
        if event.step != self._start.step or not is_entry(event):
            return False
        self._calls_seen.add(event.call)
        if len(self._calls_seen) > self._start.earlier_calls:
            self.first_call = event.call
        return self.first_call is not None

    def _ended(self, call: Call, error: BaseException | None) -> None:
        if self.first_call_ended:
            return
        if self.flow.steps[self._start.step].per_record:
            on_the_way = self.first_call is None and call.index == self._start.index
            failed_before = on_the_way and error is not None and call.step <= self._start.step
            self.first_call_ended = call.serial == self.first_call or failed_before
        else:
            self.first_call_ended = error is not None and call.step == self._start.step
        self.first_error = error if self.first_call_ended else None

    def _enter(self) -> None:
        self._surroundings.enter_context(printing_to(self.printed))
        self._surroundings.enter_context(self._replayable.context())

    def _reach(self, event: Event) -> None:
        if self._thread.abandoned:
            return
        if not self._goal(event):
            if not self._hurry and event.tick < self._last_tick:
                return
            self.cut_short = True
        self.event = event
        self._surroundings.close()
        self._paused.set()
        self._config.get()
        self._enter()

    def _run(self) -> None:
        try:
            with self._surroundings:
                self._enter()
                self._feed()
            self.first_call_ended = True
            self.event = self.flow.event(StopKind.END, 0)
        except Abandoned:
            pass
        except BaseException as error:
            self._fault = error
        self._paused.set()

    def _feed(self) -> None:
        source, index = self._replayable, self._start.index
        allow_opcode_events()
        sys.settrace(self._thread.unwind)
        try:
            steps = source.load_steps(self._start.current_code)
            records = source.load_records()[index - source.window_start :]
            self.flow = TracedFlow(
                steps, source.partition, source.keywords, self._thread, self._reach, self._ended
            )
            sys.settrace(self.flow.trace)
            for _ in self.flow.run(records, index):
                if self._thread.abandoned:
                    break
        finally:
            sys.settrace(None)
