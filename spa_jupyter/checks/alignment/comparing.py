"""Compares one stage's sample with another's, and pairs ids that are only spelt otherwise."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import islice
from typing import Any, NamedTuple

from spa_jupyter.checks.alignment.sampling import Row, Sample, Sampler
from spa_jupyter.executor.by_value.ids import folded, parts_of
from spa_jupyter.executor.by_value.values import alike, fingerprint, unmatched
from spa_jupyter.model.masking import MASK

_MOST_SOUGHT = 1000


@dataclass(frozen=True)
class Digest:
    """Stands in for a masked value in a saved sample, so that it can still be compared."""

    hex: str
    nonce: str

    @classmethod
    def of(cls, value: Any, nonce: str) -> "Digest":
        text = (nonce + fingerprint(value)).encode(errors="replace")
        return cls(hashlib.sha256(text).hexdigest()[:16], nonce)

    def matches(self, value: Any) -> bool:
        return self == Digest.of(value, self.nonce)

    def __repr__(self) -> str:
        return MASK


@dataclass(frozen=True, repr=False)
class Comparison:
    missing: list[Any] = field(default_factory=list)
    extra: list[Any] = field(default_factory=list)
    duplicated: list[Any] = field(default_factory=list)
    changed: dict[Any, dict[str, tuple[Any, Any]]] = field(default_factory=dict)
    """By id and column, the values before and after. An id that only lost rows has no column."""

    @property
    def diverges(self) -> bool:
        return bool(self.missing or self.extra or self.duplicated or self.changed)

    @property
    def columns(self) -> dict[str, int]:
        return dict(Counter(name for each in self.changed.values() for name in each).most_common())


def compare(before: Sample, after: Sample, tolerance: float) -> Comparison:
    rows = _Rows(before, after, tolerance)
    old, new = before.rows, after.rows
    changed = {}
    for id, now in new.items():
        then = old.get(id, now)
        if then != now and (changes := rows.changes(then, now)) is not None:
            changed[id] = changes
    repeated = (id for id, now in new.items() if len(now) > 1 and len(now) > len(old.get(id, ())))
    return Comparison(
        missing=_in_order(old.keys() - new.keys()),
        extra=_in_order(new.keys() - old.keys()),
        duplicated=_in_order(repeated),
        changed={id: changed[id] for id in _in_order(changed)},
    )


def _in_order(ids: Iterable[Any]) -> list[Any]:
    def rank(part: Any) -> tuple[str, Any]:
        if isinstance(part, (int, float, Decimal)):
            return "number", part
        return type(part).__name__, part if isinstance(part, str) else str(part)

    return sorted(ids, key=lambda id: tuple(map(rank, parts_of(id))))


class _Rows:
    """Compares the rows of one id, in the columns that both stages have."""

    def __init__(self, before: Sample, after: Sample, tolerance: float) -> None:
        self._columns = [name for name in after.columns if name in before.columns]
        self._alike = alike(tolerance, tolerance, before.nan_is_null or after.nan_is_null)

    def changes(self, then: list[Row], now: list[Row]) -> dict[str, tuple[Any, Any]] | None:
        old, new = self._shared(then), self._shared(now)
        if len(new) > len(old):
            # Repeating a row does not change it.
            old, new = _distinct(old), _distinct(new)
        if old == new:
            return None
        gone, come = (old, new) if len(old) == len(new) == 1 else unmatched(old, new, self._same)
        if len(now) > len(then) and not gone:
            come = [row for row in come if not any(self._same(each, row) for each in old[:100])]
            gone = old
        if gone and come:
            return self._differences(gone, come) or None
        return {} if len(now) < len(then) else None

    def _differences(self, gone: list[list[Any]], come: list[list[Any]]) -> dict[str, Any]:
        found: dict[str, tuple[Any, Any]] = {}
        for old in gone[:100]:
            for name, values in min((self._pairs(old, new) for new in come[:100]), key=len).items():
                found.setdefault(name, values)
        return found

    def _pairs(self, old: list[Any], new: list[Any]) -> dict[str, tuple[Any, Any]]:
        columns = zip(self._columns, old, new, strict=True)
        return {
            name: (then, now)
            for name, then, now in columns
            if not (then.matches(now) if isinstance(then, Digest) else self._alike(then, now))
        }

    def _same(self, old: list[Any], new: list[Any]) -> bool:
        return not self._pairs(old, new)

    def _shared(self, rows: list[Row]) -> list[list[Any]]:
        return [list(map(row.get, self._columns)) for row in rows]


def _distinct(rows: list[list[Any]]) -> list[list[Any]]:
    return list({fingerprint(row): row for row in rows}.values())


class Lookalike(NamedTuple):
    before: Any
    after: Any
    reason: str
    """Such as "case", or "spaces and type"."""


class Side(NamedTuple):
    sample: Sample
    whole: Sampler | None
    """None if the sample is all that there is to search."""


def lookalikes(comparison: Comparison, before: Side, after: Side) -> list[Lookalike]:
    pairs = list(_respelt(comparison.missing, after).items())
    paired = {other for _, other in pairs}
    appeared = (id for id in comparison.extra if id not in paired)
    pairs += [(other, id) for id, other in _respelt(appeared, before).items()]
    return [Lookalike(old, new, _reason(old, new)) for old, new in pairs]


def _respelt(ids: Iterable[Any], side: Side) -> dict[Any, Any]:
    sought = {id: folded(id) for id in islice(_known(ids), _MOST_SOUGHT)}
    if not sought:
        return {}
    wanted = frozenset(sought.values())
    # Only text can be spelt in several ways.
    parts = (part for id in (*sought, *side.sample.rows) for part in parts_of(id))
    if side.whole and any(isinstance(part, str) for part in parts):
        candidates = side.whole.ids_folding_to(wanted)
    else:
        candidates = (id for id in _known(side.sample.rows) if folded(id) in wanted)
    found = {folded(id): id for id in _in_order(candidates)}
    return {id: found[fold] for id, fold in sought.items() if found.get(fold, id) != id}


def _known(ids: Iterable[Any]) -> Iterable[Any]:
    return (id for id in ids if not isinstance(id, Digest))


def _reason(old: Any, new: Any) -> str:
    ways = ("case", "spaces", "leading zeros")
    reasons = [way for way in ways if folded(old, keep=way) != folded(new, keep=way)]
    if not reasons or list(map(type, parts_of(old))) != list(map(type, parts_of(new))):
        reasons.append("type")
    return " and ".join(reasons)
