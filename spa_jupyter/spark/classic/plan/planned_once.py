"""A query that is planned once, and run on many subsets of small tables. See `PlannedOnce.java`."""

import json
from collections.abc import Sequence

from pyspark.sql import DataFrame, SparkSession

from spa_jupyter.spark.classic.bridge import new_instance


class ClassicPlannedOnce:
    def __init__(self, spark: SparkSession) -> None:
        self._spark, self._java = spark, new_instance(spark.sparkContext, "PlannedOnce")

    def subset(self, table: DataFrame) -> DataFrame:
        # In one partition Spark plans no shuffle, and a checkpoint is not sent with each task.
        held = table.coalesce(1).localCheckpoint().coalesce(1)
        return DataFrame(self._java.subset(held._jdf), self._spark)

    def prepare(self, query: DataFrame) -> bool:
        return bool(self._java.prepare(query._jdf))

    def gives_rows(self, ranges: Sequence[Sequence[tuple[int, int]]]) -> bool:
        return bool(self._java.givesRows(json.dumps(ranges)))
