"""The operators of an analyzed plan. Rewritten ones keep the attributes of the original."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style
from spa_jupyter.spark.classic.plan.expressions import ClassicEvaluator
from spa_jupyter.spark.classic.plan.files import FileRelation
from spa_jupyter.spark.classic.plan.nodes import CLOCKS, SUBQUERIES, Node
from spa_jupyter.spark.classic.plan.planned_once import ClassicPlannedOnce
from spa_jupyter.spark.classic.rdds.stages import code_of
from spa_jupyter.spark.classic.sources import converted_from, holds_collection
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.plan.operators import (
    PICKS_BY_ORDER,
    Files,
    Kind,
    Link,
    Operator,
    UdfCall,
    new_column,
)
from spa_jupyter.spark.row_values import to_internal
from spa_jupyter.spark.session import is_connect

_KEPT_WRAPPERS = ("SubqueryAlias", "ResolvedHint", "GlobalLimit")
_WRAPPERS = (*_KEPT_WRAPPERS, "View", "CollectMetrics")
_ORDER_DEPENDENT = {"LocalLimit": "limit", "Offset": "offset", "Tail": "tail", "Sample": "sample"}
_GENERATING = {"Generate": "explode", "Expand": "expand", "LateralJoin": "lateral join"}
_ROW_WISE = {
    "Project": "select",
    "Filter": "filter",
    "Sort": "sort",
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
_NAMED = "NamedArgumentExpression"
_WATCH = "spa_watch"
_NOISE = re.compile(r"#\d+L?|^\S+ ?")
_KEEPING_ROWS = ("Project", "SubqueryAlias", "Sort", "Distinct")
_USES = (*SUBQUERIES - {"ListQuery"}, "FunctionTableSubqueryArgumentExpression")
_CORRELATION = "expressions.SubExprUtils"
_OF_WHOLE_PARTITION = ("NTile", "PercentRank", "CumeDist")


def standing_alone(plan: Node) -> Node:
    """Without CTEs, and with a condition on each comma's join, so that each operator runs alone."""
    alone = plan.build.helper("withJoinConditions", plan.build.without_ctes(plan))
    return plan if plan.test("fastEquals", alone) else plan.build.analyzed(alone)


