"""Searches a classic plan, from the leaves up, for the rows on which an expression fails.

Spark's own rules first move the filters to where they run, and no column is pruned, so that rows
stay whole. Nothing is searched above a step with failing rows: what it would be given is unknown.
"""

from collections import ChainMap
from collections.abc import Callable
from dataclasses import replace
from itertools import groupby

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.plan.guards import Later, later_than, use_of
from spa_jupyter.spark.classic.plan.nodes import APART, SUBQUERIES, Builder, Node
from spa_jupyter.spark.classic.plan.optimizer import (
    in_running_order,
    is_computed_at_once,
    needed_below,
    pushed_down,
    tidied,
)
from spa_jupyter.spark.classic.plan.probes import HIDDEN, Pipeline, first_rows
from spa_jupyter.spark.jvm_errors import JvmFault, read
from spa_jupyter.spark.plan.probes import (
    MAY_BE_GUARDED,
    MAY_BE_INNOCENT,
    MAY_BE_SPARED,
    MAY_DIFFER,
    MOST_ROWS,
    MOST_TESTED_APART,
    TOO_MANY,
    Unclear,
    row_of,
)
from spa_jupyter.spark.plan.protocol import FailingRow

_NOT_VALUES = frozenset(
    """AggregateExpression Generator NamedArgumentExpression OuterReference PythonUDF SortOrder
    SpecifiedWindowFrame WindowExpression WindowSpecDefinition""".split()  # noqa: SIM905
)
_TRY_AGGREGATES = {"Sum": "try_sum", "Average": "try_avg"}


class _Stop(Exception):
    """Rows fail below, so this step has no input."""


