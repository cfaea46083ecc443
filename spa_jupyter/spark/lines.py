"""Finds the line of a text file that a record or a row was read from.

Spark reads a file in splits, and numbers no lines. So each split is read again, to count its lines
and pick the wanted ones, and `_numbered` adds the counts up.

    line_of_record   for an RDD's record
    search           for all of an RDD's records that a function picks
    lines_of_rows    for a DataFrame's rows, known by their places in the blocks that Spark read
    lines_of_texts   for a reader's records, known by their text. This works on Spark Connect too

Bytes are decoded as the user told Spark to, and `textFile` reads only UTF-8.
"""

import codecs
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from spa_jupyter.executor.by_value.lines import Lines, Picked, at_indices, at_rows, passing
from spa_jupyter.executor.by_value.records import lines_at, lines_in_batches
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.classic.text_files import TextFiles, ends_lines, text_in_blocks
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.files import as_pattern
from spa_jupyter.spark.session import is_connect

_TRIMMED = "".join(map(chr, range(33)))
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_PLACES = "record long, line long"
_LISTING_OPTIONS = ("recursivefilelookup", "pathglobfilter")

Pick = Callable[[int, Lines], Picked]
"""Given a split's number and its lines. It runs on executors."""


@dataclass(frozen=True)
class ReaderOptions:
    """What a DataFrame's reader was told. The options' names are in lower case."""

    format: str
    options: Mapping[str, str]

    @property
    def encoding(self) -> str:
        return self.options.get("encoding") or self.options.get("charset") or "UTF-8"

    @property
    def has_wide_line_ends(self) -> bool:
        """Hadoop looks for single bytes."""
        return len(self.decode(b"\n\n\n\n")) != 4

    @property
    def has_header(self) -> bool:
        return self.format == "csv" and self._is_on("header")

    @property
    def has_lines(self) -> bool:
        """Whether its records begin on lines that Spark's text reader can tell apart."""
        is_text = self.format in ("text", "csv", "json") and not self._is_on("wholetext")
        return is_text and ends_lines(self.options.get("linesep")) and not self.has_wide_line_ends

    @property
    def rows_are_lines(self) -> bool:
        separator = self.options.get("linesep")
        return (
            self.format in ("text", "csv", "json")
            and not (self._is_on("multiline") or self._is_on("wholetext"))
            and ends_lines(separator)
            and (bool(separator) or not self.has_wide_line_ends)
        )

    def decode(self, data: bytes) -> str:
        try:
            name = codecs.lookup(self.encoding).name
        except LookupError:  # only Java knows that name
            name = "utf-8"
        if name in ("utf-16", "utf-32") and not data.startswith(_BYTE_ORDER_MARKS):
            name += "-be"  # as in Java. Python would take the machine's order
        return data.decode(name, "ignore")

    def _is_on(self, option: str) -> bool:
        return self.options.get(option, "").lower() == "true"


class Line(NamedTuple):
    number: int
    """From 1, as in an editor."""
    offset: int | None = None
    """In bytes."""


class Block(NamedTuple):
    """A stretch of a source that one task of a DataFrame reads."""

    file: str | None
    start: int
    length: int
    first: int
    """The number that its first row was given."""
    rows: int


class Match(NamedTuple):
    split: int
    index_in_split: int
    position: int
    """In its file, from 0."""
    offset: int | None
    value: Any


def search(
    records: "RDD[Any]",
    pick: Pick,
    splits: range,
    files: TextFiles | None,
    *,
    in_waves: bool = False,
) -> Iterator[Match]:
    """`splits` begin at a file's start. With no `files`, all the records count as one file.

    With `in_waves` it reads a few splits at a time, and no more than the caller goes on to take.
    """
    context = records.context
    picked = records.mapPartitionsWithIndex(lambda n, part: [pick(n, part)])
    wave = max(4 * context.defaultParallelism, 16) if in_waves else max(len(splits), 1)
    waves = (list(splits[start : start + wave]) for start in range(0, len(splits), wave))
    return _numbered(
        (split, files is not None and files.splits[split][1] == 0, result)
        for some in waves
        for split, result in zip(some, context.runJob(picked, lambda part: part, some), strict=True)
    )


