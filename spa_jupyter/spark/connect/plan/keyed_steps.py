"""The steps of a Connect client's plan that bring all the rows of a key together."""

import re
from collections.abc import Iterator

from pyspark.sql import DataFrame

from spa_jupyter.spark.call_sites import step_of
from spa_jupyter.spark.connect.plan.call_sites import CallSites
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, from_text
from spa_jupyter.spark.connect.plan.sql_relations import expanded
from spa_jupyter.spark.plan.keyed_steps import KeyedStep
from spa_jupyter.spark.sql.text import quoted

_EQUALITY = re.compile(r"([^=<>!]+?)\s*(?:<=>|==?)\s*([^=<>!]+)")
_PARTITION = re.compile(r"(?is)\bover\s*\(\s*(?:partition\s+by\s+([^()]+?)\s*)?(?:\border\b|\))")


def keyed_steps(dataframe: DataFrame) -> list[KeyedStep]:
    sites, found, last = CallSites(dataframe), list[KeyedStep](), step_of(dataframe)

    def visit(relation: Relation) -> None:
        before = len(found)
        for child in relation.inputs:
            visit(child)
        is_lowest = len(found) == before
        for kind, keys in _keys_of(relation):
            sides = [_keyed(*each) for each in zip(relation.inputs, keys, strict=False)]
            if any(side.schema is None for side in sides):
                continue
            site = sites.site_of(relation.id) or (
                last.site if last and last.name == "sql" else None
            )
            hinted = (at for at, side in enumerate(relation.inputs) if _is_broadcast(side))
            names = relation.inputs[0].then("project", expressions=keys[0]).frame.columns
            inputs = [side.frame for side in sides]
            found.append(KeyedStep(kind, site, names, inputs, is_lowest, next(hinted, None)))

    visit(expanded(Relation.of(dataframe)))
    return found


def _keyed(rows: Relation, keys: list[Expression]) -> Relation:
    return rows.then("project", expressions=[key.alias(f"k{n}") for n, key in enumerate(keys)])


def _keys_of(relation: Relation) -> Iterator[tuple[str, list[list[Expression]]]]:
    kind, body = relation.kind, relation.body
    if kind == "join":
        yield "join", _join_keys(relation)
    elif kind in ("aggregate", "group_map"):
        yield "aggregate", [[Expression(key) for key in body.grouping_expressions]]
    elif kind == "repartition_by_expression":
        if all(key.kind != "sort_order" for key in relation.expressions):
            yield "repartition", [relation.expressions]
    elif kind in ("project", "with_columns"):
        for part in (part for each in relation.expressions for part in each.walk()):
            if part.kind == "window":
                yield "window", [[Expression(key) for key in part.message.window.partition_spec]]
            for keys in _PARTITION.findall(part.sql.text):
                yield "window", [[from_text(key) for key in keys.split(",") if key]]


def _join_keys(join: Relation) -> list[list[Expression]]:
    pairs = [(attribute(quoted(name)),) * 2 for name in join.body.using_columns]
    for condition in join.conditions:
        operands = condition.children if condition.function in ("==", "=", "<=>") else []
        if equality := _EQUALITY.fullmatch(condition.sql.text):
            operands = [from_text(text) for text in equality.groups()]
        for pair in (operands, operands[::-1]) if operands else ():
            if all(_keyed(side, [key]).schema for side, key in zip(join.inputs, pair, strict=True)):
                pairs.append((pair[0], pair[1]))
                break
    return [[pair[side] for pair in pairs] for side in (0, 1)]


def _is_broadcast(side: Relation) -> bool:
    while side.kind != "hint" and len(side.inputs) == 1:
        side = side.inputs[0]
    return side.kind == "hint" and "broadcast" in side.body.name.lower()
