"""The operators of an analyzed plan. Rewritten ones keep the attributes of the original."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.spark.classic.leaves import converted_from, holds_collection
from spa_jupyter.spark.classic.plan import window_frames
from spa_jupyter.spark.classic.plan.catalyst import Catalyst, attribute_ids, items, kind_of, plan_of
from spa_jupyter.spark.classic.plan.subqueries import feeds_of
from spa_jupyter.spark.classic.rdds.stages import code_of, command_bytes
from spa_jupyter.spark.classic.text_files import as_typed, file_status
from spa_jupyter.spark.file_times import file_changed_since
from spa_jupyter.spark.plan.operators import (
    PICKS_BY_ORDER,
    READS_CLOCK,
    Files,
    Kind,
    Link,
    Operator,
    UdfCall,
    new_column,
)
from spa_jupyter.spark.session import is_connect

_KEPT_WRAPPERS = ("SubqueryAlias", "ResolvedHint", "GlobalLimit")
_WRAPPERS = (*_KEPT_WRAPPERS, "View", "CollectMetrics")
_ORDER_DEPENDENT = {"LocalLimit": "limit", "Offset": "offset", "Tail": "tail", "Sample": "sample"}
_GENERATING = {"Generate": "explode", "Expand": "expand", "LateralJoin": "lateral join"}
_CARRYING = {
    "Project": "select",
    "Filter": "filter",
    "Sort": "sort",
    "Join": "join",
    "Repartition": "repartition",
    "RepartitionByExpression": "repartition",
    "RebalancePartitions": "rebalance",
    **_ORDER_DEPENDENT,
    **_GENERATING,
}
_GROUPING = {
    "Aggregate": "aggregate",
    "Distinct": "distinct",
    "Deduplicate": "dropDuplicates",
    "Intersect": "intersect",
    "Except": "except",
}
_PYTHON_OPERATORS = {"FlatMapGroups": "apply", "FlatMapCoGroups": "cogroup.apply", "Map": "map"}
_ROW_UDFS = [number for number, kind in EVAL_TYPES.items() if kind.style is Style.ROW]
_NOISE = re.compile(r"#\d+L?|^\S+ ?")


def classic_operator(frame: DataFrame) -> "ClassicOperator":
    catalyst = Catalyst(frame)
    return ClassicOperator(catalyst, catalyst.without_ctes(frame))


class ClassicOperator(Operator):
    def __init__(self, catalyst: Catalyst, plan: Any) -> None:
        self._catalyst, self._plan = catalyst, plan
        self._wrappers: list[Any] = []
        while (kind := kind_of(plan)) in _WRAPPERS or _changes_nothing(kind, plan):
            self._wrappers += [plan] if kind in _KEPT_WRAPPERS else []
            plan = plan.children().head()
        self._core, self._class = plan, kind
        self._inputs = [] if kind == "WithCTE" else items(plan.children())
        self.name, self.detail = kind, _NOISE.sub("", plan.simpleString(8))
        if self._inputs:
            self._classify()
        else:
            self._classify_leaf()

    def _classify(self) -> None:
        core, kind = self._core, self._class
        carried, links = self._inputs, list[Link]()
        self.order_dependent = kind in _ORDER_DEPENDENT
        if kind in _CARRYING:
            self.kind, self.name = Kind.CARRYING, _CARRYING[kind]
        elif kind in _GROUPING:
            self.kind, self.name = Kind.GROUPING, _GROUPING[kind]
            self.key_count = len(self._keys(0))
            if kind == "Aggregate":
                self.results = core.aggregateExpressions().toString()
                self.order_dependent = bool(PICKS_BY_ORDER.search(self.results))
            elif kind == "Deduplicate":
                self.order_dependent = self.key_count < core.output().size()
            if kind == "Aggregate" and self.key_count < core.groupingExpressions().size():
                self.caveat = "it takes all the sessions of a key together"
            elif kind in ("Intersect", "Except") and core.isAll():
                self.caveat = "it cannot tell which of several equal rows were kept"
        elif kind == "Union":
            self.kind, self.name, self.detail = Kind.UNION, "union", ""
        elif kind == "Window":
            self.kind, self.name, self.order_dependent = Kind.WINDOW, "window", True
            expressions = window_frames.window_expressions(self._catalyst, core)
            if any(map(window_frames.skips_nulls, expressions)):
                self.caveat = "it takes the whole partition for a lag or lead that skips nulls"
        else:
            self.kind, self.caveat = Kind.OPAQUE, "any of its input rows may be behind a row"
            stem, joint, form = kind.partition("In")
            self.name = _PYTHON_OPERATORS.get(stem, stem) + joint + form

        how = core.joinType().sql().lower() if kind == "Join" else ""
        self.name = f"{how} join" if how else self.name
        if how in ("left semi", "left anti") or kind == "Except":
            carried, right = self._inputs[:1], self._inputs[1]
            on = core.condition().get() if how and core.condition().isDefined() else None
            links.append(self._link(right, on, contributes=how == "left semi"))
        for feed in feeds_of(self._catalyst, core):
            alone = len(self._inputs) == 1
            links.append(self._link(feed.plan, feed.condition if alone else None))
            if not feed.exact or (feed.condition is not None and not alone):
                self.caveat = "it cannot tell exactly which rows of the subquery were used"
        self.children = [ClassicOperator(self._catalyst, child) for child in carried]
        self.links = links
        # A watchpoint only poses as nondeterministic, to hold its place in the plan.
        self.nondeterministic = not core.deterministic() and any(
            not each.deterministic() and "spa_watch" not in each.toString()
            for each in items(core.expressions())
        )
        if self._catalyst.holds(core, "CURRENT_LIKE"):
            self.nondeterministic |= bool(READS_CLOCK.search(core.expressions().toString()))

    def _link(self, plan: Any, condition: Any, contributes: bool = True) -> Link:
        matching = None if condition is None else partial(self._catalyst.semi_join, condition)
        return Link(ClassicOperator(self._catalyst, plan), matching, contributes)

    def _classify_leaf(self) -> None:
        core, kind = self._core, self._class
        self.kind, self.name = Kind.SOURCE, "range" if kind == "Range" else "createDataFrame"
        self.detail = ", ".join(attribute.name() for attribute in items(core.output()))
        self.identity = (kind, self.detail, core.semanticHash())
        context = self._catalyst.context
        if kind == "LocalRelation":  # two collections may hold the same rows
            self.identity = (self.identity, context._jvm.System.identityHashCode(core.data()))
        elif kind == "OneRowRelation":
            self.kind, self.name = Kind.CONSTANT, "constant"
        elif kind == "WithCTE":
            self._stop("recursive CTE", "Spa cannot follow a recursion")
        elif kind == "LogicalRDD":
            self._classify_rdd(core.rdd())
        elif kind == "LogicalRelation" and kind_of(core.relation()) == "HadoopFsRelation":
            self._classify_files(core.relation())
        elif kind.endswith("Relation"):
            self.name, self.source = "read", _NOISE.sub("", core.simpleString(3))
            self.keeps_order = False
        elif kind != "Range":
            self._stop(kind, "the plan holds its rows, and not what they were computed from")

    def _stop(self, name: str, why: str) -> None:
        self.kind, self.name, self.source, self.caveat = Kind.STOP, name, name, why

    def _classify_rdd(self, java: Any) -> None:
        context = self._catalyst.context
        self.identity = (self._class, java.id())
        if java.checkpointData().isDefined():
            self._stop("checkpoint", "a checkpoint lets go of what it was computed from")
            return
        self.rdds = converted_from(context, java)
        if self.rdds is None and not holds_collection(context, java):
            self._stop(
                "RDD",
                "Spa follows an RDD only through createDataFrame or toDF, "
                "called after spa_jupyter was imported",
            )

    def _classify_files(self, relation: Any) -> None:
        form = kind_of(relation.fileFormat()).removesuffix("FileFormat").lower()
        pairs = items(relation.options().toList())
        options = {pair._1().lower(): pair._2() for pair in pairs}
        index, context = relation.location(), self._catalyst.context

        def changed() -> list[str]:
            if kind_of(index) != "InMemoryFileIndex":  # a table that each query lists anew
                return self._changed_since_defined([p.toString() for p in items(index.rootPaths())])
            listed = items(index.allFiles())
            then = {
                as_typed(each.getPath().toString()): (each.getLen(), each.getModificationTime())
                for each in listed
            }
            return [
                file
                for file, (size, time) in then.items()
                if file_status(context, file) != (size, time / 1000)
            ]

        metadata = self._core.withMetadataColumns().output().last().name()
        self.files = Files(form, metadata, options, changed)
        self.source = ",".join(as_typed(path.toString()) for path in items(index.rootPaths()))
        self.name, self.detail = f"read.{form}", self.source
        self.identity = (form, self.source, self.frame.schema.json(), *sorted(options.items()))

    def _changed_since_defined(self, folders: list[str]) -> list[str]:
        catalyst = self._catalyst
        since = time.monotonic() - (time.time() - catalyst.defined)
        if file := file_changed_since(catalyst.session, folders, since):
            return [as_typed(file)]
        # A partition that was dropped leaves no newer file.
        statuses = {as_typed(each): file_status(catalyst.context, each) for each in folders}
        return [
            each for each, status in statuses.items() if not status or status[1] > catalyst.defined
        ]

    @cached_property
    def frame(self) -> DataFrame:
        # A leaf's hidden columns are out of reach through a view.
        return self._catalyst.frame(self._core if self.files else self._plan)

    def wrapped(self, rows: DataFrame) -> DataFrame:
        return self._wrap(plan_of(rows)) if self._wrappers else rows

    def _wrap(self, plan: Any) -> DataFrame:
        for wrapper in reversed(self._wrappers):
            plan = self._catalyst.with_children(wrapper, [plan])
        return self._catalyst.frame(plan)

    def _on(self, children: Sequence[DataFrame]) -> Any:
        plans = [*map(plan_of, children), *self._inputs[len(children) :]]
        return self._catalyst.with_children(self._core, plans)

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        catalyst, plan = self._catalyst, self._on(children)
        if self._class in ("Project", "Expand"):
            columns = items(plan.child().output())
            extra = [columns[children[0].columns.index(name)] for name in carried]

            def longer(columns: Any) -> Any:
                return catalyst.sequence([*items(columns), *extra])

            if self._class == "Project":
                changes = {0: longer(plan.projectList())}
            else:
                projections = catalyst.sequence(map(longer, items(plan.projections())))
                changes = {0: projections, 1: longer(plan.output())}
            plan = catalyst.with_arguments(plan, changes)
        return self._wrap(plan)

    def as_child(self, rows: DataFrame, carried: Sequence[str]) -> DataFrame | None:
        child, *others = self._inputs
        if others or self._class in _GENERATING:
            return None
        if not child.outputSet().subsetOf(self._core.outputSet()):
            return None
        plan, catalyst = plan_of(rows), self._catalyst
        ids = [plan.output().apply(rows.columns.index(name)) for name in carried]
        return catalyst.frame(catalyst.projected(plan, [*items(child.output()), *ids]))

    def _keys(self, branch: int) -> list[Any]:
        if self._class == "Aggregate":
            # A session's bounds grow as rows are merged into it, so they match no input row's.
            keys = items(self._core.groupingExpressions())
            return [key for key in keys if not _is_session_window(key)]
        child = self._inputs[branch]
        return items(self._core.keys() if self._class == "Deduplicate" else child.output())

    def grouped(self, children: Sequence[DataFrame], keys: Sequence[str]) -> DataFrame:
        catalyst, plan = self._catalyst, self._on(children)
        extra = catalyst.aliases(keys, self._keys(0))
        if self._class != "Aggregate":
            return self._wrap(catalyst.projected(plan, [*items(plan.output()), *extra]))
        results = catalyst.sequence([*items(plan.aggregateExpressions()), *extra])
        return self._wrap(catalyst.with_arguments(plan, {1: results}))

    def with_keys(self, branch: int, child: DataFrame, keys: Sequence[str]) -> DataFrame:
        return self._catalyst.extended(child, keys, self._keys(branch))

    def with_generated(self, rows: DataFrame) -> tuple[DataFrame, list[str]]:
        if self._class not in _GENERATING:
            return rows, []
        catalyst, given = self._catalyst, self._inputs[0].outputSet()
        values = [
            each
            if catalyst.named("expressions.RowOrdering").isOrderable(each.dataType())
            else catalyst.expression("to_json(a)", catalyst.expression("array(a)", each))
            for each in items(self._core.output())
            if not given.contains(each)
        ]
        names = [new_column() for _ in values]
        return catalyst.extended(rows, names, values), names

    def with_spans(self, rows: DataFrame, position: str) -> tuple[DataFrame, list[str]]:
        return window_frames.with_spans(self._catalyst, self._core, rows, position)

    def with_leaves(self, leaves: Mapping[Operator, DataFrame]) -> DataFrame:
        catalyst = self._catalyst
        plans = [
            (leaf._core, plan_of(catalyst.relabelled(rows, leaf._core)))
            for leaf, rows in leaves.items()
            if isinstance(leaf, ClassicOperator)
        ]

        def replacement(leaf: Any) -> Any:
            return next((new for old, new in plans if old.equals(leaf)), None)

        return catalyst.frame(catalyst.rewritten(self._plan, replacement))

    def computes(self, dataset: Any) -> bool:
        if not isinstance(dataset, DataFrame) or is_connect(dataset):
            return False
        if len(dataset.columns) != self._plan.output().size():
            return False
        plan = self._catalyst.without_ctes(dataset)
        forms = (self._plan, *self._wrappers, self._core)
        return any(form.equals(plan) or form.sameResult(plan) for form in forms)

    def filtered_as(self, dataset: Any, rows: DataFrame, condition: Any) -> DataFrame:
        return self._catalyst.relabelled(rows, plan_of(dataset)).filter(condition)

    def localised(self, rows: DataFrame) -> DataFrame:
        return self._catalyst.localised(rows)

    def from_internal(self, rows: "RDD[Any]", extra: StructType) -> DataFrame:
        """This leaf with other rows, in the form that `createDataFrame` gives to the JVM."""
        catalyst = self._catalyst
        schema = StructType([*self.frame.schema, *extra])
        arrays = catalyst.context._jvm.SerDeUtil.toJavaArray(rows._to_java_object_rdd())
        java = catalyst.session._jsparkSession.applySchemaToPythonRDD(arrays.rdd(), schema.json())
        return catalyst.relabelled(DataFrame(java, catalyst.session), self._core)

    def udf_calls(self) -> list[UdfCall]:
        catalyst = self._catalyst
        if self._class.startswith("FlatMapGroupsIn"):
            call = self._call(self._core.functionExpr(), items(self._core.groupingAttributes()))
            return [replace(call, by_key=True)]
        if len(self._inputs) != 1 or self.kind is Kind.OPAQUE:
            return []
        udfs = catalyst.search(
            self._core.expressions(), "PYTHON_UDF", lambda each: kind_of(each) == "PythonUDF"
        )
        return [self._call(udf, items(udf.children())) for udf in udfs if udf.name() != "spa_watch"]

    def _call(self, udf: Any, given: list[Any]) -> UdfCall:
        catalyst = self._catalyst
        keywords = [
            each.key() if kind_of(each) == "NamedArgumentExpression" else None for each in given
        ]
        values = [each.value() if key else each for each, key in zip(given, keywords, strict=True)]

        def arguments(names: Sequence[str], rows: DataFrame | None) -> DataFrame:
            rows = catalyst.frame(self._inputs[0]) if rows is None else rows
            if not catalyst.holds(udf, "AGGREGATE_EXPRESSION"):
                return catalyst.extended(rows, names, values)
            results = catalyst.sequence(catalyst.aliases(names, values))
            return catalyst.frame(catalyst.with_arguments(self._on([rows]), {1: results}))

        return UdfCall(
            command_bytes(catalyst.context, udf.func()),
            partial(code_of, catalyst.context, udf.func()),
            udf.evalType() in _ROW_UDFS,
            tuple(keywords),
            arguments,
        )


def _changes_nothing(kind: str, plan: Any) -> bool:
    if kind != "Project" or plan.projectList().size() != plan.child().output().size():
        return False
    return attribute_ids(plan) == attribute_ids(plan.child())


def _is_session_window(key: Any) -> bool:
    return kind_of(key) == "AttributeReference" and key.metadata().contains("spark.sessionWindow")
