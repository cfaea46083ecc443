"""The plan of a DataFrame on Spark Connect."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cached_property

from pyspark.errors import PySparkException
from pyspark.sql import DataFrame

from spa_jupyter.spark.connect.plan.guarding import Guards
from spa_jupyter.spark.connect.plan.keyed_steps import keyed_steps
from spa_jupyter.spark.connect.plan.markers import RUN, step_id
from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.connect.plan.operators import ConnectOperator
from spa_jupyter.spark.connect.plan.optimizer import steps_of
from spa_jupyter.spark.connect.plan.search import Search
from spa_jupyter.spark.connect.plan.settings import (
    settings_of,
    skip_unreadable_files,
    with_settings,
)
from spa_jupyter.spark.connect.plan.sql_relations import expanded
from spa_jupyter.spark.connect.plan.steps import ConnectSteps
from spa_jupyter.spark.connect.plan.strict_reads import is_strict, strict_read
from spa_jupyter.spark.connect.plan.udf_inputs import Finder
from spa_jupyter.spark.plan.keyed_steps import KeyedStep
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.plan.protocol import (
    Doubt,
    FailingRow,
    Plan,
    PlanText,
    StrictRead,
    UdfInput,
    WantedRows,
    WantedUdf,
)
from spa_jupyter.spark.plan.steps import Steps
from spa_jupyter.spark.rejected_rows import DropRules

_CUT = re.compile(r"\.\.\. \d+ more field")
_WIDE = 100


class ConnectPlan(Plan):
    supports_analyzed_plan = False

    def __init__(self, dataframe: DataFrame) -> None:
        self._dataframe = dataframe

    @cached_property
    def _root(self) -> Relation:
        return Relation.of(self._dataframe)

    @cached_property
    def _expanded(self) -> Relation:
        return expanded(self._root)

    def operators(self) -> Operator:
        return ConnectOperator(self._root)

    def steps(self) -> Steps:
        return ConnectSteps(self._dataframe, self._expanded)

    def in_steps(self) -> DataFrame:
        return self._expanded.frame

    def failing_rows(self, wanted: WantedRows) -> list[FailingRow]:
        session = self._root.session
        with with_settings(self._root, wanted.settings) as root:
            steps = self._expanded if root is None or root is self._root else expanded(root)
            found = Search(wanted, session).failing_rows(steps)
        if root is None:
            return [replace(each, doubt=each.doubt or Doubt.OTHER_SETTINGS) for each in found]
        return found

    def past_unreadable_files(self) -> DataFrame:
        skip_unreadable_files(root := self._expanded.copy())
        return root.frame

    def settings(self) -> Mapping[str, str] | None:
        return settings_of(self._dataframe.sparkSession)

    def past_failures(self, action: str, keep_rows: bool) -> DataFrame:
        rules = DropRules(True, keep_rows, reads_unused=False)
        guarded = Guards(rules, frozenset([step_id(RUN.number)]), False).added_to(self._root.copy())
        return guarded.frame if guarded else self._dataframe

    def keyed_steps(self) -> list[KeyedStep]:
        return keyed_steps(self._dataframe)

    def udf_inputs(self, wanted: WantedUdf) -> list[UdfInput]:
        return list(Finder(wanted).inputs(self._expanded))

    def strict_reads(self) -> list[StrictRead]:
        steps = steps_of(self._expanded) if any(map(is_strict, self._expanded.walk())) else ()
        return [strict_read(step) for step in steps if is_strict(step.relation)]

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
