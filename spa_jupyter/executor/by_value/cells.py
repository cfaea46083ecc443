"""Sorts, searches and compares the cells of records, alike on a worker and on the driver."""

import operator
from collections.abc import Callable
from decimal import Decimal
from numbers import Real
from typing import Any

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "≠": operator.ne,
    "<": operator.lt,
    "≤": operator.le,
    ">": operator.gt,
    "≥": operator.ge,
}


def cells_of(record: object) -> list[object]:
    """In the order of a table's columns. Empty for a record that has no parts."""
    if isinstance(record, dict):
        return list(record.values())
    if isinstance(record, tuple | list):
        return list(record)
    slots = getattr(type(record), "__slots__", ()) if not _is_number(record) else ()
    stored = getattr(record, "__dict__", {})
    return [*stored.values(), *(getattr(record, each) for each in slots if hasattr(record, each))]


def cell_of(place: int | None, record: object) -> object:
    """With no place, it is the whole record."""
    if place is None:
        return record
    cells = record if isinstance(record, tuple) else cells_of(record)
    return cells[place] if place < len(cells) else None


def sort_key(cell: Any) -> tuple[Any, ...]:
    """For values of any types together. As in Spark, null is the least and NaN follows numbers."""
    if cell is None:
        return (0,)
    if _is_number(cell):
        return (1, cell) if cell == cell else (2,)
    if isinstance(cell, tuple | list):
        return 4, tuple(map(sort_key, cell))
    return 3, str(cell).lower(), str(cell)


def holds(text: str, cell: object) -> bool:
    """`text` is in lower case."""
    return text in ("null none" if cell is None else str(cell).lower())


def record_holds(text: str, record: object) -> bool:
    return any(holds(text, cell) for cell in cells_of(record) or [record])


def any_record(_: object) -> bool:
    return True


def meets(place: int | None, test: str, text: str, record: object) -> bool:
    """A number is compared as a number, and all else as its text."""
    cell: Any = cell_of(place, record)
    if test in ("is null", "is not null"):
        return (cell is None) == (test == "is null")
    if cell is None:
        return test == "≠"
    if test == "contains":
        return holds(text.lower(), cell)
    if not _is_number(cell) or isinstance(cell, bool):
        return bool(COMPARISONS[test](str(cell), text))
    try:
        number = Decimal(text) if isinstance(cell, int | Decimal) else float(text)
        return bool(COMPARISONS[test](cell, number))
    except (ArithmeticError, ValueError):
        return test == "≠"


def _is_number(value: object) -> bool:
    return isinstance(value, Real | Decimal)
