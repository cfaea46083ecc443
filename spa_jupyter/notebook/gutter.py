"""Keeps the breakpoints that were set in a panel with their lines, as cells are edited and run."""

import sys
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.failures.hits import request_for
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.options import GutterBreakpoint
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.definitions import definitions_from, source_of
from spa_jupyter.stepping.breakpoints import resolve

_LEAST_LIKENESS = 0.5


class GutterFollower:
    """Each text of a cell is a file of its own, so a breakpoint must move to the next one."""

    def __init__(self) -> None:
        self._files: dict[str, set[str]] = {}
        """By a cell's id, those of all its texts."""

    def note(self, cell: str, file: str) -> None:
        self._files.setdefault(cell, set()).add(file)

    def follow(self, cell: str, file: str, source: str) -> Iterator[GutterBreakpoint]:
        """Call it before `source` runs as `file`. Yields those whose lines are gone."""
        for point in DEBUGGER.gutter:
            if point.file == file or not point.label.startswith("cell "):
                continue
            is_own = point.file in self._files.get(cell, ())
            if not ((is_own and _compiles(source)) or _defines_again(point, file, source)):
                continue
            DEBUGGER.clear_breakpoint(point.file, point.line)
            if line := _line_now(source_of(point.file), point.line, source):
                former = (*point.former, (point.file, point.line))
                DEBUGGER.put_breakpoint(replace(point, file=file, line=line, former=former))
            else:
                yield point

    def settle(self, file: str) -> Iterator[GutterBreakpoint]:
        """Call it once the file has run, and so has a number. Yields those that cannot be hit."""
        for point in (each for each in DEBUGGER.gutter if each.file == file):
            try:
                resolve([request_for(point)], vars(sys.modules["__main__"]), file)
                DEBUGGER.put_breakpoint(replace(point, label=label_of(file)))
            except BadOption:
                DEBUGGER.clear_breakpoint(file, point.line)
                yield point


def _compiles(source: str) -> bool:
    return bool(definitions_from("<cell>", f"{source}\nlambda: 0"))


def _defines_again(point: GutterBreakpoint, file: str, source: str) -> bool:
    names = {each.code.co_qualname for each in definitions_from(file, source)}
    return any(
        each.node.lineno <= point.line <= (each.node.end_lineno or 0)
        for each in definitions_from(point.file, source_of(point.file))
        if each.code.co_qualname in names and each.code.co_name != "<lambda>"
    )


def _line_now(before: str, line: int, after: str) -> int | None:
    """The same line or, if that was changed, the one in its stead that is most like it."""
    old, new = ([each.strip() for each in text.split("\n")] for text in (before, after))
    at = line - 1
    for kind, start, end, first, last in SequenceMatcher(None, old, new, False).get_opcodes():
        if not start <= at < end:
            continue
        if kind == "equal":
            return first + at - start + 1
        likeness = {n: SequenceMatcher(None, old[at], new[n]).ratio() for n in range(first, last)}
        best = max(likeness, key=likeness.__getitem__, default=None)
        if best is not None and likeness[best] >= _LEAST_LIKENESS:
            return best + 1
    return None
