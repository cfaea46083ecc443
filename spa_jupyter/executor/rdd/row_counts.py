"""Counts the rows that a record stands for: those of a group, or of a combiner's partial result.

A partial result's count crosses the shuffle after the end of its batch's pickle, where an unarmed
reader does not look.
"""

import pickle
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.resultiterable import ResultIterable
from pyspark.serializers import BatchedSerializer, CPickleSerializer

Size = Callable[[Any], int | None]
UNKNOWN = 0
_MARK = b"spa-rows"
_MOST_KEYS = 1_000_000
"""Spark spills a partition's keys to disk when they are many, and these counts cannot be."""


def rows_in(record: object) -> int | None:
    """None unless it is a group, alone or with its key."""
    if type(record) is ResultIterable:
        return len(record)
    if type(record) is not tuple:
        return None
    parts = (part for item in record for part in (item if type(item) is tuple else (item,)))
    sizes = [len(part) for part in parts if type(part) is ResultIterable]
    return sum(sizes) if sizes else None


def size_after(closure: str) -> Size:
    """How to count the rows in a record that comes out of this step of Spark's."""
    return len if closure == "RDD.glom.<locals>.func" else rows_in


def with_row_counts(
    shuffled: Callable[[Iterable[object]], Iterable[bytes]], pairs: Iterable[Any]
) -> Iterator[bytes]:
    """`shuffled` combines all the pairs, then gives a partition's number and a batch in turn."""
    rows: dict[object, int] = {}
    is_sure = True

    def counted() -> Iterator[object]:
        nonlocal is_sure
        for pair in pairs:
            yield pair  # first, so that Spark's own code meets what is no pair
            try:
                if (key := pair[0]) in rows or len(rows) < _MOST_KEYS:
                    rows[key] = rows.get(key, 0) + (rows_in(pair) or 1)
            except Exception:
                is_sure = False

    for position, data in enumerate(shuffled(counted())):
        yield data + _counts_after(data, rows) if position % 2 and is_sure else data


def _counts_after(batch: bytes, rows: dict[object, int]) -> bytes:
    if not batch.startswith(pickle.PROTO):  # the context has another serializer
        return b""
    try:
        counts = array("q", [rows.get(key, UNKNOWN) for key, _ in pickle.loads(batch)])
        return counts.tobytes() + _MARK
    except Exception:
        return b""


class _CountReader(CPickleSerializer):  # type: ignore[misc,valid-type,unused-ignore]
    def __init__(self, rows: "array[int]") -> None:
        super().__init__()
        self._rows = rows

    def loads(self, obj: bytes, encoding: str = "bytes") -> object:
        batch = pickle.loads(obj, encoding=encoding)
        size = self._rows.itemsize * len(batch)
        has_counts = obj.endswith(_MARK)
        self._rows.frombytes(obj[-size - len(_MARK) : -len(_MARK)] if has_counts else bytes(size))
        return batch


def reading_row_counts(deserializer: Any, rows: "array[int]") -> object:
    """As it reads the partial results, it adds the count of each to `rows`."""
    is_batched = type(deserializer) is BatchedSerializer
    is_pickled = is_batched and type(deserializer.serializer) is CPickleSerializer
    return BatchedSerializer(_CountReader(rows)) if is_pickled else deserializer
