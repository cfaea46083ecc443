"""Tracks caches and shuffles that lack dropped records, so that no strict action reads one.

They stay for as long as actions go on ignoring, so that a loop does not compute its input again
on each pass. Such an action takes over the reports of the tasks that it was spared.
"""

import threading
from dataclasses import dataclass

from spa_jupyter.debugging.accounts import leaves_of
from spa_jupyter.executor.wire import Report
from spa_jupyter.spark.job import Job, Outputs

_MOST_KEPT = 16


@dataclass(frozen=True, eq=False)
class Taint:
    job: Job
    outputs: Outputs
    functions: set[str]
    """Those that dropped records."""
    reports: list[Report]
    run: str | None
    """The run at whose end it goes. None if only `ignore_exceptions` dropped, which is for good."""
    inherited: bool
    """Whether all its drops were made by earlier actions."""


class Taints:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._taints: list[Taint] = []

    def __bool__(self) -> bool:
        return bool(self._taints)

    def add(self, taint: Taint) -> None:
        with self._lock:
            self._taints.append(taint)
            # Each one keeps its shuffle files from being cleaned up.
            if len(self._taints) > _MOST_KEPT:
                self._remove(max(self._taints[:-1], key=lambda each: each.inherited))

    def before_reading(self, job: Job, dropping: frozenset[str]) -> list[Report]:
        """Remove what this job must not read, and return the reports behind what it may."""
        carried = []
        with self._lock:
            for taint in list(self._taints):
                if taint.job is job or taint.job.context is not job.context:
                    continue
                shared = taint.functions & job.graph.holders.keys()
                if shared - dropping:
                    self._remove(taint)
                elif shared:
                    carried += _reports_for(job, taint)
        return carried

    def forget(self, job: Job) -> None:
        with self._lock:
            for taint in [taint for taint in self._taints if taint.job is job]:
                self._remove(taint)

    def end_run(self, run: str) -> None:
        with self._lock:
            for taint in [taint for taint in self._taints if taint.run == run]:
                self._remove(taint)

    def _remove(self, taint: Taint) -> None:
        taint.outputs.forget(taint.functions)
        self._taints.remove(taint)


def _reports_for(job: Job, taint: Taint) -> list[Report]:
    reports = [r for r in taint.reports if job.graph.holders.keys() >= set(r["functions"])]
    # An RDD's function has one input, but a UDF can be applied to anything.
    udfs = {report["functions"] for report in reports if not report["source"]}
    reused = {
        each
        for each in udfs
        if leaves_of(job.graph, each) == leaves_of(taint.job.graph, each)
        and (not job.reads_dataframe or taint.outputs.in_dataframe_cache(set(each)))
    }
    return [report for report in reports if report["source"] or report["functions"] in reused]
