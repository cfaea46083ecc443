"""Guards a run of consecutive per-record steps, and knows which record is in them.

PySpark calls each user function through a Python wrapper. One compiled loop with a `try` around
each call replaces those wrappers, which is how guarding comes to cost less than not guarding.
"""

import copy
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, compress, filterfalse, islice, repeat
from operator import length_hint
from types import CodeType
from typing import Any

from pyspark.resultiterable import ResultIterable
from pyspark.serializers import AutoBatchedSerializer, BatchedSerializer, FramedSerializer

from ..capture.blame import Blame, is_records_fault, reraise
from ..paths import SHIPPED_PREFIX
from ..task import Task
from ..wire import NOT_KEPT
from .pipeline import Run, Shape

Size = Callable[[Any], int | None]
"""Counts the rows that a record stands for."""

MOST_HELD_BACK = 1_000_000
"""How much of one flatMap call's output waits until the call has ended, in case it is dropped."""

_BY_VALUE = (Shape.MAP_VALUES, Shape.FLAT_MAP_VALUES)
_FLAT = (Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)
_UNPACK = "if type(items) is not list: items = unpacked(items, {k}, v)"
_BODIES = {
    Shape.MAP: ["v = f{k}(v)"],
    Shape.FILTER: ["if not f{k}(v): continue"],
    Shape.MAP_VALUES: ["v = (v[0], f{k}(v[1]))"],
    Shape.KEY_BY: ["v = (f{k}(v), v)"],
    Shape.FOREACH: ["f{k}(v)", "continue"],
    Shape.FLAT_MAP: ["items = f{k}(v)", _UNPACK, "v = items"],
    Shape.FLAT_MAP_VALUES: ["items = f{k}(v[1])", _UNPACK, "v = zip(repeat(v[0]), items)"],
}
_IMMUTABLE = (str, bytes, int, float, type(None))
_BYTES_OF_NEIGHBOURS = 32_000_000
_NEVER_HEAVY = 1_000_000
_LIGHT_IN_A_ROW = 4
"""After this many, records are no longer weighed. A rare heavy one soon leaves the window."""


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


def _unread(into: list[object]) -> None:
    raise LookupError("to read on would run user code that the job never reached")


class Segment:
    def __init__(self, task: Task, run: Run, window: "Window", follows_user_code: bool, size: Size):
        config, (steps, sites) = task.config, run
        self._task, self._steps, self._sites, self._size = task, steps, sites, size
        self._follows_user_code = follows_user_code
        dropping = sites[0]["function"] in config.dropping
        self._drops = [
            dropping and (step.sees_users_records or config.drop_in_libraries) for step in steps
        ]
        self._quick_counts: dict[int, Callable[[BaseException, int], bool]] = {}
        self.window = window
        self.waiting: list[Any] = []
        """Checkpoints of a job that goes on, which take their later records as those arrive."""

    def output(self, records: Iterator[Any]) -> Iterator[Any]:
        """`records` come from the window."""
        start = 0
        for end, step in enumerate(self._steps, 1):
            if step.shape in _FLAT or end == len(self._steps):
                records, start = self._fused(records, start, end), end
        return records

    def _fused(self, source: Iterator[Any], start: int, end: int) -> Iterator[Any]:
        """Apply steps of which only the last may be a flat one."""
        steps = self._steps[start:end]
        code, step_on_line = _loop(tuple(step.shape for step in steps), feeds=not start)
        namespace: dict[str, Any] = {"repeat": repeat, "step_on_line": step_on_line}
        exec(code, namespace)
        failed, unpacked = partial(self._failed, start), partial(self._unpacked, start)
        arguments = failed, unpacked, self.waiting, self._feed, *(step.function for step in steps)
        output = _restartable(lambda ended: namespace["loop"](source, ended, *arguments))
        # The same `chain` as in PySpark's flatMap, so it behaves the same after an error.
        return chain.from_iterable(output) if steps[-1].shape in _FLAT else output

    def blame(self, position: int, value: Any) -> Blame:
        if self._steps[position].shape in _BY_VALUE and type(value) in (tuple, list):
            value = value[1] if len(value) > 1 else value
        window, site = self.window, self._sites[position]
        later = _unread if self._follows_user_code else window.later()
        return Blame(site, window.count() - 1, (value,), window.earlier(), later)

    def _failed(self, start: int, error: BaseException, offset: int, value: object) -> None:
        position = start + offset
        quick_count = self._quick_counts.get(position)
        if quick_count and quick_count(error, self.window.count() - 1):
            return
        blame = partial(self.blame, position, value)
        if not (self._drops[position] and is_records_fault(error)) or self._reads_its_source():
            self._task.note_blame(error, blame)
            reraise(error)
        self._task.has_user_code = True
        drops, site, record = self._task.drops, self._sites[position], self.window.current
        if (rows := self._rows_lost(position, value)) is None:
            self._quick_counts[position] = drops.quick_count(site, record)
        index = self.window.count() - 1
        drops.add(error, site, index, record, blame, self.waiting, range(rows or 0))

    def _rows_lost(self, position: int, value: object) -> int | None:
        """If the value is a group, or all that has been made of one."""
        is_part = any(step.shape in _FLAT for step in self._steps[:position])
        return rows_in(value) if is_part else self._size(self.window.current())

    def _reads_its_source(self) -> bool:
        """Then the error may be the source's, and a generator that has raised yields no more."""
        if not self._follows_user_code:
            return False
        from ..isolation.spool import holds_iterator

        return holds_iterator(self.window.current())

    def _unpacked(self, start: int, items: Any, offset: int, value: Any) -> Iterable[object]:
        """What a flatMap function returned, if that is not a list and so may yet raise."""
        position = start + offset
        if type(items) in (tuple, str, range):
            return items  # type: ignore[no-any-return]
        iterator = iter(items)
        if not self._drops[position]:
            return self._watched(iterator, position, value)
        held = list(islice(iterator, MOST_HELD_BACK))
        if len(held) < MOST_HELD_BACK:
            return held
        return chain(held, self._watched(iterator, position, value))

    def _watched(self, iterator: Iterator[object], position: int, value: Any) -> Iterator[object]:
        def watch(ended: list[bool]) -> Iterator[Any]:
            try:
                for item in iterator:  # noqa: UP028 - `yield from` would close the user's iterator
                    yield item
            except GeneratorExit:
                raise
            except BaseException as error:
                self._task.note_blame(error, partial(self.blame, position, value))
                raise
            ended.append(True)

        # A generator is dead after an error in any case, and the usual thing to return.
        dies = hasattr(iterator, "gi_frame") or self._steps[position].shape in _BY_VALUE
        return watch([]) if dies else _restartable(watch)

    def _feed(self, record: object) -> None:
        self.waiting[:] = [take for take in self.waiting if take(record)]


