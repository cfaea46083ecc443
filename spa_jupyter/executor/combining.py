"""Finds the values that fail a step over a whole partition, by key where the step goes by key."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

from .bisection import Culprits, culprits
from .partition_steps import BY_KEY
from .pipeline import Step
from .shelf import Shelf

Trial = Callable[[Callable[[], Iterable[Any]]], BaseException | None]
"""Runs the step on the values that its argument gives."""

_BORROWED_VALUES = 12


def is_keyed(step: Step) -> bool:
    return step.closure.endswith(BY_KEY)


def culprits_among(values: Shelf, trial: Trial, until: float) -> Culprits | None:
    if found := culprits(len(values), lambda part: trial(partial(values.read, part)), until):
        return found

    def after_first(part: list[int]) -> BaseException | None:
        return trial(partial(values.read, [0, *(position + 1 for position in part)]))

    # The function may take its first value for a header.
    found = culprits(len(values) - 1, after_first, until) if len(values) > 1 else None
    if not found or 2 * len(found) >= len(values) - 1:  # the first could as well be the odd one
        return None
    return {position + 1: error for position, error in found.items()}


def culprits_by_key(values: Shelf, trial: Trial, until: float) -> Culprits | None:
    """Keys do not affect each other, so the failing ones are found first."""
    groups = _by_key(values)

    def of_groups(part: list[int]) -> BaseException | None:
        return trial(partial(values.read, [at for number in part for at in groups[number]]))

    failing = culprits(len(groups), of_groups, until)
    if failing is None:
        return None
    sound = (group[0] for number, group in enumerate(groups) if number not in failing)
    borrowed = list(islice(sound, _BORROWED_VALUES))
    found: Culprits = {}
    for number, error in failing.items():
        group = groups[number]
        own = {group[0]: error} if len(group) == 1 else _within(values, group, [], trial, until)
        # Of two values that do not combine, other keys' values tell which is the odd one.
        own = own or (_within(values, group, borrowed, trial, until) if borrowed else None)
        if not own:
            return None
        found.update(own)
    return found


def _by_key(values: Shelf) -> list[list[int]]:
    groups: dict[object, list[int]] = defaultdict(list)
    for position in range(len(values)):
        try:
            key, _ = values[position]
            groups[key].append(position)
        except Exception:  # it is no pair, or its key has no hash
            groups[object()].append(position)
    return list(groups.values())


def _within(
    values: Shelf, group: list[int], borrowed: list[int], trial: Trial, until: float
) -> Culprits | None:
    key, _ = values[group[0]]
    positions = list(chain(group, borrowed))

    def attempt(part: list[int]) -> BaseException | None:
        return trial(lambda: ((key, value) for _, value in values.read(positions[n] for n in part)))

    found = culprits(len(positions), attempt, until) or {}
    return {group[n]: error for n, error in found.items() if n < len(group)}
