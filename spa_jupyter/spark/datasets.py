"""Tells an RDD from a DataFrame, and gives a DataFrame's plan on whichever back end it lives."""

from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic.plan.plan import ClassicPlan
from spa_jupyter.spark.plan.protocol import Plan
from spa_jupyter.spark.session import is_connect


def plan_of(dataframe: DataFrame) -> Plan:
    if not is_connect(dataframe):
        return ClassicPlan(dataframe)
    # Connect's modules need grpc, which a classic installation may lack.
    from spa_jupyter.spark.connect.plan.plan import ConnectPlan

    return ConnectPlan(dataframe)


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


def context_of(dataset: "RDD[Any] | DataFrame") -> Any:
    """Its SparkContext or, if there is none, its session."""
    if isinstance(dataset, RDD):
        return dataset.context
    session = dataset.sparkSession
    return session.sparkContext if backend_of(dataset).supports_rdds else session
