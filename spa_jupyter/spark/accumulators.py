"""Takes back what an attempt added to the user's accumulators, when it is made again."""

from copy import deepcopy

# The driver's accumulators are listed nowhere else.
from pyspark.accumulators import Accumulator, _accumulatorRegistry


class Totals:
    def __init__(self) -> None:
        own = [each for each in _accumulatorRegistry.values() if isinstance(each, Accumulator)]
        self._values = [(each, deepcopy(each._value)) for each in own]

    def restore(self) -> None:
        for accumulator, value in self._values:
            accumulator._value = value
