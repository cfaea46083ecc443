"""Reads the whole rows that were kept for one worker's rejects, as far as they are asked for."""

import json
import pickle
from collections.abc import Iterable
from functools import cached_property
from typing import Any

from spa_jupyter.executor.capture.chunks import items_in
from spa_jupyter.executor.udf.row_filter import OUT_OF_ROOM, SCHEMA, row_maker
from spa_jupyter.executor.wire import Reject
from spa_jupyter.spark.jvm_values import schema_from_json, unpickled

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
        values = list(unpickled(self._rows.pop(index)))
        if sent_once := self._header["arguments"]:  # a text that the UDF was given
            if record is None:
                return b""
            arguments = list(pickle.loads(record).values())
            for column, place in sent_once.items():
                values[int(column)] = arguments[place] if type(arguments[place]) is str else None
        return pickle.dumps(row_maker(schema_from_json(self._header["schema"]))(*values))

    @property
    def schema(self) -> bytes | None:
        """As JSON, once a row has been read."""
        return self._header["schema"].encode() if _HEADER in self._rows else self._rows.get(SCHEMA)

    @cached_property
    def _header(self) -> Any:
        return json.loads(self._rows[_HEADER])
