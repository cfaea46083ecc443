"""What arming adds to functions over batches and groups."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from benchmarks import jobs
from benchmarks.measuring import Result, compare_jobs
from benchmarks.overhead import armed

_TARGET = 1.03


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark()
    for name, job in _jobs(spark).items():
        if wanted(name):
            yield compare_jobs(name, _TARGET, job, armed(job), rounds)
    spark.stop()


def _jobs(spark: Any) -> dict[str, Callable[[], object]]:
    def rows(count: int) -> Any:
        return spark.range(count, numPartitions=jobs.PARTITIONS)

    def total(dataframe: Callable[[], Any]) -> Callable[[], object]:
        return lambda: dataframe().toDF("n").agg(F.sum("n")).collect()[0][0]

    plus_one = pandas_udf(lambda numbers: numbers + 1, "long")
    length = pandas_udf(lambda texts: texts.str.len(), "long")
    texts, groups = rows(2_000_000), rows(200_000).withColumn("group", F.col("id") % 1000)
    return {
        "A cheap pandas UDF": total(lambda: rows(10_000_000).select(plus_one("id"))),
        "A pandas UDF over text": total(lambda: texts.select(length(F.col("id").cast("string")))),
        "mapInPandas": total(
            lambda: rows(8_000_000).mapInPandas(lambda batches: (b + 1 for b in batches), "id long")
        ),
        "applyInPandas, 1,000 groups": total(
            lambda: groups.groupBy("group").applyInPandas(lambda g: g[["id"]] * 2, "id long")
        ),
    }
