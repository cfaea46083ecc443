"""Aligning three stages on a sample, against comparing all of them with full outer joins."""

import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial, reduce
from itertools import pairwise
from operator import or_
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare

_ROWS = 1_000_000
_KEYS = {"numbers": "id", "text": "concat('order-', id)"}


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark()
    rounds = (rounds + 1) // 2  # a round has four joins of a million rows
    for kind, key in _KEYS.items():
        name = f"Aligning three stages at 1%, keyed by {kind}, against full outer joins"
        if wanted(name):
            stages = _stages(spark, folder / kind, key, _ROWS)
            yield compare(
                name,
                0.5,
                partial(_timed, _joined, stages),
                partial(_timed, _aligned, stages),
                rounds,
            )
    name = "Driver memory in aligning ten times the rows, with a sample of the same size"
    if wanted(name):
        small = _peak(_stages(spark, folder / "small", "id", _ROWS // 20), percent=10)
        large = _peak(_stages(spark, folder / "large", "id", _ROWS // 2), percent=1)
        yield Result(name, 1.1, large / small, f"{small / 1e6:.0f} MB")
    spark.stop()


def _stages(spark: Any, folder: Path, key: str, rows: int) -> dict[str, Any]:
    """The second loses one id in 200, and the third changes a price in 300."""
    raw = spark.range(rows, numPartitions=4).selectExpr(
        f"{key} AS key",
        "id AS serial",
        "pmod(hash(id), 50000) / 100D AS price",
        "concat('shop ', pmod(hash(id, 1), 900)) AS shop",
        "CAST(pmod(hash(id, 2), 9) AS INT) AS quantity",
    )
    cleaned = raw.where("serial % 200 > 0")
    scored = cleaned.withColumn("price", F.expr("if(serial % 300 = 1, price + 1, price)"))
    stages = {"raw": raw, "cleaned": cleaned, "scored": scored}
    for name, stage in stages.items():
        stage.write.parquet(str(folder / name))
    return {name: spark.read.parquet(str(folder / name)) for name in stages}


def _timed(find: Callable[[dict[str, Any]], list[int]], stages: dict[str, Any]) -> float:
    started = time.perf_counter()
    counts = find(stages)
    seconds = time.perf_counter() - started
    for count, planted in zip(counts, (_ROWS / 200, _ROWS / 300), strict=True):
        if not 0.6 < count / planted < 1.4:
            raise AssertionError(f"{find.__name__} found {count} of {planted:.0f} faults")
    return seconds


def _aligned(stages: dict[str, Any]) -> list[int]:
    _, *compared = spa.align(stages, "key").stages.values()
    return [sum(stage.estimated.values()) for stage in compared]


def _joined(stages: dict[str, Any]) -> list[int]:
    counts = []
    for before, after in pairwise(stages.values()):
        differs = reduce(or_, (~before[name].eqNullSafe(after[name]) for name in before.columns))
        counts.append(before.join(after, before.key == after.key, "full").where(differs).count())
    return counts


def _peak(stages: dict[str, Any], percent: float) -> int:
    """Of the driver's Python. The JVM passes on the same rows and no others."""
    tracemalloc.start()
    try:
        spa.align(stages, "key", percent)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
