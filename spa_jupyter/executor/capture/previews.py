"""Describes any value as a bounded tree of text, without failing or hanging.

A sketch is `(kind, type name, text, labelled children, size)`. The text of a collection is only
its brackets: the driver writes the rest from the children, once it has masked them.
"""

import ctypes
import sys
import threading
import time
import types
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from .. import columns
from .cutting import Cutter, sequence_base

Sketch = tuple[str, str, str, tuple[tuple[str, Any], ...], int | None]

SECONDS_PER_CALL = 1.0
_SECONDS_OVERDUE_IN_ALL = 3.0
MOST_NODES = 400
_DEEPEST = 8
_LONGEST_TEXT = 4000
_LONGEST_NESTED_TEXT = 600
_SCALARS = (type(None), bool, float, complex, range)
_SAFE_MODULES = ("datetime", "decimal", "uuid")
_PANDAS_SCALARS = ("pandas._libs.tslibs.", "pandas._libs.missing")
_MOST_ROWS = 20
_MOST_COLUMNS = 30
_OPAQUE = (type, types.ModuleType, types.FunctionType, types.MethodType)
_BRACKETS = {"list": "[]", "tuple": "()", "set": "{}", "dict": "{}"}


class TimeBudget:
    """Limits the time spent in the user's `__repr__`, `__str__` and `__reduce__` methods."""

    def __init__(self) -> None:
        self._seconds_left = _SECONDS_OVERDUE_IN_ALL
        self._endless: set[tuple[type, str]] = set()

    def call(self, value: object, purpose: str, call: Callable[[], Any]) -> Any:
        if self._seconds_left <= 0 or (type(value), purpose) in self._endless:
            raise Overdue
        started = time.monotonic()
        try:
            return within(SECONDS_PER_CALL, call)
        except Overdue:
            self._seconds_left -= time.monotonic() - started
            if type(value).__module__ != "builtins":
                self._endless.add((type(value), purpose))
            raise

    def text(self, value: object, convert: Callable[[object], str] = repr) -> tuple[str, bool]:
        """`convert(value)` and True, or a stand-in and False."""
        name, method = type(value).__name__, convert.__name__
        try:
            return str.__str__(self.call(value, method, lambda: convert(value))), True
        except Overdue:
            return f"<{name}: its {method}() does not return>", False
        except BaseException as error:
            return f"<{name}: its {method}() raised {type(error).__name__}>", False


