"""Holds a partition's records on disk, so that they can be read again without filling memory.

They are encrypted with a key that never leaves this process's memory. That is always so, and Spa
need not learn whether `spark.io.encryption.enabled` is set.
"""

import io
import mmap
import os
import pickle
import tempfile
from array import array
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeVar

from ..capture.sealing import cipher

# A read decrypts whole blocks, and a search reads records in any order.
_BLOCK = 4096
T = TypeVar("T")

_ATOMS = (str, bytes, int, float, type(None))
_MOST_BYTES_ALIVE = 32_000_000


class Spool:
    """Reading moves no file position, so a fork can read what was flushed before it."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` ends it
        self._key = os.urandom(32)
        self._blocks = 0
        self._tail = bytearray()
        """What does not fill a block yet."""
        self._mapped: mmap.mmap | None = None
        self._latest = -1, b""

    def append(self, data: bytes) -> int:
        """Returns where it ends."""
        tail = self._tail
        tail += data
        if len(tail) >= _BLOCK:
            whole = len(tail) - len(tail) % _BLOCK
            for start in range(0, whole, _BLOCK):
                self._file.write(self._ciphered(bytes(tail[start : start + _BLOCK]), self._blocks))
                self._blocks += 1
            del tail[:whole]
        return self._blocks * _BLOCK + len(tail)

    def read(self, start: int, end: int) -> bytes:
        first, offset = divmod(start, _BLOCK)
        if offset + end - start <= _BLOCK:
            return self._block(first)[offset : offset + end - start]
        blocks = map(self._block, range(first, (end - 1) // _BLOCK + 1))
        return b"".join(blocks)[offset : offset + end - start]

    def _block(self, number: int) -> bytes:
        if number == self._blocks:
            return bytes(self._tail)
        latest, block = self._latest
        if latest != number:
            start = number * _BLOCK
            if self._mapped is None or start >= len(self._mapped):
                self._file.flush()
                self._mapped = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
            block = self._ciphered(self._mapped[start : start + _BLOCK], number)
            self._latest = number, block
        return block

    def _ciphered(self, block: bytes, number: int) -> bytes:
        return cipher(block, self._key, number.to_bytes(8))

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        if self._mapped:
            self._mapped.close()
        self._file.close()


class RecordSpool:
    """All is kept before any is read. Reading moves no file position, so a fork can read too."""

    def __init__(self) -> None:
        self._spool = Spool()
        self.flush, self.close = self._spool.flush, self._spool.close
        self._ends = array("q", [0])
        self._unpicklable: dict[int, Any] = {}

    def __len__(self) -> int:
        return len(self._ends) - 1

    def keep(self, value: T) -> T:
        try:
            pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except Exception:
            pickled = b""
        self._add(value, pickled)
        return value

    def _add(self, value: object, pickled: bytes) -> None:
        if not pickled:
            self._unpicklable[len(self)] = value
        self._ends.append(self._spool.append(pickled))

    def __getitem__(self, position: int) -> Any:
        if position in self._unpicklable:
            return self._unpicklable[position]
        return self._loads(self._pickled(position))

    def _loads(self, pickled: bytes) -> object:
        return pickle.loads(pickled)

    def _pickled(self, position: int) -> bytes:
        return self._spool.read(self._ends[position], self._ends[position + 1])

    def read(self, positions: Iterable[int]) -> Iterator[Any]:
        return map(self.__getitem__, positions)

    def emptied(self) -> Iterator[object]:
        try:
            yield from self.read(range(len(self)))
        finally:
            self.close()


def _shared(key: int) -> object:
    """Only a name in pickles, which `_Unpickler` resolves."""


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, shared: dict[int, Any]) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._shared = shared
        self.kinds: set[Any] = set()
        """Of all that it met but built-in data."""

    def reducer_override(self, value: object) -> Any:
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

    def find_class(self, module: str, name: str) -> object:
        is_ours = (module, name) == (__name__, _shared.__name__)
        return self.shared if is_ours else super().find_class(module, name)


def _is_lazy(kind: type) -> bool:
    return hasattr(kind, "__next__")


def holds_iterator(value: object) -> bool:
    pickler = _Pickler(io.BytesIO(), {})
    with suppress(Exception):
        pickler.dump(value)
    return any(map(_is_lazy, pickler.kinds))


class ObjectSpool(RecordSpool):
    """For values that user code goes on to read, for which a plain copy will not always do.

    An object that is equal only to itself comes back as itself, unless it has changed since.
    """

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
        has_identity = any(kind.__eq__ is object.__eq__ for kind in pickler.kinds)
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

    def _loads(self, pickled: bytes) -> object:
        unpickler = _Unpickler(io.BytesIO(pickled))
        unpickler.shared = self._shared.__getitem__
        return unpickler.load()
