"""Works out which rows of a subquery bear on a row of the query around it."""

from collections.abc import Iterator
from functools import partial, reduce
from typing import NamedTuple

from spa_jupyter.spark.classic.plan.nodes import SUBQUERIES, Node

_KEEPING_ROWS = ("Project", "SubqueryAlias", "Sort", "Distinct")
_USES = (*SUBQUERIES - {"ListQuery"}, "FunctionTableSubqueryArgumentExpression")
_CORRELATION = "expressions.SubExprUtils"


class SubqueryInput(NamedTuple):
    """A part of a subquery that can run alone, as it does not refer to the outer query."""

    plan: Node
    condition: Node | None
    """On its row and the outer one. None holds for all."""
    exact: bool


def subquery_inputs(plan: Node) -> Iterator[SubqueryInput]:
    for use in plan.find(*_USES):
        is_in = use.kind == "InSubquery"
        for part, above in _uncorrelated((use.part("query") if is_in else use).part("plan"), []):
            if part.kind != "OneRowRelation":
                found = _input(part, above, use.parts("values") if is_in else [])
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


def _input(part: Node, above: list[Node] | None, compared: list[Node]) -> SubqueryInput:
    if above is None:
        return SubqueryInput(part, None, exact=False)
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
    return SubqueryInput(part, condition, exact)


def _uses_every_row(plan: Node) -> bool:
    is_total = plan.kind == "Aggregate" and not plan.parts("groupingExpressions")
    return is_total or plan.kind in _KEEPING_ROWS
