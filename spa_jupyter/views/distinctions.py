"""Tells apart groups that have the same error at the same line of the user's code."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from spa_jupyter.model.failures import GroupData, Place
from spa_jupyter.views.phrases import one_line


def distinctions(groups: Sequence[GroupData]) -> dict[str, str]:
    """By id, such as "via raw_decode, decoder.py line 353". Groups that need none are left out."""
    alike = defaultdict(list)
    for group in groups:
        alike[group.error_type, group.where].append(group)
    found = {}
    for twins in (twins for twins in alike.values() if len(twins) > 1):
        marks = [_marks(group) for group in twins]
        shared_by = Counter(mark for own in marks for mark in set(own))
        for group, own in zip(twins, marks, strict=True):
            rarest = min(own, key=shared_by.__getitem__, default=None)
            if rarest and shared_by[rarest] < len(twins):
                found[group.id] = one_line(rarest, 120)
    return found


def _marks(group: GroupData) -> list[str]:
    """All that could set a group apart, the most telling first."""
    places = [frame.place for frame in reversed(group.stack)]
    return [
        *map(_via, places),
        *([f"applied at {group.defined_at}"] if group.defined_at else []),
        *(f"{_via(place)} column {place.span.column + 1}" for place in places if place.span),
    ]


def _via(place: Place) -> str:
    return f"via {place.function}, {place.where}"
