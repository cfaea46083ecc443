"""Holds a partition's records so that they can be read again, unchanged, without filling memory."""

import pickle
from array import array
from collections.abc import Iterable, Iterator
from typing import Any, TypeVar

from .spool import Spool

T = TypeVar("T")


class Shelf:
    """All is kept before any is read. Reading moves no file position, so a fork can read too."""

    def __init__(self) -> None:
        self._spool = Spool()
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

    def _add(self, value: Any, pickled: bytes) -> None:
        if not pickled:
            self._unpicklable[len(self)] = value
        self._ends.append(self._spool.append(pickled))

    def __getitem__(self, position: int) -> Any:
        if position in self._unpicklable:
            return self._unpicklable[position]
        return self._loads(self._pickled(position))

    def _loads(self, pickled: bytes) -> Any:
        return pickle.loads(pickled)

    def _pickled(self, position: int) -> bytes:
        return self._spool.read(self._ends[position], self._ends[position + 1])

    def read(self, positions: Iterable[int]) -> Iterator[Any]:
        return map(self.__getitem__, positions)

    def emptied(self) -> Iterator[Any]:
        try:
            yield from self.read(range(len(self)))
        finally:
            self.close()

    def flush(self) -> None:
        self._spool.flush()

    def close(self) -> None:
        self._spool.close()
