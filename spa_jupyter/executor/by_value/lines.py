"""Reads one split of a text file, and picks lines from it."""

import codecs
import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from itertools import accumulate, chain
from typing import Any

Lines = Iterable[tuple[int | None, Any]]
"""Each after its byte offset. Other records have none."""
Picked = tuple[int, list[tuple[int, int | None, Any]]]
"""How many lines were read, and the index, offset and text of those that were picked."""

_CHUNK = 1 << 18
# Java replaces an encoded surrogate with one U+FFFD, and Python with one for each byte.
_SURROGATE = rb"\xed[\xa0-\xbf][\x80-\xbf]?"


def read_local_split(path: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """The lines that begin after `start` and not after `end`: as Hadoop's, and much sooner."""
    return chain.from_iterable(_chunks(path, start, end))


def passing(test: Callable[[object], object], limit: int, lines: Lines) -> Picked:
    """It reads no further than the last of them."""
    index, picked = -1, []
    for index, (offset, line) in enumerate(lines):
        if test(line):
            picked.append((index, offset, line))
            if len(picked) == limit:
                break
    return index + 1, picked


def at_indices(indices: Container[int], lines: Lines) -> Picked:
    index, picked = -1, []
    for index, (offset, line) in enumerate(lines):
        if index in indices:
            picked.append((index, offset, line))
    return index + 1, picked


def at_rows(
    wanted: Container[int], rows: range, is_row: Callable[[str], object], lines: Lines
) -> Picked:
    """With each one's row for its text. None are picked unless the split has just these `rows`.

    A header is row -1.
    """
    index, row, picked = -1, rows.start, []
    for index, (offset, line) in enumerate(lines):
        if is_row(line):
            if row in wanted:
                picked.append((index, offset, row))
            row += 1
    return index + 1, picked if row == rows.stop else []


def _chunks(path: str, start: int, end: int) -> Iterator[Iterator[tuple[int, str]]]:
    with open(path, "rb") as file:
        position = file.seek(start)
        while position <= end and (data := file.read(_CHUNK) + file.readline()):
            offsets = list(accumulate(map(len, data.splitlines(True)), initial=position))
            lines = _decoded(data if position else data.removeprefix(codecs.BOM_UTF8))
            first, last = int(position == start > 0), bisect_right(offsets, end)
            yield zip(offsets[first:last], lines[first:last], strict=False)
            position += len(data)


def _decoded(data: bytes) -> list[str]:
    try:
        return list(map(bytes.decode, data.splitlines()))
    except UnicodeDecodeError:
        data = re.sub(_SURROGATE, "\ufffd".encode(), data)
        return [line.decode(errors="replace") for line in data.splitlines()]
