"""Remembers the latest records that entered a run of per-record steps."""

import copy
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import compress, filterfalse, islice, repeat
from operator import length_hint
from typing import Any

from pyspark.serializers import AutoBatchedSerializer, BatchedSerializer, FramedSerializer

_IMMUTABLE = (str, bytes, int, float, type(None))


class Counted:
    """Counts the records that pass, in C."""

    def __init__(self, source: Iterable[Any]) -> None:
        self._ticks = repeat(True, sys.maxsize)
        self.records: Iterator[Any] = compress(source, self._ticks)

    def count(self) -> int:
        return sys.maxsize - length_hint(self._ticks)


class _Batch:
    def __init__(self, start: int, size: int, pickled: bytes) -> None:
        self.start, self.end, self.pickled = start, start + size, pickled
        self.untouched: list[Any] | None = None


class PickledInput:
    """Keeps the latest input batches as bytes: user code may change a record and then fail."""

    def __init__(self, deserializer: Any, half: int) -> None:
        self._loads = deserializer.serializer.loads
        self._half = half
        self._batches: deque[_Batch] = deque()
        self.deserializer = copy.copy(deserializer)
        self.deserializer.serializer = copy.copy(deserializer.serializer)
        self.deserializer.serializer.loads = self._remembering_loads

    @classmethod
    def of(cls, deserializer: Any, half: int) -> "PickledInput | None":
        batched = type(deserializer) in (BatchedSerializer, AutoBatchedSerializer)
        framed = batched and isinstance(deserializer.serializer, FramedSerializer)
        return cls(deserializer, half) if framed else None

    def _remembering_loads(self, pickled: bytes) -> Any:
        records = self._loads(pickled)
        batches = self._batches
        start = batches[-1].end if batches else 0
        while batches and batches[0].end <= start - self._half:
            batches.popleft()
        batches.append(_Batch(start, len(records), pickled))
        return records

    def reader(self) -> Callable[[int], Any]:
        """Gives the records now held by index, as they were before any code saw them."""
        batches = list(self._batches)

        def untouched(index: int) -> Any:
            batch = next(batch for batch in reversed(batches) if batch.start <= index)
            if batch.untouched is None:
                batch.untouched = list(self._loads(batch.pickled))
            return batch.untouched[index - batch.start]

        return untouched


class Window:
    """Passes records through with no Python call for any of them."""

    def __init__(self, source: Iterable[Any], half: int, pickled: PickledInput | None) -> None:
        self._source = iter(source)
        self._half = half
        self._pickled = pickled
        self._recent: deque[Any] = deque(maxlen=half + 1)
        counted = Counted(self._source)
        self.count = counted.count
        # `append` returns None, so every record passes.
        self.records = filterfalse(self._recent.append, counted.records)

    def current(self) -> Any:
        record = self._recent[-1]
        if self._pickled is None or type(record) in _IMMUTABLE:
            return record
        return self._pickled.reader()(self.count() - 1)

    def earlier(self) -> Callable[[], list[Any]]:
        """The records up to the current one. Unpickling them waits until they are wanted."""
        recent, end = list(self._recent), self.count()
        if self._pickled is None:
            return lambda: recent
        untouched = self._pickled.reader()
        return lambda: [untouched(index) for index in range(end - len(recent), end)]

    def later(self) -> Callable[[list[Any]], None]:
        at = self.count()

        def read_on(into: list[Any]) -> None:
            if self.count() != at:
                raise LookupError("the records after this one have already passed")
            for record in islice(self._source, self._half):
                into.append(record)

        return read_on
