"""Tries each call in a forked process first, so that one that kills it becomes a plain error.

The real call follows in the worker, where its result, its frames and its accumulators are.
"""

import functools
import inspect
import os
import pickle
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

from .blame import Deadly, RecordTimeout, WorkerCrashed
from .pipeline import Step, watch_of
from .task import Task

_MOST_YIELDS = 1_000_000
_SECONDS_BETWEEN_LOOKS_AT_PARENT = 0.5
_SECONDS_BETWEEN_LOOKS_AT_CHILD = 0.05

Work = Callable[[Callable[[], None]], object]
"""It is given a function to call whenever it gets to another record."""


def sandboxed_step(step: Step, task: Task) -> Step:
    if not (step.per_record and step.from_user) or step.name == "watch":
        return step
    return replace(step, function=_sandboxed(step.function, task))


def sandboxed_udf(command: Any, task: Task) -> Any:
    if isinstance(command, type):  # a table function
        return type(command.__name__, (command,), {"eval": _sandboxed(command.eval, task)})  # type: ignore[attr-defined]
    return command if watch_of(command[0]) else (_sandboxed(command[0], task), *command[1:])


def try_in_fork(work: Work, timeout: float | None) -> None:
    """Raise `Deadly` if the work kills its process or runs out of time."""
    child = _Child(lambda pipe: _do(work, timeout, pipe), timeout)
    try:
        child.wait()
    finally:
        child.end()


def answer_of_fork(work: Callable[[], Any], until: float, waiting: Callable[[], None]) -> Any:
    """What the work returns, or None if it raises, kills its process or is not done in time."""
    if not hasattr(os, "fork"):
        return None
    child = _Child(lambda pipe: pipe.send(work()), None)
    try:
        return child.answer(until, waiting)
    finally:
        child.end()


def _sandboxed(function: Callable[..., Any], task: Task) -> Callable[..., Any]:
    canary = _Canary(function, task.orders.record_timeout)
    task.cleanup.callback(canary.end)

    @functools.wraps(function, updated=())
    def sandboxed(*args: Any, **kwargs: Any) -> Any:
        # Both calls must read a batch function's input.
        lists = {at: list(each) for at, each in enumerate(args) if _is_stream(each)}
        canary.call([lists.get(at, each) for at, each in enumerate(args)], set(lists), kwargs)
        return function(*_streaming([lists.get(n, a) for n, a in enumerate(args)], lists), **kwargs)

    with suppress(TypeError, ValueError):  # PySpark counts a grouped function's parameters
        sandboxed.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return sandboxed


def _is_stream(value: object) -> bool:
    return isinstance(value, Iterator) and not hasattr(value, "read")


def _streaming(args: list[Any], streams: Any) -> list[Any]:
    return [iter(each) if at in streams else each for at, each in enumerate(args)]


class _Canary:
    """One fork serves many calls. Arguments that cannot be sent to it get a fork of their own."""

    def __init__(self, function: Callable[..., Any], timeout: float | None) -> None:
        self._function, self._timeout = function, timeout
        self._child: _Child | None = None

    def call(self, *call: Any) -> None:
        try:
            request = pickle.dumps(call)
        except Exception:
            try_in_fork(functools.partial(self._perform, *call), self._timeout)
            return
        try:
            self._ask(request)
        except WorkerCrashed:  # once can be chance
            self._ask(request)

    def end(self) -> None:
        child, self._child = self._child, None
        if child:
            child.end()

    def _ask(self, request: bytes) -> None:
        self._child = self._child or _Child(self._serve, self._timeout)
        try:
            self._child.wait(request)
        except Deadly:
            self.end()
            raise

    def _serve(self, pipe: Connection) -> None:
        while True:
            call = pickle.loads(pipe.recv_bytes())
            _do(functools.partial(self._perform, *call), self._timeout, pipe)

    def _perform(self, args: list[Any], streams: set[int], kwargs: dict[str, Any], _: Any) -> None:
        result = self._function(*_streaming(args, streams), **kwargs)
        if inspect.isgenerator(result) or type(result) in (map, filter):
            deque(islice(result, _MOST_YIELDS), maxlen=0)


def _do(work: Work, timeout: float | None, pipe: Connection) -> None:
    def restart_clock() -> None:
        signal.setitimer(signal.ITIMER_REAL, timeout or 0)

    restart_clock()
    with suppress(BaseException):  # the real call will raise it
        work(restart_clock if timeout else lambda: None)
    signal.setitimer(signal.ITIMER_REAL, 0)
    pipe.send_bytes(b"")


class _Child:
    def __init__(self, serve: Callable[[Connection], None], timeout: float | None) -> None:
        self._timeout, parent = timeout, os.getpid()
        self._pipe, theirs = Pipe()
        self._id = os.fork()
        if not self._id:
            _live_as_child(parent, lambda: serve(theirs))
        theirs.close()

    def wait(self, request: bytes | None = None) -> None:
        with suppress(EOFError, ConnectionError):
            if request:
                self._pipe.send_bytes(request)
            self._pipe.recv_bytes()
            return
        status = os.waitstatus_to_exitcode(os.waitpid(self._id, 0)[1])
        self._id = 0
        if self._timeout and status == -signal.SIGALRM:
            raise RecordTimeout(self._timeout)
        how = (
            f"was killed by {signal.Signals(-status).name}"
            if status < 0
            else f"exited with {status}"
        )
        raise WorkerCrashed(f"The Python worker {how}.")

    def answer(self, until: float, waiting: Callable[[], None]) -> Any:
        with suppress(EOFError, ConnectionError):
            while time.monotonic() < until:
                if self._pipe.poll(_SECONDS_BETWEEN_LOOKS_AT_CHILD):
                    return self._pipe.recv()
                waiting()
        return None

    def end(self) -> None:
        self._pipe.close()
        if self._id:
            os.kill(self._id, signal.SIGKILL)
            os.waitpid(self._id, 0)


def _live_as_child(parent: int, serve: Callable[[], None]) -> NoReturn:
    def die_with_parent() -> None:
        while os.getppid() == parent:
            time.sleep(_SECONDS_BETWEEN_LOOKS_AT_PARENT)
        os._exit(1)

    try:
        # The alarm then ends the process, even in C code that holds the interpreter.
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        threading.Thread(target=die_with_parent, daemon=True).start()
        serve()
    finally:
        os._exit(0)
