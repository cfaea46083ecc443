"""Some of a DataFrame's rows.

A node's `tagged` rows have extra columns that identify each: its place at a source, its key after
a grouping, and otherwise its parents' columns. At least one of them is not null. A selection
reaches another node by a semi-join on those columns.
"""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from functools import cached_property, reduce
from operator import and_, or_
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.lineage.nodes import Node, Selection
from spa_jupyter.model.errors import BadOption
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.operators import Operator, checkpointed, new_column
from spa_jupyter.spark.plan.protocol import RowSet
from spa_jupyter.spark.row_values import rows_of

_MOST_IN_FILTER = 2_000
_MOST_BROADCAST = 200_000

Leaves = Mapping[Operator, DataFrame]
"""The rows that a run on a few inputs reads."""


class Ids:
    """The identifying columns of some rows. They are computed when first joined."""

    def __init__(self, rows: DataFrame, columns: Sequence[str]) -> None:
        self._rows = rows
        self.names = {column: new_column() for column in columns}

    @cached_property
    def _table(self) -> DataFrame:
        return checkpointed(self._rows.selectExpr(*(f"{a} {b}" for a, b in self.names.items())))

    @cached_property
    def _few(self) -> RowSet | None:
        return plan_of(self._table).row_set(_MOST_IN_FILTER)

    @cached_property
    def size(self) -> int:
        return self._few.size if self._few else self._table.count()

    def table(self, columns: Sequence[str]) -> DataFrame:
        own = [F.col(self.names[column]) for column in columns]
        table = self._table.select(own)
        if all(field.nullable for field in table.schema):
            # After a union or an outer join, some rows owe nothing to this side.
            table = table.filter(reduce(or_, (each.isNotNull() for each in own)))
        return table.hint("broadcast") if self.size <= _MOST_BROADCAST else table

    def keep(self, rows: DataFrame, columns: Sequence[str]) -> DataFrame:
        if not self.size:
            return rows.limit(0)
        if not columns:
            return rows
        if self._few:
            return self._few.keep(rows, {name: self.names[name] for name in columns})
        nullable = {field.name for field in rows.schema if field.nullable}
        pairs = [(F.col(name), F.col(self.names[name]), name in nullable) for name in columns]
        same = [own.eqNullSafe(other) if nulls else own == other for own, other, nulls in pairs]
        return rows.join(self.table(columns), reduce(and_, same), "left_semi")


class FrameNode(Node):
    parents: tuple[Any, ...]

    def __init__(self, operator: Operator, parents: list[Any]) -> None:
        super().__init__(parents)
        self.operator = operator
        self.name, self.detail, self.caveat = operator.name, operator.detail, operator.caveat
        self.order_dependent: bool = operator.order_dependent or any(
            getattr(parent, "order_dependent", False) for parent in parents
        )
        if operator.nondeterministic:
            self.doubts.append("is nondeterministic")

    @abstractmethod
    def tag(self) -> tuple[DataFrame, list[str]]: ...

    @cached_property
    def _tags(self) -> tuple[DataFrame, list[str]]:
        return self.tag()

    @property
    def tagged(self) -> DataFrame:
        return self._tags[0]

    @property
    def ids(self) -> list[str]:
        return self._tags[1]

    @property
    def plain(self) -> DataFrame:
        """The same rows as `tagged`: by the user's own plan, and its caches, if that is sure."""
        return self.tagged.drop(*self.ids) if self.order_dependent else self.operator.frame

    @property
    def picks_by_order(self) -> bool:
        """Whether this step's order matters to which rows it gives. A limit may have cut none."""
        limit = self.operator.limit
        return self.operator.order_dependent and not (
            limit and Ids(self.tagged, self.ids).size < limit
        )

    def among(self, ids: Ids) -> DataFrame:
        return ids.keep(self.tagged, self.ids)

    def select(self, condition: object) -> "Rows":
        return Rows(self, self.tagged.filter(as_filter(condition)))

    def nothing(self) -> "Rows":
        return Rows(self, self.tagged.limit(0))

    def rerun(self, given: list[Any]) -> Leaves:
        return {leaf: rows for leaves in given for leaf, rows in leaves.items()}

    def gives(self, result: Leaves, condition: object) -> bool:
        rows = self.operator.with_leaves(result)
        if callable(condition):
            return any(map(condition, rows_of(rows)))
        return not rows.filter(as_filter(condition)).isEmpty()


def as_filter(condition: object) -> Any:
    if not isinstance(condition, str) and type(condition).__name__ != "Column":
        raise BadOption(
            'For a DataFrame, the condition is SQL text or a Column, such as "total < 0", '
            f"and not a {type(condition).__name__}."
        )
    return condition


class Rows(Selection):
    """Given as tagged rows, or by ids that include theirs."""

    node: FrameNode

    def __init__(
        self,
        node: FrameNode,
        rows: DataFrame | None = None,
        ids: Ids | None = None,
        forward_ids: tuple[Ids, list[str]] | None = None,
        known_as: DataFrame | None = None,
    ) -> None:
        """`known_as` is the user's DataFrame, whose columns the plan may have copied."""
        self.node, self._forward_ids, self._known_as = node, forward_ids, known_as
        self.as_rows = rows is not None
        if rows is not None:
            self.rows = rows
        if ids is not None:
            self.ids = ids

    @cached_property
    def rows(self) -> DataFrame:
        return self.node.among(self.ids)

    @cached_property
    def ids(self) -> Ids:
        return Ids(self.rows, self.node.ids)

    @property
    def forward_ids(self) -> tuple[Ids, list[str]]:
        """What picks out the rows that come of these. Steps in a row share it, and so one job."""
        return self._forward_ids or (self.ids, self.node.ids)

    def data(self) -> DataFrame:
        return self.rows.drop(*self.node.ids)

    def take(self, limit: int | None) -> list[Any]:
        return rows_of(self.data() if limit is None else self.data().limit(limit))

    def where(self, condition: object) -> "Rows":
        if self._known_as is None:
            return Rows(self.node, self.rows.filter(as_filter(condition)))
        rows = self.node.operator.filtered_as(self._known_as, self.rows, as_filter(condition))
        # They now have that DataFrame's columns, which the steps above would not find.
        return Rows(self.node, ids=Ids(rows, self.node.ids), known_as=self._known_as)

    def merged(self, other: "Rows") -> "Rows":
        names = self.node.ids
        both = self.rows.select(names).union(other.rows.select(names))
        return Rows(self.node, ids=Ids(both, names))

    def summary(self, limit: int) -> tuple[int, list[Any]]:
        first = self.take(limit + 1)
        return (len(first) if len(first) <= limit else self.rows.count()), first[:limit]
