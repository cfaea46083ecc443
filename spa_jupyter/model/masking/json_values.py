"""A user's value as JSON: whole, and with its secrets masked."""

import dataclasses
import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from spa_jupyter.model.masking.masker import MASK, Masker
from spa_jupyter.model.masking.names import (
    counts_word,
    is_label,
    is_labelled,
    is_secret_name,
    is_secret_pair,
)
from spa_jupyter.model.masking.patterns import secret_arguments
from spa_jupyter.model.values import Placeholder

_DEEPEST = 50
_MOST_BITS = 14_000
"""Python refuses to write a longer integer in decimal."""


def as_json(value: object, own: Masker, of_run: Masker) -> object:
    """JSON's own types as they are, rows and tables as objects and lists, and the rest as text.

    Of the run's secrets only long ones count: a short one of another record is here by chance.
    """
    return _Writer(lambda text: of_run.name(own.string(text))).json(value, ())


class _Writer:
    def __init__(self, hidden: Callable[[str], str]) -> None:
        self._hidden = hidden

    def json(self, value: object, around: tuple[int, ...]) -> object:
        """`around` holds the ids of the collections that the value is in."""
        if value is None or type(value) is bool:
            return value
        if type(value) is int and value.bit_length() > _MOST_BITS:
            return hex(value)
        if type(value) is int or (type(value) is float and math.isfinite(value)):
            return value if self._hidden(str(value)) == str(value) else MASK
        if isinstance(value, str):
            return self._hidden(value)
        if isinstance(value, Placeholder):
            return value.repr
        if id(value) in around or len(around) > _DEEPEST:
            why = "contains itself" if id(value) in around else "nested too deeply"
            return f"<{type(value).__name__}: {why}>"
        around += (id(value),)
        if (items := _in_python(value)) is not value:
            return self.json(items, around)
        names = getattr(value, "__fields__", None) or getattr(value, "_fields", None)
        if isinstance(value, tuple) and names:
            return self._fields(zip(names, value, strict=False), around)
        if isinstance(value, dict):
            are_counts = all(type(each) is int for each in value.values())
            return self._fields(value.items(), around, are_counts)
        if isinstance(value, (list, tuple)):
            secret = secret_arguments(value if all(type(each) is str for each in value) else ())
            return [
                MASK if at in secret or _follows_its_name(value, at) else self.json(item, around)
                for at, item in enumerate(value)
            ]
        if (attributes := _attributes(value)) is not None:
            fields = self._fields(attributes.items(), around).items()
            return f"{type(value).__name__}({', '.join(f'{k}={v!r}' for k, v in fields)})"
        try:
            return self._hidden(repr(value))
        except Exception:
            return f"<{type(value).__name__}: its repr is broken>"

    def _fields(
        self, items: Any, around: tuple[int, ...], are_counts: bool = False
    ) -> dict[str, Any]:
        found: dict[str, Any] = {}
        items = list(items)
        labels = [item for key, item in items if is_label(str(key))]
        for key, item in items:
            name = self._hidden(str(key))
            while name in found:  # as after a join, or with the keys 1 and "1"
                name += "'"
            is_secret = is_secret_name(str(key), item) or (
                is_labelled(str(key)) and any(is_secret_pair(each, item) for each in labels)
            )
            if is_secret and are_counts and item.bit_length() < 64:
                is_secret = not counts_word(str(key), str(item), len(items))
            found[name] = MASK if is_secret else self.json(item, around)
        return found


def _follows_its_name(items: list[object] | tuple[object, ...], at: int) -> bool:
    """In a pair, or among a command's arguments."""
    first = items[at - 1] if at else None
    if type(first) is bytes:
        first = first.decode(errors="replace")
    if not isinstance(first, str):
        return False
    return (len(items) == 2 or first.startswith("-")) and is_secret_pair(first, items[at])


def _in_python(value: Any) -> Any:
    """The reprs of NumPy, pandas and Arrow leave out the middle of a long value."""
    package = type(value).__module__.partition(".")[0]
    if package == "pandas" and type(value).__name__ == "DataFrame":
        return [dict(zip(value.columns, row, strict=True)) for row in value.itertuples(False, None)]
    if package == "pyarrow" and hasattr(value, "to_pylist"):
        return value.to_pylist()
    if package in ("numpy", "pandas") and getattr(value, "ndim", None) and hasattr(value, "tolist"):
        names = getattr(value.dtype, "names", None)
        rows = value.tolist()
        if package == "pandas" and hasattr(value, "index"):  # a Series, whose names would be lost
            column = str(value.name)
            rows = [
                MASK if is_secret_name(column, cell) or is_secret_name(str(label), cell) else cell
                for label, cell in zip(value.index, rows, strict=True)
            ]
        return (
            [dict(zip(names, row, strict=True)) for row in rows]
            if names and value.ndim == 1
            else rows
        )
    if type(value).__name__ == "ResultIterable":
        return list(value)
    return value


def _attributes(value: object) -> dict[str, object] | None:
    """Of an object that is no more than those. Its own repr may show none, or a secret one."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: getattr(value, field.name, None) for field in dataclasses.fields(value)}
    has_no_repr = not any("__repr__" in vars(kind) for kind in type(value).__mro__[:-1])
    if isinstance(value, SimpleNamespace) or (has_no_repr and getattr(value, "__dict__", None)):
        return dict(vars(value))
    return None
