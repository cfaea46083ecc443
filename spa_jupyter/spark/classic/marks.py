"""Derives datasets that carry a watchpoint or an ignore scope to every later action."""

from collections.abc import Callable
from typing import Any

from py4j.java_gateway import JavaObject
from pyspark import RDD
from pyspark.sql import Column, DataFrame, functions
from pyspark.sql.types import BooleanType
from pyspark.sql.udf import UserDefinedFunction

from spa_jupyter.executor.paths import SHIPPED_PREFIX
from spa_jupyter.executor.wire import WATCH, Watch
from spa_jupyter.model.errors import BadOption, Refused, not_on_a_stream
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic.bridge import tools_of
from spa_jupyter.spark.classic.plan.row_filters import filtered

_KEPT = "__spa_watch"


def require_dataset(dataset: object, caller: str) -> None:
    if not backend_of(dataset).supports_marks:
        raise Refused(
            f"spa.{caller} needs a classic Spark session, not Spark Connect.",
            slug="needs-classic-spark",
        )
    if not isinstance(dataset, (RDD, DataFrame)):
        raise BadOption(f"spa.{caller} takes an RDD or a DataFrame, not {type(dataset).__name__}.")
    if isinstance(dataset, DataFrame) and dataset.isStreaming:
        raise not_on_a_stream(caller)


def watched(dataset: Any, id: str, when: Any, limit: int) -> Any:
    require_dataset(dataset, "watch")
    if isinstance(dataset, RDD):
        if when is not None and not callable(when):
            raise BadOption("For an RDD, `when` is a function of one record.")
        return dataset.filter(_keeping_all((id, when or (lambda record: True), limit)))
    if not isinstance(when, (str, Column, type(None))):
        raise BadOption("For a DataFrame, `when` is SQL text or a Column.")
    condition = functions.expr(when) if isinstance(when, str) else when
    row = functions.struct("*")
    # In an array, or Spark would move the guard against errors inside the condition's branches.
    row = functions.array(row if condition is None else functions.when(condition, row))
    keep = UserDefinedFunction(_keeping_all((id, None, limit)), BooleanType(), "spa_watch")
    # Or Spark would move filters across it, and it would see other rows than those at this point.
    marked = dataset.select("*", keep.asNondeterministic()(row).alias(_KEPT))
    marked = _like(dataset, tools_of(dataset._sc).marks().harmless(marked._jdf))
    return marked.filter(_KEPT).drop(_KEPT)


def _keeping_all(watch: Watch) -> Callable[[Any], bool]:
    # A closure is pickled by value. An armed worker puts the real watcher in its place.
    def watchpoint(record: Any) -> bool:
        return True

    watchpoint.__code__ = watchpoint.__code__.replace(co_filename=f"{SHIPPED_PREFIX}/watch")
    setattr(watchpoint, WATCH, watch)
    return watchpoint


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
    return _like(dataset, java if dropping is None else dropping), list(marks)


def _like(dataset: Any, java: JavaObject) -> Any:
    return DataFrame(java, dataset.sparkSession)