def _numbered(splits: Iterable[tuple[int, bool, Picked]]) -> Iterator[Match]:
    """Each split has its number, whether it starts a file, and what was picked in it."""
    before = 0
    for split, starts_file, (count, picked) in splits:
        before = 0 if starts_file else before
        for index, offset, value in picked:
            yield Match(split, index, before + index, offset, value)
        before += count


def input_record(files: TextFiles, match: Match, source: str) -> InputRecord:
    file, start = files.splits[match.split]
    line = match.position + 1 if files.records_are_lines else None
    # In a later split of a bzip2 file, Hadoop counts from a compressed position.
    offset = None if start and file.endswith(".bz2") else match.offset
    return InputRecord(match.value, source or file, match.position, file, line, offset)


def line_of_record(
    files: TextFiles, split: int, record: object, index: int | None
) -> InputRecord | None:
    """The line at `index` of the split or, with no index, the only one equal to `record`."""
    text = record.decode(errors="replace") if isinstance(record, bytes) else record
    if not isinstance(text, str):
        return None

    def pick(number: int, lines: Lines) -> Picked:
        if number != split:
            return at_indices((), lines)
        if index is None:
            return passing(lambda line: line == text, 2, lines)
        return at_indices({index}, lines)

    first = max(n for n, (_, start) in enumerate(files.splits[: split + 1]) if start == 0)
    matches = list(search(files.lines, pick, range(first, split + 1), files))
    if [match.value for match in matches] != [text]:
        return None
    return input_record(files, matches[0]._replace(value=record), files.path)


def lines_of_rows(
    session: SparkSession,
    reader: ReaderOptions,
    blocks: Sequence[Block],
    rows: Sequence[tuple[Block, int]],
) -> list[Line | None]:
    """For each row, given by its index in one of the `blocks`, which are all and in order.

    None wherever lines and rows are not seen to agree in number.
    """
    lines: list[Line | None] = [None] * len(rows)
    if rows and reader.rows_are_lines and not is_connect(session):
        lines = _lines_in_splits(session, reader, blocks, rows)
    unplaced = {block.file for (block, _), line in zip(rows, lines, strict=True) if line is None}
    for file in filter(None, unplaced if reader.has_lines else ()):
        sizes = [each.rows for each in blocks if each.file == file]
        starts = dict(
            zip((e for e in blocks if e.file == file), accumulate([0, *sizes]), strict=False)
        )
        places = {at: starts[b] + index for at, (b, index) in enumerate(rows) if b.file == file}
        found = _lines_of_records(session, reader, file, set(places.values()))
        for at, place in places.items() if found[-1] == sum(sizes) else ():
            lines[at] = Line(found[place])
    return lines


def _lines_of_records(
    session: SparkSession, reader: ReaderOptions, file: str, wanted: set[int]
) -> dict[int, int]:
    """By one task that reads the whole file in order. At -1 is the number of its records."""
    text, options = F.col("value"), dict(reader.options)
    if reader.encoding.upper() not in ("UTF-8", "UTF8"):
        text = F.decode(text.cast("binary"), reader.encoding)
    place = [F.col("_metadata.file_block_start"), F.monotonically_increasing_id()]
    lines = (
        session.read.load(as_pattern(file), "text")
        # This also replaces bytes that are no UTF-8, as the reader does.
        .select(
            F.regexp_replace(text, "^\ufeff?", "").alias("text"), F.array(*place).alias("place")
        )
        .repartition(1)
        .sortWithinPartitions("place")
    )
    if is_connect(session):
        in_batches = partial(lines_in_batches, reader.format, options, wanted)
        return {row[0]: row[1] for row in lines.mapInArrow(in_batches, _PLACES).collect()}
    texts = lines.rdd.map(itemgetter(0))
    return dict(texts.mapPartitions(partial(lines_at, reader.format, options, wanted)).collect())


