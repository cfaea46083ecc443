"""Model data as JSON and back, by the dataclasses' type hints.

A field that is kept out of its `repr` holds real values, so it is never written. Nor is a field
that has its default: a reader fills that in, and passes over the names that it does not know.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from enum import Enum
from functools import cache, partial
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin, get_type_hints

_Data = TypeVar("_Data")
_Reader = Callable[[Any], Any]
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
    data: _Data = _reader(cast(Any, kind))(json)
    return data


@cache
def _reader(kind: Any) -> _Reader:
    """The type is taken apart once, since a large file has millions of values."""
    origin, arguments = get_origin(kind), get_args(kind)
    if kind is str:
        return _text
    if kind in (bool, NoneType):
        return lambda json: _checked(json, kind)
    if kind in (int, float):
        return partial(_number, kind)
    if origin in (UnionType, Union):
        readers = [_reader(each) for each in arguments if each is not NoneType]
        return partial(_either, NoneType in arguments, readers[:-1], readers[-1])
    if origin in (Mapping, dict):
        return partial(_mapping, _reader(arguments[1]))
    if origin is tuple and arguments[-1] is not ...:
        return partial(_fixed_items, list(map(_reader, arguments)))
    if origin in (tuple, list, frozenset):
        return partial(_items, origin, _reader(arguments[0]))
    if is_dataclass(kind):
        return partial(_instance, kind)
    return partial(_choice, arguments if origin is Literal else tuple(kind))


def _checked(json: Any, *kinds: type) -> Any:
    if type(json) not in kinds:
        raise Misfit(f"should be {kinds[-1].__name__}, not {type(json).__name__}")
    return json


def _text(json: Any) -> str:
    text: str = json if type(json) is str else _checked(json, str)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _number(kind: type, json: Any) -> Any:
    number = _checked(json, int, kind)
    if abs(number) >= _LARGEST_NUMBER or math.isnan(number):
        raise Misfit("is out of range")
    return kind(number)


def _choice(choices: tuple[Any, ...], json: object) -> Any:
    for choice in choices:
        if json == getattr(choice, "value", choice):
            return choice
    raise Misfit("is none of the known choices")


def _within(name: object, read: _Reader, json: object) -> Any:
    try:
        return read(json)
    except Misfit as misfit:
        misfit.path.insert(0, ascii(name).strip("'")[:40])
        raise


def _either(may_be_none: bool, others: list[_Reader], last: _Reader, json: object) -> Any:
    if json is None and may_be_none:
        return None
    for read in others:
        with suppress(Misfit):
            return read(json)
    return last(json)


def _mapping(read: _Reader, json: object) -> dict[str, Any]:
    return {_text(key): _within(key, read, item) for key, item in _checked(json, dict).items()}


def _items(origin: type, read: _Reader, json: object) -> Any:
    return origin([_within(at, read, item) for at, item in enumerate(_checked(json, list))])


def _fixed_items(readers: list[_Reader], json: Any) -> tuple[Any, ...]:
    if len(readers) != len(_checked(json, list)):
        raise Misfit(f"should have {len(readers)} items")
    return tuple(_within(at, *pair) for at, pair in enumerate(zip(readers, json, strict=True)))


def _instance(kind: Any, json: Any) -> Any:
    _checked(json, dict)
    values = {}
    for name, read, is_required in _fields(kind):
        if read and name in json:
            values[name] = _within(name, read, json[name])
        elif is_required:
            if read:
                raise Misfit(f"lacks {name}")
            values[name] = None
    return kind(**values)


@cache
def _fields(kind: Any) -> list[tuple[str, _Reader | None, bool]]:
    """Each one's name, its reader unless it is never written, and whether it lacks a default."""
    hints = get_type_hints(kind)
    return [
        (
            each.name,
            _reader(hints[each.name]) if each.repr else None,
            each.default is MISSING and each.default_factory is MISSING,
        )
        for each in fields(kind)
    ]
