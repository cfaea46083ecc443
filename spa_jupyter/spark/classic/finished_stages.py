"""The shuffle stages and map tasks that a failed query finished, kept for its resume."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any

from spa_jupyter.model.errors import report_fault
from spa_jupyter.model.fixing import OldWork
from spa_jupyter.spark.backend import FinishedStages
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.job_graph import JobGraph
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of


class ClassicFinishedStages:
    def __init__(self, job: JobGraph, earlier: "ClassicFinishedStages | None") -> None:
        self._job, self._earlier = job, earlier._java if earlier else None
        self._queries, self._settings = job.java.queries(), self._settings_now()
        self._results = job.java.finishedResults()

    @cached_property
    def _java(self) -> Any:
        """Not before a trial or a resume, so that the user's error waits for no compiler."""
        java = new_instance(self._job.context, "FinishedStages")
        java.hold(self._job.java, self._queries, self._settings, self._earlier)
        self._queries = self._earlier = None
        return java

    def _settings_now(self) -> object:
        session = self._job.java.session()
        return "" if session is None else session.sessionState().conf().getAllConfs()

    def old_work(self, functions: Iterable[str], expressions: Iterable[object]) -> OldWork:
        return OldWork(*json.loads(self._java.oldWork(sorted(functions), list(expressions))))

    def forget(self, functions: Iterable[str], sources: Iterable[int]) -> None:
        self._java.forget(sorted(functions))
        if changed := sorted(sources):
            self._java.forgetReadersOf(changed)

    def forget_doubtful(self) -> None:
        self._java.forgetDoubtful(self._settings_now())

    def accept_old_code(self, functions: Iterable[str], expressions: bool) -> None:
        self._java.accept(sorted(functions), expressions)

    def accept_results(self, are_kept: bool) -> None:
        self._java.acceptResults(self._results if are_kept else None)

    @property
    def kept_results(self) -> bool:
        return self._results is not None and self._java.keptResults() > 0

    @contextmanager
    def offered_to(self, tag: str) -> Iterator[None]:
        self._java.offer(tag)
        try:
            yield
        finally:
            if fault := self._java.withdraw():
                report_fault("keep a finished stage", fault, fault)

    def kept(self) -> tuple[int, OldWork]:
        return self._java.keptTasks(), OldWork(self._java.keptOldTasks())


def finished_stages(job: JobGraph, earlier: FinishedStages | None) -> FinishedStages | None:
    if not (earlier or job.java.anyQueryShuffled() or job.java.finishedResults() is not None):
        return None
    if lack_of(features.KEEPING_STAGES, job.context):
        return None
    assert earlier is None or isinstance(earlier, ClassicFinishedStages)
    return ClassicFinishedStages(job, earlier)
