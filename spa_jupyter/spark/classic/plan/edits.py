"""Replaces a failing expression in a classic plan. The user's own DataFrames keep theirs."""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql.types import StructField, StructType

from spa_jupyter.model.errors import BadOption
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.classic.plan.call_sites import CallSites
from spa_jupyter.spark.classic.plan.nodes import Builder, Node
from spa_jupyter.spark.classic.plan.row_filters import with_rewritten_plans
from spa_jupyter.spark.plan.edits import ExpressionEdit, type_refused
from spa_jupyter.spark.plan.protocol import Site
from spa_jupyter.spark.row_values import local_frame


class ClassicEdit:
    def __init__(self, dataframe: DataFrame, site: Site, column: Column) -> None:
        assert isinstance(site.step, Node)
        assert isinstance(site.part, Node)
        self._dataframe, self._part, self._spark = dataframe, site.part, dataframe.sparkSession
        self.java = new_instance(self._spark.sparkContext, "ExpressionEdit")
        if not self.java.prepare(dataframe._jdf, site.step.java, site.part.java, column._jc):
            raise BadOption(
                "A window function or a generator needs a step of its own. Change the query, and "
                "run its cell again."
            )
        given, _, wanted = (self.java.types() or "").partition("\n")
        self.types = (given, wanted) if given else None

    @property
    def inherited_name(self) -> str | None:
        name: str | None = self.java.inheritedName()
        return name

    def follow_code(self) -> None:
        self.java.followCode()

    @property
    def old(self) -> object:
        return self.java.old()

    def moves_alike(self) -> bool:
        return bool(self.java.movesAlike())

    def check(self, dataframe: DataFrame) -> bool:
        if self.types and (obstacle := self.java.obstacleIn(dataframe._jdf)):
            raise type_refused(self.types, f"a later part of the query ({obstacle})")
        return self.java.applied(dataframe._jdf, [self.java]) is not None

    def input(self) -> DataFrame:
        return DataFrame(self.java.input(self._dataframe._jdf), self._spark)

    def over(
        self, rows: Sequence[tuple[object, ...]], schema: StructType
    ) -> tuple[DataFrame, Column, Column] | None:
        # A name may come twice, as after a join.
        *fields, last = schema.fields
        renamed = [StructField(f"c{n}", each.dataType) for n, each in enumerate(fields)]
        frame = local_frame(self._spark, rows, StructType([*renamed, last]))
        frame = Builder(frame).collected(frame.coalesce(1))
        columns = self.java.over(frame._jdf, [each.name for each in fields])
        return None if columns is None else (frame, Column(columns[0]), Column(columns[1]))

    def is_old(self, column: Column) -> bool:
        return bool(self.java.isOld(column._jc))

    def call_site(self, written: DataFrame) -> CallSite | None:
        return CallSites(written).site_of(self._part)


def with_edits(
    job: JobGraph, submission: Submission, edits: Sequence[ExpressionEdit]
) -> Submission:
    """The same call on the edited plan, which becomes the job's root."""
    if not edits:
        return submission
    return with_rewritten_plans(job, submission, lambda holder: applied(edits, holder))


def applied(edits: Sequence[ExpressionEdit], holder: Any) -> Any:
    """Another Dataset or writer, or None if no edit has a place in this one."""
    javas = [each.java for each in edits if isinstance(each, ClassicEdit)]
    return javas[0].applied(holder, javas) if javas else None
