"""What a guard knows at the moment that a call fails."""

from collections.abc import Callable
from dataclasses import dataclass
from opcode import opmap
from typing import Any, NoReturn

from pyspark.util import fail_on_stopiteration

from ..wire import WireSite

NOT_THE_RECORDS_FAULT = (ImportError, MemoryError)
Culprits = dict[int, BaseException]


class Deadly(BaseException):
    """What a record did to its worker. It is no `Exception`, or user code would swallow it."""


class WorkerCrashed(Deadly):
    pass


class RecordTimeout(Deadly):
    def __init__(self, seconds: float) -> None:
        super().__init__(f"The call took more than {seconds:g} s.")


class ReachedOutside(BaseException):
    """Confined code was stopped, for the reason given. That is no fault of a record's."""


CANNOT_CONFINE = "Spa cannot keep code from having side effects on these executors"

DEADLY = (WorkerCrashed.__name__, RecordTimeout.__name__)


@dataclass(frozen=True)
class Blame:
    site: WireSite
    index: int
    arguments: tuple[Any, ...]
    earlier: Callable[[], list[Any]]
    """The window up to and including the record."""
    later: Callable[[list[Any]], None]
    """Appends the rest of the window. It may use up the task's input, and may block."""
    error: BaseException | None = None
    """What the record raised by itself, if the task's own error is that of a whole batch."""


def is_records_fault(error: BaseException) -> bool:
    """False for a missing module, lack of memory or an interrupt, even if wrapped in another."""
    for _ in range(20):
        if not isinstance(error, (Exception, Deadly)) or isinstance(error, NOT_THE_RECORDS_FAULT):
            return False
        cause = error.__cause__ or (error.__context__ if _replaces_context(error) else None)
        if cause is None:
            break
        error = cause
    return True


def _replaces_context(error: BaseException) -> bool:
    """Whether a handler raised it outright, as opposed to running other code that then failed."""
    caught = error.__context__ and error.__context__.__traceback__
    entry = error.__traceback__
    while entry and entry.tb_next:
        entry = entry.tb_next
    if not (caught and entry and entry.tb_frame is caught.tb_frame):
        return False
    return entry.tb_frame.f_code.co_code[entry.tb_lasti] == opmap["RAISE_VARARGS"]


def reraise(error: BaseException) -> NoReturn:
    """Raise as PySpark's wrapper does: a StopIteration must not pass for the end of the data."""

    def throw() -> None:
        raise error

    fail_on_stopiteration(throw)()
    raise AssertionError
