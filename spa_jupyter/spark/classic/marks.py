"""Puts a watchpoint or an ignore scope into a dataset's plan in the JVM."""

from typing import Any

from pyspark.sql import Column, DataFrame

from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.plan.row_drops import with_steps
from spa_jupyter.spark.classic.plan.row_filters import filtered
from spa_jupyter.spark.classic_names import RDD, JavaObject
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import works
from spa_jupyter.spark.rejected_rows import DropRules

_KEPT = "__spa_watch"


def watched(dataframe: Any, seeing: Column) -> Any:
    """`seeing` calls a UDF on an array of the row."""
    marked = dataframe.select("*", seeing.alias(_KEPT))
    marked = _like(dataframe, tools_of(dataframe._sc).marks().harmless(marked._jdf))
    return marked.filter(_KEPT).drop(_KEPT)


def scoped(dataset: Any, scope: int, keep_rows: bool) -> tuple[Any, list[int]]:
    """An equal dataset, and the ids of the RDDs from which the scope reaches upstream."""
    if isinstance(dataset, RDD):
        last = dataset.mapPartitions(iter, preservesPartitioning=True)
        # A plain RDD, so that later steps are not fused into the stage that ignores.
        marked: RDD[Any] = RDD(last._jrdd, last.ctx, last._jrdd_deserializer)
        marked.partitioner = last.partitioner
        return marked, [marked.id()]
    marks = dataset._sc._jvm.java.util.ArrayList()
    java = tools_of(dataset._sc).marks().scoped(dataset._jdf, scope, marks)
    # Now, so that it has the same rows whichever of its columns an action reads.
    dropping = None if keep_rows else filtered(dataset._sc, java, None)
    java = java if dropping is None else dropping
    if works(features.PLANS, dataset._sc):
        java = with_steps(dataset._sc, java, DropRules(True, keep_rows), scope) or java
    return _like(dataset, java), list(marks)


def _like(dataset: Any, java: JavaObject) -> Any:
    return DataFrame(java, dataset.sparkSession)
