"""The plan of a classic DataFrame, which lives in the driver's JVM."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.plan.files import FileRelation, items
from spa_jupyter.spark.classic.plan.nodes import Builder
from spa_jupyter.spark.classic.plan.operators import ClassicOperator, standing_alone
from spa_jupyter.spark.classic.plan.optimizer import strict_reads
from spa_jupyter.spark.classic.plan.search import Search
from spa_jupyter.spark.classic.plan.udf_inputs import Finder
from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.protocol import (
    FailingRow,
    Plan,
    PlanText,
    StrictRead,
    Suspect,
    UdfInput,
    WantedRows,
    WantedUdf,
)

_ALL_FIELDS = 1_000_000


class ClassicPlan(Plan):
    supports_analyzed_plan = True

    def __init__(self, dataframe: DataFrame) -> None:
        self._dataframe = dataframe

    def operators(self) -> Operator:
        return ClassicOperator(standing_alone(Builder(self._dataframe).plan_of(self._dataframe)))

    def failing_rows(self, wanted: WantedRows) -> list[FailingRow]:
        return Search(self._dataframe, wanted).failures()

    def udf_inputs(self, wanted: WantedUdf) -> list[UdfInput]:
        return Finder(wanted).inputs(self._dataframe)

    def strict_reads(self) -> list[StrictRead]:
        return strict_reads(self._dataframe)

    def text_files(self, most: int) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Only what Spark has listed already: to list a catalog's table can take a job."""
        for files in map(FileRelation.of, items(self._analyzed().collectLeaves())):
            if files and files.format in ("text", "csv") and files.is_listed:
                yield files.first(most), files.options

    def explained(self) -> str:
        return str(self._analyzed().toString())

    def text(self) -> PlanText:
        plan = self._analyzed()
        with suppress(Py4JError):
            return PlanText(plan.treeString(False, False, _ALL_FIELDS, False, False))
        return PlanText(plan.treeString(False, False, _ALL_FIELDS, False))  # before it took a fifth

    def suspects(self, origins: Sequence[object]) -> list[Suspect]:
        session = self._dataframe.sparkSession
        java = new_instance(session.sparkContext, "Suspects")
        for origin in origins:
            java.claim(origin)
        found = json.loads(java.find(self._dataframe._jdf))
        return [_suspect(java, session, number, **facts) for number, facts in enumerate(found)]

    def _analyzed(self) -> Any:
        """Not as a `Node`, so that reporting a failure waits for no Java to be compiled."""
        return self._dataframe._jdf.queryExecution().analyzed()


def _suspect(java: Any, session: SparkSession, number: int, keys: int, **facts: Any) -> Suspect:
    """`Suspects.java` has found it, and runs it."""

    def inputs() -> DataFrame | None:
        names = [f"c{n}" for n in range(len(facts["columns"]))] + [f"k{n}" for n in range(keys)]
        try:
            return DataFrame(java.inputs(number), session).toDF(*names)
        except SPARK_ERRORS:
            return None

    def trials(rows: DataFrame) -> tuple[DataFrame, DataFrame]:
        forwards, backwards = java.trials(number, rows._jdf)
        return DataFrame(forwards, session), DataFrame(backwards, session)

    def function() -> tuple[bytes, list[Any]]:
        command, broadcasts = java.function(number)
        return bytes(command), list(broadcasts)

    return Suspect(inputs=inputs, trials=trials, function=function, **facts)
