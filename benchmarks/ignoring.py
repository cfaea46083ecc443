"""Ignoring dirty records, against a `try` and `except`, or a `try_cast`, written by hand."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare_jobs
from benchmarks.overhead import armed

_TARGET, _UDF_TARGET = 1.10, 1.05
# The target is for the share of the Twitter stream that is malformed.
_USUAL_PERCENT = 17
_ROWS = 5_000_000


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    warnings.simplefilter("ignore", spa.SpaWarning)
    spark = jobs.start_spark()
    sc = spark.sparkContext
    for size in jobs.SIZES:
        for percent in (1, _USUAL_PERCENT, 50):
            if wanted(name := f"Ignoring {percent}% of {size:,} tweets in an RDD"):
                path = jobs.write_tweets(folder / "dirty.json", size, percent / 100)
                by_hand = partial(jobs.total_length_by_hand, sc, path)
                ignoring = armed(partial(jobs.total_length, sc, path), mode="ignore")
                is_usual = (size, percent) == (jobs.SIZES[1], _USUAL_PERCENT)
                target, times = (_TARGET, rounds) if is_usual else (None, (rounds + 1) // 2)
                yield compare_jobs(name, target, by_hand, ignoring, times)
    for size in jobs.SIZES:
        yield from _in_udfs(spark, folder, size, rounds, wanted)
    yield from _in_jvm(spark, folder, rounds, wanted)
    spark.stop()


def _in_udfs(
    spark: Any, folder: Path, size: int, rounds: int, wanted: Callable[[str], bool]
) -> Iterator[Result]:
    for kind, arrow in (("a pickled", False), ("an Arrow", True)):
        if wanted(name := f"Ignoring {_USUAL_PERCENT}% of {size:,} tweets in {kind} UDF"):
            path = jobs.write_tweets(folder / "dirty.json", size, _USUAL_PERCENT / 100)
            lines = spark.read.text(path)
            by_hand = partial(jobs.sum_of_udf, lines, jobs.or_null(jobs.text_length), arrow)
            job = partial(jobs.sum_of_udf, lines, jobs.text_length, arrow)
            yield compare_jobs(name, _UDF_TARGET, by_hand, armed(job, mode="ignore"), rounds)


def _in_jvm(
    spark: Any, folder: Path, rounds: int, wanted: Callable[[str], bool]
) -> Iterator[Result]:
    spark.conf.set("spark.sql.ansi.enabled", "true")
    if wanted(name := f"Ignore mode on {_ROWS:,} clean rows of a DataFrame"):
        job = partial(_totals, _orders(spark, folder / "clean", "1"), "cast")
        yield compare_jobs(name, 1.05, job, armed(job, mode="ignore"), rounds)
    if wanted(name := f"Ignoring 1% of {_ROWS:,} rows of a DataFrame, against try_cast"):
        orders = _orders(spark, folder / "dirty", "n/a")

        def by_hand() -> object:
            is_good = F.expr("amount IS NULL OR try_cast(amount AS int) IS NOT NULL")
            return _totals(orders.where(is_good), "try_cast"), orders.where(~is_good).count()

        def ignoring() -> object:
            with spa.debug(mode="ignore") as run:
                return _totals(orders, "cast"), run.ignored.count

        yield compare_jobs(name, 1.5, by_hand, ignoring, rounds)


def _orders(spark: Any, path: Path, odd_amount: str) -> Any:
    amount = F.when(F.col("id") % 100 == 7, odd_amount).otherwise(F.expr("string(id % 997)"))
    orders = spark.range(_ROWS, numPartitions=jobs.PARTITIONS)
    orders = orders.select("id", F.expr("id % 1000 AS shop"), amount.alias("amount"))
    orders.write.parquet(str(path))
    return spark.read.parquet(str(path))


def _totals(orders: Any, cast: str) -> list[Any]:
    total = F.expr(f"sum({cast}(amount AS int)) AS total")
    return sorted(orders.groupBy("shop").agg(total, F.max("id")).collect())
