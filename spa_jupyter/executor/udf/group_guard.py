"""Guards functions that take a whole group, which is then the record."""

import inspect
import math
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from functools import partial
from typing import Any

from .. import columns
from ..capture.blame import Blame, is_records_fault
from ..capture.packing import UNLIMITED, NotWhole
from ..columns import as_item, from_item
from .eval_types import EvalType, Style
from .udf_guard import UdfGuard, by_position

_SIDES = {Style.GROUP: ("rows",), Style.COGROUP: ("left", "right")}
_MOST_ROWS_COPIED = 100_000
"""A larger group is kept as the function left it, or in part if it comes as an iterator."""
_MOST_ROWS_OF_NEIGHBOUR = 100
_MOST_NEIGHBOURS = 2

Record = dict[str, Any]


def call_with_group(
    function: Callable[..., Any], kind: EvalType, keywords: tuple[str, ...], record: Record
) -> object:
    """Call the function as Spark would for the group that this record tells of."""
    if kind.style not in _SIDES:
        parts = list(record.values())
        if kind.streams:
            return function(iter([as_item(parts)]))
        return by_position(function, keywords)(*parts)
    key, *sides = record.values()
    if kind.has_state:
        return function(key, iter(sides[:1]), deepcopy(sides[1]))
    if kind.arrow:
        import pyarrow

        key = tuple(map(pyarrow.scalar, key))
    if kind.streams:
        sides = [iter(sides[0].to_batches() if kind.arrow else sides)]
    return function(key, *sides) if _takes_key(function, kind) else function(*sides)


def _takes_key(function: Callable[..., Any], kind: EvalType) -> bool:
    return len(inspect.getfullargspec(function).args) != len(_SIDES[kind.style])


def _plain(value: Any) -> object:
    if hasattr(value, "as_py"):
        return value.as_py()
    is_number = type(value).__module__ == "numpy" and value.shape == () and value.dtype.kind != "M"
    return value.item() if is_number else value


