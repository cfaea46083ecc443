"""A query that is planned once, and run on many subsets of small tables. See `PlannedOnce.java`."""

import json
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.spark.classic.bridge import new_instance


class ClassicPlannedOnce:
    def __init__(self, spark: SparkSession, is_light: bool) -> None:
        self._spark, self._java = spark, new_instance(spark.sparkContext, "PlannedOnce")
        self._is_light = is_light

    def subset(self, table: DataFrame) -> DataFrame:
        # In one partition Spark plans no shuffle, and a checkpoint is not sent with each task.
        held = table if self._is_light else table.coalesce(1).localCheckpoint()
        return DataFrame(self._java.subset(held.coalesce(1)._jdf), self._spark)

    def prepare(self, query: DataFrame) -> bool:
        return bool(self._java.prepare(query._jdf, self._is_light))

    def gives_rows(self, ranges: Sequence[Sequence[tuple[int, int]]]) -> bool:
        return bool(self._java.givesRows(json.dumps(ranges)))
