"""Tells a command that holds only PySpark's code, such as `createDataFrame`'s, from the user's."""

import io
import pickle
from contextlib import suppress
from importlib import import_module
from types import CodeType
from typing import Any

from pyspark import Broadcast

from ..paths import is_spark

_WITHOUT_EFFECTS = frozenset(
    {"pyspark", "builtins", "types", "typing", "copyreg", "operator", "_operator", "functools"}
    | {"itertools", "collections", "array", "datetime", "decimal", "math", "heapq", "_heapq"}
)


def is_sparks_own(pickled: bytes) -> bool:
    """It imports and runs nothing of the user's to find out."""
    with suppress(Exception):
        unpickler: Any = _Unpickler(io.BytesIO(pickled))
        unpickler.load()
        return not any(
            isinstance(part, Broadcast)
            or (type(part) is CodeType and not is_spark(part.co_filename))
            for part in unpickler.memo.copy().values()
        )
    return False


class _Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        _known(module)
        if name == "subimport":  # how cloudpickle refers to a module
            return _known
        found = super().find_class(module, name)
        return _only_sparks(found) if name == "_make_function" else found


def _known(module: str) -> Any:
    if module.partition(".")[0] not in _WITHOUT_EFFECTS:
        raise pickle.UnpicklingError(module)
    return import_module(module)


def _only_sparks(make_function: Any) -> Any:
    """Stops at the user's first function, before it can be used to build an object."""

    def checked(code: CodeType, *more: Any) -> Any:
        if not is_spark(code.co_filename):
            raise pickle.UnpicklingError(code.co_filename)
        return make_function(code, *more)

    return checked
