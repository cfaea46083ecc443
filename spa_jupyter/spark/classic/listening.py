"""Hears what the scheduler tells of one run's jobs, and of no other's."""

import json
from typing import Any

from spa_jupyter.spark import events
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.events import Event


class Listener:
    def __init__(self, context: Any) -> None:
        self._java = new_instance(context, "Listener")
        self._java.attach(context._jsc.sc())

    def enter(self, action: int) -> None:
        """From here until `leave`, this thread's jobs are that action's."""
        self._java.enter(action)

    def leave(self, *, stays: bool) -> list[Event]:
        """The events since the last were taken.

        If this thread `stays`, its later jobs are still heard, as those of no action.
        """
        return _read(self._java.leave(stays))

    def detach(self) -> list[Event]:
        return _read(self._java.detach())

    def longest_queries(self) -> list[Any]:
        return list(self._java.queries())


def _read(text: str) -> list[Event]:
    return [getattr(events, kind)(*fields) for kind, *fields in json.loads(text)]
