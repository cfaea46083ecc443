"""Guards a run of consecutive per-record steps, and knows which record is in them.

PySpark calls each user function through a Python wrapper. One compiled loop with a `try` around
each call replaces those wrappers, which is how guarding comes to cost less than not guarding.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import chain, islice, repeat
from types import CodeType
from typing import Any

from pyspark.resultiterable import ResultIterable

from ..capture.blame import Blame, is_records_fault, reraise
from ..paths import SHIPPED_PREFIX
from ..task import Task
from .pipeline import Run, Shape
from .windows import Window

Size = Callable[[Any], int | None]
"""Counts the rows that a record stands for."""

MOST_HELD_BACK = 1_000_000
"""How much of one flatMap call's output waits until the call has ended, in case it is dropped."""

_BY_VALUE = (Shape.MAP_VALUES, Shape.FLAT_MAP_VALUES)
_FLAT = (Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)
_UNPACK = "if type(items) is not list and type(items) is not tuple: items = unpacked(items, {k}, v)"
_BODIES = {
    Shape.MAP: ["v = f{k}(v)"],
    Shape.FILTER: ["if not f{k}(v): continue"],
    Shape.MAP_VALUES: ["v = (v[0], f{k}(v[1]))"],
    Shape.KEY_BY: ["v = (f{k}(v), v)"],
    Shape.FOREACH: ["f{k}(v)", "continue"],
    Shape.FLAT_MAP: ["items = f{k}(v)", _UNPACK, "v = items"],
    Shape.FLAT_MAP_VALUES: ["items = f{k}(v[1])", _UNPACK, "v = zip(repeat(v[0]), items)"],
}
_MOST_NESTED = 12
"""Python compiles 20 blocks within each other."""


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
    def __init__(self, task: Task, run: Run, window: Window, follows_user_code: bool, size: Size):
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

    def output(self, records: Iterator[Any], may_read_on: bool) -> Iterator[Any]:
        """`records` come from the window. `may_read_on` if the reader could catch an error."""
        steps = self._steps
        if not may_read_on and sum(step.shape in _FLAT for step in steps) <= _MOST_NESTED:
            return self._loop(records, 0, len(steps), nests=True)([])
        start = 0
        for end, step in enumerate(steps, 1):
            if step.shape in _FLAT or end == len(steps):
                records, start = _restartable(self._loop(records, start, end, nests=False)), end
                # The same `chain` as in PySpark's flatMap, so it behaves the same after an error.
                records = chain.from_iterable(records) if step.shape in _FLAT else records
        return records

    def _loop(
        self, source: Iterator[Any], start: int, end: int, nests: bool
    ) -> Callable[[list[bool]], Iterator[Any]]:
        steps, config = self._steps[start:end], self._task.config
        feeds = not start and bool(config.hits or any(self._drops))
        code, step_on_line = _compiled(tuple(step.shape for step in steps), feeds, nests)
        namespace: dict[str, Any] = {"repeat": repeat, "step_on_line": step_on_line}
        exec(code, namespace)
        failed, unpacked = partial(self._failed, start), partial(self._unpacked, start)
        arguments = failed, unpacked, self.waiting, self._feed, *(step.function for step in steps)
        return lambda ended: namespace["loop"](source, ended, *arguments)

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
        if type(items) in (str, range):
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
def _compiled(
    shapes: tuple[Shape, ...], feeds: bool, nests: bool
) -> tuple[CodeType, dict[int, int]]:
    """The code, and which step each of its lines belongs to.

    Unless it `nests`, only the last step may be a flat one, and its iterables are what is yielded.
    """
    step_on_line = {}
    names = "".join(f", f{k}" for k in range(len(shapes)))
    lines = [
        f"def loop(source, ended, failed, unpacked, waiting, feed{names}):",
        " for v in source:",
    ]
    if feeds:
        lines.append("  if waiting: feed(v)")
    indent = "  "
    for k, shape in enumerate(shapes):
        lines.append(f"{indent}try:")
        for line in _BODIES[shape]:
            lines.append(f"{indent} {line.format(k=k)}")
            step_on_line[len(lines)] = k
        # `failed` returns only if it has dropped the value.
        handler = "except BaseException as error:", f" failed(error, {k}, v)", " continue"
        lines += [indent + line for line in handler]
        if nests and shape in _FLAT:
            lines.append(f"{indent}for v in v:")
            indent += " "
    lines += [f"{indent}yield v", " ended.append(True)"]
    return compile("\n".join(lines), f"{SHIPPED_PREFIX}/loop", "exec"), step_on_line


def _restartable(start: Callable[[list[bool]], Iterator[object]]) -> Iterator[Any]:
    """A generator dies when it raises, but `map` does not, and user code may catch and read on."""

    def attempts() -> Iterator[Iterator[object]]:
        ended: list[bool] = []
        while not ended:
            yield start(ended)

    return chain.from_iterable(attempts())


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
