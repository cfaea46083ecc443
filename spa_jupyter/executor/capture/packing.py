"""Turns values into bytes for the driver, within a budget and without failing or hanging."""

import io
import pickle
import zlib
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any

from pyspark import cloudpickle

from ..wire import NOT_KEPT, SHOWN_REJECTS, Packed, TaskConfig
from .cutting import NO_PIVOT, Cutter
from .previews import Overdue, Sketch, Sketcher, TimeBudget, clipped

BUDGET = 40_000
"""Compressed bytes of values in one checkpoint. With base64 and the rest, that is under 64 KB."""
UNLIMITED = 2**31
TOO_LARGE = "too large to travel"
TOO_LARGE_TO_FETCH = "too large to fetch"
UNSEEN: Sketch = ("atom", "", "<not kept>", (), None)

_LARGEST_RECORD = 1_000_000
_LARGEST_LOCAL = 100_000
# What is fetched passes through the driver's JVM in several copies, and its default heap is 1 GB.
_LARGEST_FETCHED = 128_000_000
_FETCHED_NEIGHBOURS = 64_000_000
_EARLY_PARTITIONS = 16
_REJECT_BYTES_EARLY, _REJECT_BYTES_LATER = 16_000_000, 1_000_000
_LONGEST_MESSAGE = 2000
_BUDGET_FOR_BRIEFS = 5_000
_BRIEF_TEXT = 100
_PLAIN = frozenset((str, int, float, bool, type(None)))
_BUILT_IN_METHOD: type = type(object.__str__)


class NotWhole:
    """A record of which only a part, or a changed form, is left. That must not pass for it."""

    def __init__(self, rest: object) -> None:
        self.rest = rest


class _TooLarge(BaseException):
    """Not an Exception, so that no `__reduce__` of the user's swallows it."""


class _NotPlain(Exception):
    pass


class _Bounded(io.BytesIO):
    def __init__(self, limit: int) -> None:
        super().__init__()
        self._limit = limit

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._limit:
            raise _TooLarge
        return super().write(data)


class _PlainPickler(pickle.Pickler):
    """Takes only built-in data, and so runs no code of the user's, here or on the driver."""

    def reducer_override(self, obj: object) -> Any:
        raise _NotPlain


class _LivePickler(cloudpickle.CloudPickler):  # type: ignore[misc,name-defined,unused-ignore]
    def reducer_override(self, obj: object) -> Any:
        if issubclass(type(obj), io.IOBase):  # cloudpickle would read the whole file
            raise TypeError("an open file cannot be pickled")
        return super().reducer_override(obj)  # type: ignore[no-untyped-call,unused-ignore]


def _dumps(pickler: Any, value: object, limit: int) -> bytes:
    buffer = _Bounded(limit)
    pickler(buffer, pickle.HIGHEST_PROTOCOL).dump(value)
    return buffer.getvalue()


class Packer:
    """Packs values until its budget is spent; later ones become brief placeholders."""

    def __init__(
        self,
        window: int,
        budget: int = BUDGET,
        pivot: object = NO_PIVOT,
        time_budget: TimeBudget | None = None,
    ) -> None:
        self._left = budget
        self._left_for_briefs = _BUDGET_FOR_BRIEFS
        self._cutter = Cutter(window, pivot)
        self._time_budget = time_budget or TimeBudget()
        self._sketcher = Sketcher(self._cutter, self._time_budget)

    def record(self, value: object) -> Packed:
        """A record is whole or missing, never cut: replay needs the real thing."""
        if value is NOT_KEPT:
            return None, UNSEEN, TOO_LARGE
        return self._pack(value, value, _LARGEST_RECORD)

    def local(self, value: object) -> Packed:
        try:
            cut = self._cutter.cut(value)
        except Exception:  # changed by another thread, or a key that can no longer be hashed
            cut = value
        return self._pack(value, cut, _LARGEST_LOCAL)

    def takes_as_it_is(self, value: Any) -> bool:
        """Whether this is a small plain value or a tuple of such, for which room has been made."""
        size = 32
        for part in value if type(value) is tuple else (value,):
            kind = type(part)
            if kind is str:
                size += len(part) + 8 if part.isascii() else 3 * len(part)
            elif kind is int:
                size += 8 + part.bit_length() // 8
            elif kind in _PLAIN:
                size += 9
            else:
                return False
        if size > _LARGEST_LOCAL or size > self._left:
            return False
        self._left -= size
        return True

    def text(self, error: BaseException) -> str:
        arguments = error.args
        if type(type(error).__str__) is _BUILT_IN_METHOD:
            if len(arguments) == 1 and type(arguments[0]) is str:
                text = str(error)
                return text if len(text) <= _LONGEST_MESSAGE else clipped(text, _LONGEST_MESSAGE)
            if set(map(type, arguments)) <= _PLAIN:
                with suppress(ValueError):  # an int can be too long to print
                    return clipped(str(error), _LONGEST_MESSAGE)
        return clipped(self._time_budget.text(error, str)[0], _LONGEST_MESSAGE)

    def _pack(self, value: object, cut: object, limit: int) -> Packed:
        if self._left < 64:
            return self._brief(value)
        pickled, plain, missing = self._pickle(cut, limit)
        sketch = None
        if not plain or cut is not value:
            sketch = self._sketcher.sketch(value)
            if self._sketcher.broken_repr and not missing:
                missing = "its repr is broken"
        parts = (pickled or b"", pickle.dumps(sketch) if sketch else b"")
        cost = len(parts[0]) + len(parts[1])
        if cost * 1000 > self._left:  # otherwise there is too much room to bother compressing
            cost = sum(map(_cost, parts))
        if cost > self._left:
            return self._brief(value)
        self._left -= cost
        return pickled, sketch, missing

    def _pickle(self, value: object, limit: int) -> tuple[bytes | None, bool, str | None]:
        try:
            if type(value) is str and len(value) > limit:
                raise _TooLarge
            try:
                return _dumps(_PlainPickler, value, limit), True, None
            except _NotPlain:
                dump = partial(_dumps, _LivePickler, value, limit)
                return self._time_budget.call(value, "pickle", dump), False, None
        except _TooLarge:
            return None, False, TOO_LARGE
        except Overdue:
            return None, False, "pickling it does not end"
        except BaseException:
            return None, False, "cannot be pickled"

    def _brief(self, value: object) -> Packed:
        sketch = _named(value)
        if self._left_for_briefs > 0:
            sketch = _shortened(self._sketcher.sketch(value, most_nodes=6))
            self._left_for_briefs -= _cost(pickle.dumps(sketch))
        return None, sketch, TOO_LARGE


