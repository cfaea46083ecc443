"""What Spa can ask of a DataFrame's plan, on classic Spark or on Connect, and the answers.

`classic/plan/` and `connect/plan/` implement it, in files of the same names.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, ClassVar, Literal, Protocol

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql.types import StructType

from spa_jupyter.spark.errors import JvmFault
from spa_jupyter.spark.plan.keyed_steps import KeyedStep
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.probes import MOST_ROWS
from spa_jupyter.spark.plan.steps import Steps


@dataclass(frozen=True)
class WantedRows:
    """Those that fail as the query did. At least `limit` of each kind are to have their `row`."""

    fault: JvmFault
    limit: int
    check_time: Callable[[], None]
    """Raises to end the search."""
    settings: Mapping[str, str] | None = None
    """The session's when the query failed, from `Plan.settings`."""
    skips_malformed: bool = False
    """Whether FAILFAST readers are to leave out the records that they would refuse."""
    skips_unreadable: bool = False
    """Whether a file is to end, with no error, where it can be read no further."""
    expects_rows: bool = True
    """False if the fault is explained already, and these would be further failures."""


SKIPPING_OPTIONS = {"ignoreCorruptFiles": "true", "ignoreMissingFiles": "true"}
"""A reader's, with which it passes over what it cannot read."""


class Doubt(StrEnum):
    TOO_MANY = f"The search stopped after {MOST_ROWS:,} rows."
    SPARED = "A later filter, join or limit may keep Spark from evaluating some of these rows."
    GUARDED = "A later step may keep Spark from computing this column for some of these rows."
    MAY_DIFFER = "The query is not deterministic, so another run may fail on other rows."
    UNEXPLAINED = "These rows fail in more than one way, and only the first were told apart."
    UNFINISHED = "The search stopped early, so there may be more."
    UNREAD = "There may be more in the files that cannot be read."
    IN_LOOP = "The recursion ended at these rows, so there may be more beyond them."
    OTHER_SETTINGS = "A setting has changed since the query failed, and the search had the new one."
    KNOCK_ON = "Rows fail at an earlier step too, so this count may change once that is mended."


@dataclass(frozen=True, eq=False)
class Site:
    """Where a failing expression stands, in the back end's own nodes."""

    step: object
    """On classic Spark a `Node` of the DataFrame's analyzed plan, as the user wrote it."""
    part: object
    """The innermost part of that step's expressions that raises the error."""
    schema: StructType
    """That of its failing rows."""


@dataclass(frozen=True)
class FailingRow:
    """`text` is its own error's, and `function` the name of the part that raises it.

    A row on which several expressions fail has one for each.
    """

    row: Row | None
    text: str | None
    expression: str | None
    function: str | None = None
    doubt: Doubt | None = None
    count: int = 1
    """With no `row`, it may stand for many that fail alike, on the same `inputs`."""
    inputs: Row | None = None
    """The columns that the failing part reads, or only those among them known to be at fault."""
    site: Site | None = None
    cause: str | None = None
    """What Spark's message leaves out, in the user's own names."""
    is_codes_fault: bool = False
    """The `cause` is a mistake in the code, so no row is to be blamed."""
    origins: tuple[str, ...] = ()
    """The columns that its `inputs` are made from, of which one may be a secret's."""
    subquery: DataFrame | None = None
    """The whole rows of a subquery that reads no outer column, and gives more than one."""


@dataclass(frozen=True)
class WantedUdf:
    """The one whose pickle passes `is_udf` or, with no such test, the one of this name."""

    is_udf: Callable[[bytes], bool] | None
    name: str
    largest_group: int = 0
    """Of an aggregate's groups, only those up to this size are wanted."""


@dataclass(frozen=True)
class UdfInput:
    """One place where a UDF is called. `rows` holds the input's columns, then the arguments.

    For an aggregate it holds each group's key, then the one column that `gathered` makes.
    """

    rows: DataFrame
    arguments: int
    eval_type: int
    may_be_spared: bool


@dataclass(frozen=True)
class StrictRead:
    """A FAILFAST reader. It parses only the `used` columns, of records that pass its `filters`."""

    format: str
    paths: list[str]
    options: dict[str, str]
    schema: StructType
    used: list[str]
    filters: Sequence[Column | str]


