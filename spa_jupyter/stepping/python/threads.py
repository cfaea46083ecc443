"""Runs the user's code in threads that can be ended, whatever that code catches.

What it prints, its `breakpoint()` calls and the random numbers that it draws are kept away from the
notebook's own.
"""

import ctypes
import dis
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from types import FrameType
from typing import Any, NoReturn, TypeVar

from spa_jupyter.executor.paths import is_spa
from spa_jupyter.model.errors import SpaError

_MOST_CHARACTERS = 10_000
T = TypeVar("T")
Trace = Callable[[FrameType, str, Any], Any]

_SECONDS_TO_END = 0.5
_LINES_TO_CLEAN_UP = 1000


class Printed:
    """The start of what was printed since it was last taken."""

    def __init__(self) -> None:
        self._text = ""

    def write(self, text: str) -> int:
        if len(self._text) <= _MOST_CHARACTERS:
            self._text += text[: _MOST_CHARACTERS + 1]
        return len(text)

    def take(self) -> str:
        text, self._text = self._text, ""
        return text if len(text) <= _MOST_CHARACTERS else text[:_MOST_CHARACTERS] + "…\n"


_sinks: dict[int, Printed] = {}
_lock = threading.RLock()


class _Router:
    """Stands in for a stream, or for the breakpoint hook, in all threads."""

    original: Any = None

    def write(self, text: str) -> int:
        written: int = _sinks.get(threading.get_ident(), self.original).write(text)
        return written

    def writelines(self, lines: Iterable[str]) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        if threading.get_ident() not in _sinks:
            self.original.flush()

    def __call__(self, *args: object, **kwargs: object) -> object:
        return None if threading.get_ident() in _sinks else self.original(*args, **kwargs)

    def __getattr__(self, name: str) -> object:
        return getattr(self.original, name)


# They live for good, because `print` borrows `sys.stdout` without holding a reference to it.
_routers = {name: _Router() for name in ("stdout", "stderr", "breakpointhook")}


@contextmanager
def printing_to(sink: Printed) -> Iterator[None]:
    """Send this thread's output to `sink`. Other threads print as before."""
    thread = threading.get_ident()
    with _lock:
        for name, router in _routers.items():
            if getattr(sys, name) is not router:
                router.original = getattr(sys, name)
                setattr(sys, name, router)
        _sinks[thread] = sink
    try:
        yield
    finally:
        with _lock:
            del _sinks[thread]
            for name, router in _routers.items():
                if not _sinks and getattr(sys, name) is router:
                    setattr(sys, name, router.original)


@dataclass(frozen=True)
class Randomness:
    """A state of the global generators of `random` and, if it is in use, NumPy."""

    python: tuple[Any, ...]
    numpy: object

    @classmethod
    def now(cls) -> "Randomness":
        numpy = sys.modules.get("numpy.random")
        return cls(random.getstate(), numpy.get_state() if numpy else None)

    @contextmanager
    def in_use(self) -> Iterator[None]:
        outside = Randomness.now()
        self._install()
        try:
            yield
        finally:
            outside._install()

    def _install(self) -> None:
        random.setstate(self.python)
        if self.numpy is not None:
            sys.modules["numpy.random"].set_state(self.numpy)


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
