"""Schemas and rows as Spa's Java classes send them."""

import io
import json
import pickle
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from pyspark.sql import Row
from pyspark.sql.types import StructField, StructType

from spa_jupyter.executor.udf.row_filter import held_value, row_maker
from spa_jupyter.spark.row_values import row_of


@lru_cache(maxsize=64)
def schema_from_json(text: str | bytes) -> StructType:
    return StructType.fromJson(json.loads(text))


def row_from_internal(fields: Sequence[StructField], values: Sequence[object]) -> Row:
    converted = [held_value(*pair) for pair in zip(fields, values, strict=True)]
    return row_of([each.name for each in fields], converted)


def unpickled(data: bytes) -> Any:
    return _Unpickler(io.BytesIO(data)).load()


class _Unpickler(pickle.Unpickler):
    """The JVM's pickle of a struct calls these two. PySpark's own fail on what it cannot hold."""

    def find_class(self, module: str, name: str) -> Any:
        own = {
            "_create_row_inbound_converter": row_maker,
            "_parse_datatype_json_string": schema_from_json,
        }
        return own.get(name) or super().find_class(module, name)