def _lines_in_splits(
    session: SparkSession,
    reader: ReaderOptions,
    blocks: Sequence[Block],
    rows: Sequence[tuple[Block, int]],
) -> list[Line | None]:
    """Quicker, and with offsets, where each row is one line."""
    by_file: dict[str, list[Block]] = {block.file or "": [] for block, _ in rows}
    for block in blocks:
        by_file.get(block.file or "", []).append(block)
    of_split_files = [block for each in by_file.values() if each[1:] for block in each]
    size = max(block.length for block in of_split_files or [each[0] for each in by_file.values()])
    separator = reader.options.get("linesep")
    files = text_in_blocks(session.sparkContext, sorted(by_file), size, separator)

    # Hadoop adds a short last block to the split before it.
    starts = defaultdict(list)
    for split, (file, start) in enumerate(files.splits):
        starts[file].append((start, split))
    homes, rows_in = {}, Counter[int]()
    for file, each in by_file.items():
        for block in each:
            _, split = max(pair for pair in starts[file] if pair[0] <= block.start)
            homes[block] = split, rows_in[split]
            rows_in[split] += block.rows
    places = [(homes[block][0], homes[block][1] + index) for block, index in rows]
    wanted = defaultdict(set)
    for split, row in places:
        wanted[split].add(row)
    headers = [int(reader.has_header and start == 0) for _, start in files.splits]
    is_row = _row_test(reader)

    def pick(split: int, lines: Lines) -> Picked:
        return at_rows(wanted[split], range(-headers[split], rows_in[split]), is_row, lines)

    matches = search(files.lines, pick, range(len(files.splits)), files)
    found = {(each.split, each.value): Line(each.position + 1, each.offset) for each in matches}
    return [found.get(place) for place in places]


def _row_test(reader: ReaderOptions) -> Callable[[str], object]:
    comment = reader.options.get("comment") if reader.format == "csv" else None
    if reader.format == "text":
        return lambda line: True
    return lambda line: line.strip(_TRIMMED) and not (comment and line.startswith(comment))


def lines_of_texts(
    session: SparkSession,
    reader: ReaderOptions,
    paths: list[str],
    records: Sequence[tuple[str, str]],
    most: int,
) -> list[Line | None]:
    """For each record's `_metadata.file_path` and text, the line that it begins on.

    Equal records get successive lines, up to `most` in a block. Only their files are read.
    """
    keys = [
        (file, re.split("[\r\n]", text.lstrip("\ufeff\r\n"))[0].strip(" \t"))
        for file, text in records
    ]
    if not keys:
        return []
    is_wanted = F.col("text").isin(*{text for _, text in keys})
    picked = F.sort_array(F.collect_list(F.when(is_wanted, F.struct("id", "text"))))
    grouped = _decoded_lines(session, reader, paths, {file for file, _ in keys}).groupBy(
        "file", "block"
    )
    counted = grouped.agg(F.min("id"), F.count("id"), F.slice(picked, 1, most))
    blocks = sorted(counted.collect(), key=lambda block: block[:2])
    lines = defaultdict(list)
    for match in _numbered(
        (number, start == 0, (count, [(id - first, None, text) for id, text in found]))
        for number, (_, start, first, count, found) in enumerate(blocks)
    ):
        if match.position or not reader.has_header:
            lines[blocks[match.split].file, match.value].append(Line(match.position + 1))
    return [lines[key].pop(0) if lines[key] else None for key in keys]


def _decoded_lines(
    session: SparkSession, reader: ReaderOptions, paths: list[str], files: set[str]
) -> DataFrame:
    """Each line as the reader decodes it, with an id that counts up within a block of its file."""
    options = {name: reader.options[name] for name in _LISTING_OPTIONS if name in reader.options}
    file, text = F.col("_metadata.file_path"), F.col("value")
    if reader.encoding.upper() not in ("UTF-8", "UTF8"):
        text = F.decode(text.cast("binary"), reader.encoding)
    numbered = [F.monotonically_increasing_id().alias("id"), text.alias("text")]
    if reader.has_wide_line_ends:
        options["wholetext"] = "true"
        numbered = [F.posexplode(F.split(text, r"\r\n?|\n")).alias("id", "text")]
    return (
        session.read.load(paths, "text", **options)
        .filter(file.isin(*files))
        .select(file.alias("file"), F.col("_metadata.file_block_start").alias("block"), *numbered)
        # Unlike a trim, this also replaces bytes that are no UTF-8, as the reader does.
        .withColumn("text", F.regexp_replace("text", r"^[\ufeff \t\r]*|[ \t\r]+$", ""))
    )
