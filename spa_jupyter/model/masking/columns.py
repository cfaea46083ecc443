"""Finds the secret columns of delimited lines, whose names stand in a header or a schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from spa_jupyter.model.masking.names import hides, is_secret_name, secrecy_of
from spa_jupyter.model.masking.patterns import Span

DELIMITERS = (",", "\t", ";", "|", "\x01")
_LONGEST_HEADER = 100_000
_COLUMN_NAME = re.compile(r"[^\W\d][\w.()/#-]*( [\w.()/#-]+){0,3}|")
_UNPACKING = re.compile(
    r"""^[ \t]*\(?(\w+(?:, ?\w+)+)\)? = .{1,80}?\.split\((['"])(.{1,4}?)\2""", re.MULTILINE
)


@dataclass(frozen=True)
class Header:
    """Its names need not be secret yet, since a rule may be added later."""

    names: tuple[str, ...]
    delimiter: str

    @property
    def has_secrets(self) -> bool:
        return any(map(secrecy_of, self.names))

    def spans(self, line: str, *, ragged: bool) -> Iterator[Span]:
        """With `ragged`, also in a line of too many or too few fields, where one may have moved."""
        if self.delimiter not in line:
            return
        fields = fields_of(line, self.delimiter)
        extra = len(fields) - len(self.names)
        if extra and not ragged:
            return
        for column, name in enumerate(self.names):
            if secrecy := secrecy_of(name):
                first, last = sorted((column, column + extra))
                for start, end in fields[max(first, 0) : last + 1]:
                    if (text := line[start:end]) not in ("", name) and hides(secrecy, [text]):
                        yield start, end

    def names_secret(self, column: int, text: str) -> bool:
        return text not in ("", self.names[column]) and is_secret_name(self.names[column], text)


def fields_of(line: str, delimiter: str) -> list[Span]:
    """Without their quotes."""
    fields, position, pattern = [], 0, _field(delimiter)
    while match := pattern.match(line, position):
        fields.append(match.span(1) if match[1] is not None else match.span(2))
        if not match[3]:
            break
        position = match.end()
    return fields


@cache
def _field(delimiter: str) -> re.Pattern[str]:
    end = re.escape(delimiter)
    quoted = r' ?"((?:[^"\\]|""|\\.?){0,10000}+)"'
    return re.compile(rf"(?:{quoted}|(.*?))(?:({end})|\r?\Z)", re.DOTALL)


def header_in(line: str) -> Header | None:
    """If the line could be one."""
    line = line[:_LONGEST_HEADER].lstrip("\ufeff# ")
    delimiter = max(DELIMITERS, key=line.count)
    if delimiter not in line:
        return None
    return header_of([line[start:end] for start, end in fields_of(line, delimiter)], delimiter)


def header_of(fields: Sequence[str], delimiter: str = ",") -> Header | None:
    names = tuple(field.strip() for field in fields)
    are_names = all(len(name) < 100 and _COLUMN_NAME.fullmatch(name) for name in names)
    is_prose = any(field[:1] == " " for field in fields) and any(" " in name for name in names)
    return Header(names, delimiter) if are_names and not is_prose and len(names) > 1 else None


def headers_in_code(code: str) -> Iterator[Header]:
    """From such a line as `name, password = line.split(",")`."""
    for names, _, delimiter in _UNPACKING.findall(code) if ".split(" in code else ():
        yield Header(tuple(re.findall(r"\w+", names)), delimiter.replace("\\t", "\t"))
