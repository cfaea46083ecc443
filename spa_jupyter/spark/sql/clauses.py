"""Reads the clauses of a query that have a grammar of their own: joins, unions and sort keys."""

from collections.abc import Iterator
from typing import NamedTuple

from spa_jupyter.spark.sql.text import Sql

_SET_OPERATIONS = ("UNION", "EXCEPT", "MINUS", "INTERSECT")
_JOINS = {
    "INNER": "INNER",
    "CROSS": "CROSS",
    "LEFT": "LEFT_OUTER",
    "RIGHT": "RIGHT_OUTER",
    "FULL": "FULL_OUTER",
    "SEMI": "LEFT_SEMI",
    "ANTI": "LEFT_ANTI",
}


class UnknownForm(Exception):
    """Spark may well accept it."""


class Join(NamedTuple):
    kind: str
    """As Spark Connect names it, or a comma. The first table of a FROM has a comma too."""
    table: Sql
    on: tuple[str, ...] = ()
    using: tuple[str, ...] = ()
    is_natural: bool = False


def joins_in(source: Sql) -> list[Join]:
    """Each table of a FROM, with how it is joined to all before it."""
    words, kinds, starts, ends = source.words, [","], [0], []
    for at in (at for at, word in enumerate(words) if word in (",", "JOIN")):
        first = at
        while words[at] == "JOIN" and first and words[first - 1] in (*_JOINS, "OUTER", "NATURAL"):
            first -= 1
        named = [_JOINS[each] for each in words[first:at] if each in _JOINS]
        kinds.append("," if words[at] == "," else named[-1] if named else "INNER")
        starts.append(at + 1)
        ends.append(first)
    if {"VALUES", "PIVOT", "UNPIVOT"} & set(words):
        raise UnknownForm
    spans = zip(kinds, starts, [*ends, len(source)], strict=True)
    joins = [_join(kind, source[start:end]) for kind, start, end in spans]
    for number, (end, start) in enumerate(zip(ends, starts[1:], strict=True), 1):
        joins[number] = joins[number]._replace(is_natural="NATURAL" in words[end:start])
    if "," in kinds[1:] and "NATURAL" in words:
        raise UnknownForm
    return joins


def _join(kind: str, text: Sql) -> Join:
    if not text or text.words.count("ON") + text.words.count("USING") > 1:
        raise UnknownForm
    if on := text.after("ON"):
        return Join(kind, text[: -len(on) - 1], on=(on.text,))
    if using := text.after("USING", before="("):
        names = tuple(each.value for each in using.inside.split(","))
        return Join(kind, text[: -len(using) - 1], using=names)
    return Join(kind, text)


def lateral_views_in(source: Sql) -> list[Sql]:
    """The tables of a FROM, and then what follows each LATERAL VIEW."""
    marks = [at for at in range(len(source)) if source.words[at : at + 2] == ["LATERAL", "VIEW"]]
    spans = zip([-2, *marks], [*marks, len(source)], strict=True)
    return [source[start + 2 : end] for start, end in spans]


def set_operands(query: Sql) -> tuple[list[Sql], list[Sql]]:
    """Its queries, and the operators between them. The last query has the whole's ORDER BY."""
    operands, operators, start = [], [], 0
    for at, word in enumerate(query.words):
        if (
            word in _SET_OPERATIONS
            and (rest := query[at + 1 :].without("ALL", "DISTINCT")).is_query
        ):
            operands.append(query[start:at])
            start = len(query) - len(rest)
            operators.append(query[at:start])
    return [*operands, query[start:]], operators


def sort_keys(clause: Sql) -> Iterator[tuple[Sql, bool, bool]]:
    """Each key, whether it ascends, and whether its nulls come first."""
    for key in clause.split(","):
        nulls = key.words[-1] if key.words[-2:-1] == ["NULLS"] else None
        value = key[:-2] if nulls else key
        ascends = value.words[-1] != "DESC"
        value = value[:-1] if value.words[-1] in ("ASC", "DESC") else value
        yield value, ascends, nulls == "FIRST" if nulls else ascends


def with_windows_in_place(select: Sql) -> Sql:
    """With each named window's definition after its OVER."""
    definitions = select.clauses().get("WINDOW")
    if not definitions:
        return select
    windows = {each.value.lower(): each[2:].text for each in definitions.split(",")}
    named = (each[-1:] for each in select.applications() if each.words[-2] == "OVER")
    used = [(each, windows.get(each.value.lower(), each.text)) for each in named]
    return Sql.of(select.replaced(used))


def all_of(conditions: list[str] | tuple[str, ...]) -> str:
    texts = (f"({each})" if "OR" in Sql.of(each).words else each for each in conditions)
    return " AND ".join(texts) if len(conditions) > 1 else conditions[0]
