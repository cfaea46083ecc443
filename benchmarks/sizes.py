"""What must not grow: a checkpoint, the driver's memory and a worker's."""

import resource
import sys
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from multiprocessing import get_context
from pathlib import Path
from typing import Any

from pyspark import cloudpickle

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result
from spa_jupyter.executor.capture.sealing import SEAL

_CHECKPOINT = "A sealed checkpoint, when its partition grows tenfold"
_MEMORY = "Peak driver memory, ignoring and saving 1,000,000 rejects against 100,000"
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
