"""One batch of rows, as it was before user code could change it."""

from collections.abc import Iterable, Sequence
from typing import Any

from .. import columns


class Batch:
    """Its rows go by their index in the partition."""

    def __init__(self, parts: Sequence[Any], names: list[str] | None, start: int, deep: bool):
        """With no `names` there is one part, a table. `deep` copies the cells too."""
        self._parts = [columns.copied(part, deep) for part in parts]
        self._names, self._deep = names, deep
        self.indexes = range(start, start + len(parts[0]))

    def parts(self, indexes: Iterable[int]) -> list[Any]:
        """Fresh arguments that hold those of the rows that are in this batch."""
        own = self.indexes
        positions = [index - own.start for index in indexes if index in own]
        taken = [columns.taken(part, positions) for part in self._parts]
        return [columns.copied(part, cells=True) for part in taken] if self._deep else taken

    def records(self, start: int, stop: int) -> list[dict[str, Any]]:
        first, last = (max(0, index - self.indexes.start) for index in (start, stop))
        values = [columns.values_of(part, first, last) for part in self._parts]
        if self._names is None:
            return values[0]
        return [dict(zip(self._names, row, strict=True)) for row in zip(*values, strict=True)]

    def record(self, index: int) -> dict[str, Any]:
        return self.records(index, index + 1)[0]

    def rewrite(self, records: list[dict[str, object]]) -> None:
        self._parts = parts_of(records, self._parts, whole_rows=self._names is None)


def parts_of(
    records: list[dict[str, Any]], models: Sequence[Any], whole_rows: bool
) -> list[object]:
    """The arguments that hold these records, typed like `models`."""
    if whole_rows:
        return [columns.like(models[0], records)]
    by_argument = zip(*(record.values() for record in records), strict=True)
    return [columns.like(m, list(values)) for m, values in zip(models, by_argument, strict=True)]


def as_item(parts: Sequence[Any]) -> Any:
    """As PySpark puts a batch in an iterator."""
    return parts[0] if len(parts) == 1 else tuple(parts)


def from_item(item: Any) -> tuple[Any, ...]:
    return item if type(item) is tuple else (item,)
