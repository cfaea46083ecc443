"""Puts a panel's edit into the text of the cell that defines the function.

The cell may have changed since it ran, so the function is looked for in its present text.
"""

import ast
import re
from collections.abc import Sequence
from dataclasses import dataclass

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Place
from spa_jupyter.patching.definitions import definitions_from
from spa_jupyter.patching.texts import Written, read_replacement, spliced

_MAGIC = re.compile(r"(\s*)(?:[\w, ]+=\s*)?[%!?]|(\s*).*\?\s*$")
_HIDDEN = "pass #<spa>"


@dataclass(frozen=True)
class Cell:
    id: str
    source: str
    count: int | None
    """Its execution count."""


@dataclass(frozen=True)
class EditHistory:
    place: Place
    versions: tuple[str, ...]
    """The function as it first was, and then the text of each edit."""
    written: int = 0
    """The version that was last written to the cell."""

    @property
    def cell_count(self) -> int | None:
        """None if the function is in a file."""
        label = re.match(r"cell (\d+)(?: \(|$)", self.place.label)
        return int(label[1]) if label else None


def written_back(history: EditHistory, cells: Sequence[Cell]) -> Cell:
    """The one cell that holds the function, with every edit made to it."""
    name = history.place.function.rpartition(".")[2]
    # The user may have undone an earlier writing.
    for version in range(history.written, -1, -1):
        holding = [(c, found) for c in cells if (found := _find(_hidden(c), history, version))]
        holding = [each for each in holding if each[0].count == history.cell_count] or holding
        if len(holding) > 1:
            raise Refused(
                f"Several cells hold the same {name}. Copy the code into the right one.",
                slug="cell-not-found",
            )
        if not holding:
            continue
        cell, written = holding[0]
        source = written.source
        for later in range(version + 1, len(history.versions)):
            if (found := _find(source, history, later - 1)) is None:
                raise _not_found(name)
            source = spliced(found, read_replacement(history.versions[later], name))
        source = source.replace(_HIDDEN, "")
        ending = "\n" if cell.source.endswith("\n") else ""
        return Cell(cell.id, source.removesuffix("\n") + ending, cell.count)
    raise _not_found(name)


def _not_found(name: str) -> Refused:
    return Refused(
        f"No cell holds {name} as it ran: the cell was changed or removed. "
        "Copy the code, and paste it in yourself.",
        slug="cell-not-found",
    )


def _find(source: str, history: EditHistory, version: int) -> Written | None:
    """Of functions that are alike, the one nearest to the frame."""
    place = history.place
    name = place.function.rpartition(".")[2]
    wanted = ast.dump(read_replacement(history.versions[version], name).function)
    alike = [each for each in definitions_from("<cell>", source) if ast.dump(each.node) == wanted]
    column = place.span.column if place.span else 0

    def distance(node: ast.stmt | ast.Lambda) -> tuple[int, bool, int]:
        lines = max(node.lineno - place.line, place.line - (node.end_lineno or 0), 0)
        return lines, node.col_offset > column, abs(column - node.col_offset)

    nearest = min(alike, key=lambda each: distance(each.node), default=None)
    return Written(nearest, source) if nearest else None


def _hidden(cell: Cell) -> str:
    """The cell as Python. Only the parser can tell a magic from a line of a string."""
    lines = cell.source.split("\n")
    while True:
        try:
            ast.parse("\n".join(lines))
        except SyntaxError as error:
            at = min(error.lineno or 1, len(lines)) - 1
            if _HIDDEN not in lines[at] and (magic := _MAGIC.match(lines[at])):
                margin = magic[1] or magic[2] or ""
                lines[at] = margin + _HIDDEN + lines[at].removeprefix(margin)
                continue
        except ValueError:
            pass
        return "\n".join(lines)
