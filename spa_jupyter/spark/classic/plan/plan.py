"""The plan of a classic DataFrame, which lives in the driver's JVM."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, islice
from typing import Any

from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.plan.counters import ClassicSteps
from spa_jupyter.spark.classic.plan.files import FileRelation, items
from spa_jupyter.spark.classic.plan.keyed_steps import keyed_steps
from spa_jupyter.spark.classic.plan.nodes import Builder
from spa_jupyter.spark.classic.plan.operators import ClassicOperator, standing_alone
from spa_jupyter.spark.classic.plan.optimizer import strict_reads
from spa_jupyter.spark.classic.plan.row_drops import past_failures
from spa_jupyter.spark.classic.plan.row_sets import ClassicRowSet
from spa_jupyter.spark.classic.plan.search import Search, past_unreadable_files, settings_of
from spa_jupyter.spark.classic.plan.udf_inputs import Finder
from spa_jupyter.spark.classic_names import Py4JError
from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.plan.keyed_steps import KeyedStep
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.protocol import (
    FailingRow,
    Plan,
    PlanText,
    RowSet,
    StrictRead,
    Suspect,
    UdfInput,
    WantedRows,
    WantedUdf,
)
from spa_jupyter.spark.plan.steps import Steps

_MOST_SOURCES_ASKED = 3
_ALL_FIELDS = 1_000_000


class ClassicPlan(Plan):
    supports_analyzed_plan = True

    def __init__(self, dataframe: DataFrame) -> None:
        self._dataframe = dataframe

    def operators(self) -> Operator:
        return ClassicOperator(standing_alone(Builder(self._dataframe).plan_of(self._dataframe)))

    def steps(self) -> Steps:
        return ClassicSteps(self._dataframe)

    def in_steps(self) -> DataFrame:
        return self._dataframe

    def failing_rows(self, wanted: WantedRows) -> list[FailingRow]:
        return Search(self._dataframe, wanted).failures()

    def past_failures(self, action: str, keep_rows: bool) -> DataFrame:
        return past_failures(self._dataframe, action, keep_rows)

    def past_unreadable_files(self) -> DataFrame:
        return past_unreadable_files(self._dataframe)

    def settings(self) -> Mapping[str, str]:
        return settings_of(self._dataframe)

    def is_wider_than(self, columns: int) -> bool:
        plan = self._analyzed()
        steps = chain([plan], islice(items(plan.collectLeaves()), _MOST_SOURCES_ASKED))
        return any(step.output().size() > columns for step in steps)

    def keyed_steps(self) -> list[KeyedStep]:
        return keyed_steps(self._dataframe)

    def udf_inputs(self, wanted: WantedUdf) -> list[UdfInput]:
        return Finder(wanted).inputs(self._dataframe)

    def strict_reads(self) -> list[StrictRead]:
        readers = new_instance(self._dataframe.sparkSession.sparkContext, "FileReaders")
        return strict_reads(self._dataframe) if readers.holdsStrict(self._dataframe._jdf) else []

    def text_files(self, most: int) -> Iterator[tuple[list[str], dict[str, str]]]:
        """Only what Spark has listed already: to list a catalog's table can take a job."""
        for files in map(FileRelation.of, items(self._analyzed().collectLeaves())):
            if files and files.format in ("text", "csv") and files.is_listed:
                yield files.first(most), files.options

    def row_set(self, most: int) -> RowSet | None:
        rows = ClassicRowSet(self._dataframe, most + 1)
        return rows if rows.size <= most else None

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
