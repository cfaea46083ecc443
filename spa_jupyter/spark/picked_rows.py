"""Has Spark search and sort a DataFrame's rows as a grid asks, if they are too many to hold."""

from collections.abc import Sequence

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spa_jupyter.model.tables import RowQuery


def searched(rows: DataFrame, columns: Sequence[str], query: RowQuery) -> DataFrame:
    """The columns' names must be safe in SQL."""
    if not query.search:
        return rows
    texts = "".join(f", nvl(cast({name} AS string), 'null none')" for name in columns)
    return rows.filter(F.expr(f"lower(concat_ws('\\n'{texts}))").contains(query.search.lower()))


def ordered(rows: DataFrame, columns: Sequence[str], query: RowQuery) -> DataFrame:
    if not isinstance(place := query.sorted_by, int) or place >= len(columns):
        return rows
    key = comparable(F.col(columns[place]), rows.schema[columns[place]].dataType)
    return rows.orderBy(key.desc() if query.descending else key.asc())


def is_typed(kind: T.DataType) -> bool:
    times = (T.DateType, T.TimestampType, T.TimestampNTZType)
    return isinstance(kind, (T.NumericType, T.BooleanType, *times))


def comparable(column: Column, kind: T.DataType) -> Column:
    return column if is_typed(kind) else column.cast("string")
