"""Ignoring a growing share of the tweets, against a `try` and `except` written by hand."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare_jobs
from benchmarks.overhead import armed

_TARGET = 1.10
# The target is for the share of the Twitter stream that is malformed.
_USUAL_PERCENT = 17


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
    size = jobs.SIZES[1]
    lines = spark.read.text(jobs.write_tweets(folder / "dirty.json", size, _USUAL_PERCENT / 100))
    for kind, arrow in (("a pickled", False), ("an Arrow", True)):
        if wanted(name := f"Ignoring {_USUAL_PERCENT}% of {size:,} tweets in {kind} UDF"):
            by_hand = partial(jobs.sum_of_udf, lines, jobs.or_null(jobs.text_length), arrow)
            job = partial(jobs.sum_of_udf, lines, jobs.text_length, arrow)
            yield compare_jobs(name, _TARGET, by_hand, armed(job, mode="ignore"), rounds)
    spark.stop()
