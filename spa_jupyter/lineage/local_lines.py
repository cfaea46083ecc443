"""Reads a split of a local text file as Hadoop does, and several times faster than through it.

It runs on executors, and travels by value.
"""

import codecs
import re
import sys
from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain

from pyspark import RDD, cloudpickle

from spa_jupyter.spark.classic.text_files import TextFiles

cloudpickle.register_pickle_by_value(sys.modules[__name__])

_CHUNK = 1 << 18
# Java replaces an encoded surrogate with one U+FFFD, and Python with one for each byte.
_SURROGATE = rb"\xed[\xa0-\xbf][\x80-\xbf]?"


def lines_with_offsets(files: TextFiles) -> "RDD[tuple[int, str]]":
    """In the same partitions as the files' own RDD."""
    splits = files.splits
    if not splits or not files.are_plain_and_local:
        return files.lines
    following = [*splits[1:], ("", 0)]
    spans = [
        (file, start, end if end > start else sys.maxsize)
        for (file, start), (_, end) in zip(splits, following, strict=True)
    ]
    empty: RDD[None] = files.context.parallelize([], len(spans))
    return empty.mapPartitionsWithIndex(lambda number, _: _lines_of_split(*spans[number]))


def _lines_of_split(path: str, start: int, end: int) -> Iterator[tuple[int, str]]:
    """The lines that begin after `start` and not after `end`, each after its byte offset."""
    return chain.from_iterable(_chunks(path, start, end))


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
