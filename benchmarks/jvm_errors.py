"""What an error inside the JVM costs: the wait until it is raised, and `run.find_all()`."""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import functions as F

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, Stopwatch, compare
from spa_jupyter.spark.errors import unlogged

_CELLS = 4_000_000
_BAD_ROWS = 3
_FEW_ROWS = 1_000


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    benchmarks = {
        f"Find all among {columns} casts, against a good run": partial(_finding_all, columns)
        for columns in (10, 500)
    } | {
        f"Time until the error, for one bad cast among {columns}": partial(_raising, columns)
        for columns in (50, 500)
    }
    benchmarks["Find all for 2 casts among 100 columns of Parquet"] = _in_wide_parquet
    benchmarks["Find all for 2 casts beside a UDF"] = _beside_udf
    if not (names := list(filter(wanted, benchmarks))):
        return
    spark = jobs.start_spark()
    spark.conf.set("spark.sql.ansi.enabled", "true")
    for number, name in enumerate(names):
        with unlogged():
            yield compare(name, 1.5, *benchmarks[name](spark, folder / f"casts{number}"), rounds)
    spark.stop()


def _finding_all(columns: int, spark: Any, folder: Path) -> tuple[Callable[[], float], ...]:
    rows = _CELLS // columns
    good = _casts(spark, folder / "good", rows, columns, bad_columns=0)
    return _against(good, _casts(spark, folder / "bad", rows, columns, bad_columns=2))


def _in_wide_parquet(spark: Any, folder: Path) -> tuple[Callable[[], float], ...]:
    texts = [f"if(id % 400000 = 7, 'n/a', string(id)) AS bad{n}" for n in range(2)]
    texts += [f"string(id) AS good{n}" for n in range(2)]
    others = [f"int(id * {n} % 251) AS c{n}" for n in range(96)]
    spark.range(0, _BAD_ROWS * 400_000, 1, 2).selectExpr(*texts, *others).write.parquet(str(folder))
    table = spark.read.parquet(str(folder))
    return _against(*(table.selectExpr(f"int({e}0)", f"int({e}1)") for e in ("good", "bad")))


def _beside_udf(spark: Any, folder: Path) -> tuple[Callable[[], float], ...]:
    both = (_casts(spark, folder / str(bad), 200_000, 10, bad_columns=bad) for bad in (0, 2))
    return _against(*(each.withColumn("c0", F.udf(abs, "int")("c0")) for each in both))


def _against(good: Any, bad: Any) -> tuple[Callable[[], float], ...]:
    with suppress(PySparkException), spa.debug(bad.sparkSession) as run:
        _run(bad)

    def find_all() -> None:
        counts = [(group.count, group.exact) for group in run.find_all()]
        if counts != [(_BAD_ROWS, True)] * 2:
            raise AssertionError(f"found {counts} rows")

    return Stopwatch()(partial(_run, good)), Stopwatch()(find_all)


def _raising(columns: int, spark: Any, folder: Path) -> tuple[Callable[[], float], ...]:
    bad = _casts(spark, folder, _FEW_ROWS, columns, bad_columns=1)

    def plain() -> float:
        query, started = bad.select("*"), time.perf_counter()
        with suppress(PySparkException):
            query.collect()
        return time.perf_counter() - started

    def armed() -> float:
        query, started = bad.select("*"), time.perf_counter()
        with suppress(PySparkException), spa.debug(spark) as run:
            query.collect()
        seconds = time.perf_counter() - started
        if [group.count for group in run.failures] != [_BAD_ROWS]:
            raise AssertionError("the rows were not filled in")
        return seconds

    return plain, armed


def _casts(spark: Any, path: Path, rows: int, columns: int, bad_columns: int) -> Any:
    """Of a CSV file's columns, of which the last few each hold some bad values."""
    path.mkdir(parents=True)
    lines = [[str((row + column) % 997) for column in range(columns)] for row in range(100)]
    sound = "".join(",".join(line) + "\n" for line in lines)
    bad = ",".join(["1"] * (columns - bad_columns) + ["n/a"] * bad_columns) + "\n"
    for part in range(4):
        text = sound * max(1, rows // len(lines) // 4) + bad * (part < _BAD_ROWS)
        (path / f"{part}.csv").write_text(text)
    table = spark.read.csv(str(path), ", ".join(f"c{n} string" for n in range(columns)))
    return table.select(*(F.col(name).cast("int") for name in table.columns))


def _run(query: Any) -> None:
    query.write.format("noop").mode("overwrite").save()
