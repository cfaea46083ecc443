"""Schemas and rows as Spa's Java classes send them."""

import json
from collections.abc import Sequence

from pyspark.sql import Row
from pyspark.sql.types import StructField, StructType

from spa_jupyter.spark.plan.protocol import row_of


def schema_from_json(text: str) -> StructType:
    return StructType.fromJson(json.loads(text))


def row_from_internal(fields: Sequence[StructField], values: Sequence[object]) -> Row:
    """A value that Python cannot hold, such as a date after the year 9999, stays a number."""
    converted = [_from_internal(*pair) for pair in zip(fields, values, strict=True)]
    return row_of([each.name for each in fields], converted)


def _from_internal(field: StructField, value: object) -> object:
    try:
        return field.fromInternal(value)
    except (ValueError, OverflowError, OSError, NotImplementedError):
        return value
