"""Turns the frames of a Window operator into ranges of positions."""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F

from spa_jupyter.spark.classic.plan.nodes import Node
from spa_jupyter.spark.plan.operators import new_column

_OF_WHOLE_PARTITION = ("NTile", "PercentRank", "CumeDist")


def skips_nulls(expression: Node) -> bool:
    """Such a `lag` or `lead` reaches further than its frame says."""
    function = expression.children[0]
    return function.kind in ("Lag", "Lead") and function.test("ignoreNulls")


def with_spans(window: Node, rows: DataFrame, position: str) -> tuple[DataFrame, list[str]]:
    """`position` must count the rows in the order in which the operator gave them."""
    build, partitioning = window.build, window.parts("partitionSpec")
    keys = [new_column() for _ in partitioning]
    first, last = new_column(), new_column()
    whole = Window.partitionBy(*keys)
    rows = build.extended(rows, keys, partitioning).withColumns(
        {first: F.min(position).over(whole), last: F.max(position).over(whole)}
    )
    edges = {"UnboundedPreceding": first, "UnboundedFollowing": last, "CurrentRow": position}

    def row_bound(bound: Node) -> Column:
        edge = edges.get(bound.kind)
        return F.col(edge) if edge else F.col(position) + bound.integer("eval", None)

    names = [first]
    for expression in window.find("WindowExpression"):
        function, specification = expression.children
        frame = specification.part("frameSpecification")
        low, high = span = [new_column(), new_column()]
        names += span
        if function.kind in _OF_WHOLE_PARTITION or skips_nulls(expression):
            rows = rows.withColumns({low: F.col(first), high: F.col(last)})
        elif function.kind in (
            "Rank",
            "DenseRank",
        ):  # the rows before it, less those that tie with it
            rank = expression.with_children([build.parsed("rank()"), specification])
            rows = build.extended(rows, [high], [rank])
            rows = rows.withColumns({low: F.col(first), high: F.col(first) + F.col(high) - 2})
        elif frame.part("frameType").kind == "RowFrame":
            rows = rows.withColumns(dict(zip(span, map(row_bound, frame.children), strict=True)))
        else:
            ends = [build.parsed(f"{end}({position})") for end in ("min", "max")]
            framed = [expression.with_children([end, specification]) for end in ends]
            rows = build.extended(rows, span, framed)
    return rows.drop(*keys, last), names
