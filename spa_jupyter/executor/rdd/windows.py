"""Knows how many records a run of steps has read, and the latest ones, with no call for any."""

import copy
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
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


class RangeInput:
    """Its iterator knows how far it has come."""

    def __init__(self, numbers: range) -> None:
        self._numbers = numbers
        self.records: Iterator[Any] = iter(numbers)

    def position(self) -> int:
        return len(self._numbers) - length_hint(self.records)

    def latest(self) -> object:
        return self._numbers[self.position() - 1]

    def reader(self) -> Callable[[int], object]:
        return self._numbers.__getitem__


class _Batch:
    def __init__(self, start: int, size: int, pickled: bytes) -> None:
        self.start, self.size, self.end = start, size, start + size
        self.pickled: bytes | None = pickled
        self.untouched: list[Any] | None = None


class PickledInput:
    """A stage's deserializer, which keeps the latest batches as bytes.

    User code may change a record and then fail.
    """

    def __init__(self, deserializer: Any, half: int) -> None:
        self._loads = deserializer.serializer.loads
        self._half, self._heaviest = half, _heaviest(half)
        self._batches: deque[_Batch] = deque()
        self._frames = copy.copy(deserializer.serializer)
        self._frames.loads = self._remembering_loads
        self._reading: tuple[int, Sequence[Any], Iterator[Any]] = 0, (), iter(())
        """Where the batch ends, its records, and the rest of them. A watchdog's thread reads it."""
        self.records: Iterator[Any] = iter(())

    @classmethod
    def of(cls, deserializer: Any, half: int) -> "PickledInput | None":
        batched = type(deserializer) in (BatchedSerializer, AutoBatchedSerializer)
        framed = batched and isinstance(deserializer.serializer, FramedSerializer)
        return cls(deserializer, half) if framed else None

    def load_stream(self, stream: Any) -> Iterator[Any]:
        self.records = chain.from_iterable(self._frames.load_stream(stream))
        return self.records

    def _remembering_loads(self, pickled: bytes) -> object:
        batches = self._batches
        start = batches[-1].end if batches else 0
        if batches and len(batches[-1].pickled or b"") > self._heaviest * batches[-1].size:
            batches[-1] = copy.copy(batches[-1])  # a reader may still need it
            batches[-1].pickled = batches[-1].untouched = None
        self._reading = start, (), iter(())  # so that two batches are never held at once
        records = self._loads(pickled)
        records = records if type(records) is list else list(records)
        while batches and batches[0].end <= start - self._half:
            batches.popleft()
        batches.append(_Batch(start, len(records), pickled))
        self._reading = batches[-1].end, records, iter(records)
        return self._reading[2]

    def position(self) -> int:
        end, _, rest = self._reading
        return end - length_hint(rest)

    def latest(self) -> object:
        _, records, rest = self._reading
        record = records[-1 - length_hint(rest)]
        return record if type(record) in _IMMUTABLE else self.reader()(self.position() - 1)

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


Input = RangeInput | PickledInput


class Window:
    """Passes records on, and remembers the latest."""

    def __init__(self, source: Iterable[Any], half: int) -> None:
        self._source, self._half = iter(source), half
        self._recent: deque[Any] = deque(maxlen=half + 1)
        self._light = 0
        self._counted = Counted(self._source, self._lighten)
        # `append` returns None, so every record passes.
        self.records: Iterator[Any] = filterfalse(self._recent.append, self._counted.records)

    def count(self) -> int:
        return self._counted.count()

    def _lighten(self) -> bool:
        """Let go of the last record if it is heavy. Returns whether the next must be weighed."""
        if self._recent:
            self._recent[-1] = kept = self._affordable(self._recent[-1])
            self._light = 0 if kept is NOT_KEPT else self._light + 1
        return self._light < _LIGHT_IN_A_ROW

    def _affordable(self, neighbour: object) -> object:
        return NOT_KEPT if _weight(neighbour) > _heaviest(self._half) else neighbour

    def current(self) -> Any:
        return self._recent[-1]

    def earlier(self) -> Callable[[], list[Any]]:
        """The records up to the current one."""
        recent = list(self._recent)
        return lambda: recent

    def later(self) -> Callable[[list[Any]], None]:
        at = self.count()

        def read_on(into: list[object]) -> None:
            if self.count() != at:
                raise LookupError("the records after this one have already passed")
            for record in self._unseen():
                into.append(self._affordable(record))

        return read_on

    def _unseen(self) -> Iterator[object]:
        """The next records, which the steps then never get."""
        return islice(self._source, self._half)


class InputWindow(Window):
    """Over a source that passes on an `Input`'s records. It asks that, and does nothing itself."""

    def __init__(self, source: Iterable[Any], half: int, input: Input) -> None:
        super().__init__(source, half)
        self.records, self._input = self._source, input
        self._taken = 0
        self._before_taking: tuple[int, object] = -1, None

    def count(self) -> int:
        return self._input.position() - self._taken

    def current(self) -> Any:
        count, record = self._before_taking
        return record if self._taken and count == self.count() else self._input.latest()

    def earlier(self) -> Callable[[], list[Any]]:
        """Unpickling them waits until they are wanted."""
        end, record = self._input.position(), self._input.reader()
        return lambda: [*map(record, range(max(0, end - self._half - 1), end))]

    def _unseen(self) -> Iterator[object]:
        self._before_taking = self.count(), self.current()
        for record in super()._unseen():
            self._taken += 1
            yield record
