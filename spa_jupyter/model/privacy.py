"""The gate that model data passes on its way to a notebook, a terminal, a page or a file."""

import inspect
import linecache
import os
import re
import sys
import sysconfig
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import MISSING, fields, is_dataclass, replace
from functools import cache, lru_cache, wraps
from operator import is_
from typing import Any, ParamSpec, TypeVar

from spa_jupyter.model.failures import GroupData, InputRecord
from spa_jupyter.model.lineage import StepRecords, TraceData, TraceStep
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.masking.names import ADDED
from spa_jupyter.model.policy import Settings
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.streams import Batch, StreamData
from spa_jupyter.model.values import Preview

WITHHELD = "(withheld)"

_Data = TypeVar("_Data")
_In = ParamSpec("_In")
_Out = TypeVar("_Out")

# What the gate notes on frozen data.
_MASKERS, _PASSED = "_maskers", "_passed"
_thread = threading.local()

# These lists name what may stay, so that a field added later is private until it is listed.
_IDENTIFIERS = frozenset(
    ("id", "checkpoint", "skipped", "substituted", "changed", "kind", "relation", "error_type")
) | {"table"}
_CODE = frozenset(("source", "diff", "when", "expression", "replacement"))
_PLACES = frozenset(("file", "label", "where", "defined_at", "commonest"))
_NAMES = frozenset(("name", "function", "transformation", "action", "stage", "missing"))
_NOT_DATA = _IDENTIFIERS | _CODE | _PLACES | _NAMES
# Elsewhere, fields of these names can quote data.
_NOT_DATA_IN: dict[type, tuple[str, ...]] = {
    TraceStep: ("detail", "note"),
    TraceData: ("notes",),
    StepRecords: ("places",),
    Batch: ("query", "reads"),
    StreamData: ("on_restart",),
}
_NOT_THE_USERS = (sysconfig.get_path("stdlib"), os.path.dirname(os.path.dirname(__file__)) + os.sep)
_SQL = re.compile(
    r"as|and|or|not|in|is|null|true|false|case|when|then|else|end|like|between|div|distinct"
    r"|(tiny|small|big)?int|float|double|decimal|string|boolean|binary|date|timestamp|read|csv|json",
    re.IGNORECASE,
)
_NAME = re.compile(r"`[^`]*`|'(?:[^'\\]|\\.)*'|\w++(?!\()")


SETTINGS = Settings()


def gated(*, shaped: Collection[str] = ()) -> Callable[[Callable[_In, _Out]], Callable[_In, _Out]]:
    """Makes a function a view: each of its arguments reaches it through `shareable`.

    Those named in `shaped` are only masked, since they hold no data or were made without it.
    """

    def decorate(view: Callable[_In, _Out]) -> Callable[_In, _Out]:
        signature = inspect.signature(view)

        @wraps(view)
        def through_gate(*args: _In.args, **keywords: _In.kwargs) -> _Out:
            if getattr(_thread, "is_in_view", False):
                return view(*args, **keywords)
            call = signature.bind(*args, **keywords)
            # Together, so that what one of them gives away is hidden in the others.
            values = _masked(tuple(call.arguments.values()))
            for name, value in zip(tuple(call.arguments), values, strict=True):
                call.arguments[name] = value if name in shaped else _shaped(value)
            _thread.is_in_view = True
            try:
                return view(*call.args, **call.kwargs)
            finally:
                _thread.is_in_view = False

        vars(through_gate)["is_gated"] = True
        return through_gate

    return decorate


def shareable(data: _Data) -> _Data:
    """A run, or any part of one, as it may be kept. A part with nothing to hide is not copied."""
    return _shaped(_masked(data))


def _masked(data: _Data) -> _Data:
    SETTINGS.require_policy()
    masked: _Data = _MaskedAgain(data).of(data)
    return masked


def _shaped(data: _Data) -> _Data:
    return data if SETTINGS.data else _Shapes().of(data)


