"""Values as trees, records as tables, and errors."""

from collections import Counter
from collections.abc import Mapping, Sequence

from spa_jupyter.model.quantities import counted
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.content.view import Json, View
from spa_jupyter.views.phrases import clip, error_line, one_line, printable

_MOST_COLUMNS = 12
_LONGEST_CELL = 300


class ValueView(View):
    def __init__(self, name: str, value: Preview | Value) -> None:
        self._preview = value.preview if isinstance(value, Value) else value
        self.name = one_line(name, 200)
        self.type = one_line(self._preview.type, 80)
        self.text = printable(self._preview.text)
        self.size = self._preview.size
        missing = value.missing if isinstance(value, Value) else None
        self.missing = one_line(missing, 200) if missing else None

    @property
    def children(self) -> list["ValueView"]:
        return [ValueView(label, child) for label, child in self._preview.children]

    @property
    def brief(self) -> str:
        return printable(brief(self._preview))

    @property
    def tables(self) -> list["ValueView"]:
        """The value itself, or those of its parts that are tables, as a group's rows are."""
        if is_table(self._preview):
            return [self]
        return [ValueView(*child) for child in self._preview.children if is_table(child[1])]

    def json(self) -> Json:
        """Values are most of what is sent, so this is quick, and leaves out what is absent."""
        node: Json = {"name": self.name, "type": self.type, "text": self.text}
        if self.size is not None:
            node["size"] = self.size
        if self._preview.children:
            node["children"] = [child.json() for child in self.children]
        if self.missing:
            node["missing"] = self.missing
        return node


def named(values: Mapping[str, Preview | Value]) -> list[ValueView]:
    return [ValueView(name, value) for name, value in values.items()]


def numbered(values: Sequence[Preview | Value]) -> list[ValueView]:
    return [ValueView(str(number), value) for number, value in enumerate(values)]


def is_table(value: Preview) -> bool:
    """Whether it is a pandas or Arrow frame. Its children are rows, and theirs are columns."""
    return value.type == "DataFrame" and bool(value.children and value.children[0][1].children)


def brief(value: Preview) -> str:
    """The value's text; for a table, whose text takes many lines, its size and its columns."""
    if not is_table(value):
        return value.text
    rows = value.size or len(value.children)
    columns = ", ".join(name for name, _ in value.children[0][1].children)
    return f"{counted(rows, 'row')} of {columns}"


class ErrorView(View):
    def __init__(self, error_type: str, message: str, longest: int = 2000) -> None:
        self._message = message
        self.error_type = one_line(error_type, 80)
        self.message = clip(message, longest)

    def line(self, width: int) -> str:
        return error_line(self.error_type, self._message, width)


class RecordRow(View):
    def __init__(
        self, index: int, value: Value, shape: tuple[str, ...], failing: bool, label: str | None
    ) -> None:
        self.index, self.failing = index, failing
        self.label = label
        """What heads the row in place of its index."""
        fits = bool(shape) and _shape(value.preview) == shape
        parts = [child for _, child in value.preview.children] if fits else [value.preview]
        self.cells = [one_line(brief(part), _LONGEST_CELL) for part in parts]
        """One per column; a single one, to span them all, for a record of another shape."""
        self.value = ValueView(f"record {index}", value)

    def json(self) -> Json:
        """A labelled row stands for a checkpoint, whose value is sent when it is opened."""
        row: Json = {"index": self.index, "cells": self.cells}
        if self.label is not None:
            return {**row, "label": self.label}
        return {**row, "failing": self.failing, "value": self.value.json()}


class RecordTable(View):
    def __init__(
        self, records: Mapping[int, Value], failing: int | None = None, labels: Sequence[str] = ()
    ) -> None:
        shape = _common_shape([value.preview for value in records.values()])
        self.columns = [one_line(f"[{name}]" if name.isdigit() else name, 40) for name in shape]
        """Empty when the records have no common shape."""
        self.rows = [
            RecordRow(at, value, shape, at == failing, labels[at] if labels else None)
            for at, value in records.items()
        ]


def _shape(preview: Preview) -> tuple[str, ...]:
    cut = preview.size is not None and preview.size > len(preview.children)
    is_wide = len(preview.children) > _MOST_COLUMNS
    if cut or is_wide or preview.type in ("set", "frozenset", "DataFrame"):
        return ()
    return tuple(label for label, _ in preview.children)


def _common_shape(previews: Sequence[Preview]) -> tuple[str, ...]:
    # The failing record is often the one of another shape, so a majority is enough.
    for shape, count in Counter(map(_shape, previews)).most_common(1):
        if count * 2 > len(previews):
            return shape
    return ()