class GroupGuard(UdfGuard):
    """A group that is dropped gives no rows or, from an aggregate, null."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._sides = _SIDES.get(self._kind.style)
        self._gives_key = bool(self._sides) and _takes_key(self._function, self._kind)
        self._yields = self._kind.streams and bool(self._sides)
        self._key: tuple[Any, ...] = ()
        self._pieces: list[list[Any]] = []
        """The group's batches, each a list of parts."""
        self._unread: Iterator[object] = iter(())
        self._earlier: deque[Callable[[], Record]] = deque(maxlen=min(self._half, _MOST_NEIGHBOURS))
        self._deep = False
        saves_rejects = self._task.config.rejects == UNLIMITED
        self._most_rows = math.inf if saves_rejects else _MOST_ROWS_COPIED
        self._is_intact = True
        """Whether the pieces are the whole group, as the function was given it."""
        self._is_per_row = self._kind.style is Style.WINDOW and self._reading.has_bounded_frame
        self._first_row = self._rows = 0
        """Where the latest group starts among the task's rows, and how many have been read."""
        self._task.counters.append(lambda: self._rows)

    def guarded(self) -> Callable[..., object]:
        # Spark gives the key to whatever has a parameter for it.
        if self._kind.style is Style.GROUP:
            return lambda key, rows: self.guarded_udf(key, rows)
        if self._kind.style is Style.COGROUP:
            return lambda key, left, right: self.guarded_udf(key, left, right)
        return lambda *args, **kwargs: self.guarded_udf((), *args, *kwargs.values())

    def guarded_udf(self, key: tuple[Any, ...], *parts: Any) -> object:
        given = self._begin(key, parts)
        try:
            if self._overrides:
                record = self._record()
                if (revised := self._revisions.of(record)) is None:
                    return self._nothing()
                if revised is not record:
                    return self._substituted(revised)
            result = self._call(key, *given) if self._gives_key else self._call(*given)
            if self._drops:
                result = self._checked(result)
                self._group_rows()
                return result
        except BaseException as error:
            if not (self._drops and is_records_fault(error)):
                self._task.note_blame(error, self._blame)
                raise
            site, rows = self._site(), self._group_rows()
            self._task.drops.add(error, site, self._read - 1, self._reject, self._blame, rows=rows)
            return self._nothing()
        if self._yields and isinstance(result, Iterator):
            return self._followed(result, lambda error: self._blame())
        self._result = [result]
        return result

    def _substituted(self, record: Record) -> object:
        return call_with_group(self._function, self._kind, self._keywords, record)

    def blame_in(self, names: dict[str, Any]) -> Blame | None:
        """The call that is under way, unless that would take its input from under it."""
        return None if self._kind.streams else self._blame()

    def _begin(self, key: tuple[object, ...], parts: tuple[Any, ...]) -> tuple[object, ...]:
        if len(self._pieces) == 1 and sum(map(len, self._pieces[0])) <= _MOST_ROWS_OF_NEIGHBOUR:
            self._earlier.append(partial(self._describe, self._key, self._pieces))
        else:
            self._earlier.clear()
        self._read += 1
        self._key, self._pieces, self._result = key, [], []
        self._first_row, self._is_intact = self._rows, True
        if not self._kind.streams:
            sides = parts if self._sides else parts[:1]
            # An aggregate of no rows still gives one.
            self._rows += 1 if self._is_per_row else max(1, sum(map(len, sides)))
            self._keep(parts)
            return parts
        items = map(self._noted, parts[0])
        if self._overrides:
            return (iter(list(items)),)
        self._unread = items
        return (items,)

    def _group_rows(self) -> range:
        """Reads what the function left of the group, so that it is counted."""
        deque(self._unread, maxlen=0)
        return range(self._first_row, self._rows)

    def _noted(self, item: Any) -> Any:
        self._rows += len(from_item(item)[0])
        if sum(len(piece[0]) for piece in self._pieces) <= self._most_rows:
            self._keep(from_item(item))
        else:
            self._is_intact = False
        return item

    def _keep(self, parts: Iterable[Any]) -> None:
        kept = list(parts)
        # A window's frames are views of one another, so changing one is already a fault.
        if self._kind.style is not Style.WINDOW and not self._kind.arrow:
            if self._read == 1:
                self._deep = any(map(columns.holds_containers, kept))
            self._is_intact &= all(len(part) <= self._most_rows for part in kept)
            kept = [
                columns.copied(part, self._deep) if len(part) <= self._most_rows else part
                for part in kept
            ]
        self._pieces.append(kept)

    def _checked(self, result: Any) -> object:
        outputs = list(result) if self._yields else [result]
        for output in outputs:
            self._conversion.check(output)
        return iter(outputs) if self._yields else result

    def _nothing(self) -> Any:
        self.left_out.add(self._read - 1)
        if self._yields:
            return iter(())
        return self._conversion.no_rows() if self._sides else None

    def _record(self) -> Record:
        deque(self._unread, maxlen=0)
        return self._describe(self._key, self._pieces)

    def _reject(self) -> Record | NotWhole:
        record = self._record()
        return record if self._is_intact else NotWhole(record)

    def _describe(self, key: tuple[Any, ...], pieces: list[list[Any]]) -> Record:
        parts = pieces[0]
        if self._kind.streams:
            parts = [columns.joined(list(column)) for column in zip(*pieces, strict=True)]
        if self._kind.arrow:  # a slice would be pickled with all that it was cut from
            parts = [columns.taken(part, range(len(part))) for part in parts]
        if self._sides:
            return {"key": tuple(map(_plain, key)), **dict(zip(self._sides, parts, strict=True))}
        return dict(zip(self._argument_names(len(parts)), parts, strict=True))

    def _last_record(self) -> object:
        return self._describe(self._key, self._pieces)

    def _blame(self) -> Blame:
        record = self._record()
        window = [*(describe() for describe in self._earlier), record]
        arguments = tuple(record.values())[bool(self._sides) and not self._gives_key :]
        return Blame(self._site(), self._read - 1, arguments, lambda: window, lambda into: None)

    def _refused(self, error: BaseException) -> Blame | None:
        refused = self._result and self._is_same_refusal(error, self._result[0])
        return self._blame() if refused else None
