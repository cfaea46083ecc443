"""Asks the server which expressions its optimizer takes out of a plan.

Each is marked by a subquery, since a plan's text shows that however wide its steps are.
"""

from pyspark.errors import PySparkException

from spa_jupyter.spark.connect.plan.nodes import Expression, Relation
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step
from spa_jupyter.spark.connect.plan.parts import Part, replace_parts
from spa_jupyter.spark.connect.plan.tries import applied

_FIRST = -7_300_000_000


def shown_in_plan(value: Expression, number: int) -> Expression:
    return applied("if", f"(SELECT max(id) FROM range({_FIRST + number}, 0)) > 0", "NULL", value)


def marks_in(query: Relation, count: int) -> set[int]:
    """The numbers of those that are left. All of them, if the server cannot say."""
    try:
        optimized = query.explained()[1]
    except PySparkException:
        optimized = ""
    is_known = "Plan ==" in optimized and not any(e in optimized for e in ("Exception", "SQLSTATE"))
    return {n for n in range(count) if not is_known or f"({_FIRST + n}, " in optimized}


def pruned(step: Step, parts: list[Part]) -> list[Part]:
    """Of these parts of its columns, those that Spark never computes."""
    top = step.top
    if top is None or not (parts and step.later) or step.kind not in (*PROJECTIONS, "aggregate"):
        return []
    holders = [(each.holder, each.holder.copy()) for each in parts]
    try:
        replace_parts([(each, shown_in_plan(each.value, n)) for n, each in enumerate(parts)])
        kept = marks_in(top, len(parts))
    finally:
        for holder, before in holders:
            holder.become(before)
    return [each for number, each in enumerate(parts) if number not in kept]
