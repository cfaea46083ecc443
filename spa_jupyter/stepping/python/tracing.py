"""Turns trace events and a flow's calls into points at which to pause, and says where moves go."""

import functools
import inspect
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto
from types import CodeType, FrameType, MethodType
from typing import Any

from spa_jupyter.executor.paths import is_spa, is_users_file
from spa_jupyter.executor.rdd.pipeline import Step, function_name
from spa_jupyter.model.stepping import StopKind
from spa_jupyter.stepping.python.flow import Call, Flow, invoke
from spa_jupyter.stepping.python.threads import (
    Abandoned,
    Trace,
    UserThread,
    next_operation,
    raise_in,
)

# Pausing takes stack too, so recursion is ended this many frames before Python would end it.
_HEADROOM = 50
_SUB_EXPRESSIONS = ("CALL", "BINARY_", "COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_")
_NORMAL_EXITS = ("RETURN_VALUE", "RETURN_CONST", "YIELD_VALUE", "RESUME")
_LOOP_ENDS = ("FOR_ITER", "END_FOR", "SEND", "END_SEND")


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


def goal_of(move: Move, origin: Event, shown_error: int) -> Goal:
    def is_news(event: Event) -> bool:
        if event.kind is StopKind.EXCEPTION:
            return event.error != shown_error
        return event.from_user or move is Move.INTO_LIBRARIES

    def is_over(event: Event) -> bool:
        left_the_call = origin.depth <= 1 and event.call != origin.call
        return is_news(event) and (event.depth <= origin.depth or left_the_call)

    def is_out(event: Event) -> bool:
        # The outermost frame has no caller to stop in, so it stops on its result.
        result = event.kind is StopKind.RETURN and event.depth <= 1 and origin.depth <= 1
        left_the_call = event.call != origin.call and event.depth <= 1
        return is_news(event) and (event.depth < origin.depth or result or left_the_call)

    def is_next_record(event: Event) -> bool:
        return is_entry(event) and event.step == origin.step and event.call > origin.call

    def is_next_transformation(event: Event) -> bool:
        return is_entry(event) and event.step > origin.step

    return {
        Move.OVER: is_over,
        Move.OUT: is_out,
        Move.NEXT_RECORD: is_next_record,
        Move.NEXT_TRANSFORMATION: is_next_transformation,
    }.get(move, is_news)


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
    while isinstance(function, functools.partial | MethodType):
        function = function.func if isinstance(function, functools.partial) else function.__func__
    method = "__init__" if isinstance(function, type) else "__call__"
    owner = function if isinstance(function, type) else type(function)
    candidates = (function, getattr(owner, method, None))
    if any(inspect.isfunction(each) and is_users(each.__code__) for each in candidates):
        return True
    inner = inspect.unwrap(function)
    return inner is not function and _has_users_code(inner)


class TracedFlow(Flow):
    """Calls `reach` at each point where the code can pause, in the thread that runs it."""

    def __init__(
        self,
        steps: list[Step],
        partition: int,
        keywords: frozenset[str],
        thread: UserThread,
        reach: Callable[[Event], None],
        ended: Callable[[Call, BaseException | None], None],
    ) -> None:
        super().__init__(steps, partition, keywords)
        self.stack: list[FrameType] = []
        self.libraries = False
        self.ticks = 0
        self.error: BaseException | None = None
        self.latest_return: tuple[str, object] | None = None
        self._thread, self._reach, self._ended = thread, reach, ended
        self._opaque = [not _has_users_code(step.function) for step in steps]
        self._errors = 0
        self._fresh_frame = self._unwinding = False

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
        self._quietly(self._ended, self.call, None)

    def failed(self, error: BaseException) -> None:
        self._note(error)
        self._quietly(self._ended, self.call, error)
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
        self._reach(self.event(kind, depth, from_user))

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