@cache
def _loop(shapes: tuple[Shape, ...], feeds: bool) -> tuple[CodeType, dict[int, int]]:
    """The code, and which step each of its lines belongs to."""
    step_on_line = {}
    names = "".join(f", f{k}" for k in range(len(shapes)))
    lines = [
        f"def loop(source, ended, failed, unpacked, waiting, feed{names}):",
        " for v in source:",
    ]
    if feeds:
        lines.append("  if waiting: feed(v)")
    for k, shape in enumerate(shapes):
        lines.append("  try:")
        for line in _BODIES[shape]:
            lines.append(f"   {line.format(k=k)}")
            step_on_line[len(lines)] = k
        # `failed` returns only if it has dropped the value.
        lines += ["  except BaseException as error:", f"   failed(error, {k}, v)", "   continue"]
    lines += ["  yield v", " ended.append(True)"]
    return compile("\n".join(lines), f"{SHIPPED_PREFIX}/loop", "exec"), step_on_line


def _restartable(start: Callable[[list[bool]], Iterator[object]]) -> Iterator[Any]:
    """A generator dies when it raises, but `map` does not, and user code may catch and read on."""

    def attempts() -> Iterator[Iterator[object]]:
        ended: list[bool] = []
        while not ended:
            yield start(ended)

    return chain.from_iterable(attempts())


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


class GroupSizes:
    """Passes records through. If the first is no group, the rest cost no Python call."""

    def __init__(self, source: Iterable[Any]) -> None:
        self.rows = 0
        """In all the groups so far. It stays 0 for other records."""
        self._source = iter(source)
        self.records: Iterator[Any] = chain.from_iterable(_restartable(self._first_and_rest))

    def _first_and_rest(self, ended: list[bool]) -> Iterator[Iterable[object]]:
        for first in self._source:
            if rows_in(first) is None:
                yield from ((first,), self._source)
            else:
                yield from ((self._counted(first),), map(self._counted, self._source))
            break
        ended.append(True)

    def _counted(self, record: object) -> object:
        self.rows += rows_in(record) or 1
        return record


class _Batch:
    def __init__(self, start: int, size: int, pickled: bytes) -> None:
        self.start, self.size, self.end = start, size, start + size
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
        if batches and len(batches[-1].pickled or b"") > self._heaviest * batches[-1].size:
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
    """Remembers the latest records, and passes them on with no Python call for any of them."""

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
