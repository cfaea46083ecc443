"""What lineage costs: nothing until it is asked for, and then a part of the job."""

import sys
import time
import tracemalloc
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from functools import partial
from operator import add
from pathlib import Path
from statistics import mean
from typing import Any
from unittest.mock import patch

from pyspark import RDD, cloudpickle
from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs, tpch
from benchmarks.measuring import Result, Timed, compare

LINES = 1_000_000
ROWS = 8_000_000
TRACED = 10_000
STATIONS = ROWS // TRACED
TPCH_SCALE = 0.01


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


def traced(dataset: Any, where: Any, expected: int = TRACED) -> None:
    found = spa.trace(dataset, where).inputs(limit=None)
    if not 0.9 * expected < len(found) <= expected:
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


def tpch_traces(spark: Any, folder: Path) -> Iterator[Result]:
    """From each query's first row to its inputs, on a DataFrame that has not been run."""
    tpch.create_views(spark, tpch.write_tables(folder / "tpch", TPCH_SCALE))
    warnings.simplefilter("ignore", spa.SpaWarning)  # of the inputs past the first thousand
    ratios = {}
    for number, text in tpch.queries().items():
        query = spark.sql(text)
        first = query.first()
        where = first and F.col(f"`{query.columns[0]}`").eqNullSafe(first[0])
        plain = job(partial(spark.sql, text))
        trace = partial(seconds, lambda t=text, w=where: spa.trace(spark.sql(t), w).inputs())
        trace()
        times = [(trace(), plain()) for _ in range(2)]
        ratios[number] = sum(each for each, _ in times) / sum(each for _, each in times)
    worst = max(ratios, key=ratios.__getitem__)
    yield Result("Lineage: TPC-H's 22 queries, mean", 3.0, mean(ratios.values()), "one run")
    yield Result("Lineage: TPC-H's 22 queries, worst", 5.0, ratios[worst], f"query {worst}")


def frame_traces(
    spark: Any, folder: Path, rows: int, rounds: int, wanted: Callable[[str], bool]
) -> Iterator[Result]:
    """One station in `STATIONS` is traced, whatever the size."""
    tracing = f"Lineage: backward trace of a DataFrame of {rows:,} rows"
    minimizing = f"Lineage: minimizing a DataFrame of {rows:,} rows"
    if not (wanted(tracing) or wanted(minimizing)):
        return
    path = str(folder / f"readings-{rows}")
    spark.range(rows, numPartitions=jobs.PARTITIONS).selectExpr(
        "concat('G', id) gauge",
        f"concat('station', id % {STATIONS}) station",
        f"if(id IN (1, {1 + rows // 8 * 7}), -200000, id % 19) amount",
    ).write.parquet(path)
    query = partial(report, spark.read.parquet(path))
    finds = {tracing: partial(traced, expected=rows // STATIONS), minimizing: minimized}
    for name, find in finds.items():
        if wanted(name):
            work = partial(find, query(), "total < -250000")
            yield compare(name, 3.0, job(query), partial(seconds, work), rounds)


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

    for rows in (ROWS // 10, ROWS):
        yield from frame_traces(spark, folder, rows, rounds, wanted)
    if wanted("Lineage: TPC-H"):
        yield from tpch_traces(spark, folder)
    spark.stop()
