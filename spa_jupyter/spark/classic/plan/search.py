"""Searches a classic plan, from the leaves up, for the rows on which an expression fails.

Spark's own rules first move the filters to where they run, and no column is pruned, so that rows
stay whole. Nothing is searched above a step with failing rows: what it would be given is unknown.
"""

import json
import re
from collections import ChainMap, Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby

from pyspark.sql import DataFrame, Row

from spa_jupyter.spark.classic.plan.guards import Above, Later, later_than, use_of
from spa_jupyter.spark.classic.plan.nodes import APART, SUBQUERIES, Builder, Node
from spa_jupyter.spark.classic.plan.optimizer import (
    in_running_order,
    is_computed_at_once,
    needed_below,
    pushed_down,
    tidied,
)
from spa_jupyter.spark.errors import read
from spa_jupyter.spark.plan.probes import MOST_ROWS, MOST_TESTED_APART, Unclear
from spa_jupyter.spark.plan.protocol import Doubt, FailingRow, WantedRows, row_of

_HIDDEN = "_spa_"
_INTERNAL = re.compile(rf"{_HIDDEN}.*|_we?\d+")
_DROPPED = -1
_NOT_VALUES = frozenset(
    """AggregateExpression Generator NamedArgumentExpression OuterReference PythonUDF SortOrder
    SpecifiedWindowFrame WindowExpression WindowSpecDefinition""".split()  # noqa: SIM905
)
_SPARING = ("Join", "LocalLimit", "Sample")
_TRY_AGGREGATES = {"Sum": "try_sum", "Average": "try_avg"}


@dataclass(frozen=True)
class _Test:
    expression: Node
    columns: dict[int, str]
    doubt: Doubt | None

    def row(self, values: dict[int, object]) -> Row:
        shown = {id_: name for id_, name in self.columns.items() if not _INTERNAL.fullmatch(name)}
        return row_of(list(shown.values()), [values[id_] for id_ in shown])


