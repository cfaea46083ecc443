"""Finds the values that fail a step over a whole partition, by key where the step goes by key."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import Any

from ..isolation.bisection import Culprits, culprits
from ..isolation.spool import RecordSpool
from .partition_steps import BY_KEY
from .pipeline import Step

Selection = tuple[Sequence[int], int | None]
"""The positions of some values and, if they are all to have one key, that of a pair with it."""
Trial = Callable[[Selection], BaseException | None]
"""Runs the step on those values."""

_BORROWED_VALUES = 12


def is_keyed(step: Step) -> bool:
    return step.closure.endswith(BY_KEY)


def selected(values: RecordSpool, selection: Selection) -> Iterator[Any]:
    positions, keyed_as = selection
    if keyed_as is None:
        return values.read(positions)
    key, _ = values[keyed_as]
    return ((key, value) for _, value in values.read(positions))


def culprits_among(values: RecordSpool, trial: Trial, until: float) -> Culprits | None:
    if found := culprits(len(values), lambda part: trial((part, None)), until):
        return found

    def after_first(part: list[int]) -> BaseException | None:
        return trial(([0, *(position + 1 for position in part)], None))

    # The function may take its first value for a header.
    found = culprits(len(values) - 1, after_first, until) if len(values) > 1 else None
    if not found or 2 * len(found) >= len(values) - 1:  # the first could as well be the odd one
        return None
    return {position + 1: error for position, error in found.items()}


def culprits_by_key(values: RecordSpool, trial: Trial, until: float) -> Culprits | None:
    """Keys do not affect each other, so the failing ones are found first."""
    groups = _by_key(values)

    def of_groups(part: list[int]) -> BaseException | None:
        return trial(([at for number in part for at in groups[number]], None))

    failing = culprits(len(groups), of_groups, until)
    if failing is None:
        return None
    sound = (group[0] for number, group in enumerate(groups) if number not in failing)
    borrowed = list(islice(sound, _BORROWED_VALUES))
    found: Culprits = {}
    for number, error in failing.items():
        group = groups[number]
        own = {group[0]: error} if len(group) == 1 else _within(group, [], trial, until)
        # Of two values that do not combine, other keys' values tell which is the odd one.
        own = own or (_within(group, borrowed, trial, until) if borrowed else None)
        if not own:
            return None
        found.update(own)
    return None if trial(([at for at in range(len(values)) if at not in found], None)) else found


def _by_key(values: RecordSpool) -> list[list[int]]:
    groups: dict[object, list[int]] = defaultdict(list)
    for position in range(len(values)):
        try:
            key, _ = values[position]
            groups[key].append(position)
        except Exception:  # it is no pair, or its key has no hash
            groups[object()].append(position)
    return list(groups.values())


def _within(group: list[int], borrowed: list[int], trial: Trial, until: float) -> Culprits | None:
    positions = list(chain(group, borrowed))

    def attempt(part: list[int]) -> BaseException | None:
        return trial(([positions[n] for n in part], group[0]))

    found = culprits(len(positions), attempt, until) or {}
    return {group[n]: error for n, error in found.items() if n < len(group)}
