"""One run of a window in a traced thread of its own, paused and resumed from outside.

Trace events and the flow's calls are the points at which it can pause. A `Move` picks among them.
"""

import inspect
import queue
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import partial
from types import CodeType, FrameType, MethodType
from typing import Any, NamedTuple

from spa_jupyter.executor.isolation.reruns import copied
from spa_jupyter.executor.paths import is_spa, is_users_file
from spa_jupyter.executor.rdd.pipeline import Step, function_name
from spa_jupyter.model.stepping import StopKind
from spa_jupyter.stepping.python.flow import Call, Flow, invoke
from spa_jupyter.stepping.python.threads import (
    Abandoned,
    Printed,
    Randomness,
    ReplayFailed,
    ReplayTimeout,
    Trace,
    UserThread,
    next_operation,
    printing_to,
    raise_in,
)
from spa_jupyter.stepping.replayable import Replayable

# Pausing takes stack too, so recursion is ended this many frames before Python would end it.
_HEADROOM = 50
_SUB_EXPRESSIONS = ("CALL", "BINARY_", "COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_")
_NORMAL_EXITS = ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE", "RESUME")
_LOOP_ENDS = ("FOR_ITER", "END_FOR", "SEND", "END_SEND")
MOST_TICKS = 200_000
"""How far one move goes before it gives up on its goal."""
_SECONDS_TO_PAUSE = 0.25
_OUTER_FRAMES, _INNER_FRAMES = 5, 25


@dataclass(slots=True)
class Event:
    """A point at which a replay can pause."""

    tick: int
    """How many such points there have been."""
    kind: StopKind
    depth: int
    index: int
    step: int
    call: int
    error: int = 0
    """Numbers the exception, which is met again in each frame that it unwinds."""
    from_user: bool = True


Goal = Callable[[Event], bool]


class Move(Enum):
    INTO = auto()
    INTO_LIBRARIES = auto()
    OVER = auto()
    OUT = auto()
    NEXT_RECORD = auto()
    NEXT_TRANSFORMATION = auto()


def is_entry(event: Event) -> bool:
    return event.kind in (StopKind.LINE, StopKind.CALL)


def ends_move(move: Move, origin: Event, shown_error: int, event: Event) -> bool:
    if move is Move.NEXT_RECORD:
        return is_entry(event) and event.step == origin.step and event.call > origin.call
    if move is Move.NEXT_TRANSFORMATION:
        # At depth 0 the error has left the function, so the record goes no further.
        fails = event.kind is StopKind.EXCEPTION and not event.depth and event.error != shown_error
        return fails or (is_entry(event) and event.step > origin.step)
    if event.kind is StopKind.EXCEPTION:
        is_news = event.error != shown_error
    else:
        is_news = event.from_user or move is Move.INTO_LIBRARIES
    if move is Move.OVER:
        left_the_call = origin.depth <= 1 and event.call != origin.call
        return is_news and (event.depth <= origin.depth or left_the_call)
    if move is Move.OUT:
        # The outermost frame has no caller to stop in, so it stops on its result.
        result = event.kind is StopKind.RETURN and event.depth <= 1 and origin.depth <= 1
        left_the_call = event.call != origin.call and event.depth <= 1
        return is_news and (event.depth < origin.depth or result or left_the_call)
    return is_news


def is_users(code: CodeType) -> bool:
    file = code.co_filename
    # Dataclasses and named tuples compile their methods from strings.
    generated = file == "<string>" and (code.co_name[:2] == "__" or "_cls" in code.co_varnames)
    return not generated and is_users_file(file)


def allow_opcode_events() -> None:
    """On 3.12 they exist only if some frame asked for them before `settrace`."""
    # It must be a frame that never runs: 3.12.1 crashes if one runs with no trace function.
    idle: Any = (item for item in range(0))
    idle.gi_frame.f_trace_opcodes = True


def _has_users_code(function: Any) -> bool:
    while isinstance(function, partial | MethodType):
        function = function.func if isinstance(function, partial) else function.__func__
    method = "__init__" if isinstance(function, type) else "__call__"
    owner = function if isinstance(function, type) else type(function)
    candidates = (function, getattr(owner, method, None))
    if any(inspect.isfunction(each) and is_users(each.__code__) for each in candidates):
        return True
    inner = inspect.unwrap(function)
    return inner is not function and _has_users_code(inner)


@dataclass
class Tap:
    """Keeps what a replay's first steps give, with the console's assignments in effect."""

    steps: int
    values: list[object] = field(default_factory=list)
    failures: list[tuple[int, BaseException]] = field(default_factory=list)
    """Of those steps, each with the step's number."""
    passes_on: bool = True
    """Whether later steps get the values too, as the moves that are made again need."""


