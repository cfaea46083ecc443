"""What every view is made of: its JSON form, values, errors, and frames with source."""

import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import cache, cached_property, lru_cache
from itertools import groupby
from types import NoneType
from typing import ClassVar, NamedTuple

from pygments.lexers.python import PythonLexer
from pygments.token import Token

from spa_jupyter.model.failures import Place
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.phrases import clip, error_line, one_line, printable

Json = dict[str, object]

_PLAIN = frozenset((str, int, float, bool, NoneType))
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


class View:
    """Facts that are ready to show. Their text is printable, and a drawing may only cut it further.

    Each public attribute is sent to the front end, in camelCase; `labextension/src/view.ts` has the
    types. So is a `cached_property`, which keeps a costly fact until a drawing asks for it.
    """

    unsent: ClassVar[tuple[str, ...]] = ()
    """The attributes that only HTML and text draw. Nor is a plain `property` sent."""

    def json(self) -> Json:
        kind: type = type(self)
        keys = _keys(kind, self.unsent, *vars(self))
        return {key: to_json(getattr(self, name)) for name, key in keys}


def to_json(part: object) -> object:
    if type(part) in _PLAIN:
        return part
    if isinstance(part, View):
        return part.json()
    if isinstance(part, list | tuple):
        return [to_json(item) for item in part]
    return part.value if isinstance(part, Enum) else part


@cache
def _keys(kind: type, unsent: tuple[str, ...], *attributes: str) -> list[tuple[str, str]]:
    cached = [name for name in dir(kind) if isinstance(getattr(kind, name), cached_property)]
    names = dict.fromkeys((*attributes, *cached))
    return [(name, _camel(name)) for name in names if name[0] != "_" and name not in unsent]


def _camel(name: str) -> str:
    first, *rest = name.split("_")
    return first + "".join(map(str.capitalize, rest))


class ValueView(View):
    def __init__(self, name: str, value: Preview | Value) -> None:
        self._preview = value.preview if isinstance(value, Value) else value
        self.name = one_line(name, 200)
        self.type = one_line(self._preview.type, 80)
        self.text = printable(self._preview.text)
        self.size = self._preview.size
        missing = value.missing if isinstance(value, Value) else None
        self.missing = one_line(missing, 200) if missing else None

    @property
    def children(self) -> list["ValueView"]:
        return [ValueView(label, child) for label, child in self._preview.children]

    @property
    def brief(self) -> str:
        return printable(brief(self._preview))

    @property
    def tables(self) -> list["ValueView"]:
        """The value itself, or those of its parts that are tables, as a group's rows are."""
        if is_table(self._preview):
            return [self]
        return [ValueView(*child) for child in self._preview.children if is_table(child[1])]

    def json(self) -> Json:
        """Values are most of what is sent, so this is quick, and leaves out what is absent."""
        node: Json = {"name": self.name, "type": self.type, "text": self.text}
        if self.size is not None:
            node["size"] = self.size
        if self._preview.children:
            node["children"] = [child.json() for child in self.children]
        if self.missing:
            node["missing"] = self.missing
        return node


def named(values: Mapping[str, Preview | Value]) -> list[ValueView]:
    return [ValueView(name, value) for name, value in values.items()]


def numbered(values: Sequence[Preview | Value]) -> list[ValueView]:
    return [ValueView(str(number), value) for number, value in enumerate(values)]


def is_table(value: Preview) -> bool:
    """Whether it is a pandas or Arrow frame. Its children are rows, and theirs are columns."""
    return value.type == "DataFrame" and bool(value.children and value.children[0][1].children)


def brief(value: Preview) -> str:
    """The value's text; for a table, whose text takes many lines, its size and its columns."""
    if not is_table(value):
        return value.text
    rows = value.size or len(value.children)
    columns = ", ".join(name for name, _ in value.children[0][1].children)
    return f"{counted(rows, 'row')} of {columns}"


class ErrorView(View):
    def __init__(self, error_type: str, message: str, longest: int = 2000) -> None:
        self._message = message
        self.error_type = one_line(error_type, 80)
        self.message = clip(message, longest)

    def line(self, width: int) -> str:
        return error_line(self.error_type, self._message, width)


class Piece(NamedTuple):
    """Of a line of source: a coloured token, which may lie in the failing sub-expression."""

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
