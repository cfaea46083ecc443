"""Datasets on whichever back end they live: their kinds, plans and jobs, and comparing two."""

import os
import re
from collections.abc import Callable
from types import FunctionType
from typing import Any

from pyspark.sql import Column, DataFrame

from spa_jupyter.spark.backend import CONNECT, Job, backend_of
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.classic.job import ClassicJob
from spa_jupyter.spark.classic.plan.call_sites import CallSites
from spa_jupyter.spark.classic.plan.edits import ClassicEdit
from spa_jupyter.spark.classic.plan.plan import ClassicPlan
from spa_jupyter.spark.classic.rdds.definitions import definition_of
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.connect.job import ConnectJob
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.protocol import Plan, Site
from spa_jupyter.spark.session import active_session, is_connect

_IDS = re.compile(r"#\d+L?|\[\d+\]|(?<=lambda )\w+|(?<=CTERelationDef )\d+|(?<=CTERelationRef )\d+")


def plan_of(dataframe: DataFrame) -> Plan:
    if not is_connect(dataframe):
        return ClassicPlan(dataframe)
    # Connect's modules need grpc, which a classic installation may lack.
    from spa_jupyter.spark.connect.plan.plan import ConnectPlan

    return ConnectPlan(dataframe)


def edit_of(dataframe: DataFrame, site: Site, column: Column) -> ExpressionEdit:
    """Puts the column in the place of the failing expression at a site of this DataFrame."""
    if not is_connect(dataframe):
        return ClassicEdit(dataframe, site, column)
    from spa_jupyter.spark.connect.plan.edits import ConnectEdit

    return ConnectEdit(site, column)


def operator_sites(dataframe: DataFrame) -> Callable[[Operator], CallSite | None]:
    """Gives the place in the user's code of each operator of this DataFrame's plan."""
    if not is_connect(dataframe):
        return CallSites(dataframe).of_operator
    from spa_jupyter.spark.connect.plan import call_sites

    return call_sites.CallSites(dataframe).of_operator


def is_dataframe(value: object) -> bool:
    # Before Spark 4, Connect's class is no subclass of the other.
    is_remote = is_connect(value) and type(value).__name__ == "DataFrame"
    return is_remote or isinstance(value, DataFrame)


def is_dataset(value: object) -> bool:
    return isinstance(value, RDD) or is_dataframe(value)


def dataset_behind(receiver: object) -> Any:
    """The dataset that an action was called on, or whose writer it was called on; or None."""
    dataset = receiver if is_dataset(receiver) else getattr(receiver, "_df", None)
    return dataset if is_dataset(dataset) else None


def dataframe_under(receiver: object) -> DataFrame | None:
    """For an RDD that comes of the `rdd` of one DataFrame, that DataFrame."""

    def parents(dataset: Any) -> tuple[Any, ...]:
        definition = isinstance(dataset, RDD) and definition_of(dataset)
        return definition.parents if definition else ()

    found = [each for each in in_order(parents(receiver), parents) if is_dataframe(each)]
    return found[0] if len(found) == 1 else None


def dataframe_of_command(value: Any) -> DataFrame | None:
    """Of what the JVM gave for a SQL command. Its plan holds the query that the command read."""
    session = active_session()
    return DataFrame(value, session) if session and not is_connect(session) else None


def context_of(dataset: "RDD[Any] | DataFrame") -> Any:
    """Its SparkContext or, if there is none, its session."""
    if isinstance(dataset, RDD):
        return dataset.context
    session = dataset.sparkSession
    return session.sparkContext if backend_of(dataset).supports_rdds else session


def new_job(context: Any, earlier: Job | None = None) -> Job:
    """`earlier` is the job of the same action that this one makes again."""
    tag = f"spa-{os.urandom(8).hex()}"
    if backend_of(context) is CONNECT:
        return ConnectJob(context, tag, earlier)
    return ClassicJob(context, tag)


def have_same_steps(old: Any, new: Any, same: Callable[[Any, Any], bool]) -> bool:
    """Compares a failed action's dataset with the one that has since taken its name.

    Named functions count as one if their names do: a resume brings those up to date.
    """
    if not isinstance(old, RDD):
        return type(old) is type(new) and _steps_of(old) == _steps_of(new)
    seen, waiting = set(), [(old, new)]
    while waiting:
        one, other = waiting.pop()
        if one is other or (id(one), id(other)) in seen:
            continue
        seen.add((id(one), id(other)))
        if not isinstance(one, RDD):
            if not have_same_steps(one, other, same):
                return False
            continue
        before, after = definition_of(one), isinstance(other, RDD) and definition_of(other)
        if not (before and after) or before.operation != after.operation:
            return False
        arguments = ([*map(_by_name, each.arguments.values())] for each in (before, after))
        if len(before.parents) != len(after.parents) or not same(*arguments):
            return False
        waiting += zip(before.parents, after.parents, strict=True)
    return True


def have_same_types(old: Any, new: Any) -> bool:
    return isinstance(old, RDD) or bool(old.dtypes == new.dtypes)


def _by_name(argument: Any) -> Any:
    if isinstance(argument, RDD):
        return None  # it is among the parents
    if type(argument) is FunctionType and argument.__name__ == "<lambda>":
        return argument
    if callable(argument):
        return getattr(argument, "__qualname__", type(argument).__name__)
    return argument


def _steps_of(dataframe: Any) -> str:
    return _IDS.sub("", plan_of(dataframe).explained())
