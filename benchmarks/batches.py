"""What arming adds to functions over batches and groups."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F
from pyspark.sql.pandas.functions import pandas_udf

from benchmarks import jobs
from benchmarks.measuring import Result, compare_jobs
from benchmarks.overhead import armed

_TARGET, _TEXT_TARGET = 1.03, 1.00
_OVER_TEXT = "A pandas UDF over text"


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark()
    for name, job in _jobs(spark).items():
        if wanted(name):
            target = _TEXT_TARGET if name.startswith(_OVER_TEXT) else _TARGET
            yield compare_jobs(name, target, job, armed(job), rounds)
    spark.stop()


def _jobs(spark: Any) -> dict[str, Callable[[], object]]:
    def rows(count: int) -> Any:
        return spark.range(count, numPartitions=jobs.PARTITIONS)

    def total(dataframe: Callable[[], Any]) -> Callable[[], object]:
        return lambda: dataframe().toDF("n").agg(F.sum("n")).collect()[0][0]

    def lengths(count: int) -> Callable[[], object]:
        return total(lambda: rows(count).select(length(F.col("id").cast("string"))))

    plus_one = pandas_udf(lambda numbers: numbers + 1, "long")
    length = pandas_udf(lambda texts: texts.str.len(), "long")
    groups = rows(200_000).withColumn("group", F.col("id") % 1000)
    return {
        "A cheap pandas UDF": total(lambda: rows(10_000_000).select(plus_one("id"))),
        **{f"{_OVER_TEXT}, {size:,} rows": lengths(size) for size in (400_000, 4_000_000)},
        "mapInPandas": total(
            lambda: rows(8_000_000).mapInPandas(lambda batches: (b + 1 for b in batches), "id long")
        ),
        "applyInPandas, 1,000 groups": total(
            lambda: groups.groupBy("group").applyInPandas(lambda g: g[["id"]] * 2, "id long")
        ),
    }
