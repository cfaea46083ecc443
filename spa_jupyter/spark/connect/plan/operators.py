"""The operators of a Connect client's plan, which holds calls and not what they resolve to."""

import copy
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.spark.classic.text_files import as_typed
from spa_jupyter.spark.connect.read_times import defined_at
from spa_jupyter.spark.file_times import file_changed_since
from spa_jupyter.spark.identifiers import quoted
from spa_jupyter.spark.plan.operators import (
    PICKS_BY_ORDER,
    READS_CLOCK,
    Files,
    Kind,
    Link,
    Operator,
    new_column,
    pinned,
)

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
    "NADrop": "dropna",
    "Limit": "limit",
    "Offset": "offset",
    "Sample": "sample",
}
_COLLECTIONS = ("LocalRelation", "ChunkedCachedLocalRelation", "CachedLocalRelation", "Range")
_FILE_FORMATS = ("parquet", "csv", "json", "text", "orc")
_JOINS = dict(
    enumerate(
        ("inner", "full outer", "left outer", "right outer", "left anti", "left semi", "cross"), 1
    )
)
# Columns can hide these, and only the server's analysis shows them.
_HIDDEN = re.compile(
    r"(?m)^[ :+|-]*(?:Window|Aggregate) |(?:subquery|list|exists|session_window)#\d"
)
_GENERATES = re.compile(r"(?m)^[ :+|-]*Generate ")
# As in `hash(*)`, which would take in a trace's own columns.
_STAR_ARGUMENT = re.compile(r"[(,]\s*(?:unresolvedstar\(|(?:\w+\.)?\*\s*[,)])")
_BY_CHANCE = re.compile(r"\b(?:randn?|uuid|shuffle|monotonically_increasing_id)\(")


def connect_operator(frame: Any) -> "ConnectOperator":
    return ConnectOperator(frame._plan, frame)


class ConnectOperator(Operator):
    children: Sequence["ConnectOperator"]
    _inputs: Sequence["ConnectOperator"]
    """The children, and the right side of a semi-join or anti-join."""

    def __init__(self, plan: Any, like: Any) -> None:
        self._plan, self._like, self._class = plan, like, type(plan).__name__
        self._slots: tuple[str, ...] = ("_child",)
        self.kind, self.name = Kind.CARRYING, _ROW_FOR_ROW.get(self._class, self._class)
        self.identity = id(plan)
        self._classify()
        self.children = [ConnectOperator(getattr(plan, slot), like) for slot in self._slots]
        self._inputs, self._generates = self.children, False
        if self._class in ("Project", "WithColumns", "Filter", "Join", "Aggregate", "Sort"):
            self._look_into_columns()
        if self.name in ("left semi join", "left anti join"):
            self.children, right = self._inputs[:1], self._inputs[1]
            self.links = [Link(right, self._matching, contributes="semi" in self.name)]

    def _look_into_columns(self) -> None:
        is_aggregate = self._class == "Aggregate"
        self.nondeterministic = self._adds(_BY_CHANCE) + self._adds(READS_CLOCK) > 0
        self.order_dependent = is_aggregate and self._adds(PICKS_BY_ORDER) > 0
        self._generates = self._adds(_GENERATES) > 0
        if self._adds(_HIDDEN) + (is_aggregate and self._generates) > is_aggregate:
            self._stop("a window, aggregate or subquery in a column")
        elif not is_aggregate and _STAR_ARGUMENT.search(str(list(vars(self._plan).values()))):
            self._stop("a function of `*`")
        elif self._generates:
            self.name = "explode"

    def _matching(self, kept: DataFrame, other: DataFrame) -> DataFrame:
        return kept.join(other, self._plan.on, "left_semi")

    def _classify(self) -> None:
        plan, kind = self._plan, self._class
        self.order_dependent = kind in ("Limit", "Offset", "Sample")
        if kind in _COLLECTIONS:
            self.kind, self._slots = Kind.SOURCE, ()
            self.name = "range" if kind == "Range" else "createDataFrame"
        elif kind == "DataSource":
            self.kind, self._slots, self.name = Kind.SOURCE, (), f"read.{plan._format}"
            self.source = self.detail = ",".join(plan._paths or ()) or str(plan._format)
            if plan._format in _FILE_FORMATS:
                self.files = Files(plan._format, changed=self._changed_files)
            self.keeps_order = self.files is not None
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
            self.order_dependent = bool(plan.column_names)
        elif kind not in _ROW_FOR_ROW:
            self._stop({"SQL": "SQL text", "Read": "a table or view"}.get(kind, f"this {kind}"))

    def _changed_files(self) -> list[str]:
        plan = self._plan
        paths = plan._paths or [path for name, path in plan._options.items() if name == "path"]
        file = file_changed_since(self.frame.sparkSession, list(paths), defined_at(plan))
        return [as_typed(file)] if file else []

    def _stop(self, what: str) -> None:
        self.kind, self._slots, self.source, self.name = Kind.STOP, (), self._class, self._class
        self.children = self._inputs = []
        self.caveat = f"on Spark Connect, Spa cannot see into {what}. Use a classic session"

    @cached_property
    def _analyzed(self) -> str:
        text: str = self.frame._explain_string(extended=True)  # type: ignore[operator]
        return text.partition("== Analyzed")[2].partition("== Optimized")[0]

    def _adds(self, pattern: re.Pattern[str]) -> int:
        below = sum(len(pattern.findall(child._analyzed)) for child in self._inputs)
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
        for slot, child in zip(self._slots, children, strict=False):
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
            if self._class in ("NAFill", "NAReplace", "NADrop"):  # or it would touch the ids too
                plan.cols = plan.cols or list(map(quoted, self.frame.columns))
        return self._frame_of(plan)

    def pinned(self, rows: DataFrame) -> DataFrame:
        rows, plan = pinned(rows), self._plan
        while plan is not None:  # so that `df.price` still finds the plans that it replaces
            rows, plan = self._passing_for(plan, rows.filter(F.lit(True))), plan._child
        return rows

    def _passing_for(self, plan: Any, rows: Any) -> DataFrame:
        own = copy.copy(rows._plan)
        setattr(own, "_root_plan_id" if "_root_plan_id" in vars(own) else "_plan_id", plan._plan_id)
        return self._frame_of(own)

    def with_generated(self, rows: DataFrame) -> tuple[DataFrame, list[str]]:
        if not self._generates:
            return rows, []
        name = new_column()
        return rows.withColumn(name, F.xxhash64(F.to_json(F.struct("*")))), [name]

    def _keys(self) -> list[Any]:
        if self._class == "Aggregate":
            return list(self._plan._grouping_cols)
        names = self._plan.column_names or self.frame.columns
        return [F.col(quoted(name)) for name in names]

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
        if self._inputs:
            return self._frame_of(self._on([child.with_leaves(leaves) for child in self._inputs]))
        return self._passing_for(self._plan, leaves[self])

    def computes(self, dataset: Any) -> bool:
        return vars(dataset).get("_plan") is self._plan

    def filtered_as(self, dataset: Any, rows: DataFrame, condition: Any) -> DataFrame:
        return rows.filter(condition)
