"""The plan of a classic DataFrame, which lives in the driver's JVM."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from py4j.protocol import Py4JError
from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.plan.files import FileRelation, items
from spa_jupyter.spark.classic.plan.nodes import Builder
from spa_jupyter.spark.classic.plan.operators import ClassicOperator, standing_alone
from spa_jupyter.spark.classic.plan.optimizer import strict_reads
from spa_jupyter.spark.classic.plan.search import Search
from spa_jupyter.spark.classic.plan.suspects import suspects_in
from spa_jupyter.spark.classic.plan.udf_inputs import udf_inputs
from spa_jupyter.spark.jvm_errors import JvmFault
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.protocol import (
    FailingRow,
    Plan,
    PlanText,
    StrictRead,
    Suspect,
    UdfInput,
)

_ALL_FIELDS = 1_000_000


class ClassicPlan(Plan):
    supports_analyzed_plan = True
    supports_udf_calls = True
    supports_suspects = True

    def __init__(self, dataframe: DataFrame) -> None:
        self._dataframe = dataframe

    def operators(self) -> Operator:
        return ClassicOperator(standing_alone(Builder(self._dataframe).plan_of(self._dataframe)))

    def failing_rows(
        self, fault: JvmFault, limit: int, check_time: Callable[[], None]
    ) -> list[FailingRow]:
        return Search(self._dataframe, fault, limit, check_time).failures()

    def udf_inputs(
        self, is_udf: Callable[[bytes], bool] | None, name: str, largest_group: int
    ) -> list[UdfInput]:
        return udf_inputs(self._dataframe, is_udf, name, largest_group)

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
        return suspects_in(self._dataframe, origins)

    def _analyzed(self) -> Any:
        """Not as a `Node`, so that reporting a failure waits for no Java to be compiled."""
        return self._dataframe._jdf.queryExecution().analyzed()
