"""Resuming a job that failed in the last of its 16 partitions, against running it again."""

import io
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stdout, suppress
from operator import add
from pathlib import Path
from typing import Any

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare

_RECORDS = 16 * 800
_SOURCE = """
def score(n):
    return sum(k * k for k in range(15_000)) + n + 0 // {divisor}
"""


def _summed(scores: Any) -> object:
    return scores.sum()


def _shuffled(scores: Any) -> object:
    return sorted(scores.keyBy(bool).reduceByKey(add, 2).collect())


_CASES = {
    "Resuming a reducing action, against a full rerun": (0.15, _summed),
    "Resuming a map stage, against a full rerun": (0.25, _shuffled),
}


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if not any(map(wanted, _CASES)):
        return
    spark = jobs.start_spark()
    for name in filter(wanted, _CASES):
        target, action = _CASES[name]
        job = _Job(spark.sparkContext, action)
        yield compare(name, target, job.rerun, job.resume, max(3, rounds // 4))
        if len(set(map(repr, job.values))) != 1:
            raise AssertionError(f"{name}: the results differ")
    spark.stop()


class _Job:
    def __init__(self, sc: Any, action: Callable[[Any], object]) -> None:
        self._sc, self._action = sc, action
        self._notebook: dict[str, Any] = {"__name__": "__main__"}
        self.values: list[object] = []

    def rerun(self) -> float:
        self._define(divisor="1")
        return self._timed(self._run)

    def resume(self) -> float:
        self._define(divisor=f"({_RECORDS - 1} - n)")
        with suppress(Exception), spa.debug() as run:
            self._run()
        self._define(divisor="1")
        time.sleep(0.5)  # nobody fixes a bug while the job's last tasks are still dying
        with redirect_stdout(io.StringIO()):
            return self._timed(run.resume)

    def _define(self, divisor: str) -> None:
        exec(_SOURCE.format(divisor=divisor), self._notebook)

    def _run(self) -> object:
        score = self._notebook["score"]
        return self._action(self._sc.range(_RECORDS, numSlices=16).map(score))

    def _timed(self, job: Callable[[], object]) -> float:
        started = time.perf_counter()
        self.values.append(job())
        return time.perf_counter() - started
