"""Counts an RDD's groups, such as those of `groupByKey` and `cogroup`, as the rows in them."""

from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

from pyspark.resultiterable import ResultIterable

from .fusing import restartable

Size = Callable[[Any], int | None]


def rows_in(record: Any) -> int | None:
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


class GroupSizes:
    """Passes records through. If the first is no group, the rest cost no Python call."""

    def __init__(self, source: Iterable[Any]) -> None:
        self.rows = 0
        """In all the groups so far. It stays 0 for other records."""
        self._source = iter(source)
        self.records: Iterator[Any] = chain.from_iterable(restartable(self._first_and_rest))

    def _first_and_rest(self, ended: list[bool]) -> Iterator[Iterable[Any]]:
        for first in self._source:
            if rows_in(first) is None:
                yield from ((first,), self._source)
            else:
                yield from ((self._counted(first),), map(self._counted, self._source))
            break
        ended.append(True)

    def _counted(self, record: Any) -> Any:
        self.rows += rows_in(record) or 1
        return record
