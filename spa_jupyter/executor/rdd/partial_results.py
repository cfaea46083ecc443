"""Tells the far side of a combiner's shuffle how many rows each partial result stands for.

The counts follow the end of each batch's pickle, where an unarmed reader does not look.
"""

import pickle
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pyspark.serializers import BatchedSerializer, CPickleSerializer

from .group_sizes import rows_in

UNKNOWN = 0
_MARK = b"spa-rows"
_MOST_KEYS = 1_000_000
"""Spark spills a partition's keys to disk when they are many, and these counts cannot be."""


def with_row_counts(
    shuffled: Callable[[Iterable[Any]], Iterable[bytes]], pairs: Iterable[Any]
) -> Iterator[bytes]:
    """`shuffled` combines all the pairs, then gives a partition's number and a batch in turn."""
    rows: dict[Any, int] = {}
    is_sure = True

    def counted() -> Iterator[Any]:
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


def _counts_after(batch: bytes, rows: dict[Any, int]) -> bytes:
    if not batch.startswith(pickle.PROTO):  # the context has another serializer
        return b""
    try:
        return (
            array("q", [rows.get(key, UNKNOWN) for key, _ in pickle.loads(batch)]).tobytes() + _MARK
        )
    except Exception:
        return b""


class _CountReader(CPickleSerializer):  # type: ignore[misc,valid-type,unused-ignore]
    def __init__(self, rows: "array[int]") -> None:
        super().__init__()
        self._rows = rows

    def loads(self, obj: bytes, encoding: str = "bytes") -> Any:
        batch = pickle.loads(obj, encoding=encoding)
        size = self._rows.itemsize * len(batch)
        has_counts = obj.endswith(_MARK)
        self._rows.frombytes(obj[-size - len(_MARK) : -len(_MARK)] if has_counts else bytes(size))
        return batch


def reading_row_counts(deserializer: Any, rows: "array[int]") -> Any:
    """As it reads the partial results, it adds the count of each to `rows`."""
    if (
        type(deserializer) is BatchedSerializer
        and type(deserializer.serializer) is CPickleSerializer
    ):
        return BatchedSerializer(_CountReader(rows))
    return deserializer