class Search:
    def __init__(
        self, dataframe: DataFrame, fault: JvmFault, limit: int, check_time: Callable[[], None]
    ) -> None:
        self._check_time = check_time
        self._build = Builder(dataframe)
        self._fault = fault
        self._limit = limit
        self._found: list[FailingRow] = []

    def failures(self) -> list[FailingRow]:
        self._query(self._build.with_caches(), None)
        return self._found

    def _query(self, plan: Node, doubt: str | None) -> None:
        plan, before = tidied(plan), len(self._found)
        for local in _outermost(plan, is_computed_at_once):
            self._whole(local, None, doubt)
        if len(self._found) == before and not is_computed_at_once(plan):
            self._whole(pushed_down(plan), set(plan.columns), doubt)

    def _whole(self, plan: Node, needed: set[int] | None, doubt: str | None) -> Node | None:
        try:
            return self._run(self._visit(plan, needed, doubt, []))
        except _Stop:
            return None

    def _run(self, pipeline: Pipeline) -> Node:
        self._finds_failures(pipeline)
        return pipeline.plan

    def _finds_failures(self, pipeline: Pipeline) -> bool:
        self._check_time()
        failures = pipeline.failures(self._limit)
        # Rows that may never be evaluated, and would fail in another way, are not the cause.
        seen = self._fault.error_class
        if any(
            f.doubt not in MAY_BE_INNOCENT or read(f.text or "", seen)[0] == seen for f in failures
        ):
            self._found += failures
            # A guarded column is null in the plan by now, and the cause may lie above it.
            if any(failure.doubt != MAY_BE_GUARDED for failure in failures):
                raise _Stop
        return bool(failures)

    def _visit(
        self, node: Node, needed: set[int] | None, doubt: str | None, later: list[Later]
    ) -> Pipeline:
        """`needed` holds the columns that the query uses; with None, Spark computes them all."""
        self._check_time()
        if node.kind == "InMemoryRelation" and not node.part("cacheBuilder").test(
            "isCachedColumnBuffersLoaded"
        ):
            self._nested(node.build.cached_plan(node), None)
        if node.kind in ("Join", "LocalLimit", "Sample"):
            below_doubt: str | None = doubt or MAY_BE_SPARED
        else:
            below_doubt = doubt
        inputs = []
        for child, used in zip(node.children, needed_below(node, needed), strict=True):
            after = later_than(child, node, needed, later)
            try:
                inputs.append(self._visit(child, used, below_doubt, after))
            except _Stop:
                continue
        if len(inputs) < len(node.children):
            self._run_each(inputs)
            raise _Stop
        if node.kind == "Project":
            return self._project(inputs[0], node.parts("projectList"), needed, doubt, later)
        if node.kind == "Filter":
            return self._filter(inputs[0], in_running_order(node), doubt)
        if node.kind == "Aggregate":
            return self._aggregate(inputs[0], node, needed, doubt, later)
        if node.kind == "Join":
            return self._join(inputs, node, doubt)
        if len(inputs) == 1:
            values = [value for each in node.parts("expressions") for value in _values_in(each)]
            self._test(inputs[0], values, doubt)
        return Pipeline(node.with_children(self._run_each(inputs)))

    def _run_each(self, pipelines: list[Pipeline]) -> list[Node]:
        plans = []
        for pipeline in pipelines:
            try:
                plans.append(self._run(pipeline))
            except _Stop:
                continue
        if len(plans) < len(pipelines):
            raise _Stop
        return plans

    def _nested(self, plan: Node, doubt: str | None) -> None:
        before = len(self._found)
        self._query(plan, doubt)
        if len(self._found) > before:
            raise _Stop

    def _test(self, pipeline: Pipeline, expressions: list[Node], doubt: str | None) -> None:
        for own_doubt, alike in groupby(expressions, lambda each: _doubt(each, doubt)):
            pipeline.test([self._lifted(pipeline, each, doubt) for each in alike], own_doubt)

    def _lifted(self, pipeline: Pipeline, expression: Node, doubt: str | None) -> Node:
        """The expression over new columns that hold its UDFs' and subqueries' results."""

        def lift(part: Node) -> Node | None:
            if not part.kinds & APART:
                return part
            if part.kind not in APART:
                return None
            for query in [part, *part.children]:
                if query.kind in SUBQUERIES - {"InSubquery"}:
                    self._nested(query.part("plan"), doubt)
            if part.kind == "PythonUDF":
                self._test(pipeline, [v for each in part.children for v in _values_in(each)], doubt)
            self._run(pipeline)
            column = self._build.alias(part, HIDDEN + part.text("sql"))
            pipeline.project([*pipeline.plan.output, column])
            return column.attribute

        return expression.replaced(lift)

    def _project(
        self,
        pipeline: Pipeline,
        columns: list[Node],
        needed: set[int] | None,
        doubt: str | None,
        later: list[Later],
    ) -> Pipeline:
        build, kept = self._build, []
        values = {each.id: each.unaliased for each in columns}
        passed = self._passed_together(pipeline, columns, needed, doubt, later)
        for column in columns:
            if column.kind == "Alias" and column.can_fail and column.id not in passed:
                value, is_used = column.unaliased, needed is None or column.id in needed
                if "OuterReference" in value.kinds or (not is_used and value.kinds & APART):
                    value = build.null_like(value)
                elif is_used:
                    own_doubt, use = _doubt(value, doubt), None
                    value = self._lifted(pipeline, value, doubt)
                    own = ChainMap({column.id: value}, values)
                    try:
                        use = use_of(column.id, own, later) if value.can_fail else None
                    except Unclear:
                        own_doubt = own_doubt or MAY_BE_GUARDED
                    pipeline.test([value], own_doubt, use)
                column = build.redefined(column, build.caught(value))
            kept.append(column)
        pipeline.project(kept)
        return pipeline

    def _passed_together(
        self,
        pipeline: Pipeline,
        columns: list[Node],
        needed: set[int] | None,
        doubt: str | None,
        later: list[Later],
    ) -> set[int]:
        """The columns of a wide step that fail on no row, and so need no `try` around each."""
        values = {each.id: each.unaliased for each in columns}
        plain = {
            id_: value
            for id_, value in values.items()
            if value.can_fail
            and value.is_deterministic
            and not value.kinds & {*APART, "OuterReference"}
            and (needed is None or id_ in needed)
        }
        if len(plain) > MOST_TESTED_APART:
            plain = {id_: each for id_, each in plain.items() if _is_unguarded(id_, values, later)}
        if len(plain) <= MOST_TESTED_APART:
            return set()
        pipeline.test(list(plain.values()), doubt)
        return set() if self._finds_failures(pipeline) else set(plain)

    def _filter(self, pipeline: Pipeline, conditions: list[Node], doubt: str | None) -> Pipeline:
        output = pipeline.plan.output
        for condition in conditions:
            if "OuterReference" in condition.kinds:
                # Spark turns a correlated condition into a join above the subquery.
                self._test(pipeline, _values_in(condition), doubt)
            else:
                lifted = self._lifted(pipeline, condition, doubt)
                pipeline.filter(lifted, _doubt(condition, doubt))
        if len(pipeline.plan.columns) > len(output):
            pipeline.project(output)
        return pipeline

    def _join(self, sides: list[Pipeline], join: Node, doubt: str | None) -> Pipeline:
        """A key is computed for every row of its side, and the rest for each pair that matches."""
        keys, rest = [], []
        for condition in [each for whole in join.parts("condition") for each in whole.conjuncts()]:
            owners = [
                side
                for operand in condition.children
                for side in sides
                if operand.references and operand.references <= side.plan.columns.keys()
            ]
            is_equality = condition.kind in ("EqualTo", "EqualNullSafe")
            if is_equality and len(owners) == 2 and owners[0] is not owners[1]:
                keys.append(condition)
                for side, operand in zip(owners, condition.children, strict=True):
                    self._test(side, [operand], doubt)
            else:
                rest.append(condition)
        plans = self._run_each(sides)
        if any(condition.can_fail for condition in rest):
            pairs = Pipeline(self._build.filtered(self._build.join(plans), keys))
            self._run(self._filter(pairs, rest, doubt))
        return Pipeline(join.with_children(plans))

    def _aggregate(
        self,
        pipeline: Pipeline,
        node: Node,
        needed: set[int] | None,
        doubt: str | None,
        later: list[Later],
    ) -> Pipeline:
        """Splits it in three: its arguments, the aggregate functions, and what is made of them."""
        build = self._build
        keys = node.parts("groupingExpressions")
        named_keys = [
            key if key.kind == "AttributeReference" else build.alias(key, key.text("sql"))
            for key in keys
        ]
        calls: list[Node] = []
        aggregates: list[Node] = []

        def computed(part: Node) -> Node | None:
            if part.kind == "AggregateExpression":
                aggregates.append(part)
                calls.append(build.alias(part, part.part("sql")))
                return calls[-1].attribute
            pairs = zip(keys, named_keys, strict=True)
            return next((n.attribute for key, n in pairs if _is_same(key, part)), None)

        results = []
        for column in node.parts("aggregateExpressions"):
            value = column.unaliased
            if needed is not None and column.id not in needed and column.kind == "Alias":
                value = build.null_like(value)
            is_key = column.kind != "Alias"
            results.append(column if is_key else build.redefined(column, value.replaced(computed)))
        self._test(pipeline, keys, doubt)
        self._test(pipeline, [each for call in aggregates for each in self._arguments(call)], doubt)
        child = self._run(pipeline)
        if "OVERFLOW" in self._fault.error_class or "OUT_OF_RANGE" in self._fault.error_class:
            for call in aggregates:
                self._overflowing(call, keys, named_keys, child, doubt)
        groups = Pipeline(build.plan("Aggregate", keys, [*named_keys, *calls], child))
        return self._project(groups, results, None, doubt, later)

    def _arguments(self, call: Node) -> list[Node]:
        build = self._build
        values = call.children[0].children
        for condition in call.parts("filter"):
            guarded = [build.expression("If", condition, v, build.null_like(v)) for v in values]
            return [condition, *guarded]
        return values

    def _overflowing(
        self, call: Node, keys: list[Node], named_keys: list[Node], child: Node, doubt: str | None
    ) -> None:
        """Names the groups whose total is too large, for which no single row is to blame."""
        build, function = self._build, call.children[0]
        if function.kind not in _TRY_AGGREGATES:
            return
        self._check_time()
        value = self._arguments(call)[-1]
        total = build.alias(build.called(_TRY_AGGREGATES[function.kind], value), "total")
        count = build.alias(build.called("count", value), "rows")
        aggregate = build.plan("Aggregate", keys, [*named_keys, count, total], child)
        groups = build.analyzed(aggregate)
        *shown, counted, summed = groups.output
        has_values = build.expression("GreaterThan", counted, build.literal(0))
        failing = build.filtered(groups, [build.expression("IsNull", summed), has_values])
        found = first_rows(build.plan("Project", [*shown, counted], failing)).collect()
        names = [column.text("name") for column in (*shown, counted)]
        failure = FailingRow(None, None, call.text("sql"), function.text("prettyName"), doubt)
        if len(found) > MOST_ROWS:
            failure = replace(failure, doubt=TOO_MANY)
        self._found += [replace(failure, row=row_of(names, list(row))) for row in found[:MOST_ROWS]]
        if found:
            raise _Stop


def _values_in(expression: Node) -> list[Node]:
    """The largest parts that have a value for each input row."""
    if expression.kind in SUBQUERIES - {"InSubquery"} and expression.children:
        return []
    if expression.kind == "Alias" or expression.kinds & _NOT_VALUES:
        children = expression.children
        is_call = expression.kind in ("WindowExpression", "AggregateExpression")
        if is_call and children[0].kind != "AggregateExpression":
            children = [*children[0].children, *children[1:]]
        return [value for child in children for value in _values_in(child)]
    return [expression] if expression.children or expression.kind in SUBQUERIES else []


def _is_unguarded(id_: int, values: dict[int, Node], later: list[Later]) -> bool:
    try:
        return use_of(id_, values, later) is None
    except Unclear:
        return False


def _is_same(one: Node, other: Node) -> bool:
    return one.references == other.references and one.test("semanticEquals", other)


def _doubt(expression: Node, doubt: str | None) -> str | None:
    return doubt if not expression.can_fail or expression.is_deterministic else MAY_DIFFER


def _outermost(plan: Node, wanted: Callable[[Node], bool]) -> list[Node]:
    if wanted(plan):
        return [plan]
    return [found for child in plan.children for found in _outermost(child, wanted)]
