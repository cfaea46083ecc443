"""What is usual for a job, and whether a run departs from it."""

from collections.abc import Mapping, Sequence
from math import log
from statistics import median
from typing import NamedTuple, TypeVar

from spa_jupyter.model.slowness import RunTime
from spa_jupyter.slowness.causal_graph import GRAPH, LEAVES, ROWS, Graph, Product
from spa_jupyter.slowness.history import Entry

_MOST_RUNS = 20
_FEWEST_EARLIER_RUNS = 4
_FEWEST_IN_BASELINE = 3
_MADS = 3 * 1.4826  # three standard deviations, were the times normal
_LEAST_RATIO = 1.3
_LEAST_DELAY = 0.25

_PER_ROW = {
    name: next(child for child in node.children if child != ROWS)
    for name, node in GRAPH.items()
    if ROWS in node.children
}
_DIVISORS = ("cores", "skew", ROWS)


_Earlier = TypeVar("_Earlier", Entry, RunTime)


def chosen(earlier: Sequence[_Earlier], cold: bool) -> list[_Earlier]:
    """The runs to compare with. `earlier` begins with the first that there has been.

    That one filled caches and started workers, whether or not its session was new.
    """
    runs = list(earlier[1:] or earlier)
    alike = [run for run in runs if run.cold == cold]
    # A warm run is better judged by one warm run than by many cold ones.
    enough = _FEWEST_IN_BASELINE if cold else 1
    return (alike if len(alike) >= enough else runs)[-_MOST_RUNS:]


def is_slow(seconds: float, earlier: Sequence[_Earlier], cold: bool) -> bool | None:
    """None with too little history."""
    usual = [run.seconds for run in chosen(earlier, cold)]
    if len(earlier) < _FEWEST_EARLIER_RUNS or len(usual) < _FEWEST_IN_BASELINE:
        return None
    middle = median(usual)
    spread = median(abs(each - middle) for each in usual)
    return seconds > max(middle + _MADS * spread, middle * _LEAST_RATIO, middle + _LEAST_DELAY)


class Comparison(NamedTuple):
    graph: Graph
    before: dict[str, float]
    after: dict[str, float]


def compared(usual: Sequence[Mapping[str, float]], metrics: Mapping[str, float]) -> Comparison:
    """The leaves of the baseline, each its own median, and those of a run.

    With nothing usual, the baseline takes no time and has no skew.
    """
    after = _leaves(metrics)
    if usual:
        runs = [_leaves(each) for each in usual]
        before = {leaf: median(run[leaf] for run in runs) for leaf in LEAVES}
    else:
        before = {**_leaves({}), ROWS: after[ROWS], "cores": after["cores"]}
    graph = dict(GRAPH)
    for name, per_row in _PER_ROW.items():
        old, new = (leaves[ROWS] * leaves[per_row] for leaves in (before, after))
        power = _growth(before[ROWS], after[ROWS], old, new)
        graph[name] = Product(**{ROWS: power, per_row: 1})
        before[per_row], after[per_row] = old / before[ROWS] ** power, new / after[ROWS] ** power
    return Comparison(graph, before, after)


def _leaves(metrics: Mapping[str, float]) -> dict[str, float]:
    leaves = {leaf: metrics.get(leaf, 0.0) for leaf in LEAVES}
    leaves.update({name: leaves[name] or 1.0 for name in _DIVISORS})
    leaves.update({each: metrics.get(name, 0.0) / leaves[ROWS] for name, each in _PER_ROW.items()})
    return leaves


def _growth(old_rows: float, new_rows: float, old: float, new: float) -> float:
    """The power of the rows by which this work grew, from 0 to 1.

    A task has a fixed cost, so 1,000 times the rows may take 10 times as long. At a power of 1,
    the rows would be charged far more than the delay, and the time per row credited with the rest.
    """
    if old_rows == new_rows or not (old and new):
        return 1.0
    return min(max(log(new / old) / log(new_rows / old_rows), 0.0), 1.0)