class ClassicOperator(Operator):
    def __init__(self, plan: Node) -> None:
        self._build, self._plan = plan.build, plan
        self._wrappers: list[Node] = []
        while plan.kind in _WRAPPERS or _changes_nothing(plan):
            self._wrappers += [plan] if plan.kind in _KEPT_WRAPPERS else []
            plan = plan.children[0]
        self._core = plan
        self._inputs = [] if plan.kind == "WithCTE" else plan.children
        if self._inputs:
            self.detail = _NOISE.sub("", plan.text("simpleString", 8))
            self._classify()
            self._connect()
        else:
            self._classify_leaf()

    @property
    def core(self) -> Node:
        """Its own node, without aliases and hints."""
        return self._core

    def _classify(self) -> None:
        core, kind = self._core, self._core.kind
        self.order_dependent = kind in _ORDER_DEPENDENT
        if kind == "LocalLimit":
            self.limit = core.part("limitExpr").integer("eval", None)
            self.follows_sort = self._inputs[0].kind == "Sort" and self._inputs[0].test("global")
        # A watchpoint only poses as nondeterministic, to hold its place in the plan.
        self.nondeterministic = any(
            each.kinds & CLOCKS or not (each.is_deterministic or _WATCH in each.text("toString"))
            for each in core.parts("expressions")
        )
        if kind == "Join":
            how = core.part("joinType").text("sql").lower()
            self.kind, self.name = Kind.ROW_WISE, f"{how} join"
        elif kind in _ROW_WISE:
            self.kind, self.name = Kind.ROW_WISE, _ROW_WISE[kind]
        elif kind in _GROUPING:
            self.kind, self.name = Kind.GROUPING, _GROUPING[kind]
            self.key_count = len(self._keys(0))
            if kind == "Aggregate":
                self.results = core.part("aggregateExpressions").text("toString")
                self.order_dependent = bool(PICKS_BY_ORDER.search(self.results))
                if self.key_count < len(core.parts("groupingExpressions")):
                    self.caveat = "it takes all the sessions of a key together"
            elif kind == "Deduplicate":
                self.order_dependent = self.key_count < len(core.output)
            elif kind in ("Intersect", "Except") and core.test("isAll"):
                self.caveat = "it cannot tell which of several equal rows were kept"
        elif kind == "Union":
            self.kind, self.name, self.detail = Kind.UNION, "union", ""
        elif kind == "Window":
            self.kind, self.name, self.order_dependent = Kind.WINDOW, "window", True
            if any(map(_skips_nulls, core.find("WindowExpression"))):
                self.caveat = "it takes the whole partition for a lag or lead that skips nulls"
        else:
            self.kind, self.caveat = Kind.OPAQUE, "any of its input rows may be behind a row"
            stem, joint, form = kind.partition("In")
            self.name = _PYTHON_OPERATORS.get(stem, stem) + joint + form

    def _connect(self) -> None:
        """Sets its children and links."""
        core, carried, links = self._core, self._inputs, list[Link]()
        if self.name in ("left semi join", "left anti join", "except"):
            carried, right = self._inputs[:1], self._inputs[1]
            on = next(iter(core.parts("condition")), None) if core.kind == "Join" else None
            links.append(_link(right, on, contributes=self.name == "left semi join"))
        for plan, condition, exact in _subquery_inputs(core):
            alone = len(self._inputs) == 1
            links.append(_link(plan, condition if alone else None))
            if not exact or (condition and not alone):
                self.caveat = "it cannot tell exactly which rows of the subquery were used"
        self.children, self.links = list(map(ClassicOperator, carried)), links

    def _classify_leaf(self) -> None:
        core, kind = self._core, self._core.kind
        self.kind, self.name = Kind.SOURCE, "range" if kind == "Range" else "createDataFrame"
        self.detail = ", ".join(core.columns[each.id] for each in core.output)
        self.identity = (kind, self.detail, core.integer("semanticHash"))
        if kind == "LocalRelation":  # two collections may hold the same rows
            self.identity = (self.identity, self._build.helper("identity", core.part("data")).java)
        elif kind == "OneRowRelation":
            self.kind, self.name = Kind.CONSTANT, "constant"
        elif kind == "WithCTE":
            self._stop("recursive CTE", "Spa cannot follow a recursion")
        elif kind == "LogicalRDD":
            self._classify_rdd(core.part("rdd"))
        elif files := FileRelation.of(core.java):
            self._classify_files(files)
        elif kind.endswith("Relation"):
            self.name, self.source = "read", _NOISE.sub("", core.text("simpleString", 3))
            self.keeps_order = False
        elif kind != "Range":
            self._stop(kind, "the plan holds its rows, and not what they were computed from")

    def _stop(self, name: str, why: str) -> None:
        self.kind, self.name, self.source, self.caveat = Kind.STOP, name, name, why

    def _classify_rdd(self, rdd: Node) -> None:
        context = self._build.spark.sparkContext
        self.identity = (self._core.kind, rdd.integer("id"))
        if rdd.part("checkpointData").test("isDefined"):
            self._stop("checkpoint", "a checkpoint lets go of what it was computed from")
            return
        self.rdds = converted_from(context, rdd.java)
        if self.rdds is None and not holds_collection(context, rdd.java):
            self._stop(
                "RDD",
                "Spa follows an RDD only through createDataFrame or toDF, "
                "called after spa_jupyter was imported",
            )

    def _classify_files(self, files: FileRelation) -> None:
        form, options = files.format, files.options
        metadata = self._core.part("withMetadataColumns").output[-1].text("name")
        self.files = Files(form, metadata, options, partial(files.changed, self._build.dataframe))
        self.source = ",".join(map(as_typed, files.paths))
        self.name, self.detail = f"read.{form}", self.source
        self.identity = (form, self.source, self.frame.schema.json(), *sorted(options.items()))

    @cached_property
    def frame(self) -> DataFrame:
        # A leaf's hidden columns are out of reach through a view.
        return self._build.frame(self._core if self.files else self._plan)

    @cached_property
    def evaluator(self) -> ClassicEvaluator:
        return ClassicEvaluator(self._core, self._plan)

    def wrapped(self, rows: DataFrame) -> DataFrame:
        return self._wrap(self._build.plan_of(rows)) if self._wrappers else rows

    def _wrap(self, plan: Node) -> DataFrame:
        for wrapper in reversed(self._wrappers):
            plan = wrapper.with_children([plan])
        return self._build.frame(plan)

    def _on(self, children: Sequence[DataFrame]) -> Node:
        plans = [*map(self._build.plan_of, children), *self._inputs[len(children) :]]
        return self._core.with_children(plans)

    def _columns(self, rows: DataFrame, names: Sequence[str]) -> list[Node]:
        output = self._build.plan_of(rows).part("output")
        return [output.part("apply", rows.columns.index(name)) for name in names]

    def over(self, children: Sequence[DataFrame], carried: Sequence[str]) -> DataFrame:
        core, plan = self._core, self._on(children)
        if core.kind == "Project":
            extra = self._columns(children[0], carried)
            plan = plan.with_argument(0, [*core.parts("projectList"), *extra])
        elif core.kind == "Expand":
            extra = self._columns(children[0], carried)
            longer = [[*self._build.items(each), *extra] for each in core.parts("projections")]
            plan = plan.with_argument(0, longer).with_argument(1, [*core.output, *extra])
        return self._wrap(plan)

    def as_child(self, rows: DataFrame, carried: Sequence[str]) -> DataFrame | None:
        build, core, (child, *others) = self._build, self._core, self._inputs
        if others or core.kind in _GENERATING or not child.columns.keys() <= core.columns.keys():
            return None
        columns = [*child.output, *self._columns(rows, carried)]
        return build.frame(build.plan("Project", columns, build.plan_of(rows)))

    def sort_keys(self, rows: DataFrame) -> DataFrame:
        keys = [each.children[0] for each in self._inputs[0].parts("expressions")]
        names = [new_column() for _ in keys]
        return self._build.extended(rows, names, keys).select(*names)

    def members(self, groups: DataFrame, child: DataFrame) -> DataFrame | None:
        build, conditions = self._build, list[Node]()
        if self._core.kind != "Aggregate" or self.caveat:
            return None
        plan = build.plan_of(groups)
        while plan.kind in ("Filter", "Project", "Sort", "SubqueryAlias"):
            conditions[:0] = plan.conditions
            plan = plan.children[0]
        items = self._core.parts("aggregateExpressions")
        keys = {each.id: each.unaliased for each in items if _is_of_one_row(each)}
        is_by_key = all(_is_of_one_row(e) and e.references <= keys.keys() for e in conditions)
        if not (plan.kind == "Aggregate" and is_by_key and items[0].id in plan.columns):
            return None

        def key(part: Node) -> Node | None:
            return keys[part.id] if part.kind == "AttributeReference" else None

        return build.frame(
            build.filtered(build.plan_of(child), [e.replaced(key) for e in conditions])
        )

    def _keys(self, branch: int) -> list[Node]:
        core = self._core
        if core.kind == "Aggregate":
            # A session's bounds grow as rows are merged into it, so they match no input row's.
            return [key for key in core.parts("groupingExpressions") if not _is_session_window(key)]
        return core.parts("keys") if core.kind == "Deduplicate" else self._inputs[branch].output

    def grouped(self, children: Sequence[DataFrame], keys: Sequence[str]) -> DataFrame:
        build, core, plan = self._build, self._core, self._on(children)
        extra = build.aliases(keys, self._keys(0))
        if core.kind != "Aggregate":
            return self._wrap(build.plan("Project", [*plan.output, *extra], plan))
        return self._wrap(plan.with_argument(1, [*core.parts("aggregateExpressions"), *extra]))

    def with_keys(self, branch: int, child: DataFrame, keys: Sequence[str]) -> DataFrame:
        return self._build.extended(child, keys, self._keys(branch))

    def with_generated(self, rows: DataFrame) -> tuple[DataFrame, list[str]]:
        if self._core.kind not in _GENERATING:
            return rows, []
        build, given = self._build, self._inputs[0].columns
        values = [
            each
            if build.module("expressions.RowOrdering").test("isOrderable", [each])
            else build.called("to_json", build.called("array", each))
            for each in self._core.output
            if each.id not in given
        ]
        names = [new_column() for _ in values]
        return build.extended(rows, names, values), names

    def with_spans(self, rows: DataFrame, position: str) -> tuple[DataFrame, list[str]]:
        return _with_spans(self._core, rows, position)

    def with_leaves(self, leaves: Mapping[Operator, DataFrame]) -> DataFrame:
        build = self._build
        own = {leaf.core: rows for leaf, rows in leaves.items() if isinstance(leaf, type(self))}
        plans = [build.relabelled(rows, leaf) for leaf, rows in own.items()]
        return build.frame(build.helper("withLeaves", self._plan, list(own), plans))

    def computes(self, dataset: object) -> bool:
        if not isinstance(dataset, DataFrame) or is_connect(dataset):
            return False
        if len(dataset.columns) != len(self._plan.output):
            return False
        plan = standing_alone(self._build.plan_of(dataset))
        forms = (self._plan, *self._wrappers, self._core)
        return any(form.test("equals", plan) or form.test("sameResult", plan) for form in forms)

    def filtered_as(
        self, dataset: DataFrame, rows: DataFrame, condition: Column | str
    ) -> DataFrame:
        build = self._build
        return build.frame(build.relabelled(rows, build.plan_of(dataset))).filter(condition)

    def planned_once(self, is_light: bool) -> ClassicPlannedOnce:
        return ClassicPlannedOnce(self._build.spark, is_light)

    def localised(self, rows: Sequence[tuple[object, ...]], schema: StructType) -> DataFrame:
        spark = self._build.spark
        # Unlike `createDataFrame`, this checks no row, and starts no Python worker.
        pickled = spark.sparkContext.parallelize([to_internal(e, schema) for e in rows], 1)
        jvm: Any = spark._jvm
        arrays = jvm.SerDeUtil.toJavaArray(jvm.SerDeUtil.pythonToJava(pickled._jrdd, True))
        java = spark._jsparkSession.applySchemaToPythonRDD(arrays.rdd(), schema.json())
        return self._build.collected(DataFrame(java, spark))

    def from_internal(self, rows: "RDD[Any]", extra: StructType) -> DataFrame:
        build, schema = self._build, StructType([*self.frame.schema, *extra])
        jvm: Any = rows.context._jvm
        arrays = jvm.SerDeUtil.toJavaArray(rows._to_java_object_rdd())
        java = build.spark._jsparkSession.applySchemaToPythonRDD(arrays.rdd(), schema.json())
        return build.frame(build.relabelled(DataFrame(java, build.spark), self._core))

    def udf_calls(self) -> list[UdfCall]:
        core = self._core
        if core.kind.startswith("FlatMapGroupsIn"):
            call = self._call(core.part("functionExpr"), core.parts("groupingAttributes"))
            return [replace(call, by_key=True)]
        if len(self._inputs) != 1 or self.kind is Kind.OPAQUE:
            return []
        udfs = core.find("PythonUDF")
        return [self._call(udf, udf.children) for udf in udfs if udf.text("name") != _WATCH]

    def _call(self, udf: Node, given: list[Node]) -> UdfCall:
        build = self._build
        keywords = tuple(each.text("key") if each.kind == _NAMED else None for each in given)
        values = [each.children[0] if each.kind == _NAMED else each for each in given]

        def arguments(names: Sequence[str], rows: DataFrame | None) -> DataFrame:
            rows = build.frame(self._inputs[0]) if rows is None else rows
            if "AggregateExpression" not in udf.kinds:
                return build.extended(rows, names, values)
            return build.frame(self._on([rows]).with_argument(1, build.aliases(names, values)))

        function = partial(code_of, build.spark.sparkContext, udf.part("func").java)
        by_row = udf.integer("evalType") in _ROW_UDFS
        return UdfCall(udf.command, function, by_row, keywords, arguments)


