"""Grep, word count, grouping and K-means on clean tweets, at two sizes and in two modes."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks import jobs
from benchmarks.measuring import Result, Stopwatch, compare_all
from benchmarks.overhead import armed

_APPLICATIONS = {
    "Grep": (1.00, jobs.grep),
    "Word count": (0.60, jobs.word_count),
    "Parsing and grouping": (0.90, jobs.grouped_tweets),
    "K-means": (1.00, jobs.k_means),
}


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark()
    sc = spark.sparkContext
    paths = {size: jobs.write_tweets(folder / f"{size}.json", size) for size in jobs.SIZES}
    for application, (target, function) in _APPLICATIONS.items():
        for size, path in paths.items():
            if not wanted(name := f"{application}, {size:,} tweets"):
                continue
            job, timed = partial(function, sc, path), Stopwatch()
            modes = {
                f"{name}, debug mode": timed(armed(job)),
                f"{name}, ignore mode": timed(armed(job, mode="ignore", threshold=1)),
            }
            with_locals = timed(partial(jobs.with_locals, sc, job))
            times = rounds if size == jobs.SIZES[0] else (rounds + 1) // 2
            yield from compare_all(target, timed(job), modes, times, with_locals)
    spark.stop()
