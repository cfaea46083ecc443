"""Takes the expressions of an analyzed plan's node apart, and computes them on local rows."""

import json
import pickle
from collections import Counter
from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

from pyspark.sql import DataFrame, Row

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.plan.nodes import SUBQUERIES, Node
from spa_jupyter.spark.classic.rdds.stages import code_of
from spa_jupyter.spark.plan.expressions import Evaluator, Level, Output, Part, PythonCall
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.row_values import to_internal
from spa_jupyter.spark.sql.text import quoted

_NO_VALUE = frozenset({"Generator", "WindowExpression", "OuterReference"})
# Spark must find these where they are: to plan a join, a subquery, an aggregate or a generator.
_STRUCTURAL = frozenset({"And", "EqualTo", "EqualNullSafe", "AggregateExpression", "SortOrder"})
_NEVER_CAUGHT = _NO_VALUE | SUBQUERIES | {"NamedArgumentExpression"}


class ClassicEvaluator(Evaluator):
    def __init__(self, core: Node, plan: Node) -> None:
        """`plan` is `core` under its aliases and hints."""
        self._build, self._core, self._plan = core.build, core, plan

    @cached_property
    def _java(self) -> Any:
        return new_instance(self._build.spark.sparkContext, "Parts")

    @cached_property
    def outputs(self) -> list[Output]:
        if self._core.kind == "Expand":  # its lists only copy columns, for a rollup or a cube
            return []
        described, wholes = json.loads(self._java.describe(self._core.java))
        nodes = self._build.items(self._build.held(self._java.all()))
        names = Counter(name for child in self._core.children for name in child.columns.values())
        parts: list[Part] = []
        for node, facts in zip(nodes, described, strict=True):
            arguments = [(described[at]["wrapped"], parts[at]) for at in facts["arguments"]]
            parts.append(self._part(node, facts, arguments, names))
        return [Output(parts[number], name) for number, name in wholes]

    def _part(
        self, node: Node, facts: Any, arguments: list[tuple[str, Part]], names: Counter[str]
    ) -> Part:
        spelled_out = [each for each in arguments if not each[1].each_of]
        column, sql, udf = facts.get("column"), _respelled(facts["sql"], spelled_out), None
        for spelled, written in facts["lambdas"]:
            sql = sql.replace(spelled, written, 1)
        if column and names[column] < 2:  # it needs no table's name
            sql = column if column.isidentifier() else quoted(column)
        if "udf" in facts:
            name, eval_type, keywords = facts["udf"]
            udf = PythonCall(name, eval_type, tuple(keywords), partial(self._function, node))
        level = Level.GROUP if "AggregateExpression" in node.kinds else Level.ROW
        if node.kinds & _NO_VALUE or (udf and not udf.is_scalar):
            level = Level.NEITHER
        parts, is_constant = tuple(part for _, part in arguments), node.kind == "Literal"
        function, each_of = facts["function"].lower(), facts.get("each_of", "")
        return Part(sql, function, node, parts, level, is_constant, column, udf, each_of)

    def _function(self, udf: Node) -> Any:
        return code_of(self._build.spark.sparkContext, udf.part("func").java)

    @cached_property
    def _like(self) -> DataFrame:
        return self._build.frame(self._plan)

    def holding(self, rows: Sequence[Row], reader: Evaluator | None = None) -> DataFrame:
        spark, schema = self._build.spark, self._like.schema
        pickled = pickle.dumps([to_internal(row, schema) for row in rows], protocol=4)
        return DataFrame(self._java.local(spark._jsparkSession, self._plan.java, pickled), spark)

    def computed(self, given: DataFrame, parts: Sequence[Part], caught: bool) -> DataFrame:
        build, values = self._build, [part.handle for part in parts]
        if caught:
            boxes = [(each, build.expression("CreateArray", [each], False)) for each in values]
            values = [build.caught(box) if each.can_fail else box for each, box in boxes]
        names = [new_column() for _ in parts]
        if parts[0].level is Level.ROW:
            return build.extended(given, names, values)
        keys, below = self._core.parts("groupingExpressions"), build.plan_of(given)
        return build.frame(build.plan("Aggregate", keys, build.aliases(names, values), below))

    def tolerant(self) -> DataFrame:
        return self._build.frame(_tolerant(self._plan))


def _respelled(sql: str, arguments: list[tuple[str, Part]]) -> str:
    """With each argument's own text in place of Spark's."""
    done, rest = "", sql
    for spelled, part in arguments:
        # Not in the function's name, which may hold a column's.
        at = rest.find(spelled, 0 if done else rest.partition(spelled + "(")[0].find("(") + 1)
        if at >= 0:
            done, rest = done + rest[:at] + part.sql, rest[at + len(spelled) :]
    return done + rest


def _tolerant(plan: Node) -> Node:
    rebuilt = plan.with_children([_tolerant(child) for child in plan.children])
    match plan.kind:
        case "Project":
            return rebuilt.with_argument(0, list(map(_nulled, plan.parts("projectList"))))
        case "Filter" | "Generate":
            return rebuilt.with_argument(0, _nulled(plan.parts("expressions")[0]))
        case "Join" if conditions := plan.parts("condition"):
            return rebuilt.with_argument(3, plan.build.option(_nulled(conditions[0])))
        case "Aggregate":
            keys = {key: _nulled(key) for key in plan.parts("groupingExpressions")}
            results = [_nulled_result(each, keys) for each in plan.parts("aggregateExpressions")]
            return rebuilt.with_argument(0, list(keys.values())).with_argument(1, results)
    return rebuilt


def _nulled(value: Node) -> Node:
    """Null where it fails."""
    if not value.can_fail or value.kind in SUBQUERIES:
        return value
    if value.kind == "Alias":
        return value.build.redefined(value, _nulled(value.unaliased))
    if value.kind in _STRUCTURAL or value.kinds & _NEVER_CAUGHT:
        return value.with_children(list(map(_nulled, value.children)))
    return value.build.caught(value)


def _nulled_result(column: Node, keys: dict[Node, Node]) -> Node:
    def inner(part: Node) -> Node | None:
        if part.kind == "AggregateExpression":
            function, *conditions = part.children
            arguments = function.with_children(list(map(_nulled, function.children)))
            return part.with_children([arguments, *map(_nulled, conditions)])
        alike = (key for key in keys if key.can_fail and key.references == part.references)
        return next((keys[key] for key in alike if key.test("semanticEquals", part)), None)

    if column.kind != "Alias":
        return column
    value = column.unaliased
    return column.build.redefined(column, inner(value) or value.build.caught(value.replaced(inner)))
