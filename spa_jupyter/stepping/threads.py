"""Threads that run the user's code, and can be ended whatever that code catches."""

import ctypes
import dis
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from itertools import islice
from types import FrameType
from typing import Any, NoReturn, TypeVar

from spa_jupyter.executor.paths import is_spa
from spa_jupyter.model.errors import SpaError
from spa_jupyter.stepping.output import Printed, printing_to

T = TypeVar("T")
Trace = Callable[[FrameType, str, Any], Any]

_SECONDS_TO_END = 0.5
_LINES_TO_CLEAN_UP = 1000


class ReplayTimeout(SpaError):
    """Code that was run in the kernel did not finish in time, and was stopped."""

    slug = "replay-timeout"


class ReplayFailed(SpaError):
    """The replay could not be set up, or gave no result."""

    slug = "replay-failed"


class Abandoned(BaseException):
    """Unwinds user code whose result nobody is waiting for."""


def next_operation(frame: FrameType) -> str:
    return dis.opname[frame.f_code.co_code[frame.f_lasti]]


def _is_leaving_with(frame: FrameType) -> bool:
    """Whether `__exit__` is about to be called. Raising here would skip it, and keep a lock."""
    ahead = (op for op in dis.get_instructions(frame.f_code) if op.offset >= frame.f_lasti)
    first = list(islice((op for op in ahead if op.opname not in ("SWAP", "NOP", "POP_TOP")), 3))
    no_error = [(op.opname, op.argval) for op in first] == [("LOAD_CONST", None)] * 3
    return no_error or next_operation(frame) == "PUSH_EXC_INFO"


class _Retrace:
    """Turns tracing back on when it is dropped.

    CPython ends tracing when a trace function raises, and then clears `f_trace`. Sitting in
    `f_trace` is the only way to run after that, and before the user's `except` does.
    """

    def __init__(self, frame: FrameType, trace: Trace) -> None:
        self._frame, self._trace = frame, trace

    def __call__(self, frame: FrameType, event: str, arg: object) -> None:
        return None

    def __del__(self) -> None:
        self._frame.f_trace = self._trace
        sys.settrace(self._trace)


def raise_in(frame: FrameType, error: type[BaseException], text: str, trace: Trace) -> NoReturn:
    """Raise from a trace function into `frame`, and go on tracing."""
    frame.f_trace = _Retrace(frame, trace)
    raise error(text)


class UserThread:
    """A daemon thread. Its target must install a trace function that defers to `unwind`."""

    def __init__(self, target: Callable[[], None]) -> None:
        self.abandoned = False
        self._lines_left = _LINES_TO_CLEAN_UP
        self._thread = threading.Thread(target=target, name="spa-replay", daemon=True)

    def start(self) -> None:
        self._thread.start()

    def innermost_frame(self) -> FrameType | None:
        alive = self._thread.is_alive()
        return sys._current_frames().get(self._thread.ident or 0) if alive else None

    def abandon(self) -> None:
        self.abandoned = True
        frame = self.innermost_frame()
        while frame is not None:
            frame.f_trace = self.unwind
            frame = frame.f_back

    def join(self) -> None:
        """Wait briefly. A thread that is blocked in C ends when that call returns."""
        if self._thread is threading.current_thread():
            return
        self._thread.join(_SECONDS_TO_END)
        # A loop that jumps to itself, `while True: pass`, gives no line event to raise in.
        if (frame := self.innermost_frame()) and next_operation(frame) == "JUMP_BACKWARD":
            ctypes.pythonapi.PyThreadState_SetAsyncExc(
                ctypes.c_ulong(self._thread.ident or 0), ctypes.py_object(Abandoned)
            )
            self._thread.join(_SECONDS_TO_END)

    def unwind(self, frame: FrameType, event: str, arg: object) -> Trace | None:
        """Raise at every line, but for those of `finally` and `with` blocks on the way out."""
        if not self.abandoned or is_spa(frame.f_code.co_filename):
            return None
        if event == "line":
            self._lines_left -= 1
            handling = isinstance(sys.exception(), Abandoned | GeneratorExit)
            cleaning_up = handling or _is_leaving_with(frame)
            if not cleaning_up or self._lines_left < 0:
                raise_in(frame, Abandoned, "", self.unwind)
        return self.unwind


def run_bounded(
    call: Callable[[], T],
    seconds: float,
    context: Callable[[], AbstractContextManager[object]],
    printed: Printed,
) -> T:
    """Return `call()` or raise its error. After `seconds`, or an interrupt, stop it."""
    results: list[T] = []
    errors: list[BaseException] = []
    done = threading.Event()

    def run() -> None:
        try:
            with printing_to(printed), context():
                sys.settrace(thread.unwind)
                try:
                    results.append(call())
                finally:
                    sys.settrace(None)
        except Abandoned:
            pass
        except Exception as error:
            errors.append(error)
        except BaseException as error:
            errors.append(ReplayFailed(f"The code raised {type(error).__name__}."))
        done.set()

    thread = UserThread(run)
    thread.start()
    try:
        finished = done.wait(seconds)
    finally:
        if not done.is_set():
            thread.abandon()
        thread.join()
    if not finished:
        raise ReplayTimeout(
            f"The code was still running after {seconds:g} s and was stopped. "
            "It may be in an endless loop."
        )
    if errors:
        raise errors.pop()
    return results.pop()
