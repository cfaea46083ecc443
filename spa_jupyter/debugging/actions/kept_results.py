"""Limits how many failed actions keep their finished tasks' results in Spark."""

import threading
from typing import TYPE_CHECKING, Any, NamedTuple
from weakref import ref

from spa_jupyter.spark.classic.job import Results
from spa_jupyter.spark.session import active_context

if TYPE_CHECKING:
    from spa_jupyter.debugging.session import Session

MOST_KEPT = 8
"""Besides those of paused cells, which have a limit of their own."""


class _Kept(NamedTuple):
    session: "ref[Session]"
    results: Results
    context: Any

    @property
    def is_held(self) -> bool:
        """A run that nobody refers to any more has not freed them."""
        session = self.session()
        stopped = session and session.stopped
        holds = session is None or bool(stopped and stopped.results is self.results)
        return holds and self.context is active_context()

    @property
    def is_wanted(self) -> bool:
        session = self.session()
        return bool(session and (session.pause or session.running))

    def free(self) -> None:
        session = self.session()
        if stopped := session and session.stopped:
            stopped.results, stopped.lost_results = None, True
        self.results.free()


class KeptResults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: list[_Kept] = []

    def add(self, session: "Session", results: Results, context: Any) -> None:
        """Free the oldest, if that makes too many."""
        with self._lock:
            kept = [each for each in self._kept if each.is_held and each.results is not results]
            surplus = [each for each in kept if not each.is_wanted][: 1 - MOST_KEPT]
            self._kept = [each for each in kept if not any(each is old for old in surplus)]
            self._kept.append(_Kept(ref(session), results, context))
        for each in surplus:
            each.free()
