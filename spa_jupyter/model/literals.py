"""Reads values back from their previews, where the text is all there is. It runs no code."""

import ast
import warnings
from typing import Any

from spa_jupyter.model.values import Placeholder, Preview

_SCALARS = ("NoneType", "bool", "int", "complex", "bytes")
_COLLECTIONS: dict[str, Any] = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_UNREADABLE = (ValueError, TypeError, SyntaxError, MemoryError, RecursionError, OverflowError)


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
        return ast.literal_eval(text)