@dataclass
class _Pipeline:
    """Tests a run of projections and filters for failing rows, in one job.

    Beside the user's plan grows a probe, which keeps every column and row. Its last column says the
    row's outcome: null so far, the number of the first expression that failed, or dropped.
    """

    plan: Node
    """The user's plan so far, with null in place of each failure."""
    _probe: Node | None = None
    _outcome: Node | None = None
    _tests: list[_Test] = field(default_factory=list)
    _pending: list[Node] = field(default_factory=list)
    """Results not yet in the outcome. They share a column, or a wide plan would be as deep."""

    def test(self, expressions: list[Node], doubt: Doubt | None, use: Node | None = None) -> None:
        """`use` is a later expression that holds them, and may spare a row."""
        build = self.plan.build
        expressions = [each for each in expressions if each.can_fail]
        if len(expressions) > MOST_TESTED_APART:
            # The driver finds the part that fails, as it does within any expression.
            fields = [part for each in expressions for part in (build.literal("value"), each)]
            expressions = [build.expression("CreateNamedStruct", fields)]
        for expression in expressions:
            fails = build.fails(expression)
            if use:
                fails = build.expression("And", fails, build.fails(use))
            self._decide(fails, len(self._tests))
            self._tests.append(_Test(expression, self.plan.columns, doubt))

    def project(self, columns: list[Node]) -> None:
        self._update_outcome()
        self.plan = self.plan.build.plan("Project", columns, self.plan)
        if self._probe:
            known = self._probe.columns
            new = [each for each in columns if each.kind == "Alias" and each.id not in known]
            self._extend(new)

    def filter(self, condition: Node, doubt: Doubt | None) -> None:
        build = self.plan.build
        self.test([condition], doubt)
        self._update_outcome()
        if condition.can_fail:
            condition = build.caught(condition)
        self.plan = build.filtered(self.plan, [condition])
        if self._probe:
            holds = build.expression("EqualNullSafe", condition, build.literal(True))
            self._decide(build.expression("Not", holds), _DROPPED)

    def failures(self, limit: int) -> list[FailingRow]:
        """Runs the probe, if anything is to be tested, and starts afresh."""
        self._update_outcome()
        probe, outcome, tests = self._probe, self._outcome, self._tests
        self._probe, self._outcome, self._tests = None, None, []
        if not (probe and outcome):
            return []
        build = probe.build
        wanted = set[int]().union(*{id(test.columns): test.columns for test in tests}.values())
        columns = [outcome, *(column for column in probe.output if column.id in wanted)]
        failed = build.expression("GreaterThan", outcome, build.literal(_DROPPED))
        failing = build.plan("Project", columns, build.kept_where(probe, failed))
        local = build.plan_of(_first_rows(failing))
        rows, expressions = local.part("data"), [test.expression for test in tests]
        if rows.test("isEmpty"):
            return []
        told = json.loads(build.helper("failures", expressions, columns, rows).java)
        too_many = Doubt.TOO_MANY if len(told) > MOST_ROWS else None
        seen: Counter[str] = Counter()
        found, named = [], []
        for place, (number, text, sql, function) in enumerate(told[:MOST_ROWS]):
            seen[kind := f"{sql} {(text or '').partition(']')[0][:60]}"] += 1
            if seen[kind] <= limit:
                named.append(place)
            sql = re.sub(rf"`{_HIDDEN}((?:[^`]|``)*)`|{_HIDDEN}", lambda name: name[1] or "", sql)
            found.append(FailingRow(None, text, sql, function, too_many or tests[number].doubt))
        chosen = local.with_argument(1, build.helper("chosen", rows, named))
        ids = [column.id for column in columns]
        for place, fields in zip(named, build.frame(chosen).collect(), strict=True):
            row = tests[told[place][0]].row(dict(zip(ids, fields, strict=True)))
            found[place] = replace(found[place], row=row)
        return found

    def _decide(self, condition: Node, outcome: int) -> None:
        build = self.plan.build
        number = build.literal(outcome)
        self._pending.append(build.expression("If", condition, number, build.null_like(number)))

    def _update_outcome(self) -> None:
        build, pending, self._pending = self.plan.build, self._pending, []
        if not pending:
            return
        results = [self._outcome, *pending] if self._outcome else pending
        column = build.alias(build.expression("Coalesce", results), _HIDDEN + "outcome")
        self._extend([column])
        self._outcome = column.attribute

    def _extend(self, columns: list[Node]) -> None:
        below = self._probe or self.plan
        self._probe = below.build.plan("Project", [*below.output, *columns], below)


def _first_rows(plan: Node) -> DataFrame:
    """Runs the plan, and gives them as local data, under names that cannot clash."""
    build = plan.build
    renamed = [build.alias(column, f"c{number}") for number, column in enumerate(plan.output)]
    most = build.literal(MOST_ROWS + 1)
    each_partition = build.plan("LocalLimit", most, build.plan("Project", renamed, plan))
    # A limit alone would scan the partitions in waves, one job after another.
    together = build.plan("Repartition", 1, True, each_partition)
    limited = build.plan("GlobalLimit", most, build.plan("LocalLimit", most, together))
    return build.collected(build.frame(limited))


class _Stop(Exception):
    """Rows fail below, so this step has no input."""


