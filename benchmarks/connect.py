"""Find all and ignoring on Spark Connect, whose server runs in the benchmark's own JVM."""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.jvm_errors import _finding_all
from benchmarks.measuring import Result, Stopwatch, compare
from spa_jupyter.spark.errors import unlogged

_ROWS = 5_000_000


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    benchmarks: dict[str, tuple[float, Callable[..., Any]]] = {
        f"Connect: Find all among {n} casts, against a good run": (1.5, partial(_finding_all, n))
        for n in (10, 500)
    }
    benchmarks["Connect: ignoring on clean data"] = 1.05, partial(_ignoring, _ROWS)
    benchmarks["Connect: ignoring 1% of 5 million casts"] = 1.5, partial(_ignoring, 100)
    if not (names := list(filter(wanted, benchmarks))):
        return
    classic, spark = _start()
    for number, name in enumerate(names):
        target, make = benchmarks[name]
        with unlogged(), warnings.catch_warnings(action="ignore"):
            yield compare(name, target, *make(spark, folder / f"connect{number}"), rounds)
    spark.stop()
    os.environ.pop("SPARK_CONNECT_MODE_ENABLED", None)
    classic.stop()


def _start() -> tuple[Any, Any]:
    from pyspark.sql.connect.session import SparkSession

    on_loopback = {
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": "0",
    }
    classic: Any = jobs.start_spark(more=on_loopback)
    name = "org.apache.spark.sql.connect.service.SparkConnectService$"
    service = getattr(getattr(classic._jvm, name), "MODULE$")
    service.start(classic._jsc.sc())
    os.environ["SPARK_CONNECT_MODE_ENABLED"] = "1"  # by which `F.col` makes the client's columns
    return classic, SparkSession.builder.remote(f"sc://127.0.0.1:{service.localPort()}").create()


def _ignoring(one_in: int, spark: Any, folder: Path) -> tuple[Callable[[], float], ...]:
    """Against plain Spark or, with bad rows, a `try_cast` with a filter and a count of rejects."""
    text = f"if((id + 1) % {one_in} = 0 AND id + 1 < {_ROWS}, 'n/a', string(id % 997)) AS text"
    spark.range(0, _ROWS, 1, 4).selectExpr("id", text).write.parquet(str(folder))
    rows = spark.read.parquet(str(folder))

    def by_hand() -> tuple[int, int]:
        if one_in == _ROWS:
            return rows.agg(F.sum(F.col("text").cast("int"))).first()[0], 0
        tried = rows.withColumn("n", F.col("text").try_cast("int"))
        total = tried.filter("n IS NOT NULL").agg(F.sum("n")).first()[0]
        return total, tried.filter("n IS NULL").count()

    def ignoring() -> tuple[int, int]:
        with spa.debug(spark, mode="ignore") as run:
            total = rows.agg(F.sum(F.col("text").cast("int"))).first()[0]
        return total, run.ignored.count

    timed = Stopwatch()
    return timed(by_hand), timed(ignoring)