def mark_as_saved(run: RunData) -> None:
    """It passed the gate on its way into a file, and a large one would take long to pass again."""
    for part in (*run.groups, *run.hits, *run.recordings, *run.traces, run.ignored):
        vars(part).update({_MASKERS: frozenset(), _PASSED: (frozenset([0]), None)})


def shape_of(preview: Preview) -> Preview:
    """Types, sizes and the names of fields. Keys and an index are data, so they are numbered.

    So is a row's field that the user's code does not name, since it may come from a pivot.
    """
    has_index = preview.type.endswith(("Series", "DataFrame"))
    is_keyed = has_index or preview.text.removeprefix(preview.type).startswith("{")
    is_row = preview.size is not None and not is_keyed

    def is_kept(label: str) -> bool:
        return label.isidentifier() and (is_in_code(label) if is_row else preview.size is None)

    children = tuple(
        (label if is_kept(label) else str(number), shape_of(child))
        for number, (label, child) in enumerate(preview.children)
    )
    size = "" if preview.size is None else f" of {preview.size:,}"
    text = "None" if preview.type == "NoneType" else f"<{preview.type}{size}>"
    return Preview(preview.type, text, children, preview.size)


class _Rewriter:
    """Rebuilds model data with other text and previews."""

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
            items = {key: self.of(item, field, str(key)) for key, item in data.items()}
            return data if all(map(is_, items.values(), data.values())) else items
        if type(data) in (tuple, list, frozenset):
            parts = [self.of(item, field, name) for item in data]
            return data if all(map(is_, parts, data)) else type(data)(parts)
        if not _shown_fields(data.__class__):
            return data
        if (key := (id(data), name)) not in self._done:
            self._done[key] = self.instance(data, name)
        return self._done[key]

    def instance(self, data: object, name: str) -> object:
        raise NotImplementedError


class _Shapes(_Rewriter):
    """It leaves out the real values too."""

    def preview(self, preview: Preview, name: str) -> Preview:
        return shape_of(preview)

    def text(self, text: str, field: str) -> str:
        if field in ("expression", "replacement", "column"):
            return only_code(text)
        if field == "prose":  # it holds no data, but quotes names and code
            return quoting_only_code(text)
        return text if field in _NOT_DATA or not text else WITHHELD

    def instance(self, data: Any, name: str) -> Any:
        changes = {}
        for each in fields(data):
            if each.repr:
                changes[each.name] = self.of(getattr(data, each.name), each.name, name)
            elif each.default_factory is not MISSING:
                changes[each.name] = each.default_factory()
            else:
                changes[each.name] = None if each.default is MISSING else each.default
        shaped = replace(data, **changes)
        if isinstance(data, GroupData) and data.is_hit:
            return replace(shaped, message=data.message)  # the condition, which is code
        kept = {field: getattr(data, field) for field in _NOT_DATA_IN.get(type(data), ())}
        if isinstance(data, InputRecord):
            kept = {
                "source": _only_names(data.source),
                "file": data.file and _only_names(data.file),
            }
        elif isinstance(data, StepRecords):
            kept["places"] = tuple(map(_only_names, data.places))
        return replace(shaped, **kept) if kept else shaped


def _only_names(path: str) -> str:
    """A partition's folder is named for a column's value."""
    return re.sub(r"=[^/]*(?=/)", "=…", path)


