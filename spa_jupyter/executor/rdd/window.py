"""Remembers the latest records that entered a run of per-record steps."""

import copy
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, compress, filterfalse, islice, repeat
from operator import length_hint
from typing import Any

from pyspark.serializers import AutoBatchedSerializer, BatchedSerializer, FramedSerializer

from ..wire import NOT_KEPT

_IMMUTABLE = (str, bytes, int, float, type(None))
_BYTES_OF_NEIGHBOURS = 32_000_000
_NEVER_HEAVY = 1_000_000
_LIGHT_IN_A_ROW = 4
"""After this many, records are no longer weighed. A rare heavy one soon leaves the window."""


def _heaviest(half: int) -> int:
    """The bytes of a neighbour that a worker can afford to hold."""
    return max(_BYTES_OF_NEIGHBOURS // (half + 1), _NEVER_HEAVY)


def _weight(value: Any, depth: int = 2) -> int:
    """Roughly its bytes, from a look that runs no code of the user's."""
    kind = type(value)
    if kind in (str, bytes, bytearray):
        return len(value)
    if kind.__name__ == "ndarray" and kind.__module__ == "numpy":
        return int(value.nbytes)
    if kind not in (tuple, list, dict) or not (value and depth):
        return 8
    sample = list(islice(value.values() if kind is dict else value, 8))
    return sum(_weight(item, depth - 1) for item in sample) * len(value) // len(sample)


class Counted:
    """Counts the records that pass, in C."""

    def __init__(self, source: Iterable[Any], lead_in: Callable[[], bool] | None = None) -> None:
        """`lead_in` is called as each record arrives, until it returns False."""
        self._ticks = repeat(True, sys.maxsize)
        self._led_in = 0
        ticks: Iterator[bool] = self._ticks
        if lead_in:
            ticks = chain(iter(partial(self._tick, lead_in), False), ticks)
        self.records: Iterator[Any] = compress(source, ticks)

    def _tick(self, lead_in: Callable[[], bool]) -> bool:
        goes_on = lead_in()
        self._led_in += goes_on
        return goes_on

    def count(self) -> int:
        return self._led_in + sys.maxsize - length_hint(self._ticks)


class _Batch:
    def __init__(self, start: int, size: int, pickled: bytes) -> None:
        self.start, self.end = start, start + size
        self.pickled: bytes | None = pickled
        self.untouched: list[Any] | None = None


class PickledInput:
    """Keeps the latest input batches as bytes: user code may change a record and then fail."""

    def __init__(self, deserializer: Any, half: int) -> None:
        self._loads = deserializer.serializer.loads
        self._half, self._heaviest = half, _heaviest(half)
        self._batches: deque[_Batch] = deque()
        self.deserializer = copy.copy(deserializer)
        self.deserializer.serializer = copy.copy(deserializer.serializer)
        self.deserializer.serializer.loads = self._remembering_loads

    @classmethod
    def of(cls, deserializer: Any, half: int) -> "PickledInput | None":
        batched = type(deserializer) in (BatchedSerializer, AutoBatchedSerializer)
        framed = batched and isinstance(deserializer.serializer, FramedSerializer)
        return cls(deserializer, half) if framed else None

    def _remembering_loads(self, pickled: bytes) -> object:
        batches = self._batches
        start = batches[-1].end if batches else 0
        if batches and len(batches[-1].pickled or b"") > self._heaviest * (
            start - batches[-1].start
        ):
            batches[-1] = copy.copy(batches[-1])  # a reader may still need it
            batches[-1].pickled = batches[-1].untouched = None
        records = self._loads(pickled)
        while batches and batches[0].end <= start - self._half:
            batches.popleft()
        batches.append(_Batch(start, len(records), pickled))
        return records

    def reader(self) -> Callable[[int], object]:
        """Gives the records now held by index, as they were before any code saw them."""
        batches = list(self._batches)

        def untouched(index: int) -> object:
            batch = next(batch for batch in reversed(batches) if batch.start <= index)
            if batch.pickled is None:
                return NOT_KEPT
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
        self._recent: deque[Any] = deque(maxlen=1 if pickled else half + 1)
        self._light = 0
        counted = Counted(self._source, None if pickled else self._lighten)
        self.count = counted.count
        # `append` returns None, so every record passes.
        self.records = filterfalse(self._recent.append, counted.records)

    def _lighten(self) -> bool:
        """Let go of the last record if it is heavy. Returns whether the next must be weighed."""
        if self._recent:
            self._recent[-1] = kept = self._affordable(self._recent[-1])
            self._light = 0 if kept is NOT_KEPT else self._light + 1
        return self._light < _LIGHT_IN_A_ROW

    def _affordable(self, neighbour: object) -> object:
        return NOT_KEPT if _weight(neighbour) > _heaviest(self._half) else neighbour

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
        return lambda: [untouched(index) for index in range(max(0, end - self._half - 1), end)]

    def later(self) -> Callable[[list[Any]], None]:
        at = self.count()

        def read_on(into: list[object]) -> None:
            if self.count() != at:
                raise LookupError("the records after this one have already passed")
            for record in islice(self._source, self._half):
                into.append(self._affordable(record))

        return read_on
