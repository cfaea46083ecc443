"""An alignment as it is shown: counts, estimates and a few masked examples."""

import math
from dataclasses import dataclass

from spa_jupyter.model.tables import TableData

_CONFIDENCE = 0.95
_Z = 1.96


@dataclass(frozen=True)
class Example:
    id: str
    before: str
    after: str
    note: str = ""
    """The column that changed, or what two ids differ in."""


@dataclass(frozen=True)
class Difference:
    kind: str
    """One of "missing", "extra", "duplicated" and "changed"."""
    count: int
    examples: tuple[Example, ...]
    table: TableData | None = None
    """The first page of its rows."""
    source: str = ""
    """The name by which further pages are asked for."""


@dataclass(frozen=True)
class StageData:
    name: str
    ids: int
    reference: str | None
    """What it was compared with, in words."""
    differences: tuple[Difference, ...] = ()
    columns: tuple[tuple[str, int], ...] = ()
    """Those that changed, each with its number of ids."""
    lookalikes: tuple[tuple[int, Example], ...] = ()
    """For each way in which ids were spelt otherwise: how many were, and one of them."""
    uncompared: tuple[str, ...] = ()
    """The columns that only one side has."""

    def count(self, kind: str) -> int:
        return sum(each.count for each in self.differences if each.kind == kind)


@dataclass(frozen=True)
class AlignmentData:
    share: float
    """The chance that an id is in the sample."""
    stages: tuple[StageData, ...]

    @property
    def first_divergence(self) -> StageData | None:
        return next((stage for stage in self.stages if stage.differences), None)


def estimate(count: int, share: float) -> int:
    return round(count / share)


def likely_range(count: int, share: float) -> tuple[int, int]:
    """Of the count in the whole data: the binomial's score interval, at 95%."""
    spread = _Z**2 * (1 - share)
    middle, reach = count + spread / 2, math.sqrt(spread * count + spread**2 / 4)
    return max(count, round((middle - reach) / share)), round((middle + reach) / share)


def largest_missed(share: float) -> int:
    """A fault in more ids than this touches the sample at least 95 times in 100."""
    return 0 if share == 1 else math.ceil(math.log(1 - _CONFIDENCE) / math.log(1 - share)) - 1
