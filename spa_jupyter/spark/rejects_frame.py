"""Makes DataFrames of rejects, and unites them by name."""

import datetime
from collections.abc import Iterable, Iterator, Sequence
from decimal import Decimal
from functools import reduce
from typing import Any

from pyspark.sql import DataFrame, Row, SparkSession
from pyspark.sql import functions as F
from pyspark.sql import types as T

from spa_jupyter.spark.rejected_rows import ERROR_COLUMNS
from spa_jupyter.spark.row_values import local_frame

TOLD_COLUMNS = (*ERROR_COLUMNS, "_where")
_TEXT: T.DataType = T.StringType()
_UNKNOWN: T.DataType = T.NullType()
_DIGITS, _PLACES = 38, 18
_ATOMS: dict[type, T.DataType] = {
    type(None): _UNKNOWN,
    bool: T.BooleanType(),
    float: T.DoubleType(),
    bytes: T.BinaryType(),
    bytearray: T.BinaryType(),
    datetime.date: T.DateType(),
    datetime.timedelta: T.DayTimeIntervalType(),
}


def type_of(value: object) -> T.DataType:
    """The type that holds it exactly, or else text. PySpark's own guess may round or null it."""
    if isinstance(value, tuple) and value:
        given = getattr(value, "__fields__", None) or getattr(value, "_fields", None)
        names = given or [f"_{number + 1}" for number in range(len(value))]
        return T.StructType([*map(T.StructField, names, map(type_of, value))])
    if isinstance(value, list):
        return T.ArrayType(_common(value))
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return T.MapType(_TEXT, _common(value.values()))
    if isinstance(value, datetime.datetime):
        return T.TimestampType()
    if type(value) is int and -(2**63) <= value < 2**63:
        return T.LongType()
    if isinstance(value, Decimal) and value.is_finite():
        fits = value.adjusted() < _DIGITS - _PLACES and int(value.as_tuple().exponent) >= -_PLACES
        return T.DecimalType(_DIGITS, _PLACES) if fits else _TEXT
    return _ATOMS.get(type(value), _TEXT)


def _common(values: Iterable[object]) -> T.DataType:
    return reduce(merged, map(type_of, values), _UNKNOWN)


def merged(one: T.DataType, other: T.DataType) -> T.DataType:
    if one == other or _UNKNOWN in (one, other):
        return other if one == _UNKNOWN else one
    if isinstance(one, T.ArrayType) and isinstance(other, T.ArrayType):
        return T.ArrayType(merged(one.elementType, other.elementType))
    if isinstance(one, T.MapType) and isinstance(other, T.MapType):
        return T.MapType(_TEXT, merged(one.valueType, other.valueType))
    if isinstance(one, T.StructType) and isinstance(other, T.StructType):
        pairs = zip(one, other, strict=False)
        fields = [T.StructField(a.name, merged(a.dataType, b.dataType)) for a, b in pairs]
        return T.StructType(fields) if one.names == other.names else _TEXT
    return _TEXT


def _writable(kind: T.DataType) -> T.DataType:
    """No file format takes a column that has only ever been None."""
    if isinstance(kind, T.ArrayType):
        return T.ArrayType(_writable(kind.elementType))
    if isinstance(kind, T.MapType):
        return T.MapType(kind.keyType, _writable(kind.valueType))
    if isinstance(kind, T.StructType):
        return T.StructType([T.StructField(each.name, _writable(each.dataType)) for each in kind])
    return _TEXT if kind == _UNKNOWN else kind


def _fitted(value: Any, kind: T.DataType) -> object:
    if value is None:
        return None
    if isinstance(kind, T.ArrayType):
        return [_fitted(each, kind.elementType) for each in value]
    if isinstance(kind, T.MapType):
        return {key: _fitted(each, kind.valueType) for key, each in value.items()}
    if isinstance(kind, T.StructType):
        return tuple(map(_fitted, value, (each.dataType for each in kind)))
    return repr(value) if kind == _TEXT and not isinstance(value, str) else value


def frame_of(spark: SparkSession, schema: T.StructType, rows: Iterable[Sequence[Any]]) -> DataFrame:
    """Each row ends in the values of `TOLD_COLUMNS`, which the schema leaves out."""
    kinds = [*(_writable(each.dataType) for each in schema), *[_TEXT] * len(TOLD_COLUMNS)]
    fields = map(T.StructField, (*schema.names, *TOLD_COLUMNS), kinds)
    data = [tuple(map(_fitted, row, kinds)) for row in rows]
    return local_frame(spark, data, T.StructType(list(fields)))


def with_texts(frame: DataFrame, *texts: str) -> DataFrame:
    return frame.select("*", *(F.lit(text).cast("string") for text in texts))


def united(spark: SparkSession, frames: Sequence[DataFrame]) -> DataFrame:
    """Each ends in `TOLD_COLUMNS`, by position. A column whose types differ becomes text."""
    if not frames:
        return frame_of(spark, T.StructType(), [])
    names: dict[str, str] = {}
    kinds: dict[str, T.DataType] = {}
    places: list[dict[str, int]] = []
    for frame in frames:
        fields = frame.schema.fields[: -len(TOLD_COLUMNS)]
        places.append({})
        for place, name in enumerate(_distinct([each.name for each in fields])):
            key, kind = name.lower(), fields[place].dataType
            names.setdefault(key, name)
            is_same = kinds.setdefault(key, kind).simpleString() == kind.simpleString()
            kinds[key], places[-1][key] = _writable(kinds[key]) if is_same else _TEXT, place

    def aligned(frame: DataFrame, own: dict[str, int]) -> DataFrame:
        numbered = [f"c{number}" for number in range(len(frame.columns))]
        values = (
            (F.col(numbered[own[key]]) if key in own else F.lit(None)).cast(kind)
            for key, kind in kinds.items()
        )
        return frame.toDF(*numbered).select(*values, *numbered[-len(TOLD_COLUMNS) :])

    parts = list(map(aligned, frames, places))
    while len(parts) > 1:  # in pairs, or the plan would be as deep as there are parts
        parts = [reduce(lambda a, b: a.union(b), parts[n : n + 2]) for n in range(0, len(parts), 2)]
    return parts[0].toDF(*names.values(), *TOLD_COLUMNS)


def _distinct(names: list[str]) -> Iterator[str]:
    """After a join a name may come twice, and no format writes that."""
    taken = set(TOLD_COLUMNS)
    for name in names:
        candidate, number = name, 1
        while candidate.lower() in taken:
            number += 1
            candidate = f"{name}_{number}"
        taken.add(candidate.lower())
        yield candidate


def rows_in(record: object) -> Iterator[tuple[Sequence[str], Sequence[object]]]:
    """The names and values of the rows in a UDF's record: one, or all those of a group."""
    if isinstance(record, Row):
        yield record.__fields__, record
        return
    parts = record if isinstance(record, dict) else {"value": record}
    tables = [each for each in parts.values() if hasattr(each, "columns")]
    columns = {name: each for name, each in parts.items() if _is_column(each)}
    for table in tables or ([columns] if len(columns) == len(parts) > 0 else []):
        for row in _arrow(table).to_pylist():
            yield list(row), list(row.values())
    if not tables and not len(columns) == len(parts) > 0:
        yield list(parts), list(parts.values())


def _is_column(value: object) -> bool:
    return type(value).__name__ == "Series" or hasattr(value, "to_pylist")


def _arrow(table: object) -> Any:
    import pyarrow

    if hasattr(table, "iloc"):
        return pyarrow.Table.from_pandas(table, preserve_index=False)
    return pyarrow.table(table) if isinstance(table, dict) else table
