"""`run.find_all()` after an error inside the JVM, against one good run of the same query."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, Stopwatch, compare

_ROWS = 3_000_000


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    name = "Finding the rows of a JVM error, against a good run"
    if not wanted(name):
        return
    spark = jobs.start_spark()
    spark.conf.set("spark.sql.ansi.enabled", "true")
    good, bad = _orders(spark, folder / "good", "1"), _orders(spark, folder / "bad", "n/a")
    with suppress(PySparkException), spa.debug(spark) as run:
        _totals(bad).collect()
    good_run = Stopwatch()(lambda: len(_totals(good).collect()))
    yield compare(name, 1.0, good_run, Stopwatch()(lambda: _find_all(run)), rounds)
    spark.stop()


def _orders(spark: Any, path: Path, odd_amount: str) -> Any:
    amount = F.when(F.col("id") % 1_000_000 == 7, odd_amount).otherwise(F.expr("string(id % 997)"))
    orders = spark.range(_ROWS, numPartitions=jobs.PARTITIONS)
    orders.select("id", F.expr("id % 1000 AS shop"), amount.alias("amount")).write.csv(str(path))
    return spark.read.csv(str(path), "id long, shop long, amount string")


def _totals(orders: Any) -> Any:
    return orders.groupBy("shop").agg(F.sum(F.col("amount").cast("int")), F.max("id"))


def _find_all(run: spa.Run) -> None:
    counts = [(group.count, group.exact) for group in run.find_all()]
    if counts != [(_ROWS // 1_000_000, True)]:
        raise AssertionError(f"found {counts} rows")
