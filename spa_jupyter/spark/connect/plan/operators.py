"""The operators of a Connect client's plan, which holds calls and not what they resolve to."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spa_jupyter.spark.connect.definitions import defined_at
from spa_jupyter.spark.connect.plan.expressions import ConnectEvaluator
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, plan_id_of
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.files import as_typed, file_changed_since
from spa_jupyter.spark.plan.operators import (
    PICKS_BY_ORDER,
    Files,
    Kind,
    Link,
    Operator,
    checkpointed,
    new_column,
)
from spa_jupyter.spark.sql.text import quoted

_RENAMED = {
    "project": "select",
    "with_columns": "withColumn",
    "with_columns_renamed": "rename",
    "to_df": "toDF",
    "subquery_alias": "alias",
    "repartition_by_expression": "repartition",
    "fill_na": "fillna",
    "drop_na": "dropna",
}
_BY_ORDER = ("limit", "offset", "sample")
_ROW_FOR_ROW = (*_RENAMED, *_BY_ORDER, "filter", "sort", "drop", "hint", "repartition", "replace")
_FILE_FORMATS = ("parquet", "csv", "json", "text", "orc")
# Columns can hide these, and only the server's analysis shows them.
_HIDDEN = re.compile(
    r"(?m)^[ :+|-]*(?:Window|Aggregate) |(?:subquery|list|exists|session_window)#\d"
)
_IN_A_COLUMN = "a window, aggregate or subquery in a column"
_GENERATES = re.compile(r"(?m)^[ :+|-]*Generate ")
_READS_CLOCK = re.compile(r"\b(?:current_timestamp|current_date|current_time|now|localtimestamp)\(")
_BY_CHANCE = re.compile(r"\b(?:randn?|uuid|shuffle|monotonically_increasing_id)\(")


class ConnectOperator(Operator):
    children: Sequence["ConnectOperator"]
    _inputs: Sequence["ConnectOperator"]
    """The children, and the right side of a semi-join or anti-join."""

    def __init__(self, relation: Relation) -> None:
        self._relation, kind = relation, relation.kind
        self.kind, self.name = Kind.ROW_WISE, _RENAMED.get(kind, kind)
        self.identity, self.order_dependent = ("plan", relation.id), kind in _BY_ORDER
        self._generates = False
        self._classify(relation)
        if self.kind is Kind.STOP:
            return
        self.children = self._inputs = [ConnectOperator(each) for each in relation.inputs]
        if kind in ("project", "with_columns", "filter", "join", "aggregate", "sort"):
            self._look_into_columns()
        if self.name in ("left semi join", "left anti join"):
            self.children, right = self._inputs[:1], self._inputs[1]
            self.links = [Link(right, self._matching, contributes="semi" in self.name)]

    @property
    def relation(self) -> Relation:
        return self._relation

    def _classify(self, relation: Relation) -> None:
        kind, body, format = relation.kind, relation.body, relation.format
        if kind == "range" or "local_relation" in kind:
            self.kind, self.name = Kind.SOURCE, "range" if kind == "range" else "createDataFrame"
        elif kind == "read" and body.HasField("data_source"):
            self.kind, self.name = Kind.SOURCE, f"read.{format or 'load'}"
            self.source = self.detail = ",".join(relation.paths) or format
            if format in _FILE_FORMATS:
                self.files = Files(format, options=relation.options, changed=self._changed_files)
            self.keeps_order = self.files is not None
        elif kind == "join" and body.join_type:
            self.name = f"{relation.join_in_words} join"
        elif kind == "set_op" and body.set_op_type == body.SET_OP_TYPE_UNION:
            self.kind, self.name = Kind.UNION, "union"
        elif kind == "aggregate" and body.group_type == body.GROUP_TYPE_GROUPBY:
            self.kind, self.key_count = Kind.GROUPING, len(self._keys)
        elif kind == "deduplicate":
            self.kind, self.name, self.key_count = Kind.GROUPING, "dropDuplicates", len(self._keys)
            self.order_dependent = bool(body.column_names)
        elif kind not in _ROW_FOR_ROW:
            known = {"sql": "SQL text", "read": "a table or view"}.get(relation.root.kind)
            self._stop(known or (_IN_A_COLUMN if kind == "with_relations" else None))

    def _look_into_columns(self) -> None:
        is_aggregate = self._relation.kind == "aggregate"
        self.nondeterministic = self._adds(_BY_CHANCE) + self._adds(_READS_CLOCK) > 0
        self.order_dependent = is_aggregate and self._adds(PICKS_BY_ORDER) > 0
        self._generates = self._adds(_GENERATES) > 0
        if self._adds(_HIDDEN) + (is_aggregate and self._generates) > is_aggregate:
            self._stop(_IN_A_COLUMN)
        elif not is_aggregate and any(each.takes_star for each in self._relation.expressions):
            self._stop("a function of `*`")
        elif self._generates:
            self.name = "explode"

    def _stop(self, what: str | None) -> None:
        self.kind, self.children, self._inputs = Kind.STOP, [], []
        self.source = self.name = self._relation.root.body.DESCRIPTOR.name
        self.untraced = [each.frame for each in self._relation.root.inputs]
        what = what or f"this {self.name}"
        self.caveat = f"on Spark Connect, Spa cannot see into {what}. Use a classic session"

    def _matching(self, kept: DataFrame, other: DataFrame) -> DataFrame:
        conditions = [each.column for each in self._relation.expressions]
        on = list(self._relation.body.using_columns) or conditions or None
        return kept.join(other, on, "left_semi")

    def _changed_files(self) -> list[str]:
        read = self._relation
        file = file_changed_since(read.session, read.paths, defined_at(read.id))
        return [as_typed(file)] if file else []

    @cached_property
    def _analyzed(self) -> str:
        # To explain is to optimize, which computes over local rows, and may fail on them.
        for relation in _with_and_without_local_rows(self._relation):
            try:
                with unlogged():
                    return relation.explained()[0]
            except AnalysisException:
                raise
            except PySparkException:
                continue
        return "\n".join(child._analyzed for child in self._inputs)

    def _adds(self, pattern: re.Pattern[str]) -> int:
        below = sum(len(pattern.findall(child._analyzed)) for child in self._inputs)
        return len(pattern.findall(self._analyzed)) - below

    @cached_property
    def _keys(self) -> list[Expression]:
        if self._relation.kind == "aggregate":
            return self._relation.keys
        names = self._relation.body.column_names or self.frame.columns
        return [attribute(quoted(name)) for name in names]

    @cached_property
    def frame(self) -> DataFrame:
        return self._relation.frame

    @cached_property
    def evaluator(self) -> ConnectEvaluator:
        return ConnectEvaluator(self._relation)

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        relation, body = self._relation, self._relation.body
        rows = relation.over(*children)
        if relation.kind == "project":  # a star brings the ids along by itself
            ids = [attribute(each) for each in carried if each not in rows.columns]
            return relation.over(*children, expressions=[*relation.outputs, *ids])
        if relation.kind == "to_df":
            own = iter(body.column_names)
            names = [each if each in carried else next(own) for each in children[0].columns]
            return relation.over(*children, column_names=names)
        if relation.kind in ("fill_na", "replace", "drop_na"):  # or it would touch the ids too
            return relation.over(*children, cols=body.cols or map(quoted, self.frame.columns))
        return rows

    def checkpointed(self, rows: DataFrame) -> DataFrame:
        kept, replaced = Relation.of(checkpointed(rows)), [self._relation]
        while replaced:  # so that `df.price` still finds the relations that it replaces
            everything = Expression.new("literal", boolean=True)
            kept = kept.then("filter", condition=everything).with_id(replaced[0].id)
            replaced = replaced[0].inputs
        return kept.frame

    def with_generated(self, rows: DataFrame) -> tuple[DataFrame, list[str]]:
        if not self._generates:
            return rows, []
        name = new_column()
        return rows.withColumn(name, F.xxhash64(F.to_json(F.struct("*")))), [name]

    def grouped(self, children: Sequence[DataFrame], keys: Sequence[str]) -> DataFrame:
        relation = self._relation
        if relation.kind != "aggregate":
            return self.with_keys(0, relation.over(*children), keys)
        extra = (value.alias(key) for key, value in zip(keys, self._keys, strict=True))
        return relation.over(*children, aggregate_expressions=[*relation.outputs, *extra])

    def with_keys(self, branch: int, child: DataFrame, keys: Sequence[str]) -> DataFrame:
        values = {key: value.column for key, value in zip(keys, self._keys, strict=True)}
        return child.withColumns(values) if values else child

    def with_leaves(self, leaves: Mapping[Operator, DataFrame]) -> DataFrame:
        if self._inputs:
            return self._relation.over(*(each.with_leaves(leaves) for each in self._inputs))
        return Relation.of(leaves[self]).with_id(self._relation.id).frame

    def computes(self, dataset: object) -> bool:
        return plan_id_of(dataset) == self._relation.id

    def filtered_as(self, dataset: object, rows: DataFrame, condition: Column | str) -> DataFrame:
        return rows.filter(condition)


def _with_and_without_local_rows(relation: Relation) -> Iterator[Relation]:
    yield relation
    emptied = relation.copy()
    for each in emptied.walk():
        if "local_relation" in each.kind:
            schema = each.frame.schema.json()
            each.message.local_relation.Clear()
            each.message.local_relation.schema = schema
    yield emptied
