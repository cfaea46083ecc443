"""What Spark's optimizer will make of a classic plan: which rows and columns reach each step."""

from collections.abc import Iterator

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.plan.files import FileRelation
from spa_jupyter.spark.classic.plan.nodes import Builder, Node
from spa_jupyter.spark.plan.protocol import StrictRead

_PUSHING = ("optimizer.PushDownPredicates", "optimizer.EliminateOuterJoin")
_MOST_ROUNDS = 30
_DEFINING = {
    "Project": "projectList",
    "Aggregate": "aggregateExpressions",
    "Window": "windowExpressions",
}
_PASSING = frozenset(
    """Filter Generate GlobalLimit Join LocalLimit Offset Repartition RepartitionByExpression
    ResolvedHint Sample Sort""".split()  # noqa: SIM905
)
_READER_FILTERS = frozenset(
    """And AttributeReference Contains EndsWith EqualNullSafe EqualTo GreaterThan GreaterThanOrEqual
    In IsNotNull IsNull LessThan LessThanOrEqual Literal Not Or StartsWith UpCast""".split()  # noqa: SIM905
)


def tidied(plan: Node) -> Node:
    """Without the aliases, views and CTEs that stand between a filter and its data."""
    build = plan.build
    bare = build.rewritten(plan, "analysis.EliminateSubqueryAliases", "analysis.EliminateView")
    return build.without_ctes(bare)


def pushed_down(plan: Node) -> Node:
    if not any(node.kind in ("Filter", "Join") for node in plan.walk()):
        return plan
    build = plan.build
    return _settled(build.rewritten(_settled(plan), "optimizer.InferFiltersFromConstraints"))


def _settled(plan: Node) -> Node:
    for _ in range(_MOST_ROUNDS):
        before, plan = plan, plan.build.rewritten(plan, *_PUSHING)
        if plan.test("fastEquals", before):
            break
    return plan


def needed_below(node: Node, needed: set[int] | None) -> list[set[int] | None]:
    """For each child, the columns that are used if the query uses these of the node's."""
    if needed is None:
        return [None for _ in node.children]
    if node.kind in _DEFINING:
        used = set(needed) if node.kind == "Window" else set()
        for column in node.parts(_DEFINING[node.kind]):
            used |= column.references if column.id in needed else set()
        fields = {"Aggregate": ["groupingExpressions"], "Window": ["partitionSpec", "orderSpec"]}
        keys = [key for name in fields.get(node.kind, []) for key in node.parts(name)]
        return [used.union(*(key.references for key in keys))]
    if node.kind == "Union":
        places = [column.id in needed for column in node.output]
        return [
            {column.id for column, is_used in zip(child.output, places, strict=True) if is_used}
            for child in node.children
        ]
    if node.kind in _PASSING:
        return [needed | node.references for _ in node.children]
    return [set(child.columns) for child in node.children]


def _is_applied_by_reader(condition: Node, source: Node) -> bool:
    files = _files_of(source)
    if files is None:
        return False
    names = {source.columns.get(id_) for id_ in condition.references}
    by_folder = bool(names) and names <= files.partition_columns
    return by_folder or (files.format in ("csv", "json") and condition.kinds <= _READER_FILTERS)


def strict_reads(dataframe: DataFrame) -> list[StrictRead]:
    return list(_readings_of(Builder(dataframe).with_caches()))


def _readings_of(plan: Node) -> Iterator[StrictRead]:
    plan = pushed_down(tidied(plan))
    return _readings(plan, set(plan.columns), [])


def _readings(node: Node, needed: set[int] | None, conditions: list[Node]) -> Iterator[StrictRead]:
    if node.kind == "InMemoryRelation":
        yield from _readings_of(node.build.cached_plan(node))
    for query in node.parts("subqueries"):
        yield from _readings_of(query)
    if (files := _files_of(node)) and files.options.get("mode", "").upper() == "FAILFAST":
        used = [name for id_, name in node.columns.items() if needed is None or id_ in needed]
        applied = [each for each in conditions if _is_applied_by_reader(each, node)]
        filters = [each.replaced(_unqualified).text("sql") for each in applied]
        schema = node.build.frame(node).schema
        yield StrictRead(files.format, files.paths, files.options, schema, used, filters)
    below = node.conditions if node.kind == "Filter" else []
    for child, used_below in zip(node.children, needed_below(node, needed), strict=True):
        yield from _readings(child, used_below, below)


def _unqualified(part: Node) -> Node | None:
    return part.part("withQualifier", []) if part.kind == "AttributeReference" else None


def _files_of(node: Node) -> FileRelation | None:
    return FileRelation.of(node.java) if node.kind == "LogicalRelation" else None
