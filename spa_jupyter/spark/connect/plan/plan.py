"""The plan of a DataFrame on Spark Connect."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from pyspark.errors import PySparkException

from spa_jupyter.spark.connect.plan.calls import calls_of
from spa_jupyter.spark.connect.plan.operators import connect_operator
from spa_jupyter.spark.connect.plan.plans import nested, sources_if_wide, strict_readings
from spa_jupyter.spark.connect.plan.search import Search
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

_CUT = re.compile(r"\.\.\. \d+ more field")


class ConnectPlan(Plan):
    supports_rdds = False
    supports_sql_operators = False
    supports_udf_calls = False
    supports_suspects = False

    def __init__(self, dataframe: Any) -> None:
        self._dataframe = dataframe

    def operators(self) -> Operator:
        return connect_operator(self._dataframe)

    def failing_rows(
        self, fault: JvmFault, limit: int, check_time: Callable[[], None]
    ) -> list[FailingRow]:
        return Search(self._dataframe, fault, limit, check_time).failures()

    def udf_inputs(
        self, is_udf: Callable[[bytes], bool] | None, name: str, largest_group: int
    ) -> list[UdfInput]:
        return calls_of(self._dataframe, is_udf, name, largest_group)

    def strict_reads(self) -> list[StrictRead]:
        return strict_readings(self._dataframe)

    def text_files(self, most: int) -> Iterator[list[str]]:
        waiting = [self._request().root]
        while waiting:
            relation = waiting.pop()
            waiting += nested(relation, type(relation))
            if (source := relation.read.data_source).format.lower() in ("text", "csv"):
                yield list(source.paths) or list(filter(None, [source.options.get("path")]))

    def explained(self) -> str:
        return _analyzed(self._dataframe).split("\n", 2)[-1]

    def text(self) -> PlanText:
        # The server would take seconds to explain a wide plan, and then cut the text.
        sources = sources_if_wide(self._dataframe)
        explained, texts = sources or [self._dataframe], []
        for each in explained:
            # To explain is to optimize, which evaluates local rows and may fail as the query did.
            with suppress(PySparkException):
                texts.append(_analyzed(each))

        def all_words() -> set[str]:
            schemas = [each.schema.simpleString() for each in explained]
            return set(re.findall(r"\w+", " ".join([str(self._request()), *schemas])))

        text = "\n".join(texts)
        return PlanText(text, all_words if sources or not text or _CUT.search(text) else None)

    def suspects(self, origins: Sequence[object]) -> list[Suspect]:
        return []

    def _request(self) -> Any:
        return self._dataframe._plan.to_proto(self._dataframe.sparkSession.client)


def _analyzed(dataframe: Any) -> str:
    text: str = dataframe._explain_string(extended=True)
    return text.partition("== Analyzed")[2].partition("== Optimized")[0]
