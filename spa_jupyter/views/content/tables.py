"""Records laid out in columns. `labextension/src/grid/` draws them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from spa_jupyter.model.privacy import gated
from spa_jupyter.model.tables import ColumnTypes, TableData, TableRow
from spa_jupyter.model.values import Preview
from spa_jupyter.views.content.parts import Json, ValueView, View, brief, is_table
from spa_jupyter.views.phrases import one_line

LONGEST_CELL = 300
_LONGEST_WHOLE = 1_000_000
_LONGEST_NAME = 200
_FEWEST_ROWS = 3


class RecordRow(View):
    def __init__(self, row: TableRow, shape: tuple[str, ...], longest: int) -> None:
        self._row, preview = row, row.value.preview
        self.index, self.failing, self.label = row.index, row.failing, row.label
        self.place = one_line(row.where, 300)
        self._fits = bool(shape) and _shape(preview) == shape
        self._parts = [child for _, child in preview.children] if self._fits else [preview]
        text = _whole if longest > LONGEST_CELL else brief
        self.cells = [one_line(text(part), longest) for part in self._parts]
        """One per column; a single one, to span them all, for a record of another shape."""
        self._message = one_line(row.message, longest)

    @property
    def value(self) -> ValueView:
        return ValueView(f"record {self.index}", self._row.value)

    def json(self) -> Json:
        """Only a window's rows come with their values. The others' are sent when asked for."""
        row: Json = {"index": self.index, "cells": self.cells}
        if self.label is None:
            return {**row, "failing": self.failing, "value": self.value.json()}
        facts = {"id": self._row.checkpoint, "place": self.place, "message": self._message}
        return {**row, "label": self.label, **{key: each for key, each in facts.items() if each}}


class RecordTable(View):
    def __init__(self, data: TableData, longest: int = LONGEST_CELL) -> None:
        sample = data.sample or [row.value.preview for row in data.rows]
        shape = _common_shape(sample)
        alike = [each for each in sample if shape and _shape(each) == shape]
        self.columns = [_heading(name) for name in shape]
        """Empty when the records have no common shape."""
        columns = zip(*([part for _, part in each.children] for each in alike), strict=True)
        self.types = [_type_of(cells) for cells in (columns if shape else [sample])]
        if shape and data.types:
            self.types = list(_spark_types(data.types, shape, self.types))
        self.at_fault = [at for at, name in enumerate(self.columns) if name in data.at_fault]
        self.omitted_columns = max((alike[0].size or 0) - len(shape), 0) if alike else 0
        self.rows = [RecordRow(row, shape, longest) for row in data.rows]
        self.total = max(data.total or 0, len(self.rows))
        self.reachable = self.total if data.reachable is None else data.reachable

    def first_columns(self, most: int) -> list[int]:
        """For a drawing that cannot scroll. Those at fault come first."""
        others = (at for at in range(len(self.columns)) if at not in self.at_fault)
        return [*self.at_fault, *others][:most]


def first_page(data: TableData, most_cells: int) -> TableData:
    """The wider the rows, the fewer."""
    width = max((len(row.value.preview.children) for row in data.rows[:5]), default=1)
    rows = data.rows[: max(most_cells // max(width, 1), _FEWEST_ROWS)]
    return TableData(rows, max(data.total or 0, len(data.rows)), data.at_fault, types=data.types)


@gated()
def page_json(data: TableData, whole: bool) -> Json:
    return RecordTable(data, _LONGEST_WHOLE if whole else LONGEST_CELL).json()


def _whole(value: Preview) -> str:
    """A collection's own text is only a summary of its parts."""
    opening = value.text.removeprefix(value.type)[:1]
    is_summary = "…" in value.text and value.children and value.size is not None
    if not is_summary or is_table(value) or opening not in ("(", "[", "{"):
        return brief(value)
    name = value.type if value.text.startswith(value.type) else ""
    joint = ": " if opening == "{" and value.type != "set" else "=" * bool(name and opening == "(")
    parts = [f"{label}{joint}" * bool(joint) + _whole(part) for label, part in value.children]
    parts += ["…"] * (len(parts) < (value.size or 0))
    return f"{name}{opening}{', '.join(parts)}{value.text[-1]}"


def _heading(label: str) -> str:
    is_quoted = len(label) > 2 and label[0] == label[-1] and label[0] in "'\""
    name = label[1:-1] if is_quoted else f"[{label}]" if label.isdigit() else label
    return one_line(name, _LONGEST_NAME)


def _type_of(cells: Sequence[Preview]) -> str:
    types = Counter(cell.type for cell in cells if cell.type != "NoneType")
    return one_line(" | ".join(name for name, _ in types.most_common(3)), 80)


def _spark_types(types: ColumnTypes, names: Sequence[str], others: Sequence[str]) -> Iterator[str]:
    """After a join, a name may stand for several columns."""
    by_name = defaultdict(list)
    for name, kind in types:
        by_name[name].append(kind)
    for name, other in zip(names, others, strict=True):
        yield one_line(by_name[name].pop(0), 80) if by_name[name] else other


def _shape(preview: Preview) -> tuple[str, ...]:
    labels = tuple(label for label, _ in preview.children)
    is_cut = preview.size is not None and preview.size > len(labels)
    # What is kept of a long list is not its columns, but the items around one of them.
    if (is_cut and labels[:1] != ("0",) and "".join(labels).isdigit()) or (
        preview.type in ("set", "frozenset", "DataFrame")
    ):
        return ()
    return labels


def _common_shape(previews: Sequence[Preview]) -> tuple[str, ...]:
    # The failing record is often the one of another shape, so a majority is enough.
    for shape, count in Counter(map(_shape, previews)).most_common(1):
        if count * 2 > len(previews):
            return shape
    return ()
