"""Moves rows between Spark and Python, whatever they hold.

A value that Python cannot hold, such as the timestamp 0001-01-01 or a year-month interval, is
Spark's own number for it: days, microseconds or months.
"""

import datetime
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import types as T

from spa_jupyter.executor.udf.row_filter import CANNOT_HOLD, held_value
from spa_jupyter.spark.sql.text import quoted

_NUMBERED = (T.DateType, T.TimestampType, T.YearMonthIntervalType)


def rows_of(frame: DataFrame) -> list[Row]:
    """As `collect`. Only if that meets such a value does the query run again."""
    try:
        return frame.collect()
    except CANNOT_HOLD:
        if not _has_numbers(schema := frame.schema):
            raise
    return [from_numbers(row, schema) for row in _in_numbers(frame).collect()]


def each_row(frame: DataFrame) -> Iterator[Row]:
    """As `toLocalIterator`."""
    if not _has_numbers(schema := frame.schema):
        return frame.toLocalIterator()
    return (from_numbers(row, schema) for row in _in_numbers(frame).toLocalIterator())


def local_frame(
    spark: SparkSession, rows: Iterable[Sequence[Any]], schema: T.StructType
) -> DataFrame:
    """As `createDataFrame`. A name may come twice."""
    apart = T.StructType(
        [T.StructField(f"c{n}", e.dataType, e.nullable, e.metadata) for n, e in enumerate(schema)]
    )
    if not _has_numbers(apart):
        return spark.createDataFrame(list(map(tuple, rows)), apart).toDF(*schema.names)
    frame = spark.createDataFrame([_mapped(row, apart, number_of) for row in rows], numbered(apart))
    columns = [_rebuilt(each.name, each.dataType, sql_of_number) for each in apart]
    return frame.selectExpr(*columns).toDF(*schema.names)


def to_internal(row: Sequence[Any], schema: T.StructType) -> object:
    """As `StructType.toInternal`."""
    try:
        return schema.toInternal(tuple(row))
    except (AttributeError, *CANNOT_HOLD):
        return _mapped(row, schema, lambda v, kind: v if type(v) is int else kind.toInternal(v))


def numbered(kind: Any) -> Any:
    """The type that holds the numbers for this one's values."""
    if isinstance(kind, T.StructType):
        return T.StructType(
            [T.StructField(e.name, numbered(e.dataType), e.nullable, e.metadata) for e in kind]
        )
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(numbered(kind.elementType), kind.containsNull)
    if isinstance(kind, T.MapType):
        return T.MapType(numbered(kind.keyType), numbered(kind.valueType), kind.valueContainsNull)
    if isinstance(kind, _NUMBERED):
        return T.LongType() if isinstance(kind, T.TimestampType) else T.IntegerType()
    return kind


def from_numbers(row: Sequence[Any], schema: T.StructType) -> Row:
    def held(value: object, kind: T.DataType) -> object:
        return held_value(kind, value) if isinstance(kind, _NUMBERED) else value

    converted: Row = _mapped(row, schema, held, as_rows=True)
    return converted


def stayed_a_number(value: object, kind: T.DataType) -> bool:
    return isinstance(kind, _NUMBERED) and type(value) is int and held_value(kind, value) is value


def number_of(value: object, kind: T.DataType) -> object:
    is_converted = isinstance(kind, _NUMBERED) and isinstance(value, datetime.date)
    return kind.toInternal(value) if is_converted else value


def sql_of_number(number: str, kind: T.DataType) -> str:
    if isinstance(kind, T.YearMonthIntervalType):
        return f"CAST(make_ym_interval(0, {number}) AS {kind.simpleString()})"
    is_date = isinstance(kind, T.DateType)
    return f"date_from_unix_date({number})" if is_date else f"timestamp_micros({number})"


def row_of(names: list[str], values: list[object]) -> Row:
    """Unlike keyword arguments, this allows a name twice, as after a join."""
    row = Row(*values)
    row.__fields__ = names
    return row


def _has_numbers(kind: T.DataType) -> bool:
    return bool(numbered(kind) != kind)


def _in_numbers(frame: DataFrame) -> DataFrame:
    def number(sql: str, kind: T.DataType) -> str:
        if isinstance(kind, T.YearMonthIntervalType):
            return f"CAST(CAST({sql} AS INTERVAL MONTH) AS INT)"
        return f"unix_date({sql})" if isinstance(kind, T.DateType) else f"unix_micros({sql})"

    kinds = {f"c{n}": each.dataType for n, each in enumerate(frame.schema)}
    return frame.toDF(*kinds).selectExpr(*(_rebuilt(*each, number) for each in kinds.items()))


def _rebuilt(sql: str, kind: T.DataType, leaf: Callable[[str, T.DataType], str]) -> str:
    """SQL for the same value, with `leaf` around each date, timestamp and interval in it."""
    if not _has_numbers(kind):
        return sql
    if isinstance(kind, T.StructType):
        pairs = zip(map(quoted, kind.names), kind, strict=True)
        fields = (f"{_rebuilt(f'{sql}.{name}', e.dataType, leaf)} AS {name}" for name, e in pairs)
        return f"IF({sql} IS NULL, NULL, struct({', '.join(fields)}))"
    if isinstance(kind, T.ArrayType):
        return f"transform({sql}, e -> {_rebuilt('e', kind.elementType, leaf)})"
    if isinstance(kind, T.MapType):
        keys = f"transform_keys({sql}, (k, v) -> {_rebuilt('k', kind.keyType, leaf)})"
        return f"transform_values({keys}, (k, v) -> {_rebuilt('v', kind.valueType, leaf)})"
    return leaf(sql, kind)


def _mapped(
    value: Any, kind: T.DataType, leaf: Callable[[Any, T.DataType], object], as_rows: bool = False
) -> Any:
    def inner(value: Any, kind: T.DataType) -> Any:
        if value is None:
            return None
        if isinstance(kind, T.StructType):
            values = [inner(each, field.dataType) for each, field in zip(value, kind, strict=True)]
            return row_of(kind.names, values) if as_rows else tuple(values)
        if isinstance(kind, T.ArrayType):
            # A map's key is a tuple, and stays one.
            return type(value)(inner(each, kind.elementType) for each in value)
        if isinstance(kind, T.MapType):
            return {inner(k, kind.keyType): inner(v, kind.valueType) for k, v in value.items()}
        return leaf(value, kind)

    return inner(value, kind)
