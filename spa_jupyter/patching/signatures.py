"""What a plan holds of a UDF beside its code, and a resume therefore cannot change."""

from collections.abc import Iterable, Mapping
from types import FunctionType
from typing import Any, NamedTuple

from spa_jupyter.patching.codes import key_of

_UDF_CLASSES = ("UserDefinedFunction", "UserDefinedTableFunction")
_MOST_ITEMS = 200


class Signature(NamedTuple):
    function: object
    """Equal for the UDF's function and a job's copy of it."""
    returns: str
    eval_type: int | None


def signatures_in(variables: Mapping[str, object]) -> dict[str, Signature]:
    """Of the UDFs that variables hold, directly or in a dict, a list or a class."""
    found = {}
    for name, value in list(variables.items()):
        for place, each in ((name, value), *_held_by(name, value)):
            if signature := _signature_of(each):
                found[place] = signature
    return found


def retyped(name: str) -> str:
    return (
        f"{name} has a new return type, or is another kind of UDF, and the query was planned for "
        "the old one. Define the DataFrame again, and run the cell again."
    )


def identity_of(function: object) -> object:
    if type(function) is FunctionType:
        return key_of(function.__code__)
    kind = function if isinstance(function, type) else type(function)
    return kind.__module__, kind.__qualname__


def _held_by(name: str, value: Any) -> Iterable[tuple[str, object]]:
    kind = type(value)
    if kind is type:
        return [
            (f"{name}.{n}", m.__func__ if type(m) is staticmethod else m)
            for n, m in vars(value).items()
        ]
    if kind in (dict, list, tuple) and len(value) <= _MOST_ITEMS:
        pairs = list(value.items() if kind is dict else enumerate(value))
        return [(f"{name}[{key!r}]", each) for key, each in pairs if _signature_of(each)]
    return ()


def _signature_of(value: Any) -> Signature | None:
    if type(value) is not FunctionType and type(value).__name__ not in _UDF_CLASSES:
        return None
    held = vars(value)
    returns = held.get("returnType", held.get("_returnType"))
    if "func" not in held or "evalType" not in held:
        return None
    text = returns.simpleString() if hasattr(returns, "simpleString") else str(returns)
    return Signature(identity_of(held["func"]), text, held["evalType"])
