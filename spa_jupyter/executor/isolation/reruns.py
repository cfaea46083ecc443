"""Keeps code that runs again from changing what its first run left."""

import copy
from collections.abc import Callable
from typing import Any

# Accumulators are listed nowhere else.
from pyspark import Accumulator, accumulators


def users_accumulators() -> "list[Accumulator[Any]]":
    known = list(accumulators._accumulatorRegistry.values())
    return [each for each in known if isinstance(each, Accumulator)]


def accumulators_now() -> Callable[[], None]:
    """A function that takes back what is added to the user's accumulators from now on."""
    saved = [(each, copied(each._value)) for each in users_accumulators()]

    def restore() -> None:
        for accumulator, value in saved:
            accumulator._value = copied(value)

    return restore


def copied(value: object) -> object:
    try:
        return copy.deepcopy(value)
    except Exception:
        return value
