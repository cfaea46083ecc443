"""When user code may run again to find the record at fault, and with what care."""

from dataclasses import dataclass, replace

from spa_jupyter.debugging.captured import Captured
from spa_jupyter.executor.blame import WorkerCrashed
from spa_jupyter.executor.wire import Orders
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.witnesses import Witness, witness_in

WHEN_ASKED = 120.0
"""Seconds for each task."""
BY_ITSELF = 10.0
"""Seconds for all that follows a failure unasked."""
_IN_FAILING_TASK = 2.0

DOUBLES_EFFECTS = "surviving a crash would call foreach's function twice for each record"


def isolation_seconds(kind: Kind, ignoring: bool) -> float:
    """To ignore records is to ask for it."""
    if ignoring:
        return WHEN_ASKED
    return 0.0 if kind in (Kind.WRITE, Kind.FOREACH) else _IN_FAILING_TASK


@dataclass(frozen=True)
class Care:
    """The costly guards, which an action gets only once a failure has shown the need."""

    isolating: bool = False
    hunting: bool = False
    witness: Witness | None = None

    def applied_to(self, orders: Orders) -> Orders:
        return orders._replace(isolating=self.isolating, hunting=self.hunting, witness=self.witness)

    def after(self, cause: Captured, error: BaseException) -> "Care":
        if cause.record is not None:
            return self
        if cause.wire["error_type"] == WorkerCrashed.__name__:
            return replace(self, isolating=True, hunting=True)
        if "suspects" in cause.wire:
            return replace(self, isolating=True, witness=self.witness or witness_in(error))
        return self
