"""Derives datasets that carry a watchpoint or an ignore scope to every later action."""

from collections.abc import Callable
from typing import Any

from pyspark.sql import Column, functions
from pyspark.sql.types import BooleanType

from spa_jupyter.executor.paths import SHIPPED_PREFIX
from spa_jupyter.executor.wire import WATCH, Watch
from spa_jupyter.model.errors import BadOption, not_on_a_stream
from spa_jupyter.spark.classic import marks as classic
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.connect import watchpoints
from spa_jupyter.spark.connect.plan import markers
from spa_jupyter.spark.datasets import is_dataframe, is_dataset
from spa_jupyter.spark.session import is_connect


def require_dataset(dataset: Any, caller: str) -> None:
    if not is_dataset(dataset):
        raise BadOption(f"spa.{caller} takes an RDD or a DataFrame, not {type(dataset).__name__}.")
    if is_dataframe(dataset) and dataset.isStreaming:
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
    keep: Any = functions.udf(_keeping_all((id, None, limit)), BooleanType(), useArrow=False)
    # Or Spark would move filters across it, and it would see other rows than those at this point.
    seeing = keep.asNondeterministic()(row)
    if is_connect(dataset):
        return watchpoints.watched(dataset, id, seeing)
    return classic.watched(dataset, seeing)


def _keeping_all(watch: Watch) -> Callable[[Any], bool]:
    # A closure is pickled by value. An armed worker puts the real watcher in its place.
    def watchpoint(record: Any) -> bool:
        return True

    watchpoint.__code__ = watchpoint.__code__.replace(co_filename=f"{SHIPPED_PREFIX}/watch")
    watchpoint.__name__ = "spa_watch"  # by which the call is found in a plan
    setattr(watchpoint, WATCH, watch)
    return watchpoint


def scoped(dataset: Any, scope: int, keep_rows: bool) -> tuple[Any, list[int]]:
    """An equal dataset, and the `rdd` of each vertex from which the scope reaches upstream."""
    if is_connect(dataset):
        return markers.scoped(dataset, markers.Scope(scope, keep_rows)), [scope]
    return classic.scoped(dataset, scope, keep_rows)
