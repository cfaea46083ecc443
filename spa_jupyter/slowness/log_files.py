"""Reads the lines of an event log: plain or compressed, one file or a folder of rolled ones."""

import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

import zstandard

from spa_jupyter.model.errors import BadOption

# The plan of a very large query. What is longer is passed over.
_LONGEST_LINE = 32 * 2**20
_ROLLED = re.compile(r"events_(\d+)_.*|eventlog-(\d[\d-]+).*|eventlog")
_ZSTD, _GZIP = b"\x28\xb5\x2f\xfd", b"\x1f\x8b"
_ZIP = b"PK\x03\x04"
_REMOTE = re.compile(r"\w{2,}:/")
_JVM_ONLY = {b"LZ4Block": "lz4", b"\x82SNAPPY": "snappy", b"ZV": "lzf"}


class Cut(Exception):
    """The compressed stream ends early, or is damaged."""


def parts_of(log: Path) -> list[Path]:
    """In order. Spark numbers its parts; Databricks dates all but the last."""
    try:
        paths = list(log.iterdir())
    except NotADirectoryError:
        return [log]
    except (FileNotFoundError, ValueError):
        hint = " Spa reads local paths: copy the log here first." * bool(_REMOTE.match(str(log)))
        raise BadOption(f"There is no event log at {log}.{hint}", slug="bad-event-log") from None
    except OSError as error:
        raise _unreadable(log, error) from None
    parts = {}
    for path in paths:
        if name := _ROLLED.fullmatch(path.name):
            number = re.sub(r"\D", "", name[1] or name[2] or "")
            parts[path] = int(number) if number else float("inf")
    if not parts:
        raise BadOption(
            f"{log} is a folder, but no rolling event log: it has no events_N_… files. "
            f"If it holds several logs, name each, oldest first.",
            slug="bad-event-log",
        )
    # A compacted part stands for all up to its own number.
    compacted = [number for path, number in parts.items() if path.suffix == ".compact"]
    first = max(compacted, default=-1)
    kept = (p for p, n in parts.items() if n > first or (n == first and p.suffix == ".compact"))
    return sorted(kept, key=parts.__getitem__)


def missing_parts(parts: list[Path]) -> int:
    """How many of Spark's numbered parts lack between the first and the last."""
    numbers = {int(name[1]) for part in parts if (name := _ROLLED.fullmatch(part.name)) and name[1]}
    return max(numbers) - min(numbers) + 1 - len(numbers) if numbers else 0


def lines_of(part: Path) -> Iterator[bytes]:
    """Raises `Cut` after the last line that can be read."""
    try:
        file = part.open("rb")
    except OSError as error:
        raise _unreadable(part, error) from None
    with file:
        stream = _decompressed(file, part)
        try:
            while line := stream.readline(_LONGEST_LINE):
                is_too_long = len(line) == _LONGEST_LINE
                yield line[:200] if is_too_long else line
                while is_too_long and line and not line.endswith(b"\n"):
                    line = stream.readline(_LONGEST_LINE)
        except (EOFError, zlib.error, gzip.BadGzipFile, zstandard.ZstdError) as error:
            raise Cut from error
        # A zstd block is read whole or not at all, and one that is cut raises nothing.
        if stream is not file and not stream.tell():
            raise Cut


def _unreadable(path: Path, error: OSError) -> BadOption:
    return BadOption(f"{path} cannot be read: {error.strerror}.", slug="bad-event-log")


def _decompressed(file: io.BufferedReader, part: Path) -> IO[bytes] | gzip.GzipFile:
    head = file.peek(8)
    if head.startswith(_ZSTD):
        raw: Any = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        return io.BufferedReader(raw)
    if head.startswith(_GZIP):
        return gzip.GzipFile(fileobj=file)
    if head.startswith(_ZIP):
        raise BadOption(
            f"{part} is a zip archive. Unzip it, and name the event log inside.",
            slug="bad-event-log",
        )
    if codec := next((name for magic, name in _JVM_ONLY.items() if head.startswith(magic)), None):
        raise BadOption(
            f"{part} is compressed with {codec}, and Spa reads plain, zstd and gzip logs. "
            f"Set spark.eventLog.compression.codec to zstd.",
            slug="bad-event-log",
        )
    return file
