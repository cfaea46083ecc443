"""Finds the line of a text, CSV or JSON file that a DataFrame's row was read from."""

import re
from collections import Counter, defaultdict
from typing import NamedTuple

from spa_jupyter.executor.by_value import lineage
from spa_jupyter.lineage.local_lines import lines_with_offsets
from spa_jupyter.spark.classic.text_files import ends_lines, text_in_blocks
from spa_jupyter.spark.operators import Files, Operator
from spa_jupyter.spark.session import is_connect

_TRIMMED = "".join(map(chr, range(33)))
_WIDE = re.compile("(?i)UTF-?(16|32)")


class Block(NamedTuple):
    """A stretch of a source that one task reads."""

    file: str | None
    start: int
    length: int
    first: int
    """The number that its first row was given."""
    rows: int


Place = tuple[Block, int]


def lines_of(
    operator: Operator, blocks: list[Block], places: list[Place]
) -> dict[Place, tuple[int, int | None]]:
    """The line and offset of each row, wherever lines and rows are seen to agree in number."""
    files = operator.files
    if not files or files.format not in ("text", "csv", "json") or is_connect(operator.frame):
        return {}
    if _is_on(files, "multiline") or _is_on(files, "wholetext"):
        return {}
    separator = files.options.get("linesep")
    encoding = files.options.get("encoding") or files.options.get("charset") or ""
    # Split as UTF-8, a wider encoding has two line ends in each CRLF.
    if not ends_lines(separator) or (not separator and _WIDE.match(encoding)):
        return {}
    by_file = defaultdict(list)
    for block in blocks:
        by_file[block.file].append(block)
    traced = sorted({block.file or "" for block, _ in places})
    split = [block.length for file in traced if by_file[file][1:] for block in by_file[file]]
    size = max(split or [by_file[file][0].length for file in traced])
    context = operator.frame.sparkSession.sparkContext
    text = text_in_blocks(context, traced, size, separator)

    # Hadoop adds a short last block to the split before it.
    starts = defaultdict(list)
    for number, (file, start) in enumerate(text.splits):
        starts[file].append((start, number))
    homes, rows_in = {}, Counter[int]()
    for block in (block for file in traced for block in by_file[file]):
        number = max(each for each in starts[block.file or ""] if each[0] <= block.start)[1]
        homes[block] = number, rows_in[number]
        rows_in[number] += block.rows
    wanted = defaultdict(set)
    for block, index in places:
        wanted[homes[block][0]].add(homes[block][1] + index)

    is_row, scan = _row_test(files), lineage.lines_of_rows
    has_header = files.format == "csv" and _is_on(files, "header")
    skipped = [int(has_header and start == 0) for _, start in text.splits]
    scanned = (
        lines_with_offsets(text)
        .mapPartitionsWithIndex(lambda n, part: [scan(wanted[n], is_row, skipped[n], part)])
        .collect()
    )
    before, lines = [], Counter[str]()
    for (file, _), (count, _, _) in zip(text.splits, scanned, strict=True):
        before.append(lines[file])
        lines[file] += count
    found: dict[Place, tuple[int, int | None]] = {}
    for block, index in places:
        number, earlier = homes[block]
        _, rows, located = scanned[number]
        if rows == rows_in[number]:
            line, offset = located[earlier + index]
            found[block, index] = before[number] + line + 1, offset
    return found


def _is_on(files: Files, option: str) -> bool:
    return files.options.get(option, "").lower() == "true"


def _row_test(files: Files) -> lineage.Test:
    comment = files.options.get("comment") if files.format == "csv" else None
    if files.format == "text":
        return lambda line: True
    return lambda line: line.strip(_TRIMMED) and not (comment and line.startswith(comment))
