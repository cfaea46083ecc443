"""Tells on which line each record of a CSV or JSON file begins, where one may span several."""

import re
from collections.abc import Container, Iterable, Iterator, Mapping
from typing import Any

_TRIMMED = "".join(map(chr, range(33)))
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"?|\'(?:[^\'\\]|\\.)*\'?|/\*.*?\*/|//.*|[\[\]{}]')


def separator_of(options: Mapping[str, str]) -> str:
    """That of a CSV reader, whose options have their names in lower case."""
    return (options.get("sep") or options.get("delimiter") or ",").replace("\\t", "\t")


def lines_at(
    format: str, options: Mapping[str, str], wanted: Container[int], lines: Iterable[str]
) -> list[tuple[int, int]]:
    """Each wanted record's index and line, from 1. Last comes -1, with the number of records."""
    spans_lines = options.get("multiline", "").lower() == "true"
    if format == "json":
        starts = _json_starts(lines, spans_lines)
    elif format == "csv":
        starts = _csv_starts(lines, options, spans_lines)
        if options.get("header", "").lower() == "true":
            next(starts, None)
    else:
        starts = (number for number, _ in enumerate(lines, 1))
    count, found = 0, []
    for count, line in enumerate(starts, 1):
        if count - 1 in wanted:
            found.append((count - 1, line))
    return [*found, (-1, count)]


def lines_in_batches(
    format: str, options: Mapping[str, str], wanted: Container[int], batches: Iterable[Any]
) -> Iterator[Any]:
    import pyarrow as pa

    lines = (line for batch in batches for line in batch.column(0).to_pylist())
    found = lines_at(format, options, wanted, lines)
    yield pa.RecordBatch.from_pylist([{"record": index, "line": line} for index, line in found])


def _csv_starts(lines: Iterable[str], options: Mapping[str, str], spans: bool) -> Iterator[int]:
    comment, is_open = options.get("comment"), False
    quote, escape = options.get("quote", '"'), options.get("escape", "\\")
    sep, mark = re.escape(separator_of(options)), re.escape(quote)
    escaped = f"{re.escape(escape)}.|" if escape not in ("", quote) else ""
    # A quote ends a value only before a separator or the line's end.
    rest = re.compile(rf"(?>{escaped}{mark}{mark}|(?!{mark} *(?:{sep}|$)).)*+{mark}")
    blanks = " *" * (options.get("ignoreleadingwhitespace", "").lower() == "true")
    opening = re.compile(f"(?:^|{sep}){blanks}{mark}")
    for number, line in enumerate(lines, 1):
        if not is_open:
            is_blank = not (line if spans else line.strip(_TRIMMED))
            if is_blank or (comment and line.startswith(comment)):
                continue
            yield number
        at = 0
        while spans and quote and (found := (rest.match if is_open else opening.search)(line, at)):
            at, is_open = found.end(), not is_open


def _json_starts(lines: Iterable[str], spans: bool) -> Iterator[int]:
    """An array's objects are a record each."""
    depth, in_array = 0, False
    for number, line in enumerate(lines, 1):
        if not (spans or line.lstrip(_TRIMMED).startswith("[")):
            yield from [number] * bool(line.strip(_TRIMMED))
            continue
        depth *= spans
        for token in _JSON_TOKEN.findall(line):
            in_array = token == "[" if depth == 0 else in_array
            if token == "{" and depth == in_array:
                yield number
            depth += (token in ("[", "{")) - (token in ("]", "}"))
            if spans and depth == 0 and token in ("]", "}"):
                return  # Spark reads no further than a file's first value
