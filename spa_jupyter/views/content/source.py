"""Frames, and their source as coloured tokens with the failing sub-expression marked."""

import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import groupby
from typing import NamedTuple

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from spa_jupyter.model.failures import Place
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.content.values import ValueView, named
from spa_jupyter.views.content.view import View
from spa_jupyter.views.phrases import one_line, printable

# Named as JupyterLab names its editor colours. The first match wins.
_KINDS = (
    (Token.Comment, "comment"),
    (Token.Keyword, "keyword"),
    (Token.Operator.Word, "keyword"),
    (Token.Operator, "operator"),
    (Token.Literal.String, "string"),
    (Token.Literal.Number, "number"),
    (Token.Name.Builtin, "builtin"),
    (Token.Name.Function, "def"),
    (Token.Name.Class, "def"),
    (Token.Name.Decorator, "meta"),
)
_LONGEST_LINE = 2000
_MOST_COLOURED = 100_000
"""Characters. The lexer takes seconds for each megabyte, and a file can hold any source."""


class Piece(NamedTuple):
    text: str
    kind: str
    marked: bool


@dataclass(frozen=True)
class Line(View):
    number: int
    current: bool
    pieces: tuple[Piece, ...]


class PlaceView(View):
    def __init__(self, place: Place) -> None:
        self._place = place
        self.function = one_line(place.function, 120)
        self.where = one_line(place.where, 120)
        self.file = printable(place.file)
        self.library = place.library

    def excerpt(self, around: int, width: int) -> tuple[Line, ...]:
        """Each line is cut to `width` characters around its mark."""
        line = self._place.line
        return _lines(self._place, range(line - around, line + around + 1), width)

    def marked_lines(self, most: int = sys.maxsize, width: int = _LONGEST_LINE) -> tuple[Line, ...]:
        """Only the current line, and those that its sub-expression runs on to."""
        place = self._place
        last = place.span.end_line if place.span else place.line
        return _lines(place, range(place.line, min(last + 1, place.line + most)), width)


class FrameView(PlaceView):
    def __init__(
        self, place: Place, values: Mapping[str, Preview | Value], varying: Iterable[str] = ()
    ) -> None:
        super().__init__(place)
        self._values = values
        self.varying = sorted(map(printable, varying))
        """The locals that differ between a group's members, or that a step changed."""

    @cached_property
    def lines(self) -> tuple[Line, ...]:
        return listing(self._place)

    @property
    def locals(self) -> list[ValueView]:
        return named(self._values)


@lru_cache(maxsize=64)
def listing(place: Place) -> tuple[Line, ...]:
    """All of the place's source."""
    return _lines(place, range(sys.maxsize), _LONGEST_LINE)


def _lines(place: Place, wanted: range, width: int) -> tuple[Line, ...]:
    if not place.source:
        return ()
    kinds = _kind_per_character(place.source) if len(place.source) <= _MOST_COLOURED else None
    texts = place.source.split("\n")
    skipped, stop = (max(0, each - place.source_line) for each in (wanted.start, wanted.stop))
    lines, end = [], sum(map(len, texts[:skipped])) + skipped
    for number, text in enumerate(texts[skipped:stop], place.source_line + skipped):
        start, end = end, end + len(text) + 1
        marked = _marked_columns(place, number, text)
        first = max(0, marked.start - width // 4) if marked.stop > width else 0
        columns = range(first, min(len(text), first + width))
        characters = [
            (text[at], kinds[start + at] if kinds else "", at in marked) for at in columns
        ]
        pieces = [
            Piece(printable("".join(character for character, _, _ in run)), kind, is_marked)
            for (kind, is_marked), run in groupby(characters, lambda character: character[1:])
        ]
        cut = [Piece("…", "comment", False)]
        pieces = (cut if first else []) + pieces + (cut if columns.stop < len(text) else [])
        lines.append(Line(number, number == place.line, tuple(pieces)))
    return tuple(lines)


@lru_cache(maxsize=32)
def _kind_per_character(source: str) -> list[str]:
    kinds = [""] * len(source)
    # `get_tokens` would strip and normalise the text, and so move the columns.
    for start, token, text in PythonLexer().get_tokens_unprocessed(source + "\n"):
        lineage = token.split()
        kind = next((name for parent, name in _KINDS if parent in lineage), "")
        kinds[start : start + len(text)] = [kind] * len(text)
    return kinds


def _marked_columns(place: Place, number: int, text: str) -> range:
    span = place.span
    if span is None or not span.line <= number <= span.end_line:
        return range(0)
    start = span.column if number == span.line else len(text) - len(text.lstrip())
    return range(start, span.end_column if number == span.end_line else len(text))
