"""Fetches the chunks of rejects that a task has left on disk, to keep them out of its result."""

import atexit
import os
import shutil
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from spa_jupyter.executor.capture.chunks import IN_FILE, chunk_in

_IN_BLOCK = b"block "
"""As `RowKeeper.java` writes it."""


@cache
def reject_folder() -> tuple[str, bytes]:
    """Its path, and the key of its files. A worker that cannot write there sends its chunks."""
    path = tempfile.mkdtemp(prefix="spa-rejects-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return path, os.urandom(32)


def fetched(chunk: bytes) -> bytes:
    if chunk.startswith(IN_FILE):
        return chunk_in(reject_folder(), chunk)
    return _block(chunk.removeprefix(_IN_BLOCK).decode()) if chunk.startswith(_IN_BLOCK) else chunk


def remove_files(chunks: Iterable[bytes]) -> None:
    for name in {each.split()[1].decode() for each in chunks if each.startswith(IN_FILE)}:
        Path(reject_folder()[0], Path(name).name).unlink(missing_ok=True)


def _block(name: str) -> bytes:
    from spa_jupyter.spark.classic.bridge import shared_instance
    from spa_jupyter.spark.classic_names import SparkContext

    return bytes(shared_instance(SparkContext._active_spark_context, "Blocks").taken(name))
