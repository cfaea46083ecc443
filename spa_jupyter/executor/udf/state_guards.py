"""Guards a stream's functions that have state. The record is a key, with its rows in one batch."""

from collections import deque
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any

from .. import columns
from ..capture.blame import Blame
from ..task import Task
from ..wire import site_of
from .group_guard import GroupGuard, Record

PROCESSORS = (211, 212, 213, 214)
"""The eval types of `transformWithState`, whose state is in the JVM."""
_MOST_ROWS_KEPT = 100_000


class StateGuard(GroupGuard):
    """For `applyInPandasWithState`. A group that is dropped leaves its state as it was."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._state: Any = None
        self._before: Any = None
        self._call = lambda key, rows: self._function(key, rows, self._state)

    def guarded(self) -> Callable[..., object]:
        def with_state(key: tuple[Any, ...], rows: Iterator[Any], state: Any) -> object:
            self._earlier.clear()
            self._pieces = []
            self._state, self._before = state, copy(state)  # its value is replaced, not changed
            return self.guarded_udf(key, rows)

        return with_state

    def _describe(self, key: tuple[Any, ...], pieces: list[list[Any]]) -> Record:
        return {**super()._describe(key, pieces), "state": self._before}

    def _substituted(self, record: Record) -> object:
        return self._call(record["key"], iter([record["rows"]]))

    def _nothing(self) -> Any:
        vars(self._state).update(vars(self._before))
        return super()._nothing()


def guard_processor(task: Task, id: str, function: Callable[..., Any]) -> Callable[..., object]:
    """It only names the key and its rows: without the JVM's state, nothing can be run again."""
    site = site_of(id, "transformWithState", "handleInputRows")
    site["from_user"] = site["has_no_code"] = True
    calls = 0
    task.functions.append(id)

    def guarded(client: Any, mode: Any, key: Any, rows: Any, *rest: Any) -> object:
        nonlocal calls
        if getattr(mode, "name", "") != "PROCESS_DATA":
            return function(client, mode, key, rows, *rest)
        calls += 1
        index, kept = calls - 1, list[Any]()

        def noted(item: Any) -> Any:
            if len(kept) * (len(item) if columns.is_columnar(item) else 1) < _MOST_ROWS_KEPT:
                kept.append(item)
            return item

        def blame() -> Blame:
            deque(given, maxlen=0)
            is_table = bool(kept) and columns.is_columnar(kept[0])
            record = {"key": tuple(key), "rows": columns.joined(kept) if is_table else kept}
            return Blame(site, index, tuple(record.values()), lambda: [record], lambda into: None)

        def outputs(result: Iterator[object]) -> Iterator[object]:
            try:
                yield from result
            except Exception as error:
                task.note_blame(error, blame)
                raise

        given = map(noted, rows)
        try:
            return outputs(function(client, mode, key, given, *rest))
        except Exception as error:
            task.note_blame(error, blame)
            raise

    return guarded
