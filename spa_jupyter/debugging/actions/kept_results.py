"""Limits how many failed actions keep their finished tasks' results in Spark."""

import threading
from typing import NamedTuple
from weakref import ref

from spa_jupyter.debugging.actions.lifecycle import Actions
from spa_jupyter.spark.backend import Results
from spa_jupyter.spark.session import active_context

MOST_KEPT = 8
"""Besides those of paused cells, which have a limit of their own."""


class _Kept(NamedTuple):
    actions: "ref[Actions]"
    results: Results
    context: object

    @property
    def is_held(self) -> bool:
        """A run that nobody refers to any more has not freed them."""
        actions = self.actions()
        failed = actions and actions.failed
        holds = actions is None or bool(failed and failed.results is self.results)
        return holds and self.context is active_context()

    @property
    def is_wanted(self) -> bool:
        actions = self.actions()
        return bool(actions and (actions.pause or actions.running))

    def free(self) -> None:
        actions = self.actions()
        if (failed := actions and actions.failed) and failed.results is self.results:
            failed.free_results(to_make_room=True)
        else:
            self.results.free()


class KeptResults:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kept: list[_Kept] = []

    def add(self, actions: Actions, results: Results, context: object) -> None:
        """Free the oldest, if that makes too many."""
        with self._lock:
            kept = [each for each in self._kept if each.is_held and each.results is not results]
            surplus = [each for each in kept if not each.is_wanted][: 1 - MOST_KEPT]
            self._kept = [each for each in kept if not any(each is old for old in surplus)]
            self._kept.append(_Kept(ref(actions), results, context))
        for each in surplus:
            each.free()
