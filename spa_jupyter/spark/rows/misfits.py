"""Rows or files that do not fit where data enters Spark or leaves it. No expression is at fault."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from spa_jupyter.model.failures import InputRecord

MOST_NAMED = 100
"""Of a group's records, and of its distinct values."""


@dataclass(frozen=True)
class Misfit:
    record: object
    message: str
    location: InputRecord | None = None
    before: Sequence[object] = ()
    after: Sequence[object] = ()
    """These two are its neighbours in a collection."""


@dataclass(frozen=True)
class Misfits:
    """Those that fail in one way. Unless `exact`, there may be more."""

    error_type: str
    column: str | None
    hint: str
    count: int
    exact: bool
    members: Sequence[Misfit]
    values: Sequence[tuple[object, int]] = ()
    are_query_rows: bool = False
    """Whether they are just as some step of the query has them, and so can be traced."""


def commonest(values: Iterable[object]) -> list[tuple[object, int]]:
    """By their reprs, since 1 equals 1.0 and a list has no hash."""
    samples, counts = dict[str, object](), Counter[str]()
    for value in values:
        samples.setdefault(text := repr(value), value)
        counts[text] += 1
    return [(samples[text], count) for text, count in counts.most_common(MOST_NAMED)]
