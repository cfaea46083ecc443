"""Reads an exception's chain of causes and its tracebacks."""

from itertools import islice
from types import FrameType, TracebackType
from typing import NamedTuple

from ..paths import is_spa, is_spark, is_users_file
from ..wire import Positions

_LONGEST_CHAIN = 12


class Call(NamedTuple):
    frame: FrameType
    instruction: int
    line: int

    @property
    def positions(self) -> Positions:
        every = self.frame.f_code.co_positions()
        found = next(islice(every, max(self.instruction, 0) // 2, None), None)
        return found if found and found[0] is not None else (self.line, None, None, None)


def _entries(error: BaseException) -> list[TracebackType]:
    entries, entry = [], error.__traceback__
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    return entries


def is_shown(frame: FrameType) -> bool:
    file = frame.f_code.co_filename
    return not (is_spark(file) or is_spa(file) or file.startswith("<frozen importlib"))


def calls_of(error: BaseException) -> list[Call]:
    """The frames that the error passed through, outermost first, less Spark's and Spa's."""
    calls = (Call(entry.tb_frame, entry.tb_lasti, entry.tb_lineno) for entry in _entries(error))
    return [call for call in calls if is_shown(call.frame)]


def _cause_of(error: BaseException) -> BaseException | None:
    # PySpark wraps some errors in one of its own without `from`.
    wrapper = type(error).__module__.startswith(("pyspark.errors", "pyspark.serializers"))
    entries = _entries(error)
    if wrapper and entries and is_spark(entries[-1].tb_frame.f_code.co_filename):
        return error.__cause__ or error.__context__
    return error.__cause__


def causes(error: BaseException) -> list[BaseException]:
    """`error`, its cause, and so on to the innermost."""
    chain = [error]
    while (cause := _cause_of(chain[-1])) is not None and len(chain) < _LONGEST_CHAIN:
        if any(cause is link for link in chain):
            break
        chain.append(cause)
    return chain


def origin(error: BaseException) -> tuple[object, ...]:
    """Equal for errors of one type that left the user's code by the same lines."""
    places = ((each.tb_frame.f_code.co_filename, each.tb_lineno) for each in _entries(error))
    kind = type(causes(error)[-1])
    # By name, since a class that is defined inside a function is a new one at each call.
    return kind.__module__, kind.__qualname__, *(at for at in places if is_users_file(at[0]))


def linked_errors(error: BaseException) -> list[BaseException]:
    """`error` and every error that it was raised from or while handling."""
    found = [error]
    for link in found:
        for linked in (link.__cause__, link.__context__):
            if linked is not None and len(found) < 100 and all(linked is not f for f in found):
                found.append(linked)
    return found


def whole_stack(chain: list[BaseException]) -> list[Call]:
    """The stack as it stood when the innermost cause was raised.

    A cause's traceback starts at the frame that caught it; the callers of that frame are in the
    traceback of the error that was raised next.
    """
    stack: list[Call] = []
    for error in chain:
        if calls := calls_of(error):
            shared = (i for i, call in enumerate(stack) if call.frame is calls[0].frame)
            stack = stack[: next(shared, 0)] + calls
    return stack


def hide_spa_frames(error: BaseException) -> None:
    """Leave the text that Spark logs as it would be unarmed: it can include frames' locals."""
    for link in linked_errors(error):
        kept = [e for e in _entries(link) if not is_spa(e.tb_frame.f_code.co_filename)]
        for entry, following in zip(kept, [*kept[1:], None], strict=False):
            entry.tb_next = following
        link.with_traceback(kept[0] if kept else None)
