"""What a task keeps of the records that it drops, compressed."""

import pickle
import zlib
from collections.abc import Iterable, Iterator
from typing import Any

_ITEMS_PER_CHUNK = 1000


class Chunks:
    """Compressed pickles of lists, so that the driver never holds many items at once."""

    def __init__(self) -> None:
        self._pending: list[Any] = []
        self._done: list[bytes] = []

    def add(self, item: Any) -> None:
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
