"""`run.find_all()` after a failed write or an unreadable file, against one run of the query."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, Stopwatch, compare

_ROWS = 3_000_000
_FILES = 16


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    cases = {
        "Finding the rows that a table refuses, against the query without its write": _refused,
        "Finding a cut file among 16, against a good read": _cut,
    }
    if not any(map(wanted, cases)):
        return
    spark = jobs.start_spark()
    columns = "id", "string(id % 997) AS shop", "if(id % 1000000 = 7, 'Nettlecombe', 'Ely') AS town"
    orders = spark.range(_ROWS, numPartitions=_FILES).selectExpr(*columns)
    for name in ("good", "bad"):
        orders.write.csv(str(folder / name), compression="gzip")
    good = spark.read.csv(str(folder / "good"), orders.schema)
    plain = Stopwatch()(lambda: good.write.save(format="noop", mode="overwrite"))
    for name, fail in cases.items():
        if wanted(name):
            with suppress(PySparkException, Py4JJavaError), spa.debug(spark) as run:
                fail(spark, good, folder)
            count = 1 if fail is _cut else _ROWS // 1_000_000
            search = Stopwatch()(lambda run=run, count=count: _find_all(run, count))  # type: ignore[misc]
            yield compare(name, 1.5, plain, search, rounds)
    spark.sql("DROP TABLE IF EXISTS refusing")
    spark.stop()


def _refused(spark: Any, good: Any, folder: Path) -> None:
    columns = "id long, shop varchar(4), town varchar(8)"
    spark.sql(f"CREATE TABLE refusing ({columns}) USING parquet LOCATION '{folder}/table'")
    good.write.insertInto("refusing")


def _cut(spark: Any, good: Any, folder: Path) -> None:
    file = sorted((folder / "bad").glob("part*"))[_FILES // 2]
    file.write_bytes(file.read_bytes()[:1000])
    file.with_name(f".{file.name}.crc").unlink()
    spark.read.csv(str(folder / "bad"), good.schema).write.save(format="noop", mode="overwrite")


def _find_all(run: spa.Run, count: int) -> None:
    counts = [(group.count, group.exact) for group in run.find_all()]
    if counts != [(count, True)]:
        raise AssertionError(f"found {counts}")
