"""All that a replay of a DataFrame needs: the steps that a row takes, and the row at each."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field

from pyspark.sql import DataFrame, Row

from spa_jupyter.model.failures import Place
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.stepping import Company
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.row_values import row_of
from spa_jupyter.stepping.replayable import Replayable


@dataclass(frozen=True)
class Sample:
    """The first of some rows that one operator gives."""

    operator: Operator
    rows: Sequence[Row]
    cut: bool = False

    def local(self, reader: Operator | None, rows: Sequence[Row] | None = None) -> DataFrame:
        held = self.rows if rows is None else rows
        return self.operator.evaluator.holding(held, reader.evaluator if reader else None)

    @property
    def nulls(self) -> Row:
        names = self.operator.frame.columns
        return row_of(names, [None] * len(names))


@dataclass(frozen=True)
class Visit:
    """The rows that are followed, as they enter one step."""

    operator: Operator | None
    """None for the result. A source has no expressions, and `own` is what it reads."""
    own: Sample
    company: Company | None = None
    others: Sample | None = None
    """Their partners at a join, or all the rows of their group or their window's frame."""
    branch: int = 0
    group: DataFrame | None = None
    """At an aggregate, the first row's whole group, if that is known."""
    note: str | None = None

    @property
    def reads_rows(self) -> bool:
        """Whether it is neither a source nor the result."""
        return self.operator not in (None, self.own.operator)

    @property
    def entering(self) -> list[Row]:
        own, others = list(self.own.rows), list(self.others.rows) if self.others else []
        if self.company is not Company.PARTNERS:
            return others or own
        return others + own if self.branch else own + others

    def given(self, row: Row, partners: Sequence[Row] = ()) -> DataFrame:
        """What the step's expressions read: the row or, at a join, its pairs."""
        own = self.own.local(self.operator, [row])
        if self.company is not Company.PARTNERS or self.others is None:
            return own
        other = self.others.local(self.operator, partners or [self.others.nulls])
        return other.crossJoin(own) if self.branch else own.crossJoin(other)


@dataclass(frozen=True)
class Route:
    visits: Sequence[Visit]
    start: int = 0


@dataclass(frozen=True)
class FrameReplayable:
    route: Route
    place_of: Callable[[Operator], Place | None]
    """Where the user wrote a step."""
    masker: Masker = field(default_factory=Masker)
    context: Callable[[], AbstractContextManager[object]] = nullcontext
    """Around every query on local rows."""
    trace_back: Callable[[bool], Sequence[Visit]] | None = None
    """The route from the source to its last step. Given True it is brief, and may give none."""
    expression: str | None = None
    """The one that failed, among several that may."""
    inside: Replayable | None = None
    """A UDF of the first step to stand in, if the replay starts there."""


@dataclass(frozen=True, kw_only=True)
class UdfReplayable(Replayable):
    way_back: Callable[[], FrameReplayable]
    """Gives the step of the DataFrame that called it."""
