"""What a task keeps of the records that it drops, compressed and within a budget."""

import pickle
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

_ITEMS_PER_CHUNK = 1000


class Chunks:
    """Compressed pickles of lists, so that the driver never holds many items at once."""

    def __init__(self, most_items: int, most_bytes: int) -> None:
        self._items_left, self._bytes_left = most_items, most_bytes
        self._pending: list[Any] = []
        self._done: list[bytes] = []

    @property
    def has_room(self) -> bool:
        return self._items_left > 0 and self._bytes_left > 0

    def add(self, item: Any, size: int = 0) -> None:
        self._items_left -= 1
        self._bytes_left -= size
        if self._bytes_left >= 0:
            self._pending.append(item)
        if len(self._pending) == _ITEMS_PER_CHUNK:
            self.finished()

    def finished(self) -> list[bytes]:
        if self._pending:
            self._done.append(zlib.compress(pickle.dumps(self._pending), 1))
            self._pending = []
        return self._done


def items_in(chunks: Iterable[bytes]) -> Iterator[Any]:
    for chunk in chunks:
        yield from pickle.loads(zlib.decompress(chunk))
