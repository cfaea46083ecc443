"""Finds the DataFrames that an RDD was converted from."""

from typing import Any

from pyspark import RDD
from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.rdds.definitions import definition_of


def dataframes_behind(dataset: Any) -> list[Any]:
    """A DataFrame gives itself."""
    found, seen, waiting = [], set(), [dataset]
    while waiting:
        if id(each := waiting.pop()) not in seen:
            seen.add(id(each))
            if isinstance(each, RDD) and (definition := definition_of(each)):
                waiting += definition.parents
            elif isinstance(each, DataFrame):
                found.append(each)
    return found
