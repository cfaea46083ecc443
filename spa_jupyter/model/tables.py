"""Records as the rows of a table, and what a grid asks of one."""

import os
from dataclasses import dataclass
from typing import Literal

from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.values import Preview, Value

SortedBy = int | Literal["label", "place", "message", "record"]
"""The place of one of the record's columns, a fact about the row, or the whole record."""
ColumnTypes = tuple[tuple[str, str], ...]
"""Each column's name, and its type as Spark writes it."""


@dataclass(frozen=True)
class TableRow:
    index: int
    value: Value
    label: str | None = None
    """What heads the row in place of its index."""
    where: str = ""
    """Its file and line."""
    message: str = ""
    checkpoint: str | None = None
    failing: bool = False


@dataclass(frozen=True)
class TableData:
    """One page of a table."""

    rows: tuple[TableRow, ...]
    total: int | None = None
    """How many rows the whole table has, if more than these."""
    at_fault: tuple[str, ...] = ()
    """The names of columns."""
    sample: tuple[Preview, ...] = ()
    """The records that decide the columns of every page; by default, this page's."""
    reachable: int | None = None
    """How many of `total` can be paged through, if not all."""
    types: ColumnTypes = ()
    """Of a DataFrame's rows. Other columns are described by the Python values in them."""


@dataclass(frozen=True)
class RowQuery:
    sorted_by: SortedBy = "label"
    descending: bool = False
    search: str = ""


@dataclass(frozen=True)
class PageRequest:
    query: RowQuery
    start: int
    count: int
    whole: bool = False
    """Whether long values come uncut."""


FIRST_PAGE = PageRequest(RowQuery(), 0, 20)


def position_of(batch: int | None, partition: int | None, index: int | None) -> str:
    """Such as "partition 1, record 17"."""
    if partition is None and index is not None:
        return f"offending row {index + 1}"  # of a JVM error, which has no partition
    parts = (("batch", batch), ("partition", partition), ("record", index))
    return ", ".join(f"{noun} {number}" for noun, number in parts if number is not None)


def place_of(record: InputRecord) -> str:
    """Short enough for a column: the file without its folder."""
    if record.file is None:
        return f"position {record.position:,}"
    within = f"line {record.line:,}" if record.line else f"row {record.position:,}"
    return f"{os.path.basename(record.file)}, {within}"
