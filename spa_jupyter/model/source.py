"""Finds the source of a frame on the driver. Workers cannot: a notebook's cells are not on disk."""

import ast
import linecache
import os
from functools import lru_cache

from spa_jupyter.model.cell_numbers import cell_numbers
from spa_jupyter.model.failures import Place, Span
from spa_jupyter.model.masking import Masker

Positions = tuple[int | None, int | None, int | None, int | None]
"""Line, end line, column and end column, from `co_positions`. Columns are UTF-8 byte offsets."""

_LINES_AROUND = 5
_LONGEST_FUNCTION = 200


def label_of(file: str) -> str:
    """A file as people name it: "cell 4" or "pricing.py"."""
    if (count := cell_numbers().get(file)) is not None:
        return f"cell {count}"
    return os.path.basename(file) or file


def where(file: str, line: int) -> str:
    """Such as "cell 4 line 7"."""
    return f"{label_of(file)} line {line}"


def place_of(
    function: str, file: str, first_line: int, positions: Positions, library: bool, masker: Masker
) -> Place:
    line, end_line, column, end_column = positions
    line = line or first_line
    linecache.checkcache(file)
    lines = linecache.getlines(file)
    if not 0 < line <= len(lines):
        return Place(function, file, label_of(file), line, library=library)
    span = None
    if end_line and end_line <= len(lines) and column is not None and end_column is not None:
        start = _characters(lines[line - 1], column)
        span = Span(line, start, end_line, _characters(lines[end_line - 1], end_column))
    first, last = _extent("".join(lines), function, first_line, line)
    source = masker.source("".join(lines[first - 1 : max(last, end_line or line)]))
    return Place(function, file, label_of(file), line, span, source.rstrip("\n"), first, library)


def top_line(node: ast.stmt | ast.Lambda) -> int:
    return min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))


def _characters(line: str, byte_offset: int) -> int:
    return len(line.encode(errors="replace")[:byte_offset].decode(errors="ignore"))


def _extent(text: str, function: str, first_line: int, line: int) -> tuple[int, int]:
    """The lines of the `def` that runs, or of the statement that holds a lambda."""
    holding = [
        (first, last, name) for first, last, name in _statements(text) if first <= line <= last
    ]
    defined = [(first, last) for first, last, name in holding if name == function]
    enclosing = [(first, last) for first, last, _ in holding if first <= first_line]
    if defined or enclosing:
        first, last = max(defined or enclosing, key=lambda extent: (extent[0], -extent[1]))
        if last - first <= _LONGEST_FUNCTION:
            return first, last
    return max(1, line - _LINES_AROUND), line + _LINES_AROUND


@lru_cache(maxsize=32)
def _statements(text: str) -> list[tuple[int, int, str | None]]:
    try:
        tree = ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return []
    return [
        (top_line(node), node.end_lineno or node.lineno, getattr(node, "name", None))
        for node in ast.walk(tree)
        if isinstance(node, ast.stmt)
    ]
