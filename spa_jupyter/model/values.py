"""Captured values: what is shown of them, and what stands in for those that could not travel."""

import ast
import warnings
from dataclasses import dataclass, field
from enum import Enum
from typing import Any, Final

_SCALARS = ("NoneType", "bool", "int", "complex", "bytes")
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_UNREADABLE = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError)


class _Absence(Enum):
    NO_RECORD = "NO_RECORD"

    def __repr__(self) -> str:
        return "spa.NO_RECORD"

    __str__ = __repr__


NO_RECORD: Final = _Absence.NO_RECORD


@dataclass(frozen=True)
class Placeholder:
    """Stands in for a value that could not leave the executor."""

    repr: str
    type: str
    reason: str

    def __repr__(self) -> str:
        return f"<{self.repr} ({self.reason})>"


@dataclass(frozen=True)
class Preview:
    """A value as a bounded tree of text, already masked."""

    type: str
    text: str
    """The value in Python's notation. It can be several thousand characters long."""
    children: "tuple[tuple[str, Preview], ...]" = ()
    size: int | None = None
    """`len()` of a collection or string. More than `len(children)` means that it was cut."""
    masker: object = field(default=None, repr=False, compare=False)
    """The `Masker` that made it, which may learn more secrets before it is shown."""
    masked_at: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """That masker's version then."""


@dataclass(frozen=True)
class Value:
    preview: Preview
    pickled: bytes | None = field(default=None, repr=False)
    """Not masked, so never displayed or saved."""
    missing: str | None = None
    """Why `pickled` is None, such as "too large to travel"."""


@dataclass(frozen=True)
class Raised:
    error_type: str
    message: str


def shown_string(preview: Preview) -> str | None:
    """As much of a string as its preview shows."""
    try:
        value = _literal(preview.text.removesuffix("…"))
    except _UNREADABLE:
        return None
    return value if isinstance(value, str) else None


def value_of(preview: Preview, reason: str) -> object:
    """Built-in data that the preview shows whole, with a placeholder for each part that is not."""
    kind, children = preview.type, preview.children
    try:
        if kind == "float":
            return float(preview.text)
        if kind == "str" and not preview.text.endswith("…"):
            if isinstance(text := _literal(preview.text), str):
                return text
        elif kind in _SCALARS:
            if type(value := _literal(preview.text)).__name__ == kind:
                return value
        elif preview.size == len(children) and kind == "dict":
            return {_literal(label): value_of(child, reason) for label, child in children}
        elif preview.size == len(children) and kind in _COLLECTIONS:
            return _COLLECTIONS[kind](value_of(child, reason) for _, child in children)
    except _UNREADABLE:
        pass
    return Placeholder(preview.text, kind, reason)


def _literal(text: str) -> object:
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(text)  # it runs no code
