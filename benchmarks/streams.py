"""What arming costs each batch of a stream, and whether a long one grows."""

import statistics
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare

ROWS = 10_000
BATCHES_IN_ROUND = 12
LONG_STREAM = 2_000
SETTLED = 300
"""By then the run keeps no more rejects, and Spark's own lists are full."""


def doubled(value: int) -> int:
    return 2 * value


def numbers(spark: Any, rows: int, tasks: int = 2) -> Any:
    return spark.readStream.load(format="rate-micro-batch", rowsPerBatch=rows, numPartitions=tasks)


def batches_so_far(query: Any) -> int:
    if not query.isActive:
        query.awaitTermination()
    progress = query._jsq.lastProgress()
    return int(progress.batchId()) + 1 if progress else 0


def wait_for(query: Any, batches: int) -> None:
    while batches_so_far(query) < batches:
        time.sleep(0.2)


def seconds_of_batch(start: Callable[[], Any]) -> float:
    query = start()
    wait_for(query, BATCHES_IN_ROUND)
    taken = [each["batchDuration"] for each in query.recentProgress[2:]]
    query.stop()
    return statistics.median(taken) / 1000


def armed(start: Callable[[], Any], **options: Any) -> Any:
    with spa.debug(**options) as run:
        query = start()
    query.run = run  # or its records would be let go
    return query


def growth(spark: Any) -> Iterator[Result]:
    rows = numbers(spark, 20, tasks=1).select("value", (1 / (F.col("value") % 20)).alias("share"))
    rows = rows.select("share", F.udf(lambda value: 1 // (value % 19), "long")("value"))
    query = armed(partial(rows.writeStream.start, format="noop"), mode="ignore", threshold=50)
    wait_for(query, SETTLED)
    kernel, jvm = jobs.live_memory(spark)
    wait_for(query, LONG_STREAM)
    later_kernel, later_jvm = jobs.live_memory(spark)
    query.stop()
    if query.run.ignored.count < LONG_STREAM:
        raise AssertionError("not every batch had a reject")
    since = f"after {LONG_STREAM:,} batches with rejects, over after {SETTLED}"
    yield Result(f"Streams: kernel's objects {since}", 1.05, later_kernel / kernel, f"{kernel:,}")
    yield Result(f"Streams: JVM's heap {since}", 1.05, later_jvm / jvm, f"{jvm / 1e6:.0f} MB")


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    warnings.simplefilter("ignore", spa.SpaWarning)
    spark = jobs.start_spark(more=jobs.SHORT_HISTORY)
    with_udf = numbers(spark, ROWS).select(F.udf(doubled, "long")("value"))
    starts = {
        "with a UDF": partial(with_udf.writeStream.start, format="noop"),
        "through foreachBatch": with_udf.writeStream.foreachBatch(
            lambda rows, _: rows.count()
        ).start,
    }
    for kind, start in starts.items():
        if wanted(name := f"Streams: an armed batch {kind}"):
            plain, debugged = (partial(seconds_of_batch, e) for e in (start, partial(armed, start)))
            yield compare(name, 1.05, plain, debugged, max(rounds // 2, 3))
    if wanted("Streams: memory"):
        yield from growth(spark)
    spark.stop()
