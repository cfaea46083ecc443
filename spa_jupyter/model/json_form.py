"""Model data as JSON and back, through cattrs.

A field that is kept out of its `repr` holds real values, so it is never written. Nor is a field
that has its default: a reader fills that in, and passes over the names that it does not know.
A file may come from anyone, so reading converts no type to another, as cattrs would by itself.
"""

import math
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import MISSING, fields, is_dataclass
from enum import StrEnum
from functools import cache
from types import NoneType, UnionType
from typing import TYPE_CHECKING, Any, TypeVar, get_args, get_origin

if TYPE_CHECKING:
    from cattrs import Converter

_Data = TypeVar("_Data")
_Reader = Callable[[Any, Any], object]
"""It takes some JSON and a type."""
_LARGEST_NUMBER = 2**63


class Misfit(ValueError):
    """Some JSON is not what its place calls for."""

    def __init__(self, problem: str, path: tuple[object, ...] = ()) -> None:
        where = ".".join(ascii(name).strip("'")[:40] for name in path[:12])
        super().__init__(f"{where} {problem}".strip())
        self.problem, self.path = problem, path


def to_json(data: object) -> dict[str, object]:
    return dict(_converter().unstructure(data))


def from_json(kind: type[_Data], json: object) -> _Data:
    """Raises `Misfit`."""
    return _converter().structure(json, kind)


@cache
def _converter() -> "Converter":
    # Most runs read and write no file, and should not wait for these imports.
    from cattrs import ClassValidationError, Converter, override
    from cattrs.gen import make_dict_structure_fn, make_dict_unstructure_fn

    converter = Converter(unstruct_collection_overrides={frozenset: sorted})
    # Whatever is in `linecache` counts as the user's code, whose words `data=False` may show.
    options: dict[str, Any] = {"_cattrs_use_linecache": False}

    def writer(kind: type) -> Callable[[object], object]:
        rules: dict[str, Any] = {
            each.name: override(omit=not each.repr, omit_if_default=each.default is not MISSING)
            for each in fields(kind)
        }
        return make_dict_unstructure_fn(kind, converter, **rules, **options)

    def reader(kind: type) -> _Reader:
        unwritten = [each for each in fields(kind) if not each.repr]
        needed = {f.name: None for f in unwritten if f.default is f.default_factory is MISSING}
        rules: dict[str, Any] = {
            each.name: override(omit=each.name not in needed, struct_hook=lambda *_: None)
            for each in unwritten
        }
        read: _Reader = make_dict_structure_fn(kind, converter, **rules, **options)

        def read_object(json: object, _: object) -> object:
            try:
                return read(_checked(json, dict) | needed, kind)
            except ClassValidationError as errors:
                error, note = errors.group_exceptions()[0][0]
                raise _within(note.name, error) from None

        return read_object

    converter.register_unstructure_hook_factory(is_dataclass, writer)
    converter.register_structure_hook_factory(is_dataclass, reader)
    for scalar, hook in _SCALARS.items():
        converter.register_structure_hook(scalar, hook)
    converter.register_structure_hook_func(_is_choice_of_types, _either)
    converter.register_structure_hook_func(_is_one_of(Mapping), _mapping)
    converter.register_structure_hook_func(_is_one_of(tuple, frozenset), _items)
    return converter


def _checked(json: Any, *kinds: type) -> Any:
    if type(json) not in kinds:
        raise Misfit(f"should be {kinds[-1].__name__}, not {type(json).__name__}")
    return json


def _text(json: object, _: object = str) -> str:
    text: str = _checked(json, str)
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _number(json: object, kind: type) -> object:
    number = _checked(json, int, kind)
    if abs(number) >= _LARGEST_NUMBER or math.isnan(number):
        raise Misfit("is out of range")
    return kind(number)


_SCALARS: dict[type, _Reader] = {
    str: _text,
    bool: _checked,
    int: _number,
    float: _number,
    StrEnum: lambda json, kind: kind(json),
}


def _is_one_of(*generics: object) -> Callable[[object], bool]:
    return lambda kind: get_origin(kind) in generics


def _is_choice_of_types(kind: object) -> bool:
    return isinstance(kind, UnionType) and len({*get_args(kind)} - {NoneType}) > 1


def _either(json: object, union: UnionType) -> object:
    if json is None and NoneType in get_args(union):
        return None
    *others, last = (each for each in get_args(union) if each is not NoneType)
    for kind in others:
        with suppress(Misfit):
            return from_json(kind, json)
    return from_json(last, json)


# cattrs would go on after a misfit, to gather millions of them from a large file.
def _mapping(json: object, kind: Any) -> dict[str, object]:
    items = _checked(json, dict).items()
    return {_text(key): _part(key, item, kind.__args__[1]) for key, item in items}


def _items(json: object, kind: Any) -> object:
    items, kinds = _checked(json, list), kind.__args__
    if len(kinds) == 1 or kinds[1] is ...:
        kinds = kinds[:1] * len(items)
    elif len(kinds) != len(items):
        raise Misfit(f"should have {len(kinds)} items")
    return kind.__origin__(map(_part, range(len(items)), items, kinds))


def _part(name: object, json: object, kind: type) -> object:
    try:
        return from_json(kind, json)
    except Misfit as error:
        raise _within(name, error) from None


def _within(name: object, error: Exception) -> Exception:
    if isinstance(error, Misfit):
        return Misfit(error.problem, (name, *error.path))
    if isinstance(error, KeyError):
        return Misfit(f"lacks {name}")
    # The message of an enum or a literal would quote the file.
    is_deep = isinstance(error, RecursionError)
    return error if is_deep else Misfit("is none of the known choices", (name,))
