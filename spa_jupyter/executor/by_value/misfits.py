"""Tries rows against a schema, with PySpark's own conversion, to tell which cells it refuses."""

import pickle
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import Row
from pyspark.sql.types import StructType

Converter = Callable[[StructType], Callable[[list[Any]], object]]
"""Given a schema, what converts some rows to it, or raises."""
Cell = tuple[int, Any, str | None, Any, Exception]
"""A row's index, the row, and the column, value and error. No column if its shape is at fault."""

_CHUNK = 256


def refused_cells(rows: Iterable[Any], schema: StructType, converter: Converter) -> Iterator[Cell]:
    whole = converter(schema)
    alone = [converter(StructType([field])) for field in schema]
    numbered = enumerate(rows)
    while chunk := list(islice(numbered, _CHUNK)):
        if error_of(whole, [row for _, row in chunk]) is None:
            continue
        for index, row in chunk:
            if (error := error_of(whole, [row])) is None:
                continue
            cells = zip(schema.names, values_in(row, schema.names), alone, strict=False)
            own = [(name, value, error_of(one, [(value,)])) for name, value, one in cells]
            refused: list[Cell] = [(index, row, name, value, e) for name, value, e in own if e]
            yield from refused or [(index, row, None, None, error)]


def values_in(row: Any, names: list[str]) -> list[Any]:
    """In the order of the names. Empty if the row has another shape."""
    if isinstance(row, (tuple, list)):
        return list(row) if len(row) == len(names) else []
    named = row if isinstance(row, dict) else getattr(row, "__dict__", None)
    return [] if named is None else [named.get(name) for name in names]


def error_of(convert: Callable[[list[Any]], object], rows: list[Any]) -> Exception | None:
    try:
        convert(rows)
    except Exception as error:
        return error
    return None


def source_partitions(pickled: bytes, options: dict[str, str], schema: StructType) -> list[bytes]:
    """A Python data source, its reader and one partition, for each partition."""
    from pyspark.sql import datasource

    source = pickle.loads(pickled)(datasource.CaseInsensitiveDict(options))
    reader, partitions = source.reader(schema), []
    with suppress(NotImplementedError):
        partitions = reader.partitions()
    parts = partitions or [datasource.InputPartition(None)]
    return [cloudpickle.dumps((source, reader, each)) for each in parts]


def refused_in_partition(schema: StructType, most: int, pickled: bytes) -> bytes:
    """Reads it once. Pickles its first `most` cells and its values, by column and error."""
    from pyspark.sql.worker.plan_data_source_read import records_to_arrow_batches

    source, reader, partition = pickle.loads(pickled)

    def convert(to: StructType, rows: list[Any]) -> object:
        return list(records_to_arrow_batches(iter(rows), len(rows), to, source))

    rows = iter(reader.read(partition))
    first = list(islice(rows, 1))
    if first and type(first[0]).__name__ == "RecordBatch":
        first, rows = [], iter(())
    names = sorted(schema.names)

    def in_order(row: Any) -> Any:
        is_named = isinstance(row, Row) and sorted(getattr(row, "__fields__", ())) == names
        return tuple(row[name] for name in schema.names) if is_named else row

    groups: dict[tuple[str | None, str], tuple[list[Any], Counter[str], dict[str, Any]]] = {}
    cells = refused_cells(map(in_order, chain(first, rows)), schema, lambda s: partial(convert, s))
    for _, row, column, value, error in cells:
        named, counts, samples = groups.setdefault(
            (column, type(error).__name__), ([], Counter(), {})
        )
        if len(named) < most:
            named.append((_plain(row), str(error)))
        # Values past the first few thousand are counted together.
        text = repr(value) if repr(value) in samples or len(samples) < 100 * most else ""
        counts[text] += 1
        samples.setdefault(text, _plain(value))
    return pickle.dumps(groups)


def _plain(value: Any) -> Any:
    """The driver may lack the user's classes."""
    if isinstance(value, (tuple, list)):
        return (list if isinstance(value, list) else tuple)(map(_plain, value))
    if isinstance(value, dict):
        return {_plain(key): _plain(item) for key, item in value.items()}
    is_standard = type(value).__module__ in ("datetime", "decimal")
    return value if is_standard or type(value) in _ATOMS else repr(value)


_ATOMS = (str, bytes, bytearray, int, float, bool, type(None))
