"""Recognises PySpark's `round`, `sum` or `max` where Python's was meant, and the reverse."""

import builtins
import dis
import re
from types import FrameType, TracebackType

from ..paths import is_spark, is_users_file

_FUNCTIONS = re.compile(r"pyspark\.sql\.(connect\.)?functions")
_ALSO_SPARKS = ("abs", "max", "min", "pow", "round", "sum")
_OF_A_COLUMN = re.compile(r"Column is not iterable|'Column'|type Column|convert column into bool")


def hidden_builtin(error: BaseException, message: str, *, on_worker: bool) -> str | None:
    """The hint, if that is why the user's innermost call failed."""
    own, inner, entry = None, list[FrameType](), error.__traceback__
    while entry:
        if is_users_file(file := entry.tb_frame.f_code.co_filename):
            own, inner = entry, []
        elif is_spark(file):
            inner.append(entry.tb_frame)
        entry = entry.tb_next
    is_of_a_column = bool(_OF_A_COLUMN.search(message))
    if own is None or not (inner or is_of_a_column):
        return None
    entered = next(filter(None, map(_function_of, inner)), None)
    # With the wrong number of arguments, only PySpark's decorator is entered.
    name = entered or message.partition("() ")[0]
    loaded, names = _names_loaded(own), own.tb_frame.f_globals
    is_sparks = _FUNCTIONS.match(str(getattr(names.get(name), "__module__", "")))
    if is_sparks and name in loaded and hasattr(builtins, name):
        return (
            f"{name} is Spark's function here, not Python's: importing it from "
            "pyspark.sql.functions, as `import *` does, hides the built-in. For Python's, call "
            f"builtins.{name}, or write `from pyspark.sql import functions as F` instead."
        )
    if entered and on_worker:
        return f"pyspark.sql.functions.{entered} builds a Column, and works only on the driver."
    called = loaded[0] if loaded else ""
    if is_of_a_column and called in _ALSO_SPARKS and called not in names:
        return f"{called} is Python's built-in. For a Column, use pyspark.sql.functions.{called}."
    return None


def _function_of(frame: FrameType) -> str | None:
    name, module = frame.f_code.co_name, str(frame.f_globals.get("__name__"))
    return name if _FUNCTIONS.match(module) and name[0] != "_" else None


def _names_loaded(entry: TracebackType) -> list[str]:
    """The global names within the expression that failed, from left to right."""
    instructions = list(dis.get_instructions(entry.tb_frame.f_code))
    failed = next(each for each in reversed(instructions) if each.offset <= entry.tb_lasti)

    def start(each: dis.Instruction) -> tuple[int, int]:
        at = each.positions
        return (at.lineno or 0, at.col_offset or 0) if at else (0, 0)

    return [
        each.argval
        for each in instructions
        if each.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        and each.offset <= failed.offset
        and start(each) >= start(failed)
    ]