class _MaskedAgain(_Rewriter):
    """Values are masked as they arrive. Since then, a rule may have been added or a secret seen.

    A panel is drawn many times a second, so each part keeps its result until either happens.
    """

    def __init__(self, data: object) -> None:
        super().__init__()
        origins = _maskers_in(data)
        self._maskers = [each for each in origins if each.knows_secrets]
        self._state: frozenset[object] | None = frozenset(
            [ADDED.version if ADDED else 0, *((each, each.version) for each in self._maskers)]
        )
        late = Masker()
        if ADDED:
            for origin in origins:
                late.learn_columns_of(origin)
            for name, preview in _previews(data, ""):
                late.learn_shown(preview, name)
        if late.knows_secrets:
            self._state = None
        if late.knows_secrets or not self._maskers:
            self._maskers.append(late)

    def preview(self, preview: Preview, name: str) -> Preview:
        origin = preview.masker
        is_current = isinstance(origin, Masker) and preview.masked_at == origin.version
        shown = preview
        for masker in self._maskers:
            if not is_current or (masker is not origin and masker.knows_secrets):
                shown = masker.again(shown, name)
        return preview if shown == preview else replace(shown, masker=origin, masked_at=())

    def text(self, text: str, field: str) -> str:
        if field in _IDENTIFIERS:
            return text
        shown = text
        for masker in self._maskers:
            if field in _CODE:
                shown = masker.source(shown)
            else:
                shown = masker.name(shown) if field in _NOT_DATA else masker.text(shown)
        return text if shown == text else shown

    def instance(self, data: Any, name: str) -> Any:
        state, result = vars(data).get(_PASSED, (None, None))
        if state is None or self._state is None or not state >= self._state:
            changes = {
                each: new
                for each in _shown_fields(data.__class__)
                if (new := self.of(old := getattr(data, each), each, name)) is not old
            }
            result = replace(data, **changes) if changes else None
            vars(data)[_PASSED] = self._state, result
        return data if result is None else result


@cache
def _shown_fields(kind: type) -> tuple[str, ...]:
    """A finding's previews are drawn, though never saved."""
    found = fields(kind) if is_dataclass(kind) else ()
    return tuple(each.name for each in found if each.repr or each.name == "previews")


def _maskers_in(data: Any) -> frozenset[Masker]:
    """Those that made its previews, and so know the secrets of its run."""
    if isinstance(data, Preview):
        return frozenset([data.masker] if isinstance(data.masker, Masker) else ())
    if names := _shown_fields(data.__class__):
        if _MASKERS not in vars(data):
            vars(data)[_MASKERS] = _maskers_in([getattr(data, name) for name in names])
        known: frozenset[Masker] = vars(data)[_MASKERS]
        return known
    if type(data) in (tuple, list):
        return frozenset().union(*map(_maskers_in, data))
    return _maskers_in(list(data.values())) if isinstance(data, Mapping) else frozenset()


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
    else:
        for each in _shown_fields(data.__class__):
            yield from _previews(getattr(data, each), name)


def is_in_code(name: str) -> bool:
    """Whether the user's code spells it out, so that `data=False` may show it.

    A column's name can be data: a pivot makes one of each value, and so does a JSON object's key or
    a first line that is taken for a header. Nothing in a row tells those from the rest.
    """
    words = _words(len(sys.modules), len(linecache.cache))
    return all(word in words for word in re.findall(r"\w+", name.lower()))


def only_code(sql: str) -> str:
    """An expression without the names and literals that the user's code does not hold."""
    return _NAME.sub(lambda m: m[0] if _SQL.fullmatch(m[0]) or is_in_code(m[0]) else "…", sql)


def quoting_only_code(message: str) -> str:
    """One of Spark's, whose own words stay."""
    return re.sub(r"""`[^`]*`|"[^"]*"|'[^']*'""", lambda quoted: only_code(quoted[0]), message)


@lru_cache(maxsize=1)
def _words(_modules: int, _cached_files: int) -> frozenset[str]:
    """The arguments only tell that there may be more code than before."""
    modules = (getattr(each, "__dict__", {}).get("__file__") for each in list(sys.modules.values()))
    files = {each for each in (*modules, *list(linecache.cache)) if isinstance(each, str)}
    own = (f for f in files if not (f.startswith(_NOT_THE_USERS) or "-packages" in f))
    return frozenset(
        word
        for file in own
        for word in re.findall(r"\w+", "".join(linecache.getlines(file)).lower())
    )
