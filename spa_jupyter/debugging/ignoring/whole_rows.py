"""Reads the whole rows that were kept for one worker's rejects, as far as they are asked for."""

import io
import json
import pickle
from collections.abc import Iterable
from functools import cached_property, lru_cache
from typing import Any

from pyspark.sql.types import StructType

from spa_jupyter.executor.capture.chunks import items_in
from spa_jupyter.executor.udf.row_filter import OUT_OF_ROOM, SCHEMA, row_maker
from spa_jupyter.executor.wire import Reject

_HEADER = -3
"""Stands for an index before rows that are tuples of the JVM's values, as in `RowKeeper.java`."""


class WholeRows:
    def __init__(self, chunks: Iterable[bytes]) -> None:
        self._unread = items_in(chunks)
        self._rows: dict[int, bytes] = {}
        self._reached = -1

    def row(self, reject: Reject) -> bytes | None:
        """Its pickle. Empty if there was no room, and None if a later filter took it out first."""
        index, _, _, (record, _, _) = reject
        while self._reached < index and (item := next(self._unread, None)):
            self._rows[item[0]] = item[1]
            self._reached = max(self._reached, item[0])
        if index not in self._rows:
            return b"" if OUT_OF_ROOM[0] in self._rows else None
        if _HEADER not in self._rows:
            return self._rows.pop(index)
        values = list(_JvmUnpickler(io.BytesIO(self._rows.pop(index))).load())
        if sent_once := self._header["arguments"]:  # a text that the UDF was given
            if record is None:
                return b""
            arguments = list(pickle.loads(record).values())
            for column, place in sent_once.items():
                values[int(column)] = arguments[place] if type(arguments[place]) is str else None
        return pickle.dumps(row_maker(_struct(self._header["schema"]))(*values))

    @property
    def schema(self) -> bytes | None:
        """As JSON, once a row has been read."""
        return self._header["schema"].encode() if _HEADER in self._rows else self._rows.get(SCHEMA)

    @cached_property
    def _header(self) -> Any:
        return json.loads(self._rows[_HEADER])


@lru_cache(maxsize=64)
def _struct(schema: str | bytes) -> StructType:
    return StructType.fromJson(json.loads(schema))


class _JvmUnpickler(pickle.Unpickler):
    """The JVM's pickle of a struct calls these two."""

    def find_class(self, module: str, name: str) -> Any:
        own = {"_create_row_inbound_converter": row_maker, "_parse_datatype_json_string": _struct}
        return own.get(name) or super().find_class(module, name)
