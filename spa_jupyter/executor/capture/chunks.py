"""What a task keeps of the records that it drops, compressed."""

import os
import pickle
import zlib
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from ..wire import Reject
from .sealing import cipher

IN_FILE = b"file "
"""Begins what stands for a chunk in a `ChunkFile`. No compressed data does."""
_ITEMS_PER_CHUNK = 1000
_LARGEST_CHUNK = 8_000_000
_MOST_BYTES_SENT = 16_000


class ChunkFile:
    """Takes a task's chunks, encrypted, if the worker can write in this folder of the driver's."""

    def __init__(self, folder: str, key: bytes) -> None:
        self._name, self._key = os.urandom(16).hex(), key
        self._path = os.path.join(folder, self._name)
        self._held: list[int] = []
        self._seen = 0

    def hold_open(self) -> list[int]:
        """For a worker that is about to be confined, and ends with its task."""
        with suppress(OSError):
            self._held = [self._opened()]
        return self._held

    def _opened(self) -> int:
        flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND | getattr(os, "O_BINARY", 0)
        return os.open(self._path, flags, 0o600)

    def stored(self, chunk: bytes) -> bytes:
        """What is to be sent for it."""
        self._seen += len(chunk)
        if self._seen < _MOST_BYTES_SENT or not os.path.isdir(os.path.dirname(self._path)):
            return chunk
        with suppress(OSError):
            descriptor = self._held[0] if self._held else self._opened()
            with open(descriptor, "ab", closefd=not self._held) as file:
                place = f"{self._name} {file.tell()} {len(chunk)}".encode()
                file.write(cipher(chunk, self._key, place))
            return IN_FILE + place
        return chunk


def chunk_in(folder: tuple[str, bytes], sent: bytes) -> bytes:
    place = sent.removeprefix(IN_FILE)
    name, start, length = place.decode().split()
    with open(os.path.join(folder[0], os.path.basename(name)), "rb") as file:
        file.seek(int(start))
        return cipher(file.read(int(length)), folder[1], place)


class Chunks:
    """Compressed pickles of lists, so that the driver never holds many items at once."""

    def __init__(self, file: ChunkFile | None = None) -> None:
        self._file = file
        self._pending: list[Any] = []
        self._done: list[bytes] = []

    def add(self, item: Any) -> None:
        self._pending.append(item)
        if len(self._pending) == _ITEMS_PER_CHUNK:
            self.finished()

    def finished(self) -> list[bytes]:
        if self._pending:
            self._pack(self._pending)
            self._pending = []
        return self._done

    def _pack(self, items: list[Any]) -> None:
        pickled = pickle.dumps(items)
        if len(pickled) > _LARGEST_CHUNK and (half := len(items) // 2):
            del pickled
            self._pack(items[:half])
            self._pack(items[half:])
            return
        chunk = zlib.compress(pickled, 1)
        self._done.append(self._file.stored(chunk) if self._file else chunk)


def items_in(chunks: Iterable[bytes]) -> Iterator[Any]:
    for chunk in chunks:
        yield from pickle.loads(zlib.decompress(chunk))


def rejects_in(chunks: Iterable[bytes]) -> Iterator[Reject]:
    """A record of plain values travels as it is, after the names of a UDF's arguments or None."""
    for item in items_in(chunks):
        if len(item) == 4:
            yield item
        else:
            index, signature, message, names, value = item
            record = value if names is None else dict(zip(names, value, strict=True))
            yield index, signature, message, (pickle.dumps(record), None, None)
