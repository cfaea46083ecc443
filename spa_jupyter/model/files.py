"""Writes a file whole or not at all."""

import os
import stat
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from spa_jupyter.model.errors import BadOption

_OWNER_ONLY = 0o600


def bad_path(reason: str) -> BadOption:
    return BadOption(reason, slug="bad-path")


def checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike) or "\0" in str(path):
        raise bad_path(f"Give the path of a file, not {path!r}.")
    return Path(os.path.expanduser(path))


def writable_path(path: object) -> Path:
    target = checked_path(path)
    is_special = os.path.exists(target) and not os.path.isfile(target)
    if "://" in str(path) or is_special or not os.path.isdir(target.parent):
        raise bad_path(f"Cannot write {path}: give a file in a folder that exists on the driver.")
    return target


def make_private(path: Path, *, create: bool) -> None:
    """Take a file away from all but its owner. Another user's stays as that user has set it."""
    if create:
        # Closing an existing file would give up the locks that this process holds on it.
        with suppress(FileExistsError):
            os.close(os.open(path.resolve(), os.O_CREAT | os.O_EXCL | os.O_WRONLY, _OWNER_ONLY))
    with suppress(OSError):
        mode = path.stat().st_mode
        if stat.S_ISREG(mode) and mode & 0o077:
            path.chmod(mode & _OWNER_ONLY)


@contextmanager
def replacing(path: object, *, private: bool = False) -> Iterator[TextIO]:
    """What is written takes the file's place if the block ends well, and is removed if not.

    Only its owner can read a `private` file, from its first byte on.
    """
    target = writable_path(path).resolve()
    partial = target.with_name(f".{uuid.uuid4().hex}.partial")

    def create(name: str, flags: int) -> int:
        return os.open(name, flags, _OWNER_ONLY if private or target.exists() else 0o666)

    try:
        try:
            with open(
                partial, "x", encoding="utf-8", errors="backslashreplace", opener=create
            ) as file:
                if target.exists() and not private:
                    partial.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise bad_path(f"Cannot write {path}: {error.strerror or error}.") from error
