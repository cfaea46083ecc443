"""Has Spark pick among a step's rows as a grid asks: by a test, a search or an order."""

from dataclasses import dataclass
from datetime import datetime
from decimal import Decimal
from functools import partial
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spa_jupyter.executor.by_value import cells, lineage
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.lineage.frame_selections import Ids, Rows
from spa_jupyter.lineage.nodes import Selection
from spa_jupyter.lineage.rdd_selections import Records, Tags
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.tables import RowQuery
from spa_jupyter.spark.picked_rows import comparable, is_typed, ordered, searched
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.row_values import row_of, rows_of
from spa_jupyter.spark.sql.text import quoted

_OF_NULLS = ("is null", "is not null")


@dataclass(frozen=True)
class Condition:
    place: int | None
    """The column's, or None for the whole record."""
    name: str
    test: str
    text: str
    """The value, as the user typed it."""

    def __post_init__(self) -> None:
        if self.test not in (*cells.COMPARISONS, "contains", *_OF_NULLS):
            raise BadOption(f"Rows cannot be narrowed by {self.test!r}.")

    def said(self, masker: Masker) -> str:
        if self.test in _OF_NULLS:
            return f"{self.name} {self.test}"
        shown = masker.preview(Sketcher().sketch(self.text), self.name).text
        is_plain = shown == repr(self.text) and self.text.strip() == self.text != ""
        return f"{self.name} {self.test} {self.text if is_plain else shown}"


class First(NamedTuple):
    selection: Selection
    records: list[Any]
    total: int | None
    """How many a search found, if it found more than these."""


def narrowed(selection: Selection, condition: Condition) -> tuple[Selection, object]:
    """With the condition as `where` takes it, unless its column has no name of its own."""
    if not isinstance(selection, Rows):
        test = partial(cells.meets, condition.place, condition.test, condition.text)
        return selection.where(test), test
    fields, place = selection.data().schema.fields, condition.place or 0
    name, kind = fields[place].name, fields[place].dataType
    if [each.name.lower() for each in fields].count(name.lower()) == 1:
        by_name = _test(F.col(quoted(name)), kind, condition)
        return selection.where(by_name), by_name
    rows, own = _renamed(selection)
    kept = rows.filter(_test(F.col(own[place]), kind, condition))
    return Rows(selection.node, ids=Ids(kept, selection.node.ids)), None


def both(wrong: Any, test: Any) -> object:
    if callable(test):
        return lineage.combined(all, wrong, test)
    if callable(wrong):  # a UDF's failure, which is wrong enough
        return wrong
    return (F.expr(wrong) if isinstance(wrong, str) else wrong) & test


def first(selection: Selection, query: RowQuery, most: int) -> First:
    if isinstance(selection, Rows):
        return _first_rows(selection, query, most)
    assert isinstance(selection, Records)
    rows, text, by = selection.rows, query.search.lower(), query.sorted_by
    if text:
        rows = rows.filter(lambda row: cells.record_holds(text, row[1]))
    if isinstance(by, int) or by == "record":
        place = by if isinstance(by, int) else None
        pick = rows.top if query.descending else rows.takeOrdered
        found = pick(most, lambda row: cells.sort_key(cells.cell_of(place, row[1])))
    else:
        found = rows.take(most)
    count = rows.count() if text and len(found) == most else None
    picked = Records(selection.node, tags=Tags(frozenset(tag for tag, _ in found)))
    return First(picked, [value for _, value in found], count)


def _first_rows(selection: Rows, query: RowQuery, most: int) -> First:
    node, (rows, own), schema = selection.node, _renamed(selection), selection.data().schema
    rows = searched(rows, own, query)
    top = ordered(rows, own, query).limit(most)
    records = [row_of(schema.names, list(row)) for row in rows_of(top.select(own))]
    count = rows.count() if query.search and len(records) == most else None
    return First(Rows(node, ids=Ids(top, node.ids)), records, count)


def _renamed(selection: Rows) -> tuple[DataFrame, list[str]]:
    """The user's columns get names that are safe in SQL, and differ."""
    ids = selection.node.ids
    names = [name if name in ids else new_column() for name in selection.rows.columns]
    return selection.rows.toDF(*names), [name for name in names if name not in ids]


def _test(column: Column, kind: T.DataType, condition: Condition) -> Column:
    if condition.test in _OF_NULLS:
        return column.isNull() if condition.test == "is null" else column.isNotNull()
    if condition.test == "contains":
        return F.lower(column.cast("string")).contains(condition.text.lower())
    try:
        value = _literal(condition.text, kind)
    except (ArithmeticError, ValueError, KeyError):
        raise BadOption(
            f"That value cannot be compared with a column of type {kind.simpleString()}."
        ) from None
    column = comparable(column, kind)
    if condition.test == "≠":
        return ~column.eqNullSafe(value)
    compared: Column = cells.COMPARISONS[condition.test](column, value)
    return compared


def _literal(text: str, kind: T.DataType) -> Column:
    if isinstance(kind, T.FloatType | T.DoubleType):
        return F.lit(float(text)).cast(kind)
    if isinstance(kind, T.NumericType):
        if not (number := Decimal(text)).is_finite():
            raise ValueError(text)
        return F.lit(Decimal(f"{number:f}"))
    if isinstance(kind, T.BooleanType):
        return F.lit({"true": True, "false": False}[text.strip().lower()])
    if not is_typed(kind):
        return F.lit(text)
    moment = datetime.fromisoformat(text.strip())
    # Python shows a timestamp in the driver's zone, which need not be the session's.
    return F.lit(moment) if isinstance(kind, T.TimestampType) else F.lit(str(moment)).cast(kind)
