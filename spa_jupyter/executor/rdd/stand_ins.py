"""A shelf for values that user code goes on to read, for which a plain copy will not always do."""

import io
import pickle
from collections.abc import Callable
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from ..isolation.shelf import Shelf

T = TypeVar("T")

_ATOMS = (str, bytes, int, float, type(None))
_MOST_BYTES_ALIVE = 32_000_000


def _shared(key: int) -> Any:
    """Only a name in pickles, which `_Unpickler` resolves."""


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._shared = shared
        self.kinds: set[type] = set()
        """Of all that it met but built-in data."""

    def reducer_override(self, value: Any) -> Any:
        if value is _shared:
            return NotImplemented
        kind = type(value)
        # A worker cannot import a notebook's classes, and a sentinel is nothing but its identity.
        if not (isinstance(value, type) or kind in (FunctionType, ModuleType, object)):
            self.kinds.add(kind)
            if not _is_lazy(kind):
                return NotImplemented
        self._shared[id(value)] = value
        return _shared, (id(value),)


class _Unpickler(pickle.Unpickler):
    shared: Callable[[int], Any]

    def find_class(self, module: str, name: str) -> Any:
        is_ours = (module, name) == (__name__, _shared.__name__)
        return self.shared if is_ours else super().find_class(module, name)


def _is_lazy(kind: type) -> bool:
    return hasattr(kind, "__next__")


def _is_equal_only_to_itself(kind: Any) -> bool:
    return kind.__eq__ is object.__eq__


def holds_iterator(value: Any) -> bool:
    pickler = _Pickler(io.BytesIO(), {})
    with suppress(Exception):
        pickler.dump(value)
    return any(map(_is_lazy, pickler.kinds))


class StandIns(Shelf):
    """An object that is equal only to itself comes back as itself, unless it has changed since."""

    def __init__(self) -> None:
        super().__init__()
        self.met_iterator = False
        """If so, the latest value must be used before its source goes on, and only once."""
        self._shared: dict[int, Any] = {}
        self._alive: dict[int, Any] = {}
        self._bytes_alive = 0
        self._loadable: set[type] = set()

    def keep(self, value: T) -> T:
        if type(value) in _ATOMS:
            return super().keep(value)
        file = io.BytesIO()
        pickler, pickled = _Pickler(file, self._shared), b""
        with suppress(Exception):  # it then stays in memory
            pickler.dump(value)
            if not pickler.kinds <= self._loadable:
                self._loads(file.getvalue())
                self._loadable |= pickler.kinds
            pickled = file.getvalue()
        if any(map(_is_lazy, pickler.kinds)):
            self.met_iterator, pickled = True, b""
        has_identity = any(map(_is_equal_only_to_itself, pickler.kinds))
        if has_identity and pickled and self._bytes_alive < _MOST_BYTES_ALIVE:
            self._alive[len(self)] = value
            self._bytes_alive += len(pickled)
        self._add(value, pickled)
        return value

    def __getitem__(self, position: int) -> Any:
        if position in self._alive:
            file = io.BytesIO()
            with suppress(Exception):
                _Pickler(file, self._shared).dump(self._alive[position])
            if file.getvalue() == self._pickled(position):
                return self._alive[position]
        return super().__getitem__(position)

    def _loads(self, pickled: bytes) -> Any:
        unpickler = _Unpickler(io.BytesIO(pickled))
        unpickler.shared = self._shared.__getitem__
        return unpickler.load()
