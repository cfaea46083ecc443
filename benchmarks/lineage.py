"""What lineage costs: nothing until it is asked for, and then a part of the job."""

import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from operator import add
from pathlib import Path
from typing import Any
from unittest.mock import patch

from pyspark import RDD, cloudpickle
from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, Timed, compare

LINES = 1_000_000
ROWS = 8_000_000
TRACED = 10_000


def write_readings(path: Path, count: int) -> str:
    """Each station has `TRACED` readings. Two of station 1's are sentinels, and both are needed."""
    stations = count // TRACED
    planted = {1 + stations * 1234, 1 + stations * 8765}
    with path.open("w") as file:
        for n in range(count):
            file.write(f"G{n},station{n % stations},{-200_000 if n in planted else n % 19}\n")
    return str(path)


def parse(line: str) -> tuple[str, int]:
    _, station, amount = line.split(",")
    return station, int(amount)


def is_wrong(pair: tuple[str, int]) -> bool:
    return pair[1] < -250_000


def totals(sc: Any, path: str) -> Any:
    return sc.textFile(path, jobs.PARTITIONS).map(parse).reduceByKey(add)


def report(table: Any) -> Any:
    kept = table.filter("amount != 7")
    return kept.groupBy("station").agg(F.sum("amount").alias("total"), F.count("gauge"))


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def job(define: Callable[[], Any]) -> Timed:
    return partial(seconds, lambda: define().collect())


def without_definitions(timed: Timed) -> float:
    with ExitStack() as stack:
        pipelined = sys.modules[RDD.__module__].PipelinedRDD
        for owner, name in (RDD, "__init__"), (pipelined, "__init__"), (RDD, "_to_java_object_rdd"):
            stack.enter_context(patch.object(owner, name, getattr(owner, name).__wrapped__))
        return timed()


def traced(dataset: Any, where: Any) -> None:
    found = spa.trace(dataset, where).inputs(limit=None)
    if not 0.9 * TRACED < len(found) <= TRACED:
        raise AssertionError(f"the trace has {len(found)} inputs")


def minimized(dataset: Any, where: Any) -> None:
    if len(spa.trace(dataset, where).minimize()) != 2:
        raise AssertionError("the two sentinels were not found")


def peak_bytes(work: Callable[[], object]) -> int:
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    spark = jobs.start_spark()
    spark.conf.set("spark.sql.shuffle.partitions", jobs.PARTITIONS)
    large = partial(totals, spark.sparkContext, write_readings(folder / "large.csv", LINES))
    small = partial(totals, spark.sparkContext, write_readings(folder / "small.csv", LINES // 10))
    rounds = max(rounds // 4, 3)
    if wanted(name := "Lineage: an untraced job"):
        crossing = job(lambda: small().toDF("station string, total long"))
        yield compare(name, 1.05, partial(without_definitions, crossing), crossing, 8 * rounds)

    done = large()
    done.collect()
    if wanted(name := "Lineage: backward trace of an RDD"):
        yield compare(
            name, 0.8, job(large), partial(seconds, lambda: traced(done, is_wrong)), rounds
        )
    if wanted(name := "Lineage: minimizing 10,000 records of an RDD"):
        work = partial(minimized, done, is_wrong)
        yield compare(name, 1.0, job(large), partial(seconds, work), rounds)
    if wanted(name := "Lineage: driver's memory at ten times the input"):
        low, high = (peak_bytes(partial(traced, each, is_wrong)) for each in (small(), done))
        yield Result(name, 1.1, high / low, f"{low / 1e6:.1f} MB")

    tracing = "Lineage: backward trace of a DataFrame"
    minimizing = "Lineage: minimizing 10,000 rows of a DataFrame"
    if wanted(tracing) or wanted(minimizing):
        stations, path = ROWS // TRACED, str(folder / "readings")
        spark.range(ROWS, numPartitions=jobs.PARTITIONS).selectExpr(
            "concat('G', id) gauge",
            f"concat('station', id % {stations}) station",
            f"if(id IN (1, {1 + stations * 8765}), -200000, id % 19) amount",
        ).write.parquet(path)
        query = partial(report, spark.read.parquet(path))
        for name, target, find in ((tracing, 3.0, traced), (minimizing, 1.0, minimized)):
            if wanted(name):
                work = partial(find, query(), "total < -250000")
                yield compare(name, target, job(query), partial(seconds, work), rounds)
    spark.stop()
