"""Applies the privacy settings to model data on its way to a notebook, a page or a file."""

from collections.abc import Iterator, Mapping
from dataclasses import MISSING, dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

from spa_jupyter.model.failures import GroupData, GroupKind
from spa_jupyter.model.lineage import StepRecords, TraceData, TraceStep
from spa_jupyter.model.masking import Masker, has_added_rules
from spa_jupyter.model.values import Preview

WITHHELD = "(withheld)"

_Data = TypeVar("_Data")

# These lists name what may stay, so that a field added later is private until it is listed.
_IDENTIFIERS = frozenset(
    ("id", "checkpoint", "skipped", "substituted", "changed", "kind", "relation", "error_type")
)
_CODE = frozenset(("source", "diff", "when", "expression"))
_PLACES = frozenset(("file", "label", "where", "defined_at", "commonest"))
_NAMES = frozenset(("name", "function", "transformation", "action", "stage", "missing"))
_NOT_DATA = _IDENTIFIERS | _CODE | _PLACES | _NAMES
# Elsewhere, fields of these names can quote data.
_NOT_DATA_IN: dict[type, tuple[str, ...]] = {
    TraceStep: ("detail", "note"),
    TraceData: ("notes",),
    StepRecords: ("places",),
}


@dataclass
class Settings:
    data: bool = True
    """If not, only shapes and types are shared."""


SETTINGS = Settings()


def shareable(data: _Data) -> _Data:
    """A run, or any part of one, as it may be kept. By default that is the same object."""
    if has_added_rules():
        data = _MaskedAgain(data).of(data)
    return data if SETTINGS.data else _Shapes().of(data)


def shape_of(preview: Preview) -> Preview:
    """Types, sizes and the names of fields. Keys and an index are data, so they are numbered."""
    is_object = preview.size is None or not _is_keyed(preview)
    children = tuple(
        (label if is_object and label.isidentifier() else str(number), shape_of(child))
        for number, (label, child) in enumerate(preview.children)
    )
    size = "" if preview.size is None else f" of {preview.size:,}"
    text = "None" if preview.type == "NoneType" else f"<{preview.type}{size}>"
    return Preview(preview.type, text, children, preview.size)


def _is_keyed(preview: Preview) -> bool:
    has_index = preview.type.endswith(("Series", "DataFrame"))
    return has_index or preview.text.removeprefix(preview.type).startswith("{")


class _Rewriter:
    """Rebuilds model data with other text and previews, and without the real values."""

    def __init__(self) -> None:
        self._done: dict[tuple[int, str], Any] = {}

    def preview(self, preview: Preview, name: str) -> Preview:
        raise NotImplementedError

    def text(self, text: str, field: str) -> str:
        raise NotImplementedError

    def of(self, data: Any, field: str = "", name: str = "") -> Any:
        if type(data) is str:
            return self.text(data, field)
        if isinstance(data, Preview):
            return self.preview(data, name)
        if isinstance(data, Mapping):
            return {key: self.of(item, field, str(key)) for key, item in data.items()}
        if type(data) in (tuple, list, frozenset):
            return type(data)(self.of(item, field, name) for item in data)
        if not is_dataclass(data):
            return data
        if (key := (id(data), name)) not in self._done:
            self._done[key] = self.instance(data, name)
        return self._done[key]

    def instance(self, data: Any, name: str) -> Any:
        changes = {}
        for each in fields(data):
            if each.repr:
                changes[each.name] = self.of(getattr(data, each.name), each.name, name)
            elif each.default_factory is not MISSING:
                changes[each.name] = each.default_factory()
            else:
                changes[each.name] = None if each.default is MISSING else each.default
        return replace(data, **changes)


class _Shapes(_Rewriter):
    def preview(self, preview: Preview, name: str) -> Preview:
        return shape_of(preview)

    def text(self, text: str, field: str) -> str:
        return text if field in _NOT_DATA or not text else WITHHELD

    def instance(self, data: Any, name: str) -> Any:
        shaped = super().instance(data, name)
        if isinstance(data, GroupData) and data.kind in (
            GroupKind.BREAKPOINT,
            GroupKind.WATCHPOINT,
        ):
            return replace(shaped, message=data.message)  # the condition, which is code
        kept = {field: getattr(data, field) for field in _NOT_DATA_IN.get(type(data), ())}
        return replace(shaped, **kept) if kept else shaped


class _MaskedAgain(_Rewriter):
    """Previews are masked when they are made, and a rule may have been added since."""

    def __init__(self, data: object) -> None:
        super().__init__()
        self._masker = Masker()
        for name, preview in _previews(data, ""):
            self._masker.learn_shown(preview, name)

    def preview(self, preview: Preview, name: str) -> Preview:
        return self._masker.again(preview, name)

    def text(self, text: str, field: str) -> str:
        if field in _IDENTIFIERS:
            return text
        return self._masker.source(text) if field in _CODE else self._masker.text(text)


def _previews(data: Any, name: str) -> Iterator[tuple[str, Preview]]:
    """Each with the name of the variable that holds it."""
    if isinstance(data, Preview):
        yield name, data
    elif isinstance(data, Mapping):
        for key, item in data.items():
            yield from _previews(item, str(key))
    elif type(data) in (tuple, list):
        for item in data:
            yield from _previews(item, name)
    elif is_dataclass(data):
        for each in fields(data):
            yield from _previews(getattr(data, each.name), name) if each.repr else ()
