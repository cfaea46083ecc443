"""A unified diff as lines to draw."""

from typing import NamedTuple

from spa_jupyter.model.fixing import Change
from spa_jupyter.views.phrases import clip

_KINDS = {"+": "added", "-": "removed", "@": "gap"}
_LONGEST_LINE = 500


class DiffLine(NamedTuple):
    kind: str
    text: str
    """With its sign, so that colour is not all that tells lines apart."""


def diff_lines(change: Change) -> list[DiffLine]:
    """Without the header, as a change is shown under its name."""
    lines = change.diff.split("\n")
    if lines[0].startswith("--- "):
        del lines[:2]
    if len(lines) > 1 and lines[0].startswith("@@"):
        del lines[0]
    return [DiffLine(_KINDS.get(line[:1], "same"), clip(line, _LONGEST_LINE)) for line in lines]
