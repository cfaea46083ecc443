"""Tries on each record what Spark would try later on many at once, so that a failure names it."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from itertools import pairwise
from typing import Any

from ..wire import WireSite
from .pipeline import Shape, Step

SORTS = ("sortBy", "sortByKey")
PICKLING = "pickling"

_TAKES = ".takeUpToNumLeft"
_ALWAYS_PICKLED = (str, int, float, bytes, bool, type(None))

MergeCheck = tuple[str, bytes, bytes]


def with_checks(
    steps: list[Step], sites: list[WireSite], serializer: Any, merge_check: MergeCheck | None
) -> tuple[list[Step], list[WireSite]]:
    """A check goes where no later step can be at fault, so those keep their numbers."""
    pairs = enumerate(pairwise(steps))
    at = next((n for n, (step, after) in pairs if _samples(step) and after.name in SORTS), None)
    if at is not None and merge_check and merge_check[0] == "sort":
        check, site = _comparing(merge_check), sites[at + 1].copy()
        site["place"], site["function_name"] = place_of_sort(site), ""
    else:
        at = len(steps) - steps[-1].closure.endswith(_TAKES)
        dumps = getattr(getattr(serializer, "serializer", None), "dumps", None)
        if not (dumps and at and _gives_users_records(steps[at - 1])):
            return steps, sites
        check, site = _pickling(dumps), sites[at - 1].copy()
        site["transformation"] = PICKLING
    site["has_no_code"] = not (at and steps[at - 1].per_record)
    if not site["has_no_code"]:
        site["step"] = at - 1
    step = Step(site["transformation"], Shape.MAP, check, from_user=False, defined_at=("", 0))
    return [*steps[:at], step, *steps[at:]], [*sites[:at], site, *sites[at:]]


def place_of_sort(site: WireSite) -> str:
    """A sort meets a record in its sample's job and in its shuffle, and that counts once."""
    return f"{site['place'].partition('/')[0]}/sort {site['defined_at']}"


def merge_checked(partials: Iterable[object], merge_check: MergeCheck) -> Iterator[object]:
    """The driver could not merge some partition's result with the others."""
    merge = pickle.loads(merge_check[1])
    for partial in partials:
        merge(pickle.loads(merge_check[2]), pickle.loads(pickle.dumps(partial)))
        yield partial


def _samples(step: Step) -> bool:
    return step.closure.startswith("RDDSampler.")


def _gives_users_records(step: Step) -> bool:
    return step.sees_users_records and (step.per_record or step.from_user)


def _comparing(merge_check: MergeCheck) -> Callable[[Any], Any]:
    key_of, sound = pickle.loads(merge_check[1]), pickle.loads(merge_check[2])

    def compare(pair: Any) -> object:
        sorted([key_of(sound), key_of(pair[0])])
        return pair

    return compare


def _pickling(dumps: Callable[[object], bytes]) -> Callable[[object], object]:
    def check(value: Any) -> object:
        if type(value) not in _ALWAYS_PICKLED:
            dumps([value])
        return value

    return check