class TracedFlow(Flow):
    """Tells its replay of each point where the code can pause, in the thread that runs it."""

    def __init__(self, steps: list[Step], source: Replayable, replay: "Replay") -> None:
        super().__init__(steps, source.partition, source.keywords)
        self.stack: list[FrameType] = []
        self.libraries = False
        self.ticks = 0
        self.error: BaseException | None = None
        self.latest_return: tuple[str, object] | None = None
        self._replay, self._thread = replay, replay.thread
        self._opaque = [not _has_users_code(step.function) for step in steps]
        self._errors = 0
        self._fresh_frame = self._unwinding = False
        self._tapped: Iterator[object] = iter(())

    def run(self, records: Iterable[object], first_index: int) -> Iterator[object]:
        yield from super().run(records, first_index)
        yield from self._tapped  # a later step may have stopped reading

    def through(self, number: int, values: Iterable[object]) -> Iterator[object]:
        outputs, tap = super().through(number, values), self._replay.tap
        if tap and tap.steps == number + 1:
            outputs = self._tapped = self._kept_by(tap, outputs)
        return outputs

    def _kept_by(self, tap: Tap, values: Iterator[object]) -> Iterator[object]:
        for value in values:
            self._quietly(lambda each: tap.values.append(copied(each)), value)
            if tap.passes_on:
                yield value

    def event(self, kind: StopKind, depth: int, from_user: bool = True) -> Event:
        call = self.call
        error = self._errors if kind is StopKind.EXCEPTION else 0
        return Event(self.ticks, kind, depth, call.index, call.step, call.serial, error, from_user)

    def calling(self) -> None:
        if self._opaque[self.call.step]:
            self._announce(StopKind.CALL, len(self.stack) + 1)

    def returned(self, result: object) -> None:
        if self._opaque[self.call.step]:
            self.latest_return = function_name(self.steps[self.call.step].function), result
            self._announce(StopKind.RETURN, len(self.stack) + 1)

    def finished(self) -> None:
        self._quietly(self._replay.call_ended, self.call, None)

    def failed(self, error: BaseException) -> None:
        self._note(error)
        if (tap := self._replay.tap) and self.call.step < tap.steps:
            tap.failures.append((self.call.step, error))
        self._quietly(self._replay.call_ended, self.call, error)
        self._announce(StopKind.EXCEPTION, 0)

    def _announce(self, kind: StopKind, depth: int) -> None:
        self._quietly(self._pass, kind, depth, self.steps[self.call.step].from_user)
        if self._thread.abandoned:
            raise Abandoned

    def _quietly(self, call: Callable[..., None], *arguments: object) -> None:
        """Run Spa's own code untraced, as it would be inside a trace function."""
        trace = sys.gettrace()
        sys.settrace(None)
        try:
            call(*arguments)
        finally:
            sys.settrace(trace)

    def _pass(self, kind: StopKind, depth: int, from_user: bool = True) -> None:
        self.ticks += 1
        self._replay.reach(self.event(kind, depth, from_user))

    def _note(self, error: BaseException) -> None:
        if error is not self.error:
            self.error = error
            self._errors += 1

    def trace(self, frame: FrameType, event: str, arg: object) -> Trace | None:
        try:
            return self._trace(frame, event, arg)
        except BaseException:
            # This ends tracing, and 3.12.1 would then crash in a frame that wants opcode events.
            for each in self.stack:
                each.f_trace_opcodes = False
            raise

    def _trace(self, frame: FrameType, event: str, arg: object) -> Trace | None:
        if self._thread.abandoned:
            return self._thread.unwind(frame, event, arg)
        if event == "call":
            return self._enter(frame)
        if not self.stack or self.stack[-1] is not frame:
            return None
        if kind := self._classify(frame, event, arg):
            self._pass(kind, len(self.stack))
            if self._thread.abandoned and event in ("line", "opcode"):
                return self._thread.unwind(frame, "line", None)
        if event == "return":
            self.stack.pop()
            self._fresh_frame = self._unwinding = False
        return None

    def _enter(self, frame: FrameType) -> Trace | None:
        code, caller = frame.f_code, frame.f_back
        # A library that is imported on first use may `exec` text, as `namedtuple` does.
        is_text = (code.co_filename, code.co_name) == ("<string>", "<module>")
        if is_text and caller and not is_users(caller.f_code):
            return None
        if not is_users(code):
            if not self.libraries or caller is None or is_spa(code.co_filename):
                return None
            if caller.f_code is not invoke.__code__ and caller not in self.stack[-1:]:
                return None
        if len(self.stack) > _HEADROOM and _is_nearly_too_deep():
            raise_in(frame, RecursionError, "maximum recursion depth exceeded", self.trace)
        self.stack.append(frame)
        self._fresh_frame = True
        # From 3.13, opcode events are turned on only for a frame that already has its function.
        frame.f_trace = self.trace
        frame.f_trace_opcodes = code.co_name == "<lambda>"
        return self.trace

    def _classify(self, frame: FrameType, event: str, arg: Any) -> StopKind | None:
        if event == "line":
            fresh, self._fresh_frame, self._unwinding = self._fresh_frame, False, False
            return StopKind.LINE if fresh or not frame.f_trace_opcodes else None
        operation = next_operation(frame)
        if event == "opcode":
            computes = operation.startswith(_SUB_EXPRESSIONS) and "INTRINSIC" not in operation
            return StopKind.EXPRESSION if computes else None
        if event == "exception":
            if issubclass(arg[0], StopIteration) and operation in _LOOP_ENDS:
                return None
            self._unwinding = True
            if arg[0] is GeneratorExit:
                return None
            # Before 3.12 the traceback is attached only when the exception is caught.
            self._note(arg[1].with_traceback(arg[2]))
            return StopKind.EXCEPTION
        if self._unwinding or operation not in _NORMAL_EXITS:
            return None
        if frame.f_code.co_name in ("<genexpr>", "<listcomp>", "<setcomp>", "<dictcomp>"):
            return None
        self.latest_return = frame.f_code.co_name, arg
        return StopKind.RETURN


