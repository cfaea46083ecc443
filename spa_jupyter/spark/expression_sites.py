"""Finds where the user wrote an expression, among the calls that made a DataFrame.

Spark names the line of some expressions, but in a notebook it names the cell that was running, and
not the one that holds the line. The others are found by their function and their columns.
"""

import linecache
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple
from weakref import WeakKeyDictionary

from spa_jupyter.model.source import Positions
from spa_jupyter.spark.call_sites import CallSite, ColumnCall, Step, calls_within
from spa_jupyter.spark.sql.text import words_in

_SQL_CONTEXT = re.compile(
    r"^== SQL.*?(?:\(line (\d+), pos\w* (\d+)\))? ==\n((?:.*\n[ -]*\^+\n?)+)", re.MULTILINE
)
_CALL_CONTEXT = re.compile(r'^== DataFrame ==\n"(\w+)" was called from\s(.*)', re.MULTILINE)
_REPORTED_LINE = re.compile(r"(.*):(\d+)|line (\d+) in cell .*")
_OPERATORS = {
    "/": "truediv rtruediv div rdiv divide",
    "%": "mod rmod remainder",
    "+": "add radd plus",
    "-": "sub rsub minus subtract",
    "*": "mul rmul multiply",
    "[]": "getitem getarrayitem apply",
    "cast": "astype",
}
_SPELLED = {name: usual for usual, names in _OPERATORS.items() for name in names.split()}
_TAKING_SQL = ("sql", "selectExpr", "filter", "where", "expr")


def usual_name(function: str) -> str:
    """The same for PySpark's method and Catalyst's expression, such as "/" or "to_date"."""
    name = function.lower().strip("_")
    return _SPELLED.get(name, name)


@dataclass(frozen=True)
class Clue:
    """What is known of the expression that is looked for."""

    function: str | None = None
    words: frozenset[str] = frozenset()
    """Those of its SQL form, in lower case."""
    line: int | None = None
    """The line of Python that Spark reports."""
    file: str | None = None
    fragment: str | None = None
    """The part of SQL text that Spark reports."""
    in_sql: tuple[int, int] | None = None
    column: str | None = None
    """One that the expression must name."""

    @classmethod
    def of(cls, text: str, expression: str | None = None, function: str | None = None) -> "Clue":
        """`text` is an error's, or the summary of an expression's query context."""
        function = "[]" if expression and expression.endswith("]") else function
        clue = cls(function and usual_name(function), words_in(expression or ""))
        if sql := _SQL_CONTEXT.search(text):
            at = (int(sql[1]), int(sql[2])) if sql[1] else None
            return replace(clue, fragment=_underlined(sql[3]), in_sql=at)
        if call := _CALL_CONTEXT.search(text):
            at_line = _REPORTED_LINE.fullmatch(call[2].strip())
            if at_line is None:  # a frame of the JVM's
                return replace(clue, function=clue.function or usual_name(call[1]))
            line = int(at_line[2] or at_line[3])
            return replace(clue, function=usual_name(call[1]), line=line, file=at_line[1])
        return clue


def _underlined(context: str) -> str:
    lines = context.splitlines()
    pairs = zip(lines[::2], lines[1::2], strict=False)
    return " ".join(text[marks.index("^") : len(marks)].strip() for text, marks in pairs)


class _Candidate(NamedTuple):
    step: Step
    site: CallSite
    words: frozenset[str]


def expression_site(steps: Sequence[Step], clue: Clue) -> CallSite | None:
    """As exactly as is certain: the expression, its line, or its step. Else None."""
    found = list(_in_sql(steps, clue) if clue.fragment else _in_columns(steps, clue))
    if clue.fragment:
        found = [each for each in found if each.site.in_sql == clue.in_sql] or found
    elif clue.line is None:
        found += _in_sql(steps, clue)
    elif not found and clue.file and linecache.getline(clue.file, clue.line):
        at_line = (s for s in steps if (s.file, s.site.line) == (clue.file, clue.line))
        names = {step.name for step in at_line}
        name = names.pop() if len(names) == 1 else clue.function or ""
        return CallSite(name, clue.file, _whole(clue.line))
    if clue.column and not (clue.line or clue.fragment):
        found = [each for each in found if words_in(clue.column) <= each.words]
    most = max((len(each.words & clue.words) for each in found), default=0)
    found = [each for each in found if len(each.words & clue.words) == most]
    for sites in (
        {each.site for each in found},
        {CallSite(each.site.step, each.site.file, _whole(each.site.line)) for each in found},
        {each.step.site for each in found},
    ):
        if len(sites) == 1:
            return sites.pop()
    return None


