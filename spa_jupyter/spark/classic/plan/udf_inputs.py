"""Finds where a classic plan calls a UDF, and the rows that reach it."""

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.plan.nodes import SUBQUERIES, Builder, Node
from spa_jupyter.spark.classic.plan.optimizer import needed_below, tidied
from spa_jupyter.spark.plan.probes import gathered, in_small_groups
from spa_jupyter.spark.plan.protocol import UdfInput, WantedUdf

_PYTHON = frozenset({"PythonUDF", "PythonUDAF", "PythonUDTF"})
_OF_MANY_ROWS = {
    "AggregateExpression",
    "WindowExpression",
    "FunctionTableSubqueryArgumentExpression",
}
_GROUPING_ID = "spark_grouping_id"
_BARRIERS = ("LocalLimit", "Offset", "Sample")
# For each side of a join, whether Spark may move the join's own conditions beneath it.
_FILTERED_SIDES = {
    "LeftOuter": (False, True),
    "LeftAnti": (False, True),
    "RightOuter": (True, False),
    "FullOuter": (False, False),
}


class Finder:
    def __init__(self, wanted: WantedUdf) -> None:
        self._wanted = wanted
        self._unknown: set[int] = set()
        self._lost_filter = False
        self._found: list[UdfInput] = []

    def inputs(self, dataframe: DataFrame) -> list[UdfInput]:
        plan = tidied(Builder(dataframe).with_caches())
        self._visit(plan, [], set(plan.columns))
        return self._found

    def _visit(self, node: Node, later: list[Node], needed: set[int] | None = None) -> Node:
        """The plan with null for the UDF's results.

        `later` holds the conditions above it, and `needed` the columns of it that the query uses.
        """
        build = node.build
        if node.kind == "InMemoryRelation":
            before = len(self._found)
            cached = self._visit(tidied(build.cached_plan(node)), [])
            if len(self._found) == before:
                return node
            pairs = zip(node.output, cached.output, strict=True)
            return build.plan("Project", [build.redefined(*pair) for pair in pairs], cached)
        conditions = node.conditions
        own = [each for each in conditions if not self._calls_in(each)]
        below = [[*own, *later] if is_filtered else later for is_filtered in _filtered(node)]
        children = [
            self._visit(child, _passing(node, applied), used)
            for child, applied, used in zip(
                node.children, below, needed_below(node, needed), strict=True
            )
        ]
        expressions = node.parts("expressions")
        calls = self._calls_in(*expressions)
        pruned = [
            call
            for each in (expressions if calls and node.kind in ("Project", "Aggregate") else ())
            if needed is not None and each.kind == "Alias" and each.id not in needed
            for call in self._calls_in(each)
        ]
        for query in node.parts("subqueries"):
            if node.kind == "LateralJoin":
                for step in query.walk():
                    calls += self._calls_in(*step.parts("expressions"))
            else:
                self._visit(tidied(query), [])
        columns = [self._without_udf(each) for each in expressions if node.kind == "Project"]
        for call in calls if children else ():
            if call in pruned:
                continue
            if call.kind != "PythonUDAF":
                self._note(call, children, [*below, [*own, *later]])
            elif node.kind == "Aggregate":
                self._note_groups(call, node, children[0], later)
        if node.kind == "Project":
            return build.plan("Project", columns, children[0])
        if node.kind == "Filter":
            known = [each for each in conditions if self._is_known(each)]
            self._lost_filter |= len(known) < len(conditions)
            return build.filtered(children[0], known)
        if not calls:
            return node.with_children(children)
        # What this step gives is unknown, so it gives no rows.
        self._unknown |= node.columns.keys()
        return build.plan("LocalRelation", node.output)

    def _calls_in(self, *expressions: Node) -> list[Node]:
        parts = (part for each in expressions if each.kinds & _PYTHON for part in each.walk())
        return [part for part in parts if part.kind in _PYTHON and self._is_it(part)]

    def _is_it(self, call: Node) -> bool:
        if self._wanted.is_udf is None:
            return call.text("name") == self._wanted.name
        # A registered UDF has the name that SQL knows it by, so only its command identifies it.
        return self._wanted.is_udf(call.command)

    def _is_known(self, expression: Node) -> bool:
        return not (self._calls_in(expression) or expression.references & self._unknown)

    def _without_udf(self, column: Node) -> Node:
        build = column.build
        if column.kind != "Alias":
            return column
        if not self._is_known(column):
            self._unknown.add(column.id)
            return build.redefined(column, build.null_like(column))
        # The query may not use this column, or not for these rows.
        return (
            build.redefined(column, build.caught(column.unaliased)) if column.can_fail else column
        )

    def _note(self, call: Node, children: list[Node], conditions: list[list[Node]]) -> None:
        """`conditions` holds those that apply to each child, and last those for them joined."""
        build = call.build
        arguments = [each.replaced(_bare) for each in call.children]
        if not all(self._repeats(each) and not each.kinds & _OF_MANY_ROWS for each in arguments):
            return
        used = set().union(*(each.references for each in arguments))
        side = next((n for n, child in enumerate(children) if used <= child.columns.keys()), -1)
        rows, later = children[side] if side >= 0 else build.join(children), conditions[side]
        rows, is_unsure = self._reaching(rows, later)
        frame = _frame(rows, rows.output, arguments)
        self._found.append(UdfInput(frame, len(arguments), call.integer("evalType"), is_unsure))

    def _note_groups(self, call: Node, aggregate: Node, rows: Node, later: list[Node]) -> None:
        keys = aggregate.parts("groupingExpressions")
        arguments = [each.replaced(_bare) for each in call.children]
        if not (keys and all(map(self._repeats, [*keys, *arguments]))):
            return
        names = [_name_of(key, aggregate) for key in keys]
        rows, is_unsure = self._reaching(rows, later)
        flat = _frame(rows, [], [*keys, *arguments])
        by, values = flat.columns[: len(keys)], flat.columns[len(keys) :]
        flat = in_small_groups(flat, [flat[each] for each in by], self._wanted.largest_group)
        groups = flat.groupBy(*by).agg(gathered([flat[each] for each in values]))
        frame = groups.toDF(*names, groups.columns[-1]).drop(_GROUPING_ID)
        self._found.append(UdfInput(frame, 1, call.integer("evalType"), is_unsure))

    def _repeats(self, expression: Node) -> bool:
        return expression.is_deterministic and self._is_known(expression)

    def _reaching(self, rows: Node, later: list[Node]) -> tuple[Node, bool]:
        """The rows that later conditions let through, and whether others may spare some."""
        build = rows.build
        known = [each for each in later if self._is_known(each)]
        applied = [
            each
            for each in known
            if each.references <= rows.columns.keys()
            and not each.kinds & (SUBQUERIES | _PYTHON)
            and each.is_deterministic
        ]
        rows = build.filtered(rows, [build.caught(each) for each in applied])
        return rows, self._lost_filter or len(applied) < len(known)