class Search:
    def __init__(self, dataframe: DataFrame, wanted: WantedRows) -> None:
        self._build, self._wanted = Builder(dataframe), wanted
        self._found: list[FailingRow] = []

    def failures(self) -> list[FailingRow]:
        self._query(self._build.with_caches(), None)
        return self._found

    def _query(self, plan: Node, doubt: Doubt | None) -> None:
        plan, before = tidied(plan), len(self._found)
        for local in _outermost(plan, is_computed_at_once):
            self._whole(local, None, doubt)
        if len(self._found) == before and not is_computed_at_once(plan):
            self._whole(pushed_down(plan), set(plan.columns), doubt)

    def _whole(self, plan: Node, needed: set[int] | None, doubt: Doubt | None) -> None:
        with suppress(_Stop):
            self._run(self._visit(plan, Above(needed, doubt, [])))

    def _run(self, pipeline: _Pipeline) -> Node:
        self._finds_failures(pipeline)
        return pipeline.plan

    def _finds_failures(self, pipeline: _Pipeline) -> bool:
        self._wanted.check_time()
        failures = pipeline.failures(self._wanted.limit)
        # Rows that may never be evaluated, and would fail in another way, are not the cause.
        seen = self._wanted.fault.error_class
        if any(not f.may_be_innocent or read(f.text or "", seen)[0] == seen for f in failures):
            self._found += failures
            # A guarded column is null in the plan by now, and the cause may lie above it.
            if any(failure.doubt != Doubt.GUARDED for failure in failures):
                raise _Stop
        return bool(failures)

    def _visit(self, node: Node, above: Above) -> _Pipeline:
        self._wanted.check_time()
        is_cache = node.kind == "InMemoryRelation"
        if is_cache and not node.part("cacheBuilder").test("isCachedColumnBuffersLoaded"):
            self._nested(node.build.cached_plan(node), None)
        doubt = above.doubt
        below_doubt = doubt or (Doubt.SPARED if node.kind in _SPARING else None)
        inputs = []
        for child, used in zip(node.children, needed_below(node, above.needed), strict=True):
            below = Above(used, below_doubt, later_than(child, node, above))
            with suppress(_Stop):
                inputs.append(self._visit(child, below))
        if len(inputs) < len(node.children):
            self._run_each(inputs)
            raise _Stop
        if node.kind == "Project":
            return self._project(inputs[0], node.parts("projectList"), above)
        if node.kind == "Filter":
            return self._filter(inputs[0], in_running_order(node), doubt)
        if node.kind == "Aggregate":
            return self._aggregate(inputs[0], node, above)
        if node.kind == "Join":
            return self._join(inputs, node, doubt)
        if len(inputs) == 1:
            values = [value for each in node.parts("expressions") for value in _values_in(each)]
            self._test(inputs[0], values, doubt)
        return _Pipeline(node.with_children(self._run_each(inputs)))

    def _run_each(self, pipelines: list[_Pipeline]) -> list[Node]:
        plans = []
        for pipeline in pipelines:
            with suppress(_Stop):
                plans.append(self._run(pipeline))
        if len(plans) < len(pipelines):
            raise _Stop
        return plans

    def _nested(self, plan: Node, doubt: Doubt | None) -> None:
        before = len(self._found)
        self._query(plan, doubt)
        if len(self._found) > before:
            raise _Stop

    def _test(self, pipeline: _Pipeline, expressions: list[Node], doubt: Doubt | None) -> None:
        for own_doubt, alike in groupby(expressions, lambda each: _doubt(each, doubt)):
            pipeline.test([self._lifted(pipeline, each, doubt) for each in alike], own_doubt)

    def _lifted(self, pipeline: _Pipeline, expression: Node, doubt: Doubt | None) -> Node:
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
            column = self._build.alias(part, _HIDDEN + part.text("sql"))
            pipeline.project([*pipeline.plan.output, column])
            return column.attribute

        return expression.replaced(lift)

    def _project(self, pipeline: _Pipeline, columns: list[Node], above: Above) -> _Pipeline:
        build, doubt, kept = self._build, above.doubt, []
        values = {each.id: each.unaliased for each in columns}
        passed = self._passed_together(pipeline, values, above)
        for column in columns:
            if column.kind == "Alias" and column.can_fail and column.id not in passed:
                value, is_used = column.unaliased, above.uses(column.id)
                if "OuterReference" in value.kinds or (not is_used and value.kinds & APART):
                    value = build.null_like(value)
                elif is_used:
                    own_doubt, use = _doubt(value, doubt), None
                    value = self._lifted(pipeline, value, doubt)
                    own = ChainMap({column.id: value}, values)
                    try:
                        use = use_of(column.id, own, above.later) if value.can_fail else None
                    except Unclear:
                        own_doubt = own_doubt or Doubt.GUARDED
                    pipeline.test([value], own_doubt, use)
                column = build.redefined(column, build.caught(value))
            kept.append(column)
        pipeline.project(kept)
        return pipeline

    def _passed_together(
        self, pipeline: _Pipeline, values: dict[int, Node], above: Above
    ) -> set[int]:
        """The columns of a wide step that fail on no row, and so need no `try` around each."""
        plain = {
            id_: value
            for id_, value in values.items()
            if value.can_fail
            and value.is_deterministic
            and not value.kinds & {*APART, "OuterReference"}
            and above.uses(id_)
        }
        if len(plain) > MOST_TESTED_APART:
            plain = {id_: plain[id_] for id_ in plain if _is_unguarded(id_, values, above.later)}
        if len(plain) <= MOST_TESTED_APART:
            return set()
        pipeline.test(list(plain.values()), above.doubt)
        return set() if self._finds_failures(pipeline) else set(plain)

    def _filter(
        self, pipeline: _Pipeline, conditions: list[Node], doubt: Doubt | None
    ) -> _Pipeline:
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

    def _join(self, sides: list[_Pipeline], join: Node, doubt: Doubt | None) -> _Pipeline:
        """A key is computed for every row of its side, and the rest for each pair that matches."""
        keys, rest = [], []
        for condition in join.conditions:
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
            pairs = _Pipeline(self._build.filtered(self._build.join(plans), keys))
            self._run(self._filter(pairs, rest, doubt))
        return _Pipeline(join.with_children(plans))

    def _aggregate(self, pipeline: _Pipeline, node: Node, above: Above) -> _Pipeline:
        """Splits it in three: its arguments, the aggregate functions, and what is made of them."""
        build, doubt = self._build, above.doubt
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
            if not above.uses(column.id) and column.kind == "Alias":
                value = build.null_like(value)
            is_key = column.kind != "Alias"
            results.append(column if is_key else build.redefined(column, value.replaced(computed)))
        self._test(pipeline, keys, doubt)
        self._test(pipeline, [each for call in aggregates for each in self._arguments(call)], doubt)
        child = self._run(pipeline)
        if any(sign in self._wanted.fault.error_class for sign in ("OVERFLOW", "OUT_OF_RANGE")):
            for call in aggregates:
                self._overflowing(call, keys, named_keys, child, doubt)
        groups = _Pipeline(build.plan("Aggregate", keys, [*named_keys, *calls], child))
        return self._project(groups, results, replace(above, needed=None))

    def _arguments(self, call: Node) -> list[Node]:
        build = self._build
        values = call.children[0].children
        for condition in call.parts("filter"):
            guarded = [build.expression("If", condition, v, build.null_like(v)) for v in values]
            return [condition, *guarded]
        return values

    def _overflowing(
        self, call: Node, keys: list[Node], named_keys: list[Node], child: Node, doubt: Doubt | None
    ) -> None:
        """Names the groups whose total is too large, for which no single row is to blame."""
        build, function = self._build, call.children[0]
        if function.kind not in _TRY_AGGREGATES:
            return
        self._wanted.check_time()
        value = self._arguments(call)[-1]
        total = build.alias(build.called(_TRY_AGGREGATES[function.kind], value), "total")
        count = build.alias(build.called("count", value), "rows")
        aggregate = build.plan("Aggregate", keys, [*named_keys, count, total], child)
        groups = build.analyzed(aggregate)
        *shown, counted, summed = groups.output
        has_values = build.expression("GreaterThan", counted, build.literal(0))
        failing = build.filtered(groups, [build.expression("IsNull", summed), has_values])
        found = _first_rows(build.plan("Project", [*shown, counted], failing)).collect()
        names = [column.text("name") for column in (*shown, counted)]
        failure = FailingRow(None, None, call.text("sql"), function.text("prettyName"), doubt)
        if len(found) > MOST_ROWS:
            failure = replace(failure, doubt=Doubt.TOO_MANY)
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


def _doubt(expression: Node, doubt: Doubt | None) -> Doubt | None:
    return doubt if not expression.can_fail or expression.is_deterministic else Doubt.MAY_DIFFER


def _outermost(plan: Node, wanted: Callable[[Node], bool]) -> list[Node]:
    if wanted(plan):
        return [plan]
    return [found for child in plan.children for found in _outermost(child, wanted)]
