"""What arming and breakpoints add to a job's wall time."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs, tpch
from benchmarks.measuring import Job, Result, compare_jobs

Case = tuple[str, float, Job, Job, int]


def armed(job: Job, **options: Any) -> Job:
    def run() -> object:
        with spa.debug(**options):
            return job()

    return run


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark()
    for case in _cases(spark, folder, rounds):
        if wanted(case[0]):
            yield compare_jobs(*case)
    spark.stop()


def _cases(spark: Any, folder: Path, rounds: int) -> Iterator[Case]:
    sc = spark.sparkContext
    job: Job
    for size in (500_000, 5_000_000):
        for name, job in _chains(sc, folder, size):
            yield f"Cheap RDD steps, {name}", 0.50, job, armed(job), rounds

    for size in (300_000, 3_000_000):
        numbers = spark.range(size, numPartitions=jobs.PARTITIONS)
        for kind, arrow in (("pickled", False), ("Arrow", True)):
            job = partial(jobs.sum_of_udf, numbers, lambda number: number + 1, arrow)
            yield f"A cheap {kind} row UDF, {size:,} rows", 1.00, job, armed(job), rounds

    job = partial(_without_python, spark)
    yield "A DataFrame query with no Python", 1.03, job, armed(job), 2 * rounds
    tpch.create_views(spark, tpch.write_tables(folder / "tpch", 0.1))
    job = partial(_collected, spark, tpch.queries()[5])
    yield "A query of six tables, with its free counts", 1.03, job, armed(job), 2 * rounds
    for size in (10, 100):
        job = partial(_tiny, sc, size)
        yield f"A tiny action, {size} records", 1.05, job, armed(job), 6 * rounds

    job = partial(jobs.total_length, sc, jobs.write_tweets(folder / "tweets.json", 200_000))
    watched = armed(job, breakpoints=[spa.Breakpoint(jobs.text_length, when="line == ''")])
    yield "A breakpoint whose condition never holds", 1.30, job, watched, rounds


def _chains(sc: Any, folder: Path, size: int) -> Iterator[tuple[str, Job]]:
    """A list and a file have fewer records, which cost more to send."""
    steps, parts, fewer = jobs.cheap_steps, jobs.PARTITIONS, size * 2 // 5
    numbers, path = list(range(fewer)), folder / f"numbers_{fewer}.txt"
    path.write_text("\n".join(map(str, numbers)))

    def collected() -> object:
        return steps(sc.parallelize(numbers, parts)).collect()[::1000]

    def reduced() -> object:
        return steps(sc.textFile(str(path), parts).map(int)).reduce(lambda a, b: a + b)

    yield f"range to count, {size:,}", lambda: steps(sc.range(size, numSlices=parts)).count()
    yield f"range to sum, {size:,}", partial(jobs.cheap_chain, sc, size)
    yield f"parallelize to collect, {fewer:,}", collected
    yield f"textFile to reduce, {fewer:,}", reduced


def _without_python(spark: Any) -> object:
    rows = spark.range(40_000_000, numPartitions=jobs.PARTITIONS)
    sums = rows.groupBy(F.col("id") % 1000).agg(F.sum("id").alias("sum"))
    return sums.agg(F.max("sum")).collect()


def _collected(spark: Any, text: str) -> object:
    return spark.sql(text).collect()


def _tiny(sc: Any, size: int) -> object:
    return sc.parallelize(range(size), 2).map(lambda number: number + 1).collect()