class Sketcher:
    def __init__(self, cutter: Cutter | None = None, time_budget: TimeBudget | None = None) -> None:
        self._cutter = cutter or Cutter(window=20)
        self._time_budget = time_budget or TimeBudget()
        self._nodes_left = 0
        self._open: set[int] = set()
        self.broken_repr = False
        """Whether a `repr` within the latest value failed or did not return."""

    def sketch(self, value: object, most_nodes: int = MOST_NODES) -> Sketch:
        self._nodes_left, self.broken_repr = most_nodes, False
        return self._node(value, 0)

    def _node(self, value: object, depth: int) -> Sketch:
        self._nodes_left -= 1
        name = type(value).__name__
        if id(value) in self._open:
            return "atom", name, f"<{name}: contains itself>", (), None
        self._open.add(id(value))
        try:
            return self._describe(value, name, depth)
        except Exception as error:
            return "atom", name, f"<{name}: reading it raised {type(error).__name__}>", (), None
        finally:
            self._open.discard(id(value))

    def _describe(self, value: Any, name: str, depth: int) -> Sketch:
        kind = type(value)
        longest = _LONGEST_NESTED_TEXT if depth else _LONGEST_TEXT
        if kind is str:
            return "str", name, value[:longest], (), len(value)
        if kind in (bytes, bytearray):
            tail = "…" if len(value) > longest else ""
            return "atom", name, repr(value[:longest]) + tail, (), len(value)
        if kind is int:
            bits = value.bit_length()
            return "atom", name, repr(value) if bits < 2000 else f"<int of {bits:,} bits>", (), None
        module = kind.__module__
        if kind in _SCALARS or module in _SAFE_MODULES or module.startswith(_PANDAS_SCALARS):
            return "atom", name, repr(value), (), None
        if issubclass(kind, dict):
            pairs = ((self._label(key), item) for key, item in self._cutter.mapping(value))
            brackets = _BRACKETS.get(name, name + "{}")
            return "mapping", name, brackets, self._children(pairs, depth), dict.__len__(value)
        if base := sequence_base(kind):
            return self._sequence(value, base, name, depth)
        if columns.is_columnar(value):
            return self._columnar(value, name, depth)
        if is_structured(value):
            return self._structured(value, name, depth)
        if part := self._cutter.iterator(value):
            start, items, position, total = part
            text = f"<{name} at item {position:,} of {total:,}>"
            return "object", name, text, self._children(enumerate(items, start), depth), total
        text, worked = self._time_budget.text(value)
        self.broken_repr |= not worked
        attributes = self._children(_attributes(value), depth)
        return "object", name, clipped(text, longest), attributes, None

    def _sequence(self, value: Any, base: Any, name: str, depth: int) -> Sketch:
        size = base.__len__(value)
        # A pyspark Row keeps its names on the instance, a namedtuple on the class.
        fields = dict(_attributes(value)).get("__fields__") or getattr(type(value), "_fields", None)
        if base is tuple and fields and len(fields) == size:
            named = zip(fields, tuple.__iter__(value), strict=True)
            return "fields", name, name + "()", self._children(named, depth), size
        start, items = self._cutter.sequence(value, base)
        brackets = "set()" if name == "set" and not size else _BRACKETS.get(name, name + "[]")
        return "sequence", name, brackets, self._children(enumerate(items, start), depth), size

    def _columnar(self, value: Any, name: str, depth: int) -> Sketch:
        """A table's children are rows, and theirs are its columns, whose names can mark secrets."""
        size, is_pandas = len(value), columns.is_pandas(value)
        labels = value.index[:_MOST_ROWS].tolist() if is_pandas else range(_MOST_ROWS)
        if columns.is_table(value):
            named, shown_as = columns.named_columns(value), "DataFrame"
        elif is_pandas and isinstance(value.name, str) and not value.name.startswith("_"):
            named, shown_as = [(value.name, value)], name
        elif is_pandas and value.index.dtype == object:  # such as the row that `apply` gives
            items = zip(value.index, columns.values_of(value, 0, _MOST_COLUMNS), strict=False)
            return "fields", name, name + "()", self._children(items, depth), size
        else:
            items = zip(labels, columns.values_of(value, 0, _MOST_ROWS), strict=False)
            return "sequence", name, name + "[]", self._children(items, depth), size
        names = [column_name for column_name, _ in named[:_MOST_COLUMNS]]
        # Nested, it must leave room for what follows it, such as a cogroup's other side.
        room = self._nodes_left // (2 if depth else 1) // (len(names) + 1)
        most = min(_MOST_ROWS, max(room, 1))
        cells = [columns.values_of(column, 0, most) for _, column in named[:_MOST_COLUMNS]]
        rows = []
        for label, row in zip(labels, zip(*cells, strict=True), strict=False):
            if self._nodes_left <= 0:
                break
            self._nodes_left -= 1
            fields = self._children(zip(names, row, strict=True), depth + 1)
            rows.append((str(label)[:100], ("fields", "Row", "Row()", fields, len(named))))
        return "sequence", shown_as, name + "[]", tuple(rows), size

    def _structured(self, value: Any, name: str, depth: int) -> Sketch:
        """Field by field: its repr has the names apart from the values that they mark as secret."""
        if value.ndim:
            rows = self._children(enumerate(value[:_MOST_ROWS]), depth)
            return "sequence", name, name + "[]", rows, len(value)
        names = value.dtype.names
        cells = ((each, _unboxed(value[each])) for each in names[:_MOST_COLUMNS])
        return "fields", name, name + "()", self._children(cells, depth), len(names)

    def _children(self, items: Iterable[tuple[Any, Any]], depth: int) -> tuple[Any, ...]:
        children = []
        for label, item in items:
            if self._nodes_left <= 0 or depth >= _DEEPEST:
                break
            children.append((str(label), self._node(item, depth + 1)))
        return tuple(children)

    def _label(self, key: object) -> str:
        if type(key) is str:
            return repr(key[:100])
        is_plain = type(key) in _SCALARS or (type(key) is int and key.bit_length() < 300)
        return (repr(key) if is_plain else self._time_budget.text(key)[0])[:100]


def clipped(text: str, longest: int) -> str:
    return text[:longest] + ("…" if len(text) > longest else "")


def is_structured(value: Any) -> bool:
    """Whether it is a NumPy array with named fields, or one record of such an array."""
    numpy = sys.modules.get("numpy")
    kinds = (getattr(numpy, "ndarray", ()), getattr(numpy, "void", ()))
    return issubclass(type(value), kinds) and bool(value.dtype.names)


def _unboxed(cell: Any) -> Any:
    """Python's own text or number, which is how a secret is looked for elsewhere."""
    is_scalar = type(cell).__module__ == "numpy" and getattr(cell, "ndim", None) == 0
    return cell.item() if is_scalar and cell.dtype.kind in "biufSU" else cell


def _attributes(value: object) -> list[tuple[str, Any]]:
    """Stored attributes only: a property is code, and may do anything."""
    kind = type(value)
    # The insides of arrays and frames say less than their repr does.
    if issubclass(kind, _OPAQUE) or kind.__module__.partition(".")[0] in ("pandas", "numpy"):
        return []
    found: dict[str, Any] = {}
    with suppress(Exception):
        found.update(object.__getattribute__(value, "__dict__"))
    for base in kind.__mro__:
        if "__slots__" not in vars(base):
            continue
        for name, slot in vars(base).items():
            if isinstance(slot, types.MemberDescriptorType):
                with suppress(AttributeError):
                    found[name] = slot.__get__(value)
    return list(found.items())


class Overdue(Exception):
    """The call did not return in time."""


def within(seconds: float, call: Callable[[], Any]) -> Any:
    """Return `call()`, which may never end, or raise `Overdue`.

    A thread, unlike an alarm signal, works off the main thread, leaves the user's own alarms
    alone, and can be walked away from when the code swallows every exception.
    """
    outcome: dict[str, Any] = {}

    def run() -> None:
        try:
            outcome["value"] = call()
        except BaseException as error:
            outcome["error"] = error

    thread = threading.Thread(target=run, name="spa-deadline", daemon=True)
    thread.start()
    thread.join(seconds)
    if thread.is_alive():
        ctypes.pythonapi.PyThreadState_SetAsyncExc(
            ctypes.c_ulong(thread.ident or 0), ctypes.py_object(SystemExit)
        )
        raise Overdue
    if "error" in outcome:
        raise outcome.pop("error")
    return outcome["value"]
