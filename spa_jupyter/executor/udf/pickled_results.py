"""Foresees what Spark makes of a pickled UDF's result: a value, a silent null or an error.

The rules are those of `EvaluatePython.makeFromJava` in the JVM, which gives null for a value of
any other type than the declared one.
"""

import array
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

from pyspark import cloudpickle

from ..capture.blame import Blame
from ..task import Task
from ..wire import WireGroup

_MOST_CHECKPOINTS = 20
_LONG = range(-(2**63), 2**63)
_ACCEPTED: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("byte", "short", "integer", "long"), (int,)),
    **dict.fromkeys(("float", "double"), (float,)),
    **dict.fromkeys(("timestamp", "timestamp_ntz"), (datetime,)),
    "date": (date,),
    "boolean": (bool,),
    "decimal": (Decimal,),
    "string": (str,),
    "binary": (bytes, bytearray, str),
}
_KNOWN_TO_JVM = ("builtins", "datetime", "decimal", "array")
_NEVER_KNOWN_TO_JVM = ("numpy", "pandas")

Mismatch = tuple[str, str, str]
"""Where in the result, the type that is there, and the one that is declared."""


class PickleException(Exception):
    """Named as the JVM's, which it anticipates."""


def usual_type(data_type: Any) -> type | None:
    """The type that a result can be trusted by."""
    return _ACCEPTED.get(data_type.typeName(), (None,))[0]


class PickledResults:
    def __init__(self, task: Task, return_type: Any) -> None:
        self._task, self._type = task, return_type
        self._groups: dict[Mismatch, WireGroup] = {}

    def look_at(
        self, result: object, blame: Callable[[], Blame], strictly: bool
    ) -> Exception | None:
        """Note a silent null. Spark's coming error is returned or, `strictly`, raised."""
        try:
            mismatches = list(self._mismatches(result, self._type, ""))
        except Exception as error:
            if strictly:
                raise
            return error
        if mismatches:
            with self._task.contained():
                self._note(mismatches[0], blame)
        return None

    def _mismatches(self, value: Any, data_type: Any, path: str) -> Iterator[Mismatch]:
        name, kind = data_type.typeName(), type(value)
        if value is None:
            return
        if kind in _ACCEPTED.get(name, ()):
            if kind is int and value not in _LONG:
                yield path, "int of over 64 bits", data_type.simpleString()
        elif name == "struct":
            for field, item in _fields(value, data_type):
                if type(item) is not usual_type(field.dataType) or type(item) is int:
                    yield from self._mismatches(item, field.dataType, f"{path}.{field.name}")
        elif name == "array" and kind in (list, tuple):
            yield from self._among(value, data_type.elementType, f"{path}[]")
        elif name == "map" and kind is dict:
            yield from self._among(value, data_type.keyType, f"{path}.keys()")
            yield from self._among(value.values(), data_type.valueType, f"{path}[]")
        elif data_type.needConversion():
            if name not in ("array", "map"):  # which could use up an iterator
                data_type.toInternal(value)
        else:
            self._require_readable(value)
            if _becomes_null(value, name):
                yield path, kind.__name__, data_type.simpleString()

    def _among(self, items: Any, data_type: Any, path: str) -> Iterator[Mismatch]:
        usual = usual_type(data_type)
        if set(map(type, items)) <= {usual} and (
            usual is not int or not items or (min(items) in _LONG and max(items) in _LONG)
        ):
            return
        for item in items:
            yield from self._mismatches(item, data_type, path)

    def _require_readable(self, value: object) -> None:
        kind = type(value)
        package = kind.__module__.partition(".")[0]
        if package in _KNOWN_TO_JVM and not isinstance(value, Iterator):
            return
        config = self._task.config
        if config.dropping:  # it is costly, and otherwise Spark is about to try it
            cloudpickle.dumps(value)
        # Only a scan may go by a guess, since a wrong one changes no result there.
        is_unknown = package in _NEVER_KNOWN_TO_JVM and not _is_constant(value)
        if is_unknown or (config.scanning and _needs_arguments(value)):
            raise PickleException(f"The JVM cannot unpickle a {package}.{kind.__qualname__}.")

    def _note(self, mismatch: Mismatch, make_blame: Callable[[], Blame]) -> None:
        group = self._groups.get(mismatch)
        if group is None or len(group["checkpoints"]) < _MOST_CHECKPOINTS:
            from ..capture.checkpoints import Capture

            blame = make_blame()
            capture = Capture(self._task.config, self._task.partition, blame)
            checkpoint = capture.of_stack([], blame.site)
            path, found, declared = mismatch
            place = f" at result{path}" if path else ""
            checkpoint["message"] = f"{found}{place} where {declared} is declared"
            checkpoint["signature"] = f"{blame.site['function']} {checkpoint['message']}"
            if group is None:
                group = WireGroup(count=0, records=0, outline=checkpoint, checkpoints=[])
                self._groups[mismatch] = group
                self._task.nulled.append(group)
            group["checkpoints"].append(checkpoint)
        group["count"] += 1
        group["records"] += 1


def _fields(value: Any, struct: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, (tuple, list)):
        return zip(struct.fields, value, strict=False)
    if not (isinstance(value, dict) or hasattr(value, "__dict__")):
        struct.toInternal(value)  # raises
    named = value if isinstance(value, dict) else vars(value)
    return [(field, named.get(field.name)) for field in struct.fields]


def _becomes_null(value: object, declared: str) -> bool:
    if declared == "array":
        return not isinstance(value, (list, tuple, array.array, bytes, bytearray))
    if declared == "map":  # any object arrives as a map of its attributes
        return type(value).__module__ in _KNOWN_TO_JVM
    return declared in _ACCEPTED and declared != "string"


def _is_constant(value: object) -> bool:
    """Such as `pandas.NA`. Its pickle holds only a name, which the JVM reads and makes null."""
    with suppress(Exception):
        reduced = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return isinstance(reduced, str) or reduced[1:] == ((),)
    return False


def _needs_arguments(value: Any) -> bool:
    """The JVM makes an object of an unknown class only if that takes no arguments."""
    with suppress(Exception):
        make, arguments, *_ = value.__reduce_ex__(pickle.HIGHEST_PROTOCOL)
        return len(arguments) > (1 if make.__name__ == "__newobj__" else 0)
    return False
