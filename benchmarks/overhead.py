"""What arming and breakpoints add to a job's wall time."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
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
    job: Job = partial(jobs.cheap_chain, sc, 5_000_000)
    yield "A chain of cheap map, filter and flatMap", 0.55, job, armed(job), rounds

    numbers = spark.range(1_500_000, numPartitions=jobs.PARTITIONS)
    for kind, arrow in (("pickled", False), ("Arrow", True)):
        job = partial(jobs.sum_of_udf, numbers, lambda number: number + 1, arrow)
        yield f"A cheap {kind} row UDF", 1.03, job, armed(job), 2 * rounds

    job = partial(_without_python, spark)
    yield "A DataFrame query with no Python", 1.03, job, armed(job), 2 * rounds
    job = partial(_tiny, sc)
    yield "A tiny action", 1.15, job, armed(job), 6 * rounds

    job = partial(jobs.total_length, sc, jobs.write_tweets(folder / "tweets.json", 200_000))
    watched = armed(job, breakpoints=[spa.Breakpoint(jobs.text_length, when="line == ''")])
    yield "A breakpoint whose condition never holds", 1.30, job, watched, rounds


def _without_python(spark: Any) -> object:
    rows = spark.range(40_000_000, numPartitions=jobs.PARTITIONS)
    sums = rows.groupBy(F.col("id") % 1000).agg(F.sum("id").alias("sum"))
    return sums.agg(F.max("sum")).collect()


def _tiny(sc: Any) -> object:
    return sc.parallelize(range(10), 2).map(lambda number: number + 1).collect()
