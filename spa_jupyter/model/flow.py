"""The rows at each step of a query, and the likely mistakes in it. All of it is masked."""

from dataclasses import dataclass, field
from typing import NamedTuple

from spa_jupyter.model.tables import ColumnTypes
from spa_jupyter.model.values import Preview


class Matches(NamedTuple):
    """The rows of each side of a join that have no partner, and the pairs made."""

    left_only: int
    right_only: int
    matched: int


@dataclass(frozen=True)
class FlowStep:
    """One call that the user wrote, or one clause of SQL text."""

    number: int
    """Its index in `Flow.steps`, where a step comes after all that it reads."""
    name: str
    detail: str
    where: str
    parents: tuple[int, ...]
    rows: int | None
    nulls: dict[str, int] = field(hash=False)
    matches: Matches | None
    note: str | None
    """Why something was not counted."""


@dataclass(frozen=True)
class NullCount:
    expression: str
    """The column's name."""
    count: int


@dataclass(frozen=True)
class InputData:
    """What became of the rows that a step read from one of its parents."""

    step: int
    is_subquery: bool = False
    lost: int = 0
    """Those that were dropped, or found no partner."""
    undecided: int = 0
    """Those of them for which a filter's condition was null."""
    is_kept: bool = False
    """Whether they go on all the same, as in an outer join."""
    previews: tuple[Preview, ...] = ()
    types: ColumnTypes = ()
    table: str = ""
    """The name by which the kernel gives all those rows, if it can."""


@dataclass(frozen=True)
class StepData:
    name: str
    expression: str
    where: str
    source: str
    """The line of code."""
    rows: int | None
    inputs: tuple[InputData, ...] = ()
    nulls: tuple[NullCount, ...] = ()
    matched: int | None = None
    prose: str = ""
    """Why something was not counted."""
    previews: tuple[Preview, ...] = ()
    types: ColumnTypes = ()
    table: str = ""


@dataclass(frozen=True)
class FindingData:
    kind: str
    where: str
    source: str
    count: int
    prose: str
    """It holds no data. Names and code are in backticks."""
    example: str = ""
    previews: tuple[Preview, ...] = ()
    step: int | None = None
    types: ColumnTypes = ()
    table: str = ""

    @property
    def message(self) -> str:
        return f"{self.prose} {self.example}".rstrip()


@dataclass(frozen=True)
class FlowData:
    """Without steps, it answers a `why_not` or a `why_null`."""

    steps: tuple[StepData, ...] = ()
    findings: tuple[FindingData, ...] = ()
    prose: tuple[str, ...] = ()
    """Notes on the whole."""
