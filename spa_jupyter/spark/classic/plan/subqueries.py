"""Works out which rows of a subquery bear on a row of the query around it."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from spa_jupyter.spark.classic.plan.catalyst import Catalyst, items, kind_of

_KEEPING_ROWS = ("Project", "SubqueryAlias", "Sort", "Distinct")


class Feed(NamedTuple):
    """A part of a subquery that can run alone, as it does not refer to the outer query."""

    plan: Any
    condition: Any
    """On its row and the outer one. None holds for all."""
    exact: bool


def feeds_of(catalyst: Catalyst, plan: Any) -> Iterator[Feed]:
    if plan.subqueries().isEmpty():
        return

    def wanted(expression: Any) -> bool:
        kind = kind_of(expression)
        return kind == "InSubquery" or (kind != "ListQuery" and catalyst.is_subquery(expression))

    for use in catalyst.search(plan.expressions(), "PLAN_EXPRESSION", wanted):
        is_in = kind_of(use) == "InSubquery"
        inner = (use.query() if is_in else use).plan()
        for part, above in _uncorrelated(catalyst, inner, []):
            if kind_of(part) != "OneRowRelation":
                feed = _feed(catalyst, part, above, items(use.values()) if is_in else [])
                yield feed._replace(exact=feed.exact and kind_of(use) != "LateralSubquery")


def _uncorrelated(catalyst: Catalyst, plan: Any, above: list[Any]) -> Iterator[tuple[Any, Any]]:
    """Each with the operators above it, outermost first; None if it is in a nested subquery."""
    if not catalyst.named("expressions.SubExprUtils").hasOuterReferences(plan):
        yield plan, above
        return
    for child in items(plan.children()):
        yield from _uncorrelated(catalyst, child, [*above, plan])
    for nested in items(plan.subqueries()):
        yield from ((part, None) for part, _ in _uncorrelated(catalyst, nested, []))


def _feed(catalyst: Catalyst, part: Any, above: list[Any] | None, compared: list[Any]) -> Feed:
    if above is None:
        return Feed(part, None, exact=False)
    conditions, results = [], items(part.output())
    exact = True
    if above:
        strip = catalyst.named("expressions.SubExprUtils").stripOuterReference
        if kind_of(above[-1]) == "Filter" and above[-1].subqueries().isEmpty():
            conditions.append(strip(above[-1].condition()))
            above = above[:-1]
        if compared:
            exact = [kind_of(each) for each in above] == ["Project"]
            results = [strip(each) for each in items(above[0].projectList())] if exact else []
        else:
            exact = all(map(_uses_every_row, above))
    for value, result in zip(compared, results, strict=False):
        bare = result.child() if kind_of(result) == "Alias" else result
        conditions.append(catalyst.expression("a = b", value, bare))
    if not conditions:
        return Feed(part, None, exact)
    return Feed(part, reduce(lambda a, b: catalyst.expression("a AND b", a, b), conditions), exact)


def _uses_every_row(plan: Any) -> bool:
    kind = kind_of(plan)
    return kind in _KEEPING_ROWS or (kind == "Aggregate" and plan.groupingExpressions().isEmpty())