def _link(plan: Node, condition: Node | None, contributes: bool = True) -> Link:
    build = plan.build

    def matching(kept: DataFrame, other: DataFrame) -> DataFrame:
        sides = build.plan_of(kept), build.plan_of(other)
        return build.frame(build.join(sides, "leftsemi", condition))

    return Link(ClassicOperator(plan), matching if condition else None, contributes)


def _changes_nothing(plan: Node) -> bool:
    if plan.kind != "Project":
        return False
    return [each.id for each in plan.output] == [each.id for each in plan.children[0].output]


def _is_of_one_row(expression: Node) -> bool:
    barred = SUBQUERIES | CLOCKS | {"PythonUDF", "AggregateExpression", "PythonUDAF"}
    return expression.is_deterministic and not expression.kinds & barred


def _is_session_window(key: Node) -> bool:
    is_column = key.kind == "AttributeReference"
    return is_column and key.part("metadata").test("contains", "spark.sessionWindow")


class _SubqueryInput(NamedTuple):
    """A part of a subquery that can run alone, as it does not refer to the outer query."""

    plan: Node
    condition: Node | None
    """On its row and the outer one. None holds for all."""
    exact: bool


def _subquery_inputs(plan: Node) -> Iterator[_SubqueryInput]:
    """Which rows of its subqueries bear on one of its own."""
    for use in plan.find(*_USES):
        is_in = use.kind == "InSubquery"
        for part, above in _uncorrelated((use.part("query") if is_in else use).part("plan"), []):
            if part.kind != "OneRowRelation":
                found = _subquery_input(part, above, use.parts("values") if is_in else [])
                yield found._replace(exact=found.exact and use.kind != "LateralSubquery")