def _is_nearly_too_deep() -> bool:
    try:
        sys._getframe(sys.getrecursionlimit() - _HEADROOM)
    except ValueError:
        return False
    return True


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

    def __init__(self, replayable: Replayable, start: Start, tap: Tap | None = None) -> None:
        self.printed, self.tap = Printed(), tap
        self.randomness = start.randomness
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
        self._resumed: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._surroundings = ExitStack()
        self.thread = UserThread(self._run)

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
            try:
                if not self._paused.is_set():
                    self._hurry = True
                    self._paused.wait(_SECONDS_TO_PAUSE)
            finally:
                self.randomness = Randomness.now()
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
            while entry:
                if entry.tb_frame not in live and is_users(entry.tb_frame.f_code):
                    stack.append(Position(entry.tb_frame, entry.tb_lineno, entry.tb_lasti))
                entry = entry.tb_next
        omitted = max(0, len(stack) - _OUTER_FRAMES - _INNER_FRAMES)
        del stack[_OUTER_FRAMES : _OUTER_FRAMES + omitted]
        return stack, omitted

    def close(self) -> None:
        if self._paused.is_set():
            self.thread.abandoned = True
        else:
            self.thread.abandon()
        self._resumed.put(None)
        if self._started:
            self.thread.join()

    def _resume(self, goal: Goal, libraries: bool) -> None:
        if not self._started:
            self._started = True
            self.thread.start()
        elif not self._busy and self.event.kind is not StopKind.END:
            self._goal, self._hurry = goal, False
            self._last_tick = self.flow.ticks + MOST_TICKS
            self.flow.libraries, self.flow.latest_return = libraries, None
            self._paused.clear()
            self._resumed.put(None)

    def _is_start(self, event: Event) -> bool:
        if event.index != self._start.index or self.first_call_ended:
            return is_entry(event) or event.kind is StopKind.EXCEPTION
        if event.step != self._start.step or not is_entry(event):
            return False
        self._calls_seen.add(event.call)
        if len(self._calls_seen) > self._start.earlier_calls:
            self.first_call = event.call
        return self.first_call is not None

    def call_ended(self, call: Call, error: BaseException | None) -> None:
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

    def reach(self, event: Event) -> None:
        if self.thread.abandoned:
            return
        if not self._goal(event):
            if not self._hurry and event.tick < self._last_tick:
                return
            self.cut_short = True
        self.event = event
        self._surroundings.close()
        self._paused.set()
        self._resumed.get()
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
        sys.settrace(self.thread.unwind)
        try:
            steps = source.load_steps(self._start.current_code)
            records = source.load_records()[index - source.window_start :]
            self.flow = TracedFlow(steps, source, self)
            sys.settrace(self.flow.trace)
            for _ in self.flow.run(records, index):
                if self.thread.abandoned:
                    break
        finally:
            sys.settrace(None)
