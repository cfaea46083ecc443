"""Source as lines of coloured tokens, with the failing sub-expression marked."""

import sys
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from spa_jupyter.model.failures import Place
from spa_jupyter.views.phrases import printable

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


@dataclass(frozen=True)
class Piece:
    text: str
    kind: str
    marked: bool


@dataclass(frozen=True)
class Line:
    number: int
    current: bool
    pieces: tuple[Piece, ...]


@lru_cache(maxsize=64)
def highlight(place: Place, width: int = _LONGEST_LINE) -> tuple[Line, ...]:
    """The place's source, with each line cut to `width` characters around its mark."""
    return _lines(place, range(sys.maxsize), width)


def excerpt(place: Place, around: int, width: int) -> tuple[Line, ...]:
    return _lines(place, range(place.line - around, place.line + around + 1), width)


def marked_lines(place: Place) -> tuple[Line, ...]:
    """Only the current line, and those that its sub-expression runs on to."""
    last = place.span.end_line if place.span else place.line
    return _lines(place, range(place.line, last + 1), _LONGEST_LINE)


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
