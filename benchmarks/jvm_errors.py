"""Finding the rows of an error inside the JVM, against one good run of the same query."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from benchmarks import jobs
from benchmarks.measuring import Result, compare
from spa_jupyter.spark.rows import offending_rows

_ROWS = 3_000_000


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    name = "Finding the rows of a JVM error, against a good run"
    if not wanted(name):
        return
    spark = jobs.start_spark()
    spark.conf.set("spark.sql.ansi.enabled", "true")
    good, bad = _orders(spark, folder / "good", "1"), _orders(spark, folder / "bad", "n/a")
    try:
        _totals(bad).collect()
    except PySparkException as error:
        search = partial(_search, bad, error)
        yield compare(name, 1.0, _timed(lambda: _totals(good).collect()), _timed(search), rounds)
    spark.stop()


def _orders(spark: Any, path: Path, odd_amount: str) -> Any:
    amount = F.when(F.col("id") % 1_000_000 == 7, odd_amount).otherwise(F.expr("string(id % 997)"))
    orders = spark.range(_ROWS, numPartitions=jobs.PARTITIONS)
    orders.select("id", F.expr("id % 1000 AS shop"), amount.alias("amount")).write.csv(str(path))
    return spark.read.csv(str(path), "id long, shop long, amount string")


def _totals(orders: Any) -> Any:
    return orders.groupBy("shop").agg(F.sum(F.col("amount").cast("int")), F.max("id"))


def _search(orders: Any, error: BaseException) -> None:
    counts = [group.count for group in offending_rows(_totals(orders), error)]
    if counts != [_ROWS // 1_000_000]:
        raise AssertionError(f"found {counts} rows")


def _timed(job: Callable[[], object]) -> Callable[[], float]:
    def run() -> float:
        started = time.perf_counter()
        job()
        return time.perf_counter() - started

    return run
