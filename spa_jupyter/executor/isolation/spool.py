"""Bytes that wait on disk, encrypted with a key that never leaves this process's memory.

It does so always, and so need not learn whether `spark.io.encryption.enabled` is set.
"""

import mmap
import os
import tempfile

from ..capture.sealing import cipher

# A read decrypts whole blocks, and a search reads records in any order.
_BLOCK = 4096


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

    def __len__(self) -> int:
        return self._blocks * _BLOCK + len(self._tail)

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
