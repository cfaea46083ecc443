"""The graph of RDDs as the user defined them: one node for each call, such as `map` or `join`.

Lineage, checks, resuming and the history of caches all walk this one. What Spark makes of it for
an action, with stages for nodes, is `spark.graph`.
"""

from collections.abc import Callable
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.executor.rdd.pipeline import Step, take_apart
from spa_jupyter.spark.classic.rdds.definitions import CHECKPOINTED, definition_of, own_function
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.graph import in_order


def operation_of(rdd: "RDD[Any]") -> str:
    """As in its `Definition`, or else ""."""
    return definition.operation if (definition := definition_of(rdd)) else ""


def parents_of(dataset: object) -> tuple[Any, ...]:
    """The RDDs that an RDD was made from, or its DataFrame. Nothing else has any here."""
    if not isinstance(dataset, RDD):
        return ()
    if definition := definition_of(dataset):
        return definition.parents
    return () if (parent := previous(dataset)) is None else (parent,)


def rdd_parents_of(rdd: "RDD[Any]") -> list["RDD[Any]"]:
    return [parent for parent in parents_of(rdd) if isinstance(parent, RDD)]


def previous(rdd: "RDD[Any]") -> "RDD[Any] | None":
    """The RDD whose partitions this one's function is given, if it has a function."""
    return vars(rdd).get("prev")


def lone_step(rdd: "RDD[Any]") -> Step | None:
    """If the RDD is one step of a Python stage, applied to its parent, and no more."""
    is_lone = previous(rdd) is not None and parents_of(rdd)[:1] == (previous(rdd),)
    return take_apart(own_function(rdd))[0] if is_lone else None


def dataframes_behind(dataset: object) -> list[DataFrame]:
    """Those that an RDD was converted from. A DataFrame gives itself."""
    return [each for each in in_order([dataset], parents_of) if isinstance(each, DataFrame)]


def functions_behind_checkpoints(dataset: object) -> list[Callable[..., object]]:
    """Those that made an RDD's checkpoints. The JVM forgets them once it has written one."""
    rdds = in_order([dataset] if isinstance(dataset, RDD) else [], rdd_parents_of)
    written = [rdd for rdd in rdds if CHECKPOINTED in vars(rdd) and rdd.isCheckpointed()]
    definitions = filter(None, map(definition_of, in_order(written, rdd_parents_of)))
    return [closure for definition in definitions for closure in definition.closures]
