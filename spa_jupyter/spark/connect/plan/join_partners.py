"""Which rows of a join's side have a partner. Spark evaluates some expressions for those only."""

import re
from collections.abc import Iterator
from functools import reduce

from pyspark.errors import PySparkException

from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, call
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step
from spa_jupyter.spark.connect.plan.parts import Part
from spa_jupyter.spark.connect.plan.trials import can_fail, type_of

_PASSING = (*PROJECTIONS, "subquery_alias", "hint", "drop")
_FIRST_JOIN = re.compile(
    r"== Physical Plan ==.*?^[ +:*()\d-]*(\w*(?:Join|Product)) ([^\n]*)", re.S | re.M
)


def joined(rows: Relation, other: Relation, kind: str, *conditions: Expression) -> Relation:
    condition = reduce(lambda one, next: call("and", one, next), conditions)
    return rows.new(
        "join", left=rows, right=other, join_type=f"JOIN_TYPE_{kind}", join_condition=condition
    )


def one_sided(part: Part, join: Relation) -> Iterator[tuple[int, Part]]:
    """The largest parts of a condition that can fail and read one side, with that side's number."""
    if not can_fail(part.value) or not part.value.names:
        return
    side = next((n for n, rows in enumerate(join.inputs) if type_of(part.value, rows)), None)
    if side is not None:
        yield side, part
    else:
        for each in part.operands:
            yield from one_sided(each, join)


def with_partners(rows: Relation, step: Step) -> Relation | None:
    """Those of a projection's input rows for which Spark computes its columns, if not for all.

    A broadcast join puts off its streamed side's columns until a row has found a partner.
    """
    side, made = step, set(step.definitions)
    for join in step.later if step.kind in PROJECTIONS else ():
        if join.kind not in _PASSING:
            break
        side, made = join, made | set(join.definitions)
    else:
        return None
    body = join.relation.body
    if join.kind != "join" or join.relation.join_type not in ("INNER", "LEFT_SEMI"):
        return None
    keys = _names_in(join.relation) | set(map(str.lower, body.using_columns))
    # Spark moves a filter on such a column beneath the join.
    tested = {name for e in step.later if e.kind == "filter" for name in _names_in(e.relation)}
    if made & (keys | tested):
        return None
    streamed = _streamed_side(join.relation)
    if streamed is None or join.relation.inputs[streamed].id != side.relation.id:
        return None
    asking = join.relation.with_id(rows.new("limit", input=rows).id)
    asking.body.join_type = body.JOIN_TYPE_LEFT_SEMI
    asking.inputs[1].become(join.relation.inputs[1 - streamed])
    asking.inputs[0].become(rows.with_id(side.relation.id))
    return None if asking.schema is None else asking


def _names_in(relation: Relation) -> set[str]:
    return {name for each in relation.expressions for name in each.names}


def _streamed_side(join: Relation) -> int | None:
    try:
        found = _FIRST_JOIN.search(join.physical_plan())
    except PySparkException:
        return None
    if not found or found[1] != "BroadcastHashJoin":
        return None
    return int("BuildLeft" in found[2])
