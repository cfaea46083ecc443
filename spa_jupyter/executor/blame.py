"""What a guard knows at the moment that a call fails."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

from pyspark.util import fail_on_stopiteration

from .wire import WireSite

NOT_THE_RECORDS_FAULT = (ImportError, MemoryError)


@dataclass(frozen=True)
class Blame:
    site: WireSite
    index: int
    arguments: tuple[Any, ...]
    earlier: Callable[[], list[Any]]
    """The window up to and including the record."""
    later: Callable[[list[Any]], None]
    """Appends the rest of the window. It may use up the task's input, and may block."""


def is_records_fault(error: BaseException) -> bool:
    """False for a missing module, lack of memory or an interrupt, even if wrapped in another."""
    for _ in range(20):
        if not isinstance(error, Exception) or isinstance(error, NOT_THE_RECORDS_FAULT):
            return False
        if error.__cause__ is None:
            break
        error = error.__cause__
    return True


def reraise(error: BaseException) -> NoReturn:
    """Raise as PySpark's wrapper does: a StopIteration must not pass for the end of the data."""

    def throw() -> None:
        raise error

    fail_on_stopiteration(throw)()
    raise AssertionError