class WholePacker(Packer):
    """For a job that is run to bring records. Only those too large to travel spend its `room`."""

    def __init__(
        self, window: int, room: int = _LARGEST_FETCHED, time_budget: TimeBudget | None = None
    ) -> None:
        super().__init__(window, UNLIMITED**2, time_budget=time_budget)
        self._room = room

    def record(self, value: object) -> Packed:
        pickled, sketch, missing = self._pack(value, value, max(self._room, _LARGEST_RECORD))
        if pickled and len(pickled) > _LARGEST_RECORD:
            self._room -= len(pickled)
        return pickled, sketch, TOO_LARGE_TO_FETCH if missing == TOO_LARGE else missing


class RejectPacker(Packer):
    """For a task's dropped records, which can be many, and each as large as the whole budget."""

    _packed = 0

    def record(self, value: object) -> Packed:
        self._packed += 1
        if type(value) is NotWhole:
            return self._brief(value.rest)
        limit = max(self._left, _LARGEST_RECORD)
        parts = (*value, *value.values()) if type(value) is dict else (value,)
        if set(map(type, parts)) <= _PLAIN and len(pickled := pickle.dumps(value)) < self._left:
            is_plain = True
        elif self._packed <= SHOWN_REJECTS:
            return self._pack(value, value, limit)
        else:  # the rest are only written to a file, which needs no sketch
            found, is_plain, _ = self._pickle(value, limit)
            if found is None or len(found) > self._left:
                return self._pack(value, value, limit)
            pickled = found
        self._left -= len(pickled)
        return pickled, None if is_plain else _named(value), None


def reject_packer(config: TaskConfig, partition: int, time_budget: TimeBudget) -> Packer:
    if config.rejects == UNLIMITED:
        return WholePacker(config.window, time_budget=time_budget)
    return RejectPacker(config.window, room_for_rejects(config, partition), time_budget=time_budget)


def room_for_rejects(config: TaskConfig, partition: int) -> int:
    """In bytes. They count against `spark.driver.maxResultSize`, so most tasks get little."""
    if config.rejects == UNLIMITED:
        return UNLIMITED**2
    return _REJECT_BYTES_EARLY if partition < _EARLY_PARTITIONS else _REJECT_BYTES_LATER


def fetched_window(
    records: Iterable[object], start: int, index: int, window: int
) -> tuple[int, list[Packed]]:
    """`records` begin at `start`, and the one at `index` has the most room."""
    share = _FETCHED_NEIGHBOURS // max(window, 1)
    return start, [
        WholePacker(window, _LARGEST_FETCHED if at == index else share).record(record)
        for at, record in enumerate(records, start)
    ]


def _named(value: object) -> Sketch:
    name = type(value).__name__
    return "atom", name, f"<{name}>", (), None


def _shortened(sketch: Sketch) -> Sketch:
    kind, name, text, children, size = sketch
    text = text[:_BRIEF_TEXT] if kind == "str" else clipped(text, _BRIEF_TEXT)
    shortened = tuple((label, _shortened(child)) for label, child in children)
    return kind, name, text, shortened, size


def _cost(data: bytes) -> int:
    return len(zlib.compress(data, 1) if 200 <= len(data) <= _LARGEST_RECORD else data)