def _frame(rows: Node, kept: list[Node], computed: list[Node]) -> DataFrame:
    build = rows.build
    named = [build.alias(each, f"_spa_{place}") for place, each in enumerate(computed)]
    return build.frame(build.plan("Project", [*kept, *named], rows))


def _name_of(key: Node, aggregate: Node) -> str:
    """That of its column in the result, which is what a mask names. Spark unaliases the keys."""
    for column in aggregate.parts("aggregateExpressions"):
        if column.unaliased.test("semanticEquals", key):
            return column.text("name")
    return key.text("name" if key.kind == "AttributeReference" else "sql")


def _passing(node: Node, conditions: list[Node]) -> list[Node]:
    """Those that Spark may move beneath the step."""
    if node.kind != "Window":
        return [] if node.kind in _BARRIERS else conditions
    keys = {each.id for each in node.parts("partitionSpec") if each.kind == "AttributeReference"}
    # A column that is defined later may stand for a key.
    return [each for each in conditions if each.references & node.columns.keys() <= keys]


def _filtered(node: Node) -> tuple[bool, ...]:
    join_type = node.part("joinType").text("toString") if node.kind == "Join" else ""
    return _FILTERED_SIDES.get(join_type, (True,) * len(node.children))


def _bare(part: Node) -> Node | None:
    if part.kind == "OuterReference":
        return part.part("e")
    return part.children[0].replaced(_bare) if part.kind == "NamedArgumentExpression" else None
