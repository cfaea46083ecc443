"""The plan of a DataFrame on Spark Connect."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame
from pyspark.sql.types import StructType

from spa_jupyter.spark.connect.plan.nodes import Expression, Relation
from spa_jupyter.spark.connect.plan.operators import ConnectOperator
from spa_jupyter.spark.connect.plan.optimizer import Step, steps_of
from spa_jupyter.spark.connect.plan.search import Search
from spa_jupyter.spark.connect.plan.udf_inputs import Finder
from spa_jupyter.spark.errors import MALFORMED, describe
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.probes import NO_SCHEMA
from spa_jupyter.spark.plan.protocol import (
    FailingRow,
    Plan,
    PlanText,
    StrictRead,
    UdfInput,
    WantedRows,
    WantedUdf,
)

_CUT = re.compile(r"\.\.\. \d+ more field")
_WIDE = 100
_COMPARISONS = frozenset("= == != <> < <= > >= <=> and or not ! in isnull isnotnull".split())  # noqa: SIM905


class ConnectPlan(Plan):
    supports_analyzed_plan = False

    def __init__(self, dataframe: DataFrame) -> None:
        self._dataframe = dataframe

    @cached_property
    def _root(self) -> Relation:
        return Relation.of(self._dataframe)

    def operators(self) -> Operator:
        return ConnectOperator(self._root)

    def failing_rows(self, wanted: WantedRows) -> list[FailingRow]:
        return Search(wanted).failing_rows(self._root)

    def udf_inputs(self, wanted: WantedUdf) -> list[UdfInput]:
        return list(Finder(wanted).inputs(self._root))

    def strict_reads(self) -> list[StrictRead]:
        steps = steps_of(self._root) if any(map(_is_strict, self._root.walk())) else ()
        return [_strict_read(step) for step in steps if _is_strict(step.relation)]

    def text_files(self, most: int) -> Iterator[tuple[list[str], dict[str, str]]]:
        reads = (each for each in self._root.walk() if each.format in ("text", "csv"))
        return ((each.paths, each.options) for each in reads)

    def explained(self) -> str:
        return self._root.explained()[0].split("\n", 2)[-1]

    def text(self) -> PlanText:
        # The server would take seconds to explain a wide plan, and then cut the text.
        is_wide = any(len(each.expressions) > _WIDE for each in self._root.walk())
        explained, texts = _sources_of(self._root) if is_wide else [self._root], []
        for each in explained:
            # To explain is to optimize, which evaluates local rows and may fail as the query did.
            with suppress(PySparkException):
                texts.append(each.explained()[0])

        def all_words() -> set[str]:
            schemas = [each.frame.schema.simpleString() for each in explained]
            return set(re.findall(r"\w+", " ".join([str(self._root.message), *schemas])))

        text = "\n".join(texts)
        return PlanText(text, all_words if is_wide or not text or _CUT.search(text) else None)


def _sources_of(relation: Relation) -> list[Relation]:
    # SQL text names its references, and does not stand without them.
    inputs = [] if relation.kind == "with_relations" else relation.inputs
    return [source for each in inputs for source in _sources_of(each)] or [relation]


def _is_strict(relation: Relation) -> bool:
    return relation.options.get("mode", "").upper() == "FAILFAST"


def _strict_read(step: Step) -> StrictRead:
    read = step.relation
    filters = [each.detached().column for each in step.filters if _is_comparison(each)]
    try:
        schema: StructType = read.frame.schema
    except PySparkException as error:
        if describe(error).error_class != MALFORMED:
            raise
        schema, filters = NO_SCHEMA, []
    used = [name for name in schema.names if step.uses(name.lower())]
    return StrictRead(read.format, read.paths, read.options, schema, used, filters)


def _is_comparison(condition: Expression) -> bool:
    """Of columns and constants, which is what a reader can apply."""
    return all(
        part.kind in ("literal", "unresolved_attribute")
        or part.function in _COMPARISONS
        or (part.sql and part.sql.operators <= _COMPARISONS)
        for part in condition.walk()
    )
