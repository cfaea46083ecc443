"""Where a program goes from an RDD to a DataFrame, or back.

Neither side can hold the other's tags. The records that cross are kept on the executors under
plain numbers, which both sides can.
"""

from functools import cached_property
from itertools import tee
from typing import Any

from pyspark import StorageLevel
from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StructField, StructType

from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Leaves, Rows
from spa_jupyter.lineage.rdd_selections import Partitions, RddNode, Records, Tags, flattened
from spa_jupyter.spark.classic.rdds.definitions import own_function
from spa_jupyter.spark.classic.rdds.graph import previous
from spa_jupyter.spark.classic.rdds.stages import Closure, PickledCode
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.plan.operators import Operator, checkpointed, new_column


class FromFrame(RddNode):
    name = "rdd"
    aligned = False

    @cached_property
    def _numbered(self) -> tuple[DataFrame, str]:
        number = new_column()
        rows = self.parents[0].tagged.withColumn(number, F.monotonically_increasing_id())
        return checkpointed(rows), number

    def _as_rdd(self, rows: DataFrame) -> "RDD[Any]":
        names = self.parents[0].operator.frame.columns
        return rows.drop(*self.parents[0].ids).rdd.map(lambda r: (r[-1], Row(*names)(*r[:-1])))

    def tag(self) -> "RDD[Any]":
        return self._as_rdd(self._numbered[0])

    def backward(self, selection: Records, branch: int) -> Rows:
        rows, number = self._numbered
        numbers = selection.tags.as_rdd(self.rdd.context).map(lambda tag: (tag,))
        ids = Ids(rows.sparkSession.createDataFrame(numbers, f"{number} long"), [number])
        return Rows(self.parents[0], ids.keep(rows, [number]).drop(number))

    def forward(self, selection: Rows, branch: int) -> Records:
        ids, columns = selection.forward_ids
        return Records(self, rows=self._as_rdd(ids.keep(self._numbered[0], columns)))

    def rerun(self, given: list[Leaves]) -> Partitions:
        return {0: self.parents[0].operator.with_leaves(given[0]).collect()}


class FromRdd(FrameNode):
    def __init__(self, operator: Operator, parent: RddNode, code: PickledCode) -> None:
        super().__init__(operator, [parent])
        assert operator.rdds
        source, converted = operator.rdds
        closures: list[Closure] = []
        step: RDD[Any] | None = converted
        while step is not None and step is not source:
            closures.insert(0, code.as_run(own_function(step)))
            step = previous(step)

        def convert(partition: int, records: Any) -> Any:
            for closure in closures:
                records = closure(partition, records)
            return records

        self._convert = convert

    @cached_property
    def _numbered(self) -> "RDD[Any]":
        numbered: RDD[Any] = self.parents[0].tagged.zipWithUniqueId()
        return numbered.persist(StorageLevel.MEMORY_AND_DISK)

    def tag(self) -> tuple[DataFrame, list[str]]:
        convert, number = self._convert, new_column()

        def rows(partition: int, numbered: Any) -> Any:
            first, second = tee(numbered)
            converted = convert(partition, (value for (_, value), _ in first))
            return ((*row, n) for row, (_, n) in zip(converted, second, strict=True))

        extra = StructType([StructField(number, LongType(), False)])
        frame = self.operator.from_internal(self._numbered.mapPartitionsWithIndex(rows), extra)
        return self.operator.wrapped(frame), [number]

    def backward(self, selection: Rows, branch: int) -> Records:
        numbers = Tags.of(selection.ids.table(self.ids).rdd.map(lambda row: row[0]))
        return Records(self.parents[0], rows=numbers.keep(self._numbered, lambda r: r[1]).keys())

    def forward(self, selection: Records, branch: int) -> Rows:
        traced = selection.tags.keep(self._numbered, lambda row: row[0][0])
        session = self.operator.frame.sparkSession
        numbers = session.createDataFrame(traced.map(lambda r: r[1:]), f"{self.ids[0]} long")
        return Rows(self, ids=Ids(numbers, self.ids))

    def rerun(self, given: list[Partitions]) -> Leaves:
        rows = list(self._convert(0, flattened(given[0])))
        internal = self.parents[0].rdd.context.parallelize(rows, 1)
        return {self.operator: self.operator.from_internal(internal, StructType())}
