"""Lays out a checkpoint's window, or a watchpoint's records, as a table."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from spa_jupyter.model.failures import CheckpointData
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.tables import brief

_MOST_COLUMNS = 12


@dataclass(frozen=True)
class WindowRow:
    index: int
    failing: bool
    value: Value
    cells: tuple[str, ...]
    """One per column; a single one, to span them all, for a record of another shape."""


@dataclass(frozen=True)
class WindowTable:
    columns: tuple[str, ...]
    """Empty when the records have no common shape."""
    rows: tuple[WindowRow, ...]


def window_table(member: CheckpointData, most_rows: int | None = None) -> WindowTable:
    """The window, or the `most_rows` records of it that are nearest to the failing one."""
    first, window = 0, member.window
    if most_rows is not None and member.index is not None:
        centred = member.index - member.window_start - most_rows // 2
        first = max(0, min(centred, len(window) - most_rows))
        window = window[first : first + most_rows]
    records = list(enumerate(window, member.window_start + first))
    return _table(records, member.index)


def member_table(members: Sequence[CheckpointData]) -> WindowTable:
    """Each member's own record. A row's index is its member's place in `members`."""
    records = [(at, member.record) for at, member in enumerate(members) if member.record]
    return _table(records, None)


def _table(records: Sequence[tuple[int, Value]], failing: int | None) -> WindowTable:
    columns = _common_shape([value.preview for _, value in records])
    rows = []
    for index, value in records:
        fits = bool(columns) and _shape(value.preview) == columns
        parts = [child for _, child in value.preview.children] if fits else [value.preview]
        cells = tuple(map(brief, parts))
        rows.append(WindowRow(index, index == failing, value, cells))
    headings = tuple(f"[{label}]" if label.isdigit() else label for label in columns)
    return WindowTable(headings, tuple(rows))


def _shape(preview: Preview) -> tuple[str, ...]:
    cut = preview.size is not None and preview.size > len(preview.children)
    if (
        cut
        or len(preview.children) > _MOST_COLUMNS
        or preview.type in ("set", "frozenset", "DataFrame")
    ):
        return ()
    return tuple(label for label, _ in preview.children)


def _common_shape(previews: Sequence[Preview]) -> tuple[str, ...]:
    # The failing record is often the one of another shape, so a majority is enough.
    for shape, count in Counter(map(_shape, previews)).most_common(1):
        if count * 2 > len(previews):
            return shape
    return ()
