"""What must not grow: a checkpoint, the driver's memory and a worker's."""

import os
import resource
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from pyspark import cloudpickle
from pyspark.errors import PySparkException

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.cluster import SPARK_ENVIRONMENT
from benchmarks.measuring import Result
from spa_jupyter.executor.capture.sealing import SEAL

_CHECKPOINT = "A sealed Spa checkpoint, when its partition grows tenfold"
_MEMORY = "Peak driver memory, ignoring and saving 1,000,000 rejects against 100,000"
_QUESTIONS = "Driver's memory at 10,000,000 rows against 1,000,000"
_CAP = {"spark.driver.memory": "512m", "spark.driver.maxResultSize": "32m"}
_WORKER = "Peak worker memory, in word count and K-means"


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if wanted(_CHECKPOINT):
        small, large = _in_new_process(_seal_sizes, folder)
        yield Result(_CHECKPOINT, 1.02, large / small, f"{small:,} bytes")
    if wanted(_MEMORY):
        small, large = (_in_new_process(_peak_memory, folder, n) for n in (100_000, 1_000_000))
        yield Result(_MEMORY, 1.10, large / small, f"{small / 1e6:.0f} MB")
    if wanted(_WORKER):
        path = jobs.write_tweets(folder / "worker.json", jobs.SIZES[1])
        plain, guarded = (_in_new_process(_peak_of_workers, path, arms) for arms in (False, True))
        yield Result(_WORKER, 1.10, guarded / plain, f"{plain / 1e6:.0f} MB")
    for question, ask in _ASKED.items():
        if wanted(name := f"{_QUESTIONS}: {question}"):
            small, large = _in_new_process(_memory_of_question, folder, ask)
            parts = "Python {:.0f} MB, JVM {:.0f} MB".format(*(each / 1e6 for each in small))
            yield Result(name, 1.10, sum(large) / sum(small), parts)


def _in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def _seal_sizes(folder: Path) -> list[int]:
    sc = jobs.start_spark().sparkContext
    store, sizes = sc._jsc.sc().statusStore(), []
    for stage, count in enumerate((20_000, 200_000)):
        lines = Path(jobs.write_tweets(folder / "sized.json", count)).read_text().splitlines()
        lines[10_000] = "{"
        try:
            with spa.debug():
                sc.parallelize(lines, 1).map(jobs.text_length).count()
        except Exception:
            logged = store.taskList(stage, 0, 1).head().errorMessage().get()
            sizes.append(len(SEAL.findall(logged)[0]))
    return sizes


def _peak_memory(folder: Path, rejects: int) -> int:
    """Of the driver's Python process, in bytes."""
    warnings.simplefilter("ignore", spa.SpaWarning)
    sc = jobs.start_spark().sparkContext
    with spa.debug(mode="ignore") as run:
        sc.range(rejects, numSlices=8).map(lambda number: f"line {number}").map(int).count()
    run.ignored.save(folder / "rejects.jsonl", side_effects=True)
    with (folder / "rejects.jsonl").open() as saved:
        if not sum(1 for _ in saved) == run.ignored.count == rejects:
            raise AssertionError("rejects were lost")
    return _own_peak()


def _memory_of_question(folder: Path, ask: Callable[[Any, int], object]) -> list[tuple[int, int]]:
    """Python's peak and the heap that the JVM holds afterwards, in bytes, with the answer alive."""
    warnings.simplefilter("ignore", spa.SpaWarning)
    # The executor is a process of its own, so the heap is the driver's alone.
    os.environ.update(SPARK_ENVIRONMENT)
    spark: Any = jobs.start_spark("local-cluster[1,2,1024]", {**_CAP, **jobs.SHORT_HISTORY})
    tables = {rows: _sales(spark, folder, rows) for rows in (1_000_000, 10_000_000)}

    def used(rows: int) -> tuple[int, int]:
        answer = ask(tables[rows], rows)
        _, held = jobs.live_memory(spark)
        del answer
        return _own_peak(), held

    figures = list(map(used, tables))
    spark.stop()
    return figures


def _sales(spark: Any, folder: Path, rows: int) -> Any:
    path = str(folder / f"sales-{rows}")
    spark.range(rows, numPartitions=rows // 250_000).selectExpr(
        "id sale", "id % 7 kiosk", "concat(if(id % 100 = 3, 'no ', ''), id % 100000) amount"
    ).write.parquet(path, mode="ignore")
    return spark.read.parquet(path)


def _totals(table: Any, cast: str) -> Any:
    parsed = table.selectExpr("sale", "kiosk", f"{cast}(amount AS int) amount")
    return parsed.groupBy("kiosk").sum("amount")


def _check(found: int, expected: int) -> None:
    if found != expected:
        raise AssertionError(f"{found:,} rows were counted, of {expected:,}")


def _find_all(table: Any, rows: int) -> object:
    with suppress(PySparkException), spa.debug() as run:
        _totals(table, "cast").collect()
    run.find_all()
    _check(run.failures[0].count, rows // 100)
    return run


def _rejects(table: Any, rows: int) -> object:
    with spa.debug(mode="ignore") as run:
        _totals(table, "cast").collect()
    _check(run.ignored.to_spark().count(), rows // 100)
    return run


def _flow(table: Any, rows: int) -> object:
    flow = spa.flow(_totals(table, "try_cast"))
    _check(flow.findings[0].count or 0, rows // 100)
    return flow


def _trace(table: Any, rows: int) -> object:
    trace = spa.trace(_totals(table, "try_cast"), "kiosk = 6")
    inputs = trace.inputs()
    _check(trace.backward(9).data.count(), rows // 7)
    return trace, inputs


_ASKED = {"Find all": _find_all, "rejects": _rejects, "a flow": _flow, "a trace": _trace}


def _peak_of_workers(path: str, arms: bool) -> int:
    """A job's workers are reused, so a later job can ask them."""
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    sc = jobs.start_spark().sparkContext
    with spa.debug() if arms else nullcontext():
        jobs.word_count(sc, path)
        jobs.k_means(sc, path)
    peak: int = sc.range(8, numSlices=8).map(lambda _: _own_peak()).max()
    return peak


def _own_peak() -> int:
    if sys.platform == "darwin":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # On Linux, `ru_maxrss` starts at the parent's peak.
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024
