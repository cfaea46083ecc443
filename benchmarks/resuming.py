"""Resuming a job that failed in the last of its 16 partitions, against running it again."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from operator import add
from pathlib import Path
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare

_RECORDS = 16 * 800
_SOURCE = """
def check(n):
    return n + 0 // {divisor}

def slow(n):
    return n + 0 * sum(k * k for k in range(15_000))

def score(n):
    return check(slow(n))
"""

Action = Callable[[Any, dict[str, Any]], object]


def _summed(numbers: Any, code: dict[str, Any]) -> object:
    return numbers.map(code["score"]).sum()


def _shuffled(numbers: Any, code: dict[str, Any]) -> object:
    return sorted(numbers.map(code["score"]).keyBy(bool).reduceByKey(add, 2).collect())


def _checked_later(numbers: Any, code: dict[str, Any]) -> object:
    return numbers.map(code["slow"]).repartition(2).map(code["check"]).sum()


def _slow_rows(code: dict[str, Any]) -> DataFrame:
    rows: DataFrame = code["spark"].range(0, _RECORDS, 1, 16)
    return rows.select(F.udf(code["slow"], "long")("id").alias("n"))


def _udf_last(_: Any, code: dict[str, Any]) -> object:
    return _slow_rows(code).repartition(2).select(F.udf(code["check"], "long")("n")).collect()


def _udf_first(_: Any, code: dict[str, Any]) -> object:
    return _slow_rows(code).agg(F.sum(F.udf(code["check"], "long")("n"))).collect()


def _cast(code: dict[str, Any]) -> Column:
    return F.expr(f"{code['cast']}(if(n = {_RECORDS - 1}, 'n/a', string(n)) AS long)")


def _cast_last(_: Any, code: dict[str, Any]) -> object:
    return _slow_rows(code).repartition(2).select(_cast(code).alias("n")).collect()


def _cast_first(_: Any, code: dict[str, Any]) -> object:
    return _slow_rows(code).agg(F.sum(_cast(code)).alias("n")).collect()


_REDUCING = {
    f'Resuming a reducing action of {size:,} records, with scope "failed"': size
    for size in (_RECORDS // 10, _RECORDS)
}
_CASES: dict[str, tuple[float, Action, str | None]] = {
    **dict.fromkeys(_REDUCING, (0.12, _summed, "failed")),
    'Resuming a map stage, with scope "failed"': (0.25, _shuffled, "failed"),
    "Resuming with no scope, after a fix that follows the slow stage": (0.15, _checked_later, None),
    "Resuming with no scope, after a fix in the slow stage": (1.1, _summed, None),
    "Resuming a DataFrame, after a fix to a UDF in its last stage": (0.25, _udf_last, None),
    'Resuming a DataFrame\'s map stage, with scope "failed"': (0.25, _udf_first, "failed"),
    "Resuming a DataFrame, after mending a cast in its last stage": (0.25, _cast_last, None),
    'Resuming a mended cast\'s map stage, with scope "failed"': (0.25, _cast_first, "failed"),
}


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if not any(map(wanted, _CASES)):
        return
    spark = jobs.start_spark()
    spark.conf.set("spark.sql.ansi.enabled", "true")
    for name in filter(wanted, _CASES):
        target, action, scope = _CASES[name]
        job = _Job(spark, action, scope, _REDUCING.get(name, _RECORDS))
        yield compare(name, target, job.rerun, job.resume, max(3, rounds // 4))
        if len(set(map(repr, job.values))) != 1:
            raise AssertionError(f"{name}: the results differ")
    spark.stop()


class _Job:
    def __init__(self, spark: Any, action: Action, scope: str | None, records: int) -> None:
        self._records = records
        self._sc, self._action, self._scope = spark.sparkContext, action, scope
        self._notebook: dict[str, Any] = {"__name__": "__main__", "spark": spark}
        self.values: list[object] = []

    def rerun(self) -> float:
        self._define(divisor="1")
        self._notebook["cast"] = "try_cast"
        return self._timed(self._run)

    def resume(self) -> float:
        self._define(divisor=f"({self._records - 1} - n)")
        self._notebook["cast"] = "cast"
        with suppress(Exception), spa.debug() as run:
            self._run()
        self._define(divisor="1")
        if run.failures[0].error_type == "CAST_INVALID_INPUT":
            run.edit(run.find_all()[0], _cast({"cast": "try_cast"}))
        time.sleep(0.5)  # nobody fixes a bug while the job's last tasks are still dying
        with redirect_stdout(io.StringIO()):
            return self._timed(lambda: run.resume(self._scope))

    def _define(self, divisor: str) -> None:
        exec(_SOURCE.format(divisor=divisor), self._notebook)

    def _run(self) -> object:
        return self._action(self._sc.range(self._records, numSlices=16), self._notebook)

    def _timed(self, job: Callable[[], object]) -> float:
        started = time.perf_counter()
        value = job()
        seconds = time.perf_counter() - started
        self.values.append(sorted(value, key=repr) if isinstance(value, list) else value)
        return seconds