def _uncorrelated(plan: Node, above: list[Node]) -> Iterator[tuple[Node, list[Node] | None]]:
    """Each with the operators above it, outermost first; None if it is in a nested subquery."""
    if not plan.build.module(_CORRELATION).test("hasOuterReferences", plan):
        yield plan, above
        return
    for child in plan.children:
        yield from _uncorrelated(child, [*above, plan])
    for nested in plan.parts("subqueries"):
        yield from ((part, None) for part, _ in _uncorrelated(nested, []))


def _subquery_input(part: Node, above: list[Node] | None, compared: list[Node]) -> _SubqueryInput:
    if above is None:
        return _SubqueryInput(part, None, exact=False)
    build, conditions, results, exact = part.build, [], part.output, True
    if above:
        strip = partial(build.module(_CORRELATION).part, "stripOuterReference")
        if above[-1].kind == "Filter" and not above[-1].parts("subqueries"):
            conditions.append(strip(above[-1].part("condition")))
            above = above[:-1]
        if compared:
            exact = [each.kind for each in above] == ["Project"]
            results = list(map(strip, above[0].parts("projectList"))) if exact else []
        else:
            exact = all(map(_uses_every_row, above))
    for value, result in zip(compared, results, strict=False):
        conditions.append(build.expression("EqualTo", value, result.unaliased))
    condition = reduce(partial(build.expression, "And"), conditions) if conditions else None
    return _SubqueryInput(part, condition, exact)