@dataclass(frozen=True)
class PlanText:
    """The analyzed plan as text, with every column if Spark can give that quickly."""

    text: str
    all_words: Callable[[], Iterable[str]] | None = None
    """Only if the text leaves something out: every word of the query and its sources' schemas."""


@dataclass(frozen=True)
class Suspect:
    """A part of a plan that may give another result when it is run again."""

    kind: Literal["expression", "udf", "node"]
    """A node may depend on the order of its rows."""
    name: str
    """Catalyst's class."""
    text: str
    code: str
    """Tells it from others of that text, but not from the copy that a self-join makes."""
    origin: int
    """Which of the DataFrames first had it."""
    columns: list[str]
    """Those that it reads."""
    after_shuffle: bool
    inputs: Callable[[], DataFrame | None]
    """Its columns as c0, c1..., then the keys of its groups as k0, k1... None if it cannot run
    apart from its query, as in a join's condition or a correlated subquery."""
    trials: Callable[[DataFrame], tuple[DataFrame, DataFrame]]
    """Runs some of its inputs, and gives its result for them in that order and in reverse."""
    function: Callable[[], tuple[bytes, list[Any]]]
    """A UDF's pickle, and the JVM broadcasts that it reads."""
    seed: int | None = None
    eval_type: int = 0
    keywords: Sequence[str] = ()
    """The names that a UDF's last arguments are passed by."""


class RowSet(Protocol):
    """A few rows on the driver."""

    size: int

    def keep(self, rows: DataFrame, columns: Mapping[str, str]) -> DataFrame:
        """Those that equal one of these in `columns`, which maps their names to the set's.

        Null equals null, but a row of nothing but nulls is not kept.
        """


class Plan(Protocol):
    """Making one asks nothing of Spark. No method changes the DataFrame or the session."""

    supports_analyzed_plan: ClassVar[bool]
    """It sees into views, SQL text, windows and subqueries, and knows which filters Spark moves.
    Each operator lists the calls of Python functions in it."""

    def operators(self) -> Operator:
        """The last operator, which leads to the rest. Each can be run on other rows."""

    def steps(self) -> Steps:
        """The steps as the user wrote them, to count and to build queries on."""

    def in_steps(self) -> DataFrame:
        """The same query, with SQL text and views as operators wherever they can be seen into."""

    def failing_rows(self, wanted: WantedRows) -> list[FailingRow]:
        """Those of every expression that Spark evaluates, and that fails on some."""

    def past_failures(self, action: str, keep_rows: bool) -> DataFrame:
        """The same query, without the rows that fail in the JVM or else with nulls in them.

        It is to be run by the job whose tag is `action`. Making it may take scans.
        """

    def past_unreadable_files(self) -> DataFrame:
        """The same query, with what can be read of each file. It is for a scan alone."""

    def settings(self) -> Mapping[str, str] | None:
        """The session's as they are now, if a later search can be run with them."""
        return None

    def is_wider_than(self, columns: int) -> bool:
        """Whether its result or a source has more. False if that cannot be told at once."""
        return False

    def keyed_steps(self) -> list[KeyedStep]:
        """From the sources up."""

    def udf_inputs(self, wanted: WantedUdf) -> list[UdfInput]:
        """None of them calls the UDF."""

    def strict_reads(self) -> list[StrictRead]:
        """Quick if there are none."""

    def text_files(self, most: int) -> Iterator[tuple[list[str], dict[str, str]]]:
        """For each input of text or CSV, its paths or `most` of their files, and its options."""

    def row_set(self, most: int) -> RowSet | None:
        """Of a checkpointed DataFrame. None if it has more rows, or they cannot be held so."""
        return None

    def explained(self) -> str:
        """The analyzed plan as `explain` prints it, with wide steps cut short."""

    def text(self) -> PlanText: ...

    def suspects(self, origins: Sequence[object]) -> list[Suspect]:
        """`origins` are the JVM's Datasets that it was made from, oldest first, and its own.

        Empty without `supports_analyzed_plan`.
        """
        return []
