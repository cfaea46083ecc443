"""The operators of a Connect client's plan, which holds calls and not what they resolve to."""

import copy
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.spark.operators import Files, Kind, Operator

_ROW_FOR_ROW = {
    "Project": "select",
    "WithColumns": "withColumn",
    "Filter": "filter",
    "Sort": "sort",
    "Drop": "drop",
    "WithColumnsRenamed": "rename",
    "ToDF": "toDF",
    "SubqueryAlias": "alias",
    "Hint": "hint",
    "Repartition": "repartition",
    "RepartitionByExpression": "repartition",
    "NAFill": "fillna",
    "NAReplace": "replace",
    "Limit": "limit",
    "Offset": "offset",
    "Sample": "sample",
}
_COLLECTIONS = ("LocalRelation", "ChunkedCachedLocalRelation", "CachedLocalRelation", "Range")
_FILE_FORMATS = ("parquet", "csv", "json", "text", "orc")
_JOINS = {1: "inner", 2: "full outer", 3: "left outer", 4: "right outer", 7: "cross"}
# Columns can hide these, and only the server's analysis shows them.
_HIDDEN = re.compile(r"(?m)^[ :+|-]*(?:Window|Generate|Aggregate) |(?:subquery|list|exists)#\d")
_BY_CHANCE = re.compile(r"\b(?:randn?|uuid|shuffle|monotonically_increasing_id)\(")


def connect_operator(frame: Any) -> "ConnectOperator":
    return ConnectOperator(frame._plan, frame)


class ConnectOperator(Operator):
    children: Sequence["ConnectOperator"]

    def __init__(self, plan: Any, like: Any) -> None:
        self._plan, self._like, self._class = plan, like, type(plan).__name__
        self._slots: tuple[str, ...] = ("_child",)
        self.kind, self.name = Kind.CARRYING, _ROW_FOR_ROW.get(self._class, self._class)
        self.identity = id(plan)
        self._classify()
        self.children = [ConnectOperator(getattr(plan, slot), like) for slot in self._slots]
        if self._class in ("Project", "WithColumns", "Filter", "Join", "Aggregate", "Sort"):
            if self._adds(_HIDDEN) > (self._class == "Aggregate"):
                self._stop("a window, explode, aggregate or subquery in a column")
            self.nondeterministic = self._adds(_BY_CHANCE) > 0

    def _classify(self) -> None:
        plan, kind = self._plan, self._class
        self.order_dependent = kind in ("Limit", "Offset", "Sample")
        if kind in _COLLECTIONS:
            self.kind, self._slots = Kind.SOURCE, ()
            self.name = "range" if kind == "Range" else "createDataFrame"
        elif kind == "DataSource":
            self.kind, self._slots, self.name = Kind.SOURCE, (), f"read.{plan._format}"
            self.source = self.detail = ",".join(plan._paths or ()) or str(plan._format)
            self.files = Files(plan._format) if plan._format in _FILE_FORMATS else None
        elif kind == "Join" and plan.how in _JOINS:
            self._slots, self.name = ("left", "right"), f"{_JOINS[plan.how]} join"
        elif kind == "SetOperation" and plan.set_op == "union":
            self.kind, self._slots, self.name = Kind.UNION, ("_child", "other"), "union"
        elif kind == "Aggregate" and plan._group_type == "groupby":
            self.kind, self.name = Kind.GROUPING, "aggregate"
            self.key_count = len(plan._grouping_cols)
        elif kind == "Deduplicate":
            self.kind, self.name = Kind.GROUPING, "dropDuplicates"
            self.key_count = len(plan.column_names or self.frame.columns)
        elif kind not in _ROW_FOR_ROW:
            self._stop({"SQL": "SQL text", "Read": "a table or view"}.get(kind, f"this {kind}"))

    def _stop(self, what: str) -> None:
        self.kind, self._slots, self.children, self.source = Kind.STOP, (), [], self.name
        self.caveat = f"on Spark Connect, Spa cannot see into {what}. Use a classic session"

    @cached_property
    def _analyzed(self) -> str:
        text: str = self.frame._explain_string(extended=True)  # type: ignore[operator]
        return text.partition("== Analyzed")[2].partition("== Optimized")[0]

    def _adds(self, pattern: re.Pattern[str]) -> int:
        below = sum(len(pattern.findall(child._analyzed)) for child in self.children)
        return len(pattern.findall(self._analyzed)) - below

    def _frame_of(self, plan: Any) -> DataFrame:
        frame: DataFrame = type(self._like)(plan, self._like.sparkSession)
        return frame

    @cached_property
    def frame(self) -> DataFrame:
        return self._frame_of(self._plan)

    def _on(self, children: Sequence[Any]) -> Any:
        """The copy keeps the plan's id, by which columns such as `df.price` find it."""
        plan = copy.copy(self._plan)
        for slot, child in zip(self._slots, children, strict=True):
            setattr(plan, slot, child._plan)
        if self._class == "Join":
            plan._child = plan.left
        return plan

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        if self._class == "Project":
            # A star brings the ids along by itself.
            plan = self._on(children)
            brought = self._frame_of(plan).columns
            plan._columns = [*plan._columns, *(F.col(c) for c in carried if c not in brought)]
        elif self._class == "ToDF":
            plan, names = self._on(children), iter(self._plan._cols)
            plan._cols = [c if c in carried else next(names) for c in children[0].columns]
        else:
            plan = self._on(children)
        return self._frame_of(plan)

    def _keys(self) -> list[Any]:
        if self._class == "Aggregate":
            return list(self._plan._grouping_cols)
        names = self._plan.column_names or self.frame.columns
        return [F.col(f"`{name.replace('`', '``')}`") for name in names]

    def grouped(self, children: Sequence[DataFrame], keys: Sequence[str]) -> DataFrame:
        plan, values = self._on(children), self._keys()
        if self._class != "Aggregate":
            return self.with_keys(0, self._frame_of(plan), keys)
        extra = [value.alias(key) for key, value in zip(keys, values, strict=True)]
        plan._aggregate_cols = [*plan._aggregate_cols, *extra]
        return self._frame_of(plan)

    def with_keys(self, branch: int, child: DataFrame, keys: Sequence[str]) -> DataFrame:
        values = dict(zip(keys, self._keys(), strict=True))
        return child.withColumns(values) if values else child

    def with_leaves(self, leaves: Mapping[Operator, DataFrame]) -> DataFrame:
        if self.children:
            return self._frame_of(self._on([child.with_leaves(leaves) for child in self.children]))
        plan = copy.copy(leaves[self]._plan)
        for name, value in vars(self._plan).items():
            if name in ("_plan_id", "_root_plan_id"):
                setattr(plan, name, value)
        return self._frame_of(plan)

    def computes(self, dataset: Any) -> bool:
        return vars(dataset).get("_plan") is self._plan

    def filtered_as(self, dataset: Any, rows: DataFrame, condition: Any) -> DataFrame:
        return rows.filter(condition)