def _whole(line: int) -> tuple[int, int, None, None]:
    return line, line, None, None


def column_site(step: Step, call: ColumnCall) -> CallSite:
    return CallSite(step.name, call[1], call[2])


_calls: WeakKeyDictionary[Step, dict[str, list[tuple[CallSite, frozenset[str]]]]] = (
    WeakKeyDictionary()
)
"""By function. A wide step is asked about each of its failing columns."""


def _in_columns(steps: Sequence[Step], clue: Clue) -> Iterator[_Candidate]:
    for step in steps if clue.function else ():
        known, function = _calls.setdefault(step, {}), clue.function or ""
        if function not in known:
            known[function] = [
                (column_site(step, call), words_in(" ".join(_texts_within(call))))
                for call in step.column_calls()
                if usual_name(call[0]) == function
            ]
        for site, words in known[function]:
            if clue.line in (None, site.line) and clue.file in (None, site.file):
                yield _Candidate(step, site, words)


def _texts_within(call: ColumnCall) -> Iterator[str]:
    return (text for each in calls_within(call) for text in each[3])


def sql_texts(step: Step) -> Iterator[tuple[str, CallSite]]:
    """Each SQL text that it was given, and the call that took it."""
    if step.name in _TAKING_SQL:
        yield from ((text, step.site) for text in step.texts)
    for call in step.column_calls():
        if call[0] in _TAKING_SQL:
            yield from ((text, column_site(step, call)) for text in call[3])


def _in_sql(steps: Sequence[Step], clue: Clue) -> Iterator[_Candidate]:
    if clue.fragment:
        pattern = r"\s+".join(map(re.escape, clue.fragment.split()))
    elif clue.function and clue.function.isidentifier():
        pattern = rf"(?i)\b{clue.function}\s*\((?:[^()]|\([^()]*\))*\)?"
    else:
        return
    for step in steps:
        for text, call in sql_texts(step):
            for match in re.finditer(pattern, text):
                yield _Candidate(step, site_in_sql(call, text, *match.span()), words_in(match[0]))


def site_in_sql(call: CallSite, text: str, start: int, end: int) -> CallSite:
    """That of `text[start:end]` if the call's file spells it out, and else the call's."""
    line_start = text.rfind("\n", 0, start) + 1
    call = replace(call, in_sql=(text.count("\n", 0, start) + 1, start - line_start + 1))
    lines = linecache.getlines(call.file)
    source, (first, last, _, _) = "".join(lines), call.positions
    begins, ends = (len("".join(lines[:count])) for count in ((first or 1) - 1, last or first))
    line_end = text.find("\n", end) % (len(text) + 1)
    # The whole text, its lines, or the part alone, since an f-string changes some of it.
    for left, right, lowest in ((0, len(text), 0), (line_start, line_end, 0), (start, end, begins)):
        found = [
            m.start() for m in re.compile(re.escape(text[left:right])).finditer(source, 0, ends)
        ]
        found = [at for at in found if at >= begins] or [at for at in found if at >= lowest]
        if len(found) == 1:
            at = found[0] + start - left
            return replace(call, positions=positions_in(source, at, at + end - start))
    return call


def positions_in(source: str, start: int, end: int) -> Positions:
    (line, column), (end_line, end_column) = _at(source, start), _at(source, end)
    return line, end_line, column, end_column


def _at(source: str, offset: int) -> tuple[int, int]:
    before = source[source.rfind("\n", 0, offset) + 1 : offset]
    return source.count("\n", 0, offset) + 1, len(before.encode(errors="replace"))