def _uses_every_row(plan: Node) -> bool:
    is_total = plan.kind == "Aggregate" and not plan.parts("groupingExpressions")
    return is_total or plan.kind in _KEEPING_ROWS


def _skips_nulls(expression: Node) -> bool:
    """Such a `lag` or `lead` reaches further than its frame says."""
    function = expression.children[0]
    return function.kind in ("Lag", "Lead") and function.test("ignoreNulls")


def _with_spans(window: Node, rows: DataFrame, position: str) -> tuple[DataFrame, list[str]]:
    """Its frames as ranges of `position`, which must count the rows in the order it gave them."""
    build, partitioning = window.build, window.parts("partitionSpec")
    keys = [new_column() for _ in partitioning]
    first, last = new_column(), new_column()
    whole = Window.partitionBy(*keys)
    rows = build.extended(rows, keys, partitioning).withColumns(
        {first: F.min(position).over(whole), last: F.max(position).over(whole)}
    )
    edges = {"UnboundedPreceding": first, "UnboundedFollowing": last, "CurrentRow": position}

    def row_bound(bound: Node) -> Column:
        edge = edges.get(bound.kind)
        return F.col(edge) if edge else F.col(position) + bound.integer("eval", None)

    names = [first]
    for expression in window.find("WindowExpression"):
        function, specification = expression.children
        frame = specification.part("frameSpecification")
        low, high = span = [new_column(), new_column()]
        names += span
        if function.kind in _OF_WHOLE_PARTITION or _skips_nulls(expression):
            rows = rows.withColumns({low: F.col(first), high: F.col(last)})
        elif function.kind in ("Rank", "DenseRank"):
            # The rows before it, less those that tie with it.
            rank = expression.with_children([build.parsed("rank()"), specification])
            rows = build.extended(rows, [high], [rank])
            rows = rows.withColumns({low: F.col(first), high: F.col(first) + F.col(high) - 2})
        elif frame.part("frameType").kind == "RowFrame":
            rows = rows.withColumns(dict(zip(span, map(row_bound, frame.children), strict=True)))
        else:
            ends = [build.parsed(f"{end}({position})") for end in ("min", "max")]
            framed = [expression.with_children([end, specification]) for end in ends]
            rows = build.extended(rows, span, framed)
    return rows.drop(*keys, last), names
