"""Tries each call in a forked process first, so that one that kills it becomes a plain error.

The real call follows in the worker, where its result, its frames and its accumulators are.
The trial is confined, so a call that reaches outside is made only once, and untried.
"""

import inspect
import os
import pickle
import signal
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial, wraps
from itertools import islice
from typing import Any

from ..capture.blame import Deadly, ReachedOutside, RecordTimeout, WorkerCrashed
from ..task import Task
from .forks import Fork

_MOST_YIELDS = 1_000_000

Work = Callable[[Callable[[], None]], object]
"""It is given a function to call whenever it gets to another record."""


def try_in_fork(work: Work, task: Task) -> None:
    """Raise `Deadly` if the work kills its process or runs out of time."""
    timeout, confined = task.config.record_timeout, not task.config.may_repeat_effects
    serve = partial(_do, work, timeout)
    with suppress(ReachedOutside), closing(Fork(serve, confined=confined)) as fork:
        _wait(fork, timeout)


def tried_first(function: Callable[..., Any], task: Task) -> Callable[..., object]:
    """The function, with a trial before each call."""
    process = _TrialProcess(function, task)
    task.cleanup.callback(process.end)

    @wraps(function, updated=())
    def with_trial(*args: Any, **kwargs: object) -> object:
        # Both calls must read a batch function's input.
        lists = {at: list(each) for at, each in enumerate(args) if _is_stream(each)}
        process.call([lists.get(at, each) for at, each in enumerate(args)], set(lists), kwargs)
        return function(*_streaming([lists.get(n, a) for n, a in enumerate(args)], lists), **kwargs)

    with suppress(TypeError, ValueError):  # PySpark counts a grouped function's parameters
        with_trial.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
    return with_trial


def _is_stream(value: object) -> bool:
    return isinstance(value, Iterator) and not hasattr(value, "read")


def _streaming(args: list[Any], streams: Any) -> list[object]:
    return [iter(each) if at in streams else each for at, each in enumerate(args)]


class _TrialProcess:
    """One fork serves many calls. Arguments that cannot be sent to it get a fork of their own."""

    def __init__(self, function: Callable[..., Any], task: Task) -> None:
        self._function, self._task, self._timeout = function, task, task.config.record_timeout
        self._fork: Fork | None = None
        self._reaches_outside = False

    def call(self, *call: Any) -> None:
        if self._reaches_outside:
            return
        try:
            request = pickle.dumps(call)
        except Exception:
            try_in_fork(partial(self._perform, *call), self._task)
            return
        try:
            self._ask(request)
        except WorkerCrashed:  # once can be chance
            self._ask(request)

    def end(self) -> None:
        fork, self._fork = self._fork, None
        if fork:
            fork.close()

    def _ask(self, request: bytes) -> None:
        try:
            if self._fork is None or self._fork.parent != os.getpid():  # a search needs its own
                self._fork = Fork(self._serve, confined=not self._task.config.may_repeat_effects)
            self._fork.ask(request)
            _wait(self._fork, self._timeout)
        except ReachedOutside:
            self._reaches_outside = True
            self.end()
        except Deadly:
            self.end()
            raise

    def _serve(self, fork: Fork) -> None:
        while True:
            call = pickle.loads(fork.next_request())
            _do(partial(self._perform, *call), self._timeout, fork)

    def _perform(
        self, args: list[Any], streams: set[int], kwargs: dict[str, object], _: object
    ) -> None:
        result = self._function(*_streaming(args, streams), **kwargs)
        if inspect.isgenerator(result) or type(result) in (map, filter):
            deque(islice(result, _MOST_YIELDS), maxlen=0)


def _do(work: Work, timeout: float | None, fork: Fork) -> None:
    def restart_clock() -> None:
        signal.setitimer(signal.ITIMER_REAL, timeout or 0)

    restart_clock()
    with suppress(BaseException):  # the real call will raise it
        work(restart_clock if timeout else lambda: None)
    signal.setitimer(signal.ITIMER_REAL, 0)
    fork.reply(None)


def _wait(fork: Fork, timeout: float | None) -> None:
    try:
        fork.answer()
    except WorkerCrashed:
        if timeout and fork.exit_code == -signal.SIGALRM:
            raise RecordTimeout(timeout) from None
        raise
