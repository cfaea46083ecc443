"""HybridRCA against exact Shapley values, false alarms, and what recording a run costs."""

import io
import os
import random
import statistics
import time
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from dataclasses import replace
from functools import partial
from math import comb
from pathlib import Path
from typing import Any

import numpy as np
from pyspark import cloudpickle

import spa_jupyter as spa
from benchmarks import jobs
from benchmarks.measuring import Result, compare, compare_jobs
from spa_jupyter.slowness import baseline
from spa_jupyter.slowness.baseline import Comparison
from spa_jupyter.slowness.causal_graph import FACTORS, LEAVES, ROOT, evaluated, scores
from spa_jupyter.slowness.history import Entry, History

_USUAL = {
    "queuing": 2,
    "awaiting_executors": 3,
    "compilation": 2,
    "idle": 10,
    "cores": 16,
    "skew": 1.2,
    "input_rows": 1e7,
    "computing": 600,
    "gc": 30,
    "fetch_wait": 30,
    "shuffle_write": 40,
    "scanning": 120,
    "committing": 10,
    "deserializing": 15,
    "scheduler_delay": 10,
    "spilling": 20,
    "retrying": 5,
}
_GROWS_WITH_ROWS = ("input_rows", "computing", "fetch_wait", "shuffle_write", "scanning")
_STEADY_RUNS = 40
_ON_SPARK = (
    "False alarms in %, on ten real runs",
    "Recording, in % added to a one-second job that computes",
    "Recording, in % added to a one-second job that waits",
)


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    """Two decimals would hide these figures, so most are percentages."""
    os.environ["SPA_HOME"] = str(folder / "home")
    if wanted(name := "HybridRCA's time, in % of exact Shapley values'"):
        case = _anomaly(random.Random(0), 3)
        exact, hybrid = _timed(partial(_exact, case), 1), _timed(partial(scores, *case), 100)
        yield compare(name, 1, exact, lambda: 100 * hybrid(), rounds)
    for planted in (1, 2, 3):
        if wanted(name := f"HybridRCA's mean error in %, with {planted} planted"):
            chance = random.Random(planted)
            errors = [e for _ in range(5 * rounds) for e in _errors(_anomaly(chance, planted))]
            yield Result(name, 0.4, statistics.mean(errors), f"worst {max(errors):.1f}%")
    if wanted(name := "False alarms in %, on ten simulated runs with 15% noise"):
        chance = random.Random(0)
        series = [Entry(0, "", 0, chance.gauss(100, 15), False) for _ in range(10_010)]
        yield Result(name, 5, _alarms(series), "10,000 histories")
    if any(map(wanted, _ON_SPARK)):
        cloudpickle.register_pickle_by_value(jobs)
        spark = jobs.start_spark()
        yield from _on_spark(spark.sparkContext, folder, rounds, wanted)
        spark.stop()


def _on_spark(
    sc: Any, folder: Path, rounds: int, wanted: Callable[[str], bool]
) -> Iterator[Result]:
    alarms, computing, waiting = _ON_SPARK
    if wanted(alarms):
        job = partial(jobs.total_length, sc, jobs.write_tweets(folder / "steady.json", 100_000))
        for _ in range(_STEADY_RUNS):
            _armed(job, "steady")
        series = History().entries("steady")
        middle = statistics.median(run.seconds for run in series)
        yield Result(alarms, 5, _alarms(series), f"{len(series) - 10} histories, {middle:.2f} s")
    if wanted(computing):
        job = partial(jobs.total_length, sc, jobs.write_tweets(folder / "timed.json", 300_000))
        yield _recording(computing, job, rounds)
    # A job that computes varies by more than the target, unless the machine is quiet.
    if wanted(waiting):
        naps = sc.parallelize([0.45] * jobs.PARTITIONS, jobs.PARTITIONS)
        count = naps.map(lambda nap: time.sleep(nap)).count
        yield _recording(waiting, count, max(rounds // 2, 2))


def _recording(name: str, job: Callable[[], object], rounds: int) -> Result:
    times = compare_jobs(name, 2, partial(_armed, job, None), partial(_armed, job, name), rounds)
    assert times.quartiles
    middle, low, high = (100 * (each - 1) for each in (times.ratio, *times.quartiles))
    return replace(times, ratio=middle, quartiles=(low, high))


def _armed(job: Callable[[], object], name: str | None) -> object:
    with redirect_stderr(io.StringIO()), spa.debug(name=name):
        return job()


def _timed(work: Callable[[], object], repeats: int) -> Callable[[], float]:
    def run() -> float:
        started = time.perf_counter()
        for _ in range(repeats):
            work()
        return (time.perf_counter() - started) / repeats

    return run


def _alarms(series: list[Any]) -> float:
    """Each run is judged by the ten before it."""
    ends = range(10, len(series))
    slow = [baseline.is_slow(series[n].seconds, series[n - 10 : n], False) for n in ends]
    return 100 * slow.count(True) / len(slow)


def _anomaly(chance: random.Random, planted: int) -> Comparison:
    """Ten runs with 10% of noise in every metric, and one with some 2 to 10 times worse."""
    *usual, run = (
        {name: value * chance.gauss(1, 0.1) for name, value in _USUAL.items()} for _ in range(11)
    )
    for metric in chance.sample(sorted(_USUAL), planted):
        factor = chance.uniform(2, 10) ** (-1 if metric == "cores" else 1)
        for each in _GROWS_WITH_ROWS if metric == "input_rows" else [metric]:
            run[each] *= factor
    return baseline.compared(usual, run)


def _exact(case: Comparison) -> dict[str, float]:
    """Shapley values over all the leaves. NumPy evaluates the graph for every subset at once."""
    graph, before, after = case
    subsets = np.arange(2 ** len(LEAVES))
    holds = {leaf: (subsets >> bit) % 2 == 1 for bit, leaf in enumerate(LEAVES)}
    leaves: Any = {leaf: np.where(holds[leaf], after[leaf], before[leaf]) for leaf in LEAVES}
    root: Any = evaluated(graph, leaves)[ROOT]
    sizes = sum(holds.values())
    weights = np.array([1 / (len(LEAVES) * comb(len(LEAVES) - 1, n)) for n in range(len(LEAVES))])
    return {
        leaf: float(np.sum(weights[sizes[~held]] * (root[held] - root[~held])))
        for leaf, held in holds.items()
    }


def _errors(case: Comparison) -> list[float]:
    """In percent of all the shares together, for each cause that has 5% of them or more."""
    exact, hybrid = (
        [sum(found[leaf] for leaf in factor.leaves) for factor in FACTORS.values()]
        for found in (_exact(case), scores(*case))
    )
    whole = sum(map(abs, exact))
    pairs = zip(exact, hybrid, strict=True)
    return [100 * abs(one - other) / whole for one, other in pairs if abs(one) >= whole / 20]
