"""What follows a run from outside: a panel, a cell that can pause, the timer and the checks."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import partial

from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import contained
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.interrupts import held

Observer = Callable[[Call], AbstractContextManager[object]]
Evaluator = Callable[[Callable[[], object]], object]


class Observers:
    def __init__(self) -> None:
        self.profile_channel = 0
        """Set while the run is timed. Tasks then report where their time went."""
        self.rows_read: dict[tuple[int, int], int] = {}
        """What the guards counted in RDD tasks, by stage and partition."""
        self._observers: list[Observer] = []
        self._evaluator: Evaluator | None = None

    @contextmanager
    def observing(self, observer: Observer, profile_channel: int = 0) -> Iterator[None]:
        """Each action runs inside what `observer` returns, on the action's thread."""
        self.profile_channel = profile_channel or self.profile_channel
        self._observers.append(observer)
        try:
            yield
        finally:
            self._observers.remove(observer)
            self.profile_channel = 0 if profile_channel else self.profile_channel

    def evaluate_with(self, evaluator: Evaluator | None) -> None:
        """It is given each action to run, and so can pause at one that fails."""
        self._evaluator = evaluator

    def note_rows(self, report: Report) -> None:
        if report["source"]:
            task = report["stage"], report["partition"]
            self.rows_read[task] = max(report["read"], self.rows_read.get(task, 0))

    def run(self, call: Call, action: Callable[[], object]) -> object:
        observed = partial(self._observed, call, action)
        return self._evaluator(observed) if self._evaluator else observed()

    def _observed(self, call: Call, action: Callable[[], object]) -> object:
        """Observers never see the action's error, so none can swallow or replace it."""
        with routed(None):
            entered = ExitStack()
            try:
                with held():
                    for observe in list(self._observers):
                        with contained("observe the action"):
                            entered.enter_context(observe(call))
                return action()
            finally:
                with held(), contained("observe the action"):
                    entered.close()


class Listeners(list[Callable[[], None]]):
    """Called from any thread, so they must be quick. Their faults are contained."""

    def __init__(self, doing: str) -> None:
        self._doing = doing

    def notify(self) -> None:
        for listener in list(self):
            with contained(self._doing):
                listener()
