"""What all parts of the view share: how they become the JSON that the front end draws."""

from enum import Enum
from functools import cache, cached_property
from types import NoneType
from typing import ClassVar

Json = dict[str, object]

_PLAIN = frozenset((str, int, float, bool, NoneType))


class View:
    """Facts that are ready to show. Their text is printable, and a drawing may only cut it further.

    Each public attribute is sent to the front end, in camelCase; `labextension/src/view.ts` has the
    types. So is a `cached_property`, which keeps a costly fact until a drawing asks for it.
    """

    unsent: ClassVar[tuple[str, ...]] = ()
    """The attributes that only HTML and text draw. Nor is a plain `property` sent."""

    def json(self) -> Json:
        kind: type = type(self)
        keys = _keys(kind, self.unsent, *vars(self))
        return {key: to_json(getattr(self, name)) for name, key in keys}


def to_json(part: object) -> object:
    if type(part) in _PLAIN:
        return part
    if isinstance(part, View):
        return part.json()
    if isinstance(part, list | tuple):
        return [to_json(item) for item in part]
    return part.value if isinstance(part, Enum) else part


@cache
def _keys(kind: type, unsent: tuple[str, ...], *attributes: str) -> list[tuple[str, str]]:
    cached = [name for name in dir(kind) if isinstance(getattr(kind, name), cached_property)]
    names = dict.fromkeys((*attributes, *cached))
    return [(name, _camel(name)) for name in names if name[0] != "_" and name not in unsent]


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))
