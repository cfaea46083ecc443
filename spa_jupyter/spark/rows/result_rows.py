"""Finds the rows of a result that Python or pandas cannot hold, such as a date after 9999."""

import re
from bisect import bisect_left
from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from functools import partial
from traceback import walk_tb

from pyspark.sql import DataFrame
from pyspark.sql.types import (
    DataType,
    DateType,
    DayTimeIntervalType,
    StringType,
    TimestampNTZType,
    TimestampType,
)

from spa_jupyter.executor.paths import is_spark
from spa_jupyter.spark.datasets import is_dataframe
from spa_jupyter.spark.rows.column_limits import Limit, Test, anywhere, rows_beyond
from spa_jupyter.spark.rows.misfits import Misfits
from spa_jupyter.spark.session import is_connect

_EPOCH = datetime(1970, 1, 1)
_DAYS = tuple((each - _EPOCH.date()).days for each in (date.min, date.max))
_NANOSECOND_MICROS = (2**63 - 1) // 1000
_IN_NANOSECONDS = re.compile(r"\[ns\b|nanosecond|OutOfBounds|'ns'")
_OUT_OF_RANGE = re.compile(r"out of range|out of bounds|must be in|ordinal must|too large")
_NOT_UTF8 = re.compile(r"'utf-8' codec|Wrapping .* failed|[Ii]nvalid UTF-?8", re.DOTALL)
_CONVERTING = ("collect", "tail", "toPandas", "_to_pandas", "to_pandas", "toLocalIterator")


def is_unconvertible(error: BaseException) -> bool:
    """Whether PySpark failed on a value that it was turning into Python's."""
    said = f"{type(error).__name__} {error}"
    if not any(each.search(said) for each in (_IN_NANOSECONDS, _OUT_OF_RANGE, _NOT_UTF8)):
        return False
    codes = (frame.f_code for frame, _ in walk_tb(error.__traceback__))
    return any(is_spark(c.co_filename) and c.co_name in (*_CONVERTING, "convert") for c in codes)


def unconvertible_rows(dataframe: DataFrame, error: BaseException, action: str) -> list[Misfits]:
    """`dataframe` is the action's. If that took only its first rows, only those are searched."""
    if action == "tail":
        return []  # no query gives just those rows
    for frame, _ in walk_tb(error.__traceback__):
        if is_spark(frame.f_code.co_filename) and is_dataframe(frame.f_locals.get("self")):
            dataframe = frame.f_locals["self"]
    said = f"{type(error).__name__} {error}"
    to_pandas, limits, shown_as = action == "toPandas", [], {}
    micros = _micros_in_python(is_connect(dataframe))
    for place, field in enumerate(dataframe.schema):
        name, kind = field.name, field.dataType
        # Without Arrow, only a column of its own is made nanoseconds.
        is_nested = kind.typeName() in ("array", "map", "struct")
        in_pandas = to_pandas and (not is_nested or "Arrow" in type(error).__name__)
        test: Test = _beyond_pandas if in_pandas else partial(_beyond, micros=micros)
        if anywhere("c", kind, kind, test):
            holder, span = "Python", "the years 1 to 9999"
            if in_pandas and not isinstance(kind, DateType):
                holder, span = "pandas", "the years 1677 to 2262, or a length of 292 years"
            hint = (
                f"{name} has values beyond {span}, which is all that {holder} can hold here. "
                "Cast it to a string first, or replace these values with null."
            )
            message = f"{name} is out of the range of {holder}."
            tested = partial(anywhere, given=kind, held=kind, test=test)
            limits.append(Limit(place, tested, type(error).__name__, message, hint))
            shown_as[place] = "CAST({} AS STRING)"
        if _NOT_UTF8.search(said) and anywhere("c", kind, kind, _not_utf8):
            hint = f"{name} has bytes that are no UTF-8. Use make_valid_utf8, or cast it to binary."
            tested = partial(anywhere, given=kind, held=kind, test=_not_utf8)
            limits.append(Limit(place, tested, type(error).__name__, f"{name} is not UTF-8.", hint))
            shown_as[place] = "make_valid_utf8(CAST({} AS STRING))"
    return rows_beyond(dataframe, limits, shown_as)


def _not_utf8(value: str, kind: DataType, _: DataType) -> str | None:
    return f"NOT is_valid_utf8({value})" if isinstance(kind, StringType) else None


def _beyond_pandas(value: str, kind: DataType, held: DataType) -> str | None:
    if isinstance(kind, DayTimeIntervalType):
        longest = "INTERVAL '106751 23:47:16.854775' DAY TO SECOND"
        return f"{value} NOT BETWEEN -{longest} AND {longest}"
    span = (-_NANOSECOND_MICROS, _NANOSECOND_MICROS)
    return _beyond(value, kind, held, {TimestampType: span, TimestampNTZType: span})


def _beyond(
    value: str, kind: DataType, _: DataType, micros: dict[type, tuple[int, int]]
) -> str | None:
    if isinstance(kind, DateType):
        return f"unix_date({value}) NOT BETWEEN {_DAYS[0]} AND {_DAYS[1]}"
    if (span := micros.get(type(kind))) is None:
        return None
    if isinstance(kind, TimestampType):
        return f"unix_micros({value}) NOT BETWEEN {span[0]} AND {span[1]}"
    first, last = (f"TIMESTAMP_NTZ '{_EPOCH + timedelta(microseconds=each)}'" for each in span)
    return f"{value} NOT BETWEEN {first} AND {last}"


def _micros_in_python(through_arrow: bool) -> dict[type, tuple[int, int]]:
    """Tried, since the ends depend on the time zone and on how PySpark converts."""

    def naive(micros: int) -> datetime:
        return _EPOCH + timedelta(microseconds=micros)

    def local(micros: int) -> datetime:
        return naive(micros).replace(tzinfo=UTC).astimezone()

    return {
        TimestampType: _span_of(local if through_arrow else TimestampType().fromInternal),
        TimestampNTZType: _span_of(naive if through_arrow else TimestampNTZType().fromInternal),
    }


def _span_of(convert: Callable[[int], object]) -> tuple[int, int]:
    def fails(micros: int) -> bool:
        try:
            convert(micros)
        except (ValueError, OverflowError, OSError):
            return True
        return False

    sizes = range(2**62)
    before = bisect_left(sizes, True, key=lambda size: fails(-size))
    return 1 - before, bisect_left(sizes, True, key=fails) - 1
