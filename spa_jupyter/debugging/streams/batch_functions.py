"""Lets an armed query run its `foreachBatch` function, and arms the actions in that."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.streams import Batch

Runner = Callable[[Callable[..., object], Any, int], None]
"""Takes the user's function, and its two arguments."""

_runners: dict[str, Runner] = {}
"""By the id of the action that started the query."""


class _Here(threading.local):
    batch: tuple[Session, Batch] | None = None


_here = _Here()


@contextmanager
def around(action: str, runner: Runner) -> Iterator[None]:
    _runners[action] = runner
    try:
        yield
    finally:
        del _runners[action]


def runner_of(action: str | None) -> Runner | None:
    return _runners.get(action or "")


@contextmanager
def running(session: Session, batch: Batch) -> Iterator[None]:
    """This thread's actions belong to that run, though its cell may have ended."""
    _here.batch = session, batch
    try:
        yield
    finally:
        _here.batch = None


def current() -> tuple[Session, Batch] | None:
    return _here.batch


def latest(function: Callable[..., object]) -> Callable[..., object]:
    """The one that has its name now, as after its cell was corrected and run again."""
    if type(function) is not FunctionType or function.__qualname__ != function.__name__:
        return function
    now = function.__globals__.get(function.__name__)
    return now if type(now) is FunctionType and now.__name__ == function.__name__ else function
