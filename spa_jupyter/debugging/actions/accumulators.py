"""The user's accumulators around a failed action, so that a task which runs again counts once."""

import pickle
from collections.abc import Iterable
from contextlib import suppress

from spa_jupyter.executor.isolation.reruns import users_accumulators


class Accumulators:
    """The user's, so that a task which runs again counts once. Make it before the action."""

    def __init__(self) -> None:
        self._before = self._at_failure = _values()

    def stopped(self) -> None:
        self._at_failure = _values()

    def added_to(self) -> set[int]:
        """The ids of those that the action changed, and nothing has since."""
        now = _values()
        return {
            id for id, old in self._before.items() if old != self._at_failure.get(id) == now.get(id)
        }

    def take_back(self, ids: Iterable[int]) -> None:
        accumulators = {each.aid: each for each in users_accumulators()}
        for id in ids:
            accumulators[id].value = pickle.loads(self._before[id])


def _values() -> dict[int, bytes]:
    values = {}
    for each in users_accumulators():
        with suppress(Exception):  # such a value could not come from a worker either
            values[each.aid] = pickle.dumps(each.value)
    return values
