"""Holds a partition's records so that they can be read again, unchanged, without filling memory."""

import mmap
import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

T = TypeVar("T")


class Shelf:
    """All is kept before any is read. Reading moves no file position, so a fork can read too."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 - `close` ends it
        self._ends = array("q", [0])
        self._unpicklable: dict[int, Any] = {}
        self._bytes: mmap.mmap | None = None

    def __len__(self) -> int:
        return len(self._ends) - 1

    def keep(self, value: T) -> T:
        try:
            pickled = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
        except Exception:
            pickled = b""
        self._add(value, pickled)
        return value

    def _add(self, value: Any, pickled: bytes) -> None:
        if not pickled:
            self._unpicklable[len(self)] = value
        self._ends.append(self._ends[-1] + self._file.write(pickled))

    def __getitem__(self, position: int) -> Any:
        if position in self._unpicklable:
            return self._unpicklable[position]
        return self._loads(self._pickled(position))

    def _loads(self, pickled: bytes) -> Any:
        return pickle.loads(pickled)

    def _pickled(self, position: int) -> bytes:
        if self._bytes is None:
            self.flush()
            self._bytes = mmap.mmap(self._file.fileno(), 0, access=mmap.ACCESS_READ)
        return self._bytes[self._ends[position] : self._ends[position + 1]]

    def read(self, positions: Iterable[int]) -> Iterator[Any]:
        return map(self.__getitem__, positions)

    def emptied(self) -> Iterator[Any]:
        try:
            yield from self.read(range(len(self)))
        finally:
            self.close()

    def flush(self) -> None:
        self._file.flush()

    def close(self) -> None:
        if self._bytes:
            self._bytes.close()
        self._file.close()
