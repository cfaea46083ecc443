"""Cuts large collections and iterators down to the size of a window."""

from collections import deque
from collections.abc import Iterable
from itertools import islice
from typing import Any

LARGE = 100
"""Collections longer than this, and than the window, are cut."""

_SEARCHED_FOR_RECORD = 1_000_000
_DEEPEST = 6
_SEQUENCES: tuple[Any, ...] = (list, tuple, deque, set, frozenset)
_SAMPLES: tuple[Iterable[Any], ...] = ([], (), range(0), "", "é", b"")
_REWINDABLE = tuple({type(iter(sample)) for sample in _SAMPLES})
NO_PIVOT = object()


class _Cut:
    """Marks a collection as part of a longer one, so that nobody takes it for the whole."""

    total = 0
    start = 0

    def __repr__(self) -> str:
        return f"<{super().__repr__()}, cut from {self.total:,} items>"


class CutList(_Cut, list[Any]):
    pass


class CutDict(_Cut, dict[Any, Any]):
    pass


def sequence_base(kind: type) -> Any:
    """The built-in collection that `kind` is or extends. Its methods run no code of the user's."""
    return next((base for base in _SEQUENCES if issubclass(kind, base)), None)


class Cutter:
    """Keeps the items around `pivot` where a collection holds that object, or else the first."""

    def __init__(self, window: int, pivot: object = NO_PIVOT) -> None:
        self._half = max(window // 2, 2)
        self._longest = max(LARGE, window + 1)
        self._pivot = pivot

    def sequence(self, value: Any, base: Any) -> tuple[int, list[object]]:
        """The index of the first item kept, and the items."""
        if base.__len__(value) <= self._longest:
            return 0, list(base.__iter__(value))
        most = 0 if self._pivot is NO_PIVOT else _SEARCHED_FOR_RECORD
        searched = enumerate(islice(base.__iter__(value), most))
        start, stop = self._around(next((n for n, item in searched if item is self._pivot), None))
        return start, list(islice(base.__iter__(value), start, stop))

    def mapping(self, value: Any) -> list[tuple[Any, Any]]:
        stop = None if dict.__len__(value) <= self._longest else 2 * self._half + 1
        return list(islice(dict.items(value), stop))

    def iterator(self, value: Any) -> tuple[int, list[Any], int, int] | None:
        """Start, items, position and total of an iterator that can be read without moving it."""
        if type(value) not in _REWINDABLE:
            return None
        _, (items,), *rest = value.__reduce__()
        position = (rest[0] or 0) if rest else 0
        start, stop = self._around(position - 1 if position else None)
        return start, list(items[start:stop]), position, len(items)

    def cut(self, value: Any, depth: int = 0, seen: set[int] | None = None) -> object:
        """`value` itself if nothing in it is large, or else a copy with the large parts cut."""
        kind, seen = type(value), set() if seen is None else seen
        if part := self.iterator(value):
            start, items, position, _ = part
            rewound: Any = iter(items)
            rewound.__setstate__(position - start)
            return rewound
        base = dict if issubclass(kind, dict) else sequence_base(kind)
        if base is None or depth > _DEEPEST or id(value) in seen or len(seen) > 10_000:
            return value
        seen.add(id(value))
        if base is dict:
            pairs = self.mapping(value)
            start, items = 0, [item for _, item in pairs]
        else:
            start, items = self.sequence(value, base)
        kept = [self.cut(item, depth + 1, seen) for item in items]
        contents: Any = zip((key for key, _ in pairs), kept, strict=True) if base is dict else kept
        if len(kept) < base.__len__(value):
            shortened = CutDict(contents) if base is dict else CutList(contents)
            shortened.total, shortened.start = base.__len__(value), start
            return shortened
        unchanged = all(new is old for new, old in zip(kept, items, strict=True))
        return value if unchanged or kind not in (list, tuple, dict) else kind(contents)

    def _around(self, index: int | None) -> tuple[int, int]:
        if index is None:
            return 0, 2 * self._half + 1
        return max(0, index - self._half), index + self._half + 1
