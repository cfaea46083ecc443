"""What Spa adds to DataFrame work of production size, on classic Spark and on Spark Connect.

Each is measured at two sizes. The baseline runs with Spa unloaded, so it pays for no note either.
"""

import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import connect, jobs, tpch
from benchmarks.lineage import seconds
from benchmarks.measuring import Job, Result, Stopwatch, Timed, compare
from benchmarks.overhead import armed
from spa_jupyter.debugging.debugger import DEBUGGER

Prepare = Callable[[], Job]
"""Makes a fresh DataFrame, which is not timed, and gives its action."""

_SCALES = (0.002, 0.02)
_SUSPECTS = 3
_SLICE = 50


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark(more=jobs.SHORT_HISTORY)
    yield from _tpch(spark, folder, "TPC-H", (1.02, 1.10), rounds, wanted)
    cases: list[tuple[str, int, float, Callable[[int], Prepare]]] = [
        ("A plan of {:,} columns", 1000, 1.10, partial(_wide, spark)),
        ("A plan of {:,} steps with a UDF", 200, 1.10, partial(_deep, spark)),
        ("{:,} partitions", 5000, 1.05, partial(_partitions, spark)),
        ("{:,} files", 10_000, 1.05, partial(_files, spark, folder)),
    ]
    for pattern, largest, target, make in cases:
        for size in (largest // 10, largest):
            if wanted(name := pattern.format(size)):
                yield compare(name, target, *_both_ways(make(size)), rounds)
    yield from _small_actions(spark, rounds, wanted)
    for calls in (1000, 10_000):
        if wanted(name := f"Only importing Spa, on {calls:,} DataFrame calls"):
            yield _imported(name, spark, calls)
    spark.stop()

    classic, remote = connect._start()
    remote.conf.set("spark.sql.shuffle.partitions", jobs.PARTITIONS)
    yield from _tpch(remote, folder, "Connect: TPC-H", (1.05, None), rounds, wanted)
    for rows in (200_000, 2_000_000):
        if wanted(name := f"Connect: a row UDF on {rows:,} rows"):
            yield compare(name, 1.05, *_both_ways(_row_udf(remote, rows)), 2 * rounds)
    if wanted(name := "Connect: only importing Spa, on 10,000 DataFrame calls"):
        yield _imported(name, remote, 10_000)
    remote.stop()
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)
    classic.stop()


@contextmanager
def _without_spa() -> Iterator[None]:
    DEBUGGER.unload()
    try:
        yield
    finally:
        DEBUGGER.load()


def _both_ways(prepare: Prepare) -> tuple[Timed, Timed]:
    timed = Stopwatch()

    def plain() -> float:
        with _without_spa():
            return timed(prepare())()

    return plain, lambda: timed(armed(prepare()))()


def _tpch(
    spark: Any,
    folder: Path,
    title: str,
    targets: tuple[float, float | None],
    rounds: int,
    wanted: Callable[[str], bool],
) -> Iterator[Result]:
    def measured(number: int, rounds: int) -> Result:
        def query() -> list[str]:
            rows = spark.sql(tpch.queries()[number]).collect()
            return sorted(map(str, rows))  # ties may come in any order

        return compare(f"query {number}", None, *_both_ways(lambda: query), rounds)

    for scale in _SCALES:
        if not wanted(name := f"{title} at scale {scale}"):
            continue
        tpch.create_views(spark, tpch.write_tables(folder / f"tpch-{scale}", scale))
        # In three rounds each way of running takes each place once.
        results = {number: measured(number, max(rounds // 3, 3)) for number in tpch.queries()}
        ratios = [each.ratio for each in results.values()]
        control = statistics.geometric_mean(each.control or 1 for each in results.values())
        low, _, high = statistics.quantiles(ratios, n=4)
        mean, typical = statistics.geometric_mean(ratios), f"query 1, {results[1].baseline}"
        yield Result(f"{name}, geometric mean", targets[0], mean, typical, (low, high), control)
        if targets[1]:
            # The largest of 22 short measurements is mostly noise, so the suspects get long ones.
            suspects = sorted(results, key=lambda number: results[number].ratio)[-_SUSPECTS:]
            worst = max((measured(each, 3 * rounds) for each in suspects), key=lambda e: e.ratio)
            figures = f"{worst.name}, {worst.baseline}", worst.quartiles, worst.control
            yield Result(f"{name}, worst query", targets[1], worst.ratio, *figures)


def _anew(rows: Any) -> Prepare:
    """Spark plans a DataFrame only once."""
    return lambda: rows.select("*").collect


def _wide(spark: Any, columns: int) -> Prepare:
    values = [f"id * {number} + 1 AS c{number}" for number in range(columns)]
    return _anew(spark.range(100, numPartitions=2).selectExpr(*values))


def _deep(spark: Any, steps: int) -> Prepare:
    rows = spark.range(100, numPartitions=2).withColumn("n", F.udf(abs, "long")("id"))
    for number in range(steps // 2):
        rows = rows.withColumn("n", F.col("n") + number).filter(F.col("id") != number + 50)
    return _anew(rows)


def _partitions(spark: Any, count: int) -> Prepare:
    return _anew(spark.range(count, numPartitions=count).filter("id % 100 = 0"))


def _files(spark: Any, folder: Path, count: int) -> Prepare:
    (folder := folder / f"files-{count}").mkdir()
    for number in range(count):
        (folder / f"{number}.txt").write_text(f"{number}\n")
    return _anew(spark.read.text(str(folder)).agg(F.sum(F.col("value").cast("int"))))


def _row_udf(spark: Any, rows: int) -> Prepare:
    numbers = spark.range(rows, numPartitions=jobs.PARTITIONS)
    return lambda: partial(jobs.sum_of_udf, numbers, lambda number: number + 1, True)


def _small_actions(spark: Any, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    rows = spark.range(10, numPartitions=1)

    def act(times: int) -> int:
        return sum(len(rows.filter(f"id > {number % 10}").collect()) for number in range(times))

    def plain(times: int) -> float:
        with _without_spa():
            return seconds(partial(act, times))

    if wanted(name := "200 small DataFrame actions in one block"):
        yield compare(name, 1.10, *_both_ways(lambda: partial(act, 200)), rounds)
    if not wanted(name := "2,000 small DataFrame actions in one block"):
        return
    before = plain(1000)
    with spa.debug():
        took, early = seconds(partial(act, 200)), jobs.live_memory(spark)
        took, late = took + seconds(partial(act, 1800)), jobs.live_memory(spark)
    after = plain(1000)
    usual = before + after
    yield Result(name, 1.10, took / usual, f"{usual:.1f} s", control=after / before)
    sides = {"Python": f"{early[0]:,} blocks", "JVM": f"{early[1] / 1e6:.0f} MB"}
    for (side, shown), old, new in zip(sides.items(), early, late, strict=True):
        yield Result(f"{side} memory after those, against 200", 1.05, new / old, shown)


def _imported(name: str, spark: Any, calls: int) -> Result:
    """The calls are made in slices, by turns, and Spa's notes on all of them stay alive."""
    source, kept = spark.range(10), []

    def define() -> None:
        for number in range(_SLICE // 5):
            rows = source.withColumn("n", F.col("id") + number).filter("n > 1")
            kept.append(rows.select("n", "id").groupBy("n").count())

    def plain() -> float:
        with _without_spa():
            return seconds(define)

    return compare(name, 1.03, plain, partial(seconds, define), calls // _SLICE)
