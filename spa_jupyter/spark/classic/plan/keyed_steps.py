"""The steps of a classic plan that bring all the rows of a key together."""

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.plan.call_sites import CallSites
from spa_jupyter.spark.classic.plan.nodes import Builder, Node
from spa_jupyter.spark.classic.plan.operators import standing_alone
from spa_jupyter.spark.plan.keyed_steps import KeyedStep

_KEYED = {
    "Aggregate": ("aggregate", "groupingExpressions"),
    "FlatMapGroupsInPandas": ("aggregate", "groupingAttributes"),
    "FlatMapGroupsInArrow": ("aggregate", "groupingAttributes"),
    "Window": ("window", "partitionSpec"),
    "RepartitionByExpression": ("repartition", "expressions"),
}


def keyed_steps(dataframe: DataFrame) -> list[KeyedStep]:
    build, sites, found = Builder(dataframe), CallSites(dataframe), list[KeyedStep]()

    def visit(node: Node) -> None:
        before = len(found)
        for child in node.children:
            visit(child)
        if node.kind == "Join":
            kind, keys = "join", _join_keys(node)
        elif node.kind in _KEYED:
            kind, keys = _KEYED[node.kind][0], [node.parts(_KEYED[node.kind][1])]
        else:
            return
        if any("SortOrder" in key.kinds for key in keys[0]):
            return
        names = [f"k{number}" for number in range(len(keys[0]))]
        inputs = [
            build.frame(build.plan("Project", build.aliases(names, own), child))
            for child, own in zip(node.children, keys, strict=True)
        ]
        hinted = (at for at, child in enumerate(node.children) if _is_broadcast(child))
        shown = [key.text("name" if key.kind == "AttributeReference" else "sql") for key in keys[0]]
        site, is_lowest = sites.site_of(node), len(found) == before
        found.append(KeyedStep(kind, site, shown, inputs, is_lowest, next(hinted, None)))

    visit(standing_alone(build.plan_of(dataframe)))
    return found


def _join_keys(join: Node) -> list[list[Node]]:
    left, right = (child.columns.keys() for child in join.children)
    pairs = [
        (one, other)
        for each in join.conditions
        if each.kind in ("EqualTo", "EqualNullSafe")
        for one, other in (each.children, each.children[::-1])
        if one.references and other.references
        if one.references <= left and other.references <= right
    ]
    return [[pair[side] for pair in pairs] for side in (0, 1)]


def _is_broadcast(side: Node) -> bool:
    while side.kind != "ResolvedHint" and len(side.children) == 1:
        side = side.children[0]
    return side.kind == "ResolvedHint" and "broadcast" in side.text("simpleString", 8)
