"""Values in a form that is the same from Spark, pandas or plain Python, and their comparison."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import islice
from typing import Any
from uuid import UUID

from pyspark import cloudpickle

Same = Callable[[Any, Any], bool]

_AS_THEY_ARE = frozenset((bool, int, float, str, bytes, Decimal, date, time, timedelta))
_DEEPEST = 16
_LONGEST_ITERATOR = 100_000
_NEAREST = 200


def scalar(value: Any) -> Any:
    """The built-in form of a scalar. Anything else comes back as it is."""
    kind = type(value)
    if value is None or kind in _AS_THEY_ARE:
        return value
    if kind.__name__ in ("NAType", "NaTType"):
        return None
    if kind.__module__ == "numpy" and getattr(value, "shape", None) == ():
        if kind.__name__ in ("datetime64", "timedelta64"):
            value = value.astype(f"{kind.__name__}[us]")  # or nanoseconds would become an int
        return value.item()
    if isinstance(value, datetime):
        # As PySpark gives it: in local time, with no zone.
        moment = value.to_pydatetime(warn=False) if hasattr(value, "to_pydatetime") else value
        return moment.astimezone().replace(tzinfo=None) if moment.tzinfo else moment
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, Enum):
        return scalar(value.value)
    if isinstance(value, UUID):
        return str(value)
    if isinstance(value, bytearray):
        return bytes(value)
    return next((base(value) for base in (int, float, str) if isinstance(value, base)), value)


def plain(value: object, within: tuple[int, ...] = ()) -> Any:
    """A deep copy made of scalars, lists, tuples and dicts. What has no order is sorted."""
    value = scalar(value)
    if value is None or type(value) in _AS_THEY_ARE or type(value) is datetime:
        return value
    if id(value) in within or len(within) > _DEEPEST:
        return "…"
    within += (id(value),)
    if (named := fields_of(value)) is not None:
        return {_name(key, within): plain(item, within) for key, item in named.items()}
    if isinstance(value, (set, frozenset)) or is_group(value):
        return sorted((plain(item, within) for item in value), key=fingerprint)
    if isinstance(value, tuple):
        return tuple(plain(item, within) for item in value)
    if isinstance(value, Iterator):
        value = list(islice(value, _LONGEST_ITERATOR))
    elif type(value).__name__ == "DataFrame":
        value = value.to_dict("records")
    elif hasattr(type(value), "toArray"):
        value = value.toArray()
    if isinstance(value, Iterable):
        return [plain(item, within) for item in value]
    return re.sub(r" at 0x[0-9a-fA-F]+", "", repr(value))


def pickle_of(value: object) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception:  # within a stage, a record need not be picklable
        return None


def is_group(value: object) -> bool:
    """Whether these are a key's values, in whatever order a shuffle brought them."""
    return type(value).__name__ == "ResultIterable"


def fields_of(value: object) -> Mapping[Any, Any] | None:
    """The named parts of a dict, a Row, a named tuple or an object."""
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple):
        names = getattr(value, "__fields__", None) or getattr(type(value), "_fields", None)
        return dict(zip(names, value, strict=False)) if names else None
    if isinstance(value, Iterable) or callable(value) or hasattr(type(value), "toArray"):
        return None
    slots = getattr(type(value), "__slots__", ())
    stored = {name: getattr(value, name, None) for name in slots if not name.startswith("__")}
    return {**stored, **getattr(value, "__dict__", {})} or None


def _name(key: object, within: tuple[int, ...]) -> Any:
    key = plain(key, within)
    return fingerprint(key) if isinstance(key, (tuple, list, dict)) else key


def fingerprint(value: object, floats: str = "") -> str:
    """Equal for equal plain values. Their pickles need not be."""
    if isinstance(value, dict):
        items = sorted(f"{key!r}:{fingerprint(item, floats)}" for key, item in value.items())
        return f"{{{','.join(items)}}}"
    if isinstance(value, (list, tuple)):
        return f"[{','.join(fingerprint(item, floats) for item in value)}]"
    return format(value, floats) if isinstance(value, float) else repr(value)


def alike(relative: float, absolute: float, nan_is_null: bool = False) -> Same:
    """Compares plain values. The tolerances apply where at least one of two numbers is a float."""

    def same(one: Any, other: Any) -> bool:
        if one == other:
            return True
        if isinstance(one, dict) and isinstance(other, dict):
            return one.keys() == other.keys() and all(same(one[key], other[key]) for key in one)
        if isinstance(one, (list, tuple)) and isinstance(other, (list, tuple)):
            return len(one) == len(other) and all(map(same, one, other))
        if one != one or other != other:
            return all(each != each or (nan_is_null and each is None) for each in (one, other))
        kinds = {type(one), type(other)}
        if float in kinds and kinds <= {int, float, Decimal}:
            return math.isclose(one, other, rel_tol=relative, abs_tol=absolute)
        return False

    return same


def unmatched(
    left: Sequence[object], right: Sequence[object], same: Same
) -> tuple[list[Any], list[Any]]:
    """What each side has left, once equal values are paired off in any order."""
    only_left, only_right = [], _without(right, left)
    for value in _without(left, right):
        # Sorted alike, so a near match is near.
        near = enumerate(islice(only_right, _NEAREST))
        if (match := next((n for n, other in near if same(value, other)), None)) is None:
            only_left.append(value)
        else:
            del only_right[match]
    return only_left, only_right


def _without(values: Sequence[object], others: Sequence[object]) -> list[object]:
    spare, rest = Counter(map(fingerprint, others)), []
    for value in values:
        spare[text := fingerprint(value)] -= 1
        if spare[text] < 0:
            rest.append(value)
    return sorted(rest, key=lambda value: fingerprint(value, ".6g"))
