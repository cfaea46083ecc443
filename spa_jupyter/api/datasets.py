"""Datasets that carry a watchpoint, or their own way with failing records."""

import sys
from typing import TypeVar, cast

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.failures.decoding import where
from spa_jupyter.debugging.failures.hits import Point
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import checked_keep_rows, checked_threshold

Dataset = TypeVar("Dataset")

_LARGEST_LIMIT = 10_000


def watch(dataset: Dataset, when: object = None, limit: int = 100) -> Dataset:
    """The same records. In a debug block, the first `limit` that match are added to `run.hits`.

    `when` is a predicate for an RDD, and SQL text or a Column for a DataFrame.
    """
    if type(limit) is not int or not 1 <= limit <= _LARGEST_LIMIT:
        raise BadOption(
            f"The limit is a number of records from 1 to {_LARGEST_LIMIT:,}, not {limit!r}."
        )
    caller = sys._getframe(1)
    point = Point(_condition(when), where(caller.f_code.co_filename, caller.f_lineno), limit)
    return cast(Dataset, DEBUGGER.watch(dataset, when, point))


def ignore_exceptions(dataset: Dataset, threshold: float = 100, keep_rows: bool = False) -> Dataset:
    """The dataset without the records that fail anywhere upstream, whatever the run's mode.

    Each action raises `IgnoreLimitExceeded` if more than `threshold` percent of them fail. With
    `keep_rows`, a DataFrame keeps such a row, and has a null for the value that failed.
    """
    checked = checked_threshold(threshold), checked_keep_rows(keep_rows)
    return cast(Dataset, DEBUGGER.ignore_exceptions(dataset, *checked))


def _condition(when: object) -> str:
    name = getattr(when, "__name__", None)
    if isinstance(name, str):
        return "" if name == "<lambda>" else name
    return "" if when is None else str(when).removeprefix("Column<'").removesuffix("'>")
