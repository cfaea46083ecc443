"""Tracks caches and shuffles that lack dropped records, so that no strict action reads one.

They stay for as long as actions go on ignoring, so that a loop does not compute its input again
on each pass. Such an action takes over the reports of the tasks that it was spared.
"""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from spa_jupyter.debugging.ignoring.counts import leaves_of
from spa_jupyter.executor.wire import Report
from spa_jupyter.spark.backend import Job, Outputs
from spa_jupyter.spark.rejected_rows import StepCount

_MOST_KEPT = 16


@dataclass(frozen=True, eq=False)
class IncompleteCache:
    job: Job
    outputs: Outputs
    functions: set[str]
    """Those that dropped records."""
    reports: list[Report]
    run: str | None
    """The run at whose end it goes. None if only `ignore_exceptions` dropped, which is for good."""
    inherited: bool
    """Whether all its drops were made by earlier actions."""
    growing: bool = False
    """It is an iterator's, which may drop more at any time and has not reported."""
    steps: tuple[StepCount, ...] = ()


class IncompleteCaches:
    def __init__(self) -> None:
        self._lock = threading.Condition()
        self._claims: dict[Job, tuple[threading.Thread, frozenset[str]]] = {}
        self._caches: list[IncompleteCache] = []
        self._release: Callable[[], None] | None = None

    def __bool__(self) -> bool:
        return bool(self._caches or self._claims)

    def add(self, incomplete: IncompleteCache) -> None:
        with self._lock:
            self._caches.append(incomplete)
            # Each one keeps its shuffle files from being cleaned up.
            if len(self._caches) > _MOST_KEPT:
                self._remove(max(self._caches[:-1], key=lambda each: each.inherited))

    def before_reading(
        self,
        job: Job,
        dropping: frozenset[str],
        claim: frozenset[str] = frozenset(),
        on_removed: Callable[[], None] | None = None,
    ) -> list[Report]:
        """Remove what this job must not read, and return the reports behind what it may.

        Spark runs a shared stage once, for whichever job came first. So until `release`, other
        threads' jobs that have any function of `claim` wait here.
        """
        carried, has_removed = [], False
        with self._lock:
            while job not in self._claims and self._is_claimed(job):
                self._lock.wait(0.1)
            if claim:
                self._claims[job] = threading.current_thread(), claim
            for incomplete in list(self._caches):
                if incomplete.job is job or incomplete.job.context is not job.context:
                    continue
                shared = incomplete.functions & job.graph.guarded.keys()
                if shared and incomplete.growing:
                    incomplete.outputs.forget(incomplete.functions)
                    has_removed = True
                elif shared - dropping:
                    self._remove(incomplete)
                    has_removed = True
                elif shared:
                    carried += _reports_for(job, incomplete)
        if has_removed and on_removed:
            on_removed()
        return carried

    def steps_behind(self, job: Job) -> list[StepCount]:
        """After `before_reading`: the counts in the JVM behind what this job may read."""
        with self._lock:
            found = [each for each in self._caches if each.job is not job and each.steps]
        return [step for each in found for step in each.steps if step.step in job.graph.guarded]

    def release(self, job: Job) -> None:
        with self._lock:
            self._claims.pop(job, None)
            self._lock.notify_all()

    def release_at_end(self, release: Callable[[], None]) -> None:
        """Of the caches that stand in for the user's. Any run's end frees them all."""
        self._release = release

    def end_run(self, run: str) -> None:
        self.remove_if(lambda each: each.run == run)
        release, self._release = self._release, None
        if release:
            release()

    def remove_all(self) -> None:
        """Iterators that are still being read drop no more, or they would fill them again."""
        with self._lock:
            for incomplete in list(self._caches):
                if incomplete.growing:
                    incomplete.job.release()
                self._remove(incomplete)

    def remove_if(self, test: Callable[[IncompleteCache], bool]) -> None:
        with self._lock:
            for incomplete in list(filter(test, self._caches)):
                self._remove(incomplete)

    def _is_claimed(self, job: Job) -> bool:
        return any(
            thread is not threading.current_thread() and functions & job.graph.guarded.keys()
            for thread, functions in self._claims.values()
        )

    def _remove(self, incomplete: IncompleteCache) -> None:
        incomplete.outputs.forget(incomplete.functions)
        self._caches.remove(incomplete)


def _reports_for(job: Job, incomplete: IncompleteCache) -> list[Report]:
    reports = [r for r in incomplete.reports if job.graph.holders.keys() >= set(r["functions"])]
    # An RDD's function has one input, but a UDF can be applied to anything.
    udfs = {report["functions"] for report in reports if not report["source"]}
    reused = {
        each
        for each in udfs
        if leaves_of(job.graph, each) == leaves_of(incomplete.job.graph, each)
        and (not job.reads_dataframe or incomplete.outputs.in_dataframe_cache(each))
    }
    return [report for report in reports if report["source"] or report["functions"] in reused]
