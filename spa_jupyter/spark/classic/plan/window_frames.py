"""Turns the frames of a Window operator into ranges of positions."""

from typing import Any

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from spa_jupyter.spark.classic.plan.catalyst import Catalyst, items, kind_of
from spa_jupyter.spark.plan.operators import new_column

_OF_WHOLE_PARTITION = ("NTile", "PercentRank", "CumeDist")


def window_expressions(catalyst: Catalyst, window: Any) -> list[Any]:
    found = catalyst.search(
        window.windowExpressions(),
        "WINDOW_EXPRESSION",
        lambda expression: kind_of(expression) == "WindowExpression",
    )
    return list(found)


def skips_nulls(expression: Any) -> bool:
    """Such a `lag` or `lead` reaches further than its frame says."""
    function = expression.windowFunction()
    return kind_of(function) in ("Lag", "Lead") and bool(function.ignoreNulls())


def with_spans(
    catalyst: Catalyst, window: Any, rows: DataFrame, position: str
) -> tuple[DataFrame, list[str]]:
    """`position` must count the rows in the order in which the operator gave them."""
    partitioning = items(window.partitionSpec())
    keys = [new_column() for _ in partitioning]
    first, last = new_column(), new_column()
    whole = Window.partitionBy(*keys)
    rows = catalyst.extended(rows, keys, partitioning).withColumns(
        {first: F.min(position).over(whole), last: F.max(position).over(whole)}
    )
    edges = {"UnboundedPreceding": first, "UnboundedFollowing": last, "CurrentRow": position}

    def row_bound(bound: Any) -> Column:
        edge = edges.get(kind_of(bound))
        return F.col(edge) if edge else F.col(position) + int(bound.eval(None))

    names = [first]
    for expression in window_expressions(catalyst, window):
        function, specification = kind_of(expression.windowFunction()), expression.windowSpec()
        frame = specification.frameSpecification()
        low, high = span = [new_column(), new_column()]
        names += span
        if function in _OF_WHOLE_PARTITION or skips_nulls(expression):
            rows = rows.withColumns({low: F.col(first), high: F.col(last)})
        elif function in ("Rank", "DenseRank"):  # the rows before it, less those that tie with it
            rank = catalyst.with_children(
                expression, [catalyst.expression("rank()"), specification]
            )
            rows = catalyst.extended(rows, [high], [rank])
            rows = rows.withColumns({low: F.col(first), high: F.col(first) + F.col(high) - 2})
        elif kind_of(frame.frameType()) == "RowFrame":
            rows = rows.withColumns({low: row_bound(frame.lower()), high: row_bound(frame.upper())})
        else:
            ends = [catalyst.expression(f"{end}({position})") for end in ("min", "max")]
            framed = [catalyst.with_children(expression, [end, specification]) for end in ends]
            rows = catalyst.extended(rows, span, framed)
    return rows.drop(*keys, last), names
