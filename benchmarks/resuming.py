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


_CASES: dict[str, tuple[float, Action, str | None]] = {
    'Resuming a reducing action, with scope "failed"': (0.15, _summed, "failed"),
    'Resuming a map stage, with scope "failed"': (0.25, _shuffled, "failed"),
    "Resuming with no scope, after a fix that follows the slow stage": (0.15, _checked_later, None),
    "Resuming with no scope, after a fix in the slow stage": (1.1, _summed, None),
}


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if not any(map(wanted, _CASES)):
        return
    spark = jobs.start_spark()
    for name in filter(wanted, _CASES):
        target, action, scope = _CASES[name]
        job = _Job(spark.sparkContext, action, scope)
        yield compare(name, target, job.rerun, job.resume, max(3, rounds // 4))
        if len(set(map(repr, job.values))) != 1:
            raise AssertionError(f"{name}: the results differ")
    spark.stop()


class _Job:
    def __init__(self, sc: Any, action: Action, scope: str | None) -> None:
        self._sc, self._action, self._scope = sc, action, scope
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
            return self._timed(lambda: run.resume(self._scope))

    def _define(self, divisor: str) -> None:
        exec(_SOURCE.format(divisor=divisor), self._notebook)

    def _run(self) -> object:
        return self._action(self._sc.range(_RECORDS, numSlices=16), self._notebook)

    def _timed(self, job: Callable[[], object]) -> float:
        started = time.perf_counter()
        self.values.append(job())
        return time.perf_counter() - started
