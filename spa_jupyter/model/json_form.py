"""Model data as JSON and back, by the dataclasses' type hints.

A field that is kept out of its `repr` holds real values, so it is never written. Nor is a field
that has its default: a reader fills that in, and passes over the names that it does not know.
"""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import MISSING, Field, fields, is_dataclass
from enum import Enum
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

_Data = TypeVar("_Data")
_LARGEST_NUMBER = 2**63


class Misfit(ValueError):
    """Some JSON is not what its place calls for."""

    def __init__(self, problem: str) -> None:
        super().__init__(problem)
        self.path: list[str] = []

    def __str__(self) -> str:
        return f"{'.'.join(self.path[:12])} {self.args[0]}".strip()


def to_json(data: Any) -> Any:
    if isinstance(data, Enum):
        return data.value
    if data is None or isinstance(data, str | int | float):
        return data
    if isinstance(data, Mapping):
        return {key: to_json(item) for key, item in data.items()}
    if is_dataclass(data):
        values = ((each, getattr(data, each.name)) for each in fields(data) if each.repr)
        return {each.name: to_json(value) for each, value in values if value != each.default}
    return [to_json(item) for item in (sorted(data) if isinstance(data, frozenset) else data)]


def from_json(kind: type[_Data], json: object) -> _Data:
    """Raises `Misfit`."""
    data: _Data = _read(kind, json)
    return data


def _read(kind: Any, json: Any) -> Any:
    origin, arguments = _parts(kind)
    if kind is str:
        text = _checked(json, str)
        return text if text.isascii() else text.encode(errors="backslashreplace").decode()
    if kind in (bool, NoneType):
        return _checked(json, kind)
    if kind in (int, float):
        number = _checked(json, int, kind)
        if abs(number) >= _LARGEST_NUMBER or math.isnan(number):
            raise Misfit("is out of range")
        return kind(number)
    if origin in (UnionType, Union):
        return _either(arguments, json)
    if origin in (Mapping, dict):
        pairs = _checked(json, dict).items()
        return {_read(str, key): _within(key, arguments[1], item) for key, item in pairs}
    if origin in (tuple, list, frozenset):
        return origin(_items(origin, arguments, _checked(json, list)))
    if is_dataclass(kind):
        return _instance(kind, _checked(json, dict))
    for choice in arguments if origin is Literal else kind:
        if json == getattr(choice, "value", choice):
            return choice
    raise Misfit("is none of the known choices")


@cache
def _parts(kind: Any) -> tuple[Any, tuple[Any, ...]]:
    return get_origin(kind), get_args(kind)


def _checked(json: Any, *kinds: type) -> Any:
    if type(json) not in kinds:
        raise Misfit(f"should be {kinds[-1].__name__}, not {type(json).__name__}")
    return json


def _within(name: object, kind: Any, json: object) -> Any:
    try:
        return _read(kind, json)
    except Misfit as misfit:
        misfit.path.insert(0, ascii(name).strip("'")[:40])
        raise


def _either(kinds: tuple[Any, ...], json: object) -> Any:
    if json is None and NoneType in kinds:
        return None
    *others, last = (kind for kind in kinds if kind is not NoneType)
    for kind in others:
        with suppress(Misfit):
            return _read(kind, json)
    return _read(last, json)


def _items(origin: type, kinds: tuple[Any, ...], json: list[Any]) -> list[Any]:
    if origin is not tuple or kinds[-1] is ...:
        kinds = kinds[:1] * len(json)
    if len(kinds) != len(json):
        raise Misfit(f"should have {len(kinds)} items")
    return [_within(at, *pair) for at, pair in enumerate(zip(kinds, json, strict=True))]


def _instance(kind: Any, json: dict[str, Any]) -> Any:
    values = {}
    for each, hint in _hinted(kind):
        if each.repr and each.name in json:
            values[each.name] = _within(each.name, hint, json[each.name])
        elif each.default is MISSING and each.default_factory is MISSING:
            if each.repr:
                raise Misfit(f"lacks {each.name}")
            values[each.name] = None
    return kind(**values)


@cache
def _hinted(kind: Any) -> list[tuple[Field[Any], Any]]:
    hints = get_type_hints(kind)
    return [(each, hints[each.name]) for each in fields(kind)]
