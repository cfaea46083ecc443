"""Pairs ids that went missing, or appeared, with the same ids spelt otherwise."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from spa_jupyter.checks.comparing import Comparison, in_order
from spa_jupyter.checks.digests import Digest
from spa_jupyter.checks.sampling import Drawn, Sampler
from spa_jupyter.executor.by_value.ids import folded, parts_of

_MOST_SOUGHT = 1000


class Lookalike(NamedTuple):
    before: Any
    after: Any
    reason: str
    """Such as "case", or "spaces and type"."""


class Side(NamedTuple):
    drawn: Drawn
    whole: Sampler | None
    """None if the sample is all that there is to search."""


def lookalikes(comparison: Comparison, before: Side, after: Side) -> list[Lookalike]:
    pairs = list(_twins(comparison.missing, after).items())
    paired = {twin for _, twin in pairs}
    appeared = (id for id in comparison.extra if id not in paired)
    pairs += [(twin, id) for id, twin in _twins(appeared, before).items()]
    return [Lookalike(old, new, _reason(old, new)) for old, new in pairs]


def _twins(ids: Iterable[Any], side: Side) -> dict[Any, Any]:
    sought = {id: folded(id) for id in islice(_known(ids), _MOST_SOUGHT)}
    if not sought:
        return {}
    wanted = frozenset(sought.values())
    # Only text can be spelt in several ways.
    if side.whole and any(map(_has_text, (*sought, *side.drawn.rows))):
        candidates = side.whole.ids_folding_to(wanted)
    else:
        candidates = (id for id in _known(side.drawn.rows) if folded(id) in wanted)
    found = {folded(id): id for id in in_order(candidates)}
    return {id: found[fold] for id, fold in sought.items() if found.get(fold, id) != id}


def _known(ids: Iterable[Any]) -> Iterable[Any]:
    return (id for id in ids if not isinstance(id, Digest))


def _has_text(id: Any) -> bool:
    return any(isinstance(part, str) for part in parts_of(id))


def _reason(old: Any, new: Any) -> str:
    ways = ("case", "spaces", "leading zeros")
    reasons = [way for way in ways if folded(old, keep=way) != folded(new, keep=way)]
    if not reasons or list(map(type, parts_of(old))) != list(map(type, parts_of(new))):
        reasons.append("type")
    return " and ".join(reasons)
