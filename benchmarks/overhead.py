"""What arming, breakpoints and ignoring add to a job's wall time."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import cloudpickle

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare_jobs

Case = tuple[str, float, Callable[[], object], Callable[[], object]]


def armed(job: Callable[[], object], **options: Any) -> Callable[[], object]:
    def run() -> object:
        with spa.debug(**options):
            return job()

    return run


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    cloudpickle.register_pickle_by_value(jobs)
    warnings.simplefilter("ignore", spa.SpaWarning)
    spark = jobs.start_spark()
    for case in _cases(spark, folder):
        if wanted(case[0]):
            yield compare_jobs(*case, rounds)
    spark.stop()


def _cases(spark: Any, folder: Path) -> Iterator[Case]:
    sc = spark.sparkContext
    large = jobs.write_tweets(folder / "large.json", 1_500_000)
    small = jobs.write_tweets(folder / "small.json", 200_000)
    dirty = jobs.write_tweets(folder / "dirty.json", 600_000, malformed=0.17)
    clean = {
        "Grep": partial(jobs.grep, sc, large),
        "Word count": partial(jobs.word_count, sc, small),
        "K-means": partial(jobs.k_means, sc, small),
    }
    for name, job in clean.items():
        yield f"{name}, debug mode", 1.03, job, armed(job)
    for name, job in clean.items():
        yield f"{name}, ignore mode", 1.03, job, armed(job, mode="ignore", threshold=1)

    numbers = spark.range(1_500_000, numPartitions=jobs.PARTITIONS)
    for kind, arrow in (("pickled", False), ("Arrow", True)):
        job = partial(jobs.sum_of_udf, numbers, lambda number: number + 1, arrow)
        yield f"A cheap {kind} UDF, debug mode", 1.10, job, armed(job)

    job = partial(jobs.total_length, sc, small)
    never = [spa.Breakpoint(jobs.text_length, when="line == ''")]
    yield "A breakpoint whose condition never holds", 1.30, job, armed(job, breakpoints=never)

    by_hand = partial(jobs.total_length_by_hand, sc, dirty)
    ignoring = armed(partial(jobs.total_length, sc, dirty), mode="ignore")
    yield "Ignoring 17% in an RDD, against try/except", 1.10, by_hand, ignoring
    lines = spark.read.text(dirty)
    for kind, arrow in (("a pickled", False), ("an Arrow", True)):
        by_hand = partial(jobs.sum_of_udf, lines, jobs.or_null(jobs.text_length), arrow)
        ignoring = armed(partial(jobs.sum_of_udf, lines, jobs.text_length, arrow), mode="ignore")
        yield f"Ignoring 17% in {kind} UDF, against try/except", 1.10, by_hand, ignoring
