"""Writes a file whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from spa_jupyter.model.errors import BadOption


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise BadOption(f"Give the path of a file, not {path!r}.")
    return Path(os.path.expanduser(path))


def writable_path(path: object) -> Path:
    target = checked_path(path)
    is_special = os.path.exists(target) and not os.path.isfile(target)
    if "://" in str(path) or is_special or not os.path.isdir(target.parent):
        raise BadOption(f"Cannot write {path}: give a file in a folder that exists on the driver.")
    return target


@contextmanager
def replacing(path: object) -> Iterator[TextIO]:
    """What is written takes the file's place if the block ends well, and is removed if not."""
    target = writable_path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        try:
            with partial.open("x", encoding="utf-8", errors="backslashreplace") as file:
                if target.exists():
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise BadOption(f"Cannot write {path}: {error.strerror or error}.") from error
