"""One operator of a DataFrame's plan, which can be run on other rows or with more columns."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any, Protocol

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructType

from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.plan.expressions import Evaluator
from spa_jupyter.spark.row_values import local_frame

_columns = count()

PREFIX = "__spa_"
PICKS_BY_ORDER = re.compile(r"\b(?:first|last|any_value|collect_list|collect_set|array_agg)\(")


def new_column() -> str:
    """A name that no other column has."""
    return f"{PREFIX}{next(_columns)}"


def checkpointed(rows: DataFrame) -> DataFrame:
    """Computed once and kept on the executors, so that all who read them see the same rows."""
    return rows.localCheckpoint(eager=False)


class Kind(Enum):
    SOURCE = auto()
    CONSTANT = auto()
    """One row that was read from nowhere."""
    STOP = auto()
    """What it reads is out of sight."""
    ROW_WISE = auto()
    """Each row comes of one row of each child, or of none."""
    UNION = auto()
    GROUPING = auto()
    WINDOW = auto()
    OPAQUE = auto()
    """Any row may come of any rows."""


@dataclass(frozen=True)
class Files:
    format: str
    metadata: str = "_metadata"
    """The name of the hidden column that describes a row's file."""
    options: Mapping[str, str] = field(default_factory=dict)
    """With names in lower case."""
    changed: Callable[[], list[str]] = list
    """The files that are no longer as Spark listed them."""


@dataclass(frozen=True)
class Link:
    """An input whose rows decide an operator's rows without being part of them: a subquery."""

    operator: "Operator"
    matching: Callable[[DataFrame, DataFrame], DataFrame] | None = None
    """Given its rows and the first child's in either order, keeps the former's that match.
    With None, every row matches."""
    contributes: bool = True
    """Not where only the absence of a match lets a row through."""


@dataclass(frozen=True)
class UdfCall:
    pickled: bytes
    function: Callable[[], Any]
    by_row: bool
    keywords: tuple[str | None, ...]
    """For each argument, its name if it is passed by name."""
    arguments: Callable[[Sequence[str], DataFrame | None], DataFrame]
    """The operator's input, or some of it, with the arguments last and under these names."""
    by_key: bool = False
    """If so, it takes whole groups, and the arguments stand for a group's key."""


class PlannedOnce(Protocol):
    """A query that is to be run on many subsets of some small tables."""

    def subset(self, table: DataFrame) -> DataFrame:
        """Whichever rows are chosen, without the last column: an int that numbers them."""

    def prepare(self, query: DataFrame) -> bool:
        """Whether this query of the subsets can be run again without being planned again."""

    def gives_rows(self, ranges: Sequence[Sequence[tuple[int, int]]]) -> bool:
        """With these rows of each table, in the order in which those were given."""


class Operator(ABC):
    kind: Kind
    name: str
    detail = ""
    children: Sequence["Operator"] = ()
    links: Sequence[Link] = ()
    untraced: Sequence[DataFrame] = ()
    """For a stop, any inputs that the plan shows though no trace can reach them."""
    caveat: str | None = None
    """Why a trace through it is a superset, or stops."""
    nondeterministic = False
    order_dependent = False
    """Whether two runs may give different rows, as `limit` and `first` may."""
    limit: int | None = None
    """The most rows that a `limit` lets through."""
    follows_sort = False
    """For a limit: whether it takes the first rows of a sort."""
    key_count = 0
    results = ""
    """For an aggregate, its expressions as text."""
    files: Files | None = None
    keeps_order = True
    """For a source: whether each read gives its rows in the same order."""
    source = "collection"
    identity: Hashable = None
    """Equal for two leaves that read the same rows."""
    rdds: "tuple[RDD[Any], RDD[Any]] | None" = None
    """For `createDataFrame(rdd)`: that RDD, and the same as SQL's rows."""

    @property
    @abstractmethod
    def frame(self) -> DataFrame: ...

    @property
    @abstractmethod
    def evaluator(self) -> Evaluator: ...

    @abstractmethod
    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        """The operator on other children, whose extra columns come out too."""

    @abstractmethod
    def grouped(self, children: Sequence[DataFrame], keys: Sequence[str]) -> DataFrame:
        """The operator on other children, with each group's key in extra columns."""

    @abstractmethod
    def with_keys(self, branch: int, child: DataFrame, keys: Sequence[str]) -> DataFrame:
        """A child's rows, with the key of each one's group in extra columns."""

    @abstractmethod
    def with_leaves(self, leaves: Mapping["Operator", DataFrame]) -> DataFrame:
        """The whole plan, reading other rows."""

    @abstractmethod
    def filtered_as(
        self, dataset: DataFrame, rows: DataFrame, condition: Column | str
    ) -> DataFrame:
        """`rows` of this operator that meet a condition written for `dataset`, which it equals."""

    @abstractmethod
    def computes(self, dataset: object) -> bool: ...

    def wrapped(self, rows: DataFrame) -> DataFrame:
        """A leaf's rows under the aliases and hints that the plan gives it."""
        return rows

    def as_child(self, rows: DataFrame, carried: Sequence[str]) -> DataFrame | None:
        """Its only child's rows behind these, if each still holds the whole of its own."""
        return None

    def sort_keys(self, rows: DataFrame) -> DataFrame:
        """If it `follows_sort`: what that orders some of its rows by."""
        raise NotImplementedError

    def members(self, groups: DataFrame, child: DataFrame) -> DataFrame | None:
        """The child's rows behind some of its groups, if their keys alone picked those."""
        return None

    def checkpointed(self, rows: DataFrame) -> DataFrame:
        """This operator's rows, computed once, for the operators above it to read."""
        return checkpointed(rows)

    def with_generated(self, rows: DataFrame) -> tuple[DataFrame, list[str]]:
        """Add the columns that tell apart the rows made of one row, as by `explode`."""
        return rows, []

    def with_spans(self, rows: DataFrame, position: str) -> tuple[DataFrame, list[str]]:
        """For a window, add a row's partition, and the first and last position of each frame."""
        raise NotImplementedError

    def from_internal(self, rows: "RDD[Any]", extra: StructType) -> DataFrame:
        """A leaf that has `rdds`, with other rows like the second's, and extra columns last."""
        raise NotImplementedError

    def udf_calls(self) -> list[UdfCall]:
        """Empty without `Plan.supports_analyzed_plan`."""
        return []

    def planned_once(self, is_light: bool) -> PlannedOnce | None:
        """None without `Plan.supports_analyzed_plan`. A light one has few rows and no UDF."""
        return None

    def localised(self, rows: Sequence[tuple[object, ...]], schema: StructType) -> DataFrame:
        """These few rows, in the form in which many small queries read them fastest."""
        return local_frame(self.frame.sparkSession, rows, schema)
