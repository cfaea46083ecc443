"""Dropping the rows on which an expression or a strict reader fails: the rules, and the counts.

Each back end implements `RowDrops` in its `plan/row_drops.py`. A step is one place in the rewritten
plan where rows are tested. Its id is "jvm-", a number, and "@SCOPE" inside `ignore_exceptions`. The
job's graph lists it in a vertex's `row_drops`, and limits then cover it as they do a function.
"""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from pyspark.sql import DataFrame, Row

from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.expression_sites import Clue

ERROR_COLUMNS = ("_error_type", "_error")
LINE_COLUMN = "_corrupt_record"
"""Holds the text of a line that a reader refused."""


@dataclass(frozen=True)
class DropRules:
    ignores: bool
    """If not, only the `skipped` are dropped, and any other failing row fails the action."""
    keep_rows: bool = False
    skipped: tuple[Row | str, ...] = ()
    """Rows as they enter the step that fails on them, or the text of malformed lines."""
    reads_unused: bool = True
    """Whether rejects get the columns of a file that the query does not read."""
    bypasses_caches: bool = True
    """Whether a cache that is yet to be filled, and in which a row can fail, is passed by."""
    holds_caches: bool = False
    """Whether a cache of its good rows then stands in for it, until that is released."""


class RejectedRow(NamedTuple):
    index: int  # type: ignore[assignment]
    """Its place among the rows that entered the step in its partition."""
    record: Row | str
    error_class: str
    message: str


class Rejected(Protocol):
    """The rows on which one expression of one step failed. A row is in its first such."""

    @property
    def expression(self) -> str: ...
    @property
    def identity(self) -> Hashable:
        """Equal in every action that tests this expression on the same rows."""

    def rows(self, partition: int) -> Iterator[RejectedRow]:
        """Those that were kept, in order. It runs no job, and works after Spark has stopped."""

    def kept(self, partitions: list[int]) -> DataFrame:
        """The same rows with their own types, and then `ERROR_COLUMNS`. It runs no job."""

    def query(self) -> DataFrame:
        """Computes them all again, on the executors. It has no `ERROR_COLUMNS`."""


class Dropped(NamedTuple):
    rejected: Rejected
    count: int  # type: ignore[assignment]
    kept: int
    clue: Clue | None = None
    """To the line of the user's code, if more is known than the expression's SQL."""


@dataclass(frozen=True)
class StepCount:
    """What one step did in one partition. A back end that counts by a query has one partition."""

    step: str
    partition: int
    data: str
    """Equal for steps over the same sources."""
    read: int
    dropped: tuple[Dropped, ...] = ()
    is_first: bool = True
    """False if other steps have counted its input."""


class RowDrops(Protocol):
    """Of one job. Without `supports_outputs`, the job's `drain` counts before anything is sent."""

    def may_fail(self) -> bool:
        """Whether the action's query has an expression or a reader that a step could cover."""

    def rewrite(self, submission: Submission, rules: DropRules) -> Submission:
        """The same call on a plan with steps, which the job's graph then has."""

    def next_batch(self) -> None:
        """For a stream: `counts` begins anew, and earlier `Rejected` keep their rows."""
        raise TypeError(f"{type(self).__name__} counts no batches.")

    def reads_held_cache(self, rules: DropRules) -> bool:
        """Whether the query reads a cache that has a stand-in."""

    def held_caches(self) -> Callable[[], None] | None:
        """What releases all stand-ins, if there are any."""

    def counts(self) -> list[StepCount]:
        """So far, of the steps that the job was last armed to drop at, by `TaskConfig.dropping`.

        The first reject of each is kept, and all are if `TaskConfig.rejects` is unlimited.
        """
