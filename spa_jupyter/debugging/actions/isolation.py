"""When user code may run again to find the record at fault, and with which guards."""

from dataclasses import dataclass, replace

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.executor.capture.blame import WorkerCrashed
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.classic.rdds.driver_merge_errors import MergeCheck, merge_check_for

WHEN_ASKED = 120.0
"""Seconds for each task."""
BY_ITSELF = 10.0
"""Seconds for all that follows a failure unasked."""
_IN_FAILING_TASK = 2.0
MOST_UNCONFINED_RUNS = 2
"""Of an action that ignores records, so that no side effect happens more often."""
_UNTRIED = "a call that reaches outside its process cannot be tried for a crash first"

DOUBLES_EFFECTS = "surviving a crash would call foreach's function twice for each record"


def isolation_seconds(kind: Kind, ignoring: bool) -> float:
    """To ignore records is to ask for it."""
    if ignoring:
        return WHEN_ASKED
    return 0.0 if kind in (Kind.WRITE, Kind.FOREACH) else _IN_FAILING_TASK


@dataclass(frozen=True)
class IsolationLevel:
    """The costly guards, which an action gets only once a failure has shown the need."""

    isolating: bool = False
    trying_in_fork: bool = False
    merge_check: MergeCheck | None = None
    may_repeat_effects: bool = False
    reads_unused: bool = True
    """Whether a file's columns that the query does not use are read, for the rejects."""

    def applied_to(self, config: TaskConfig) -> TaskConfig:
        return config._replace(
            isolating=self.isolating,
            trying_in_fork=self.trying_in_fork,
            merge_check=self.merge_check,
            may_repeat_effects=self.may_repeat_effects,
        )

    def after(self, cause: Captured, error: BaseException) -> "IsolationLevel":
        """If a crash got past the guards, this notes why in the cause."""
        if cause.record is not None or "outside" in cause.wire or "irreversible" in cause.wire:
            return self
        if cause.wire["error_type"] == WorkerCrashed.__name__:
            config = cause.job_context.config
            if config.trying_in_fork and not config.may_repeat_effects:
                cause.search_stopped(_UNTRIED)
            return replace(self, isolating=True, trying_in_fork=True)
        if "suspects" in cause.wire:
            check = self.merge_check or merge_check_for(error)
            return replace(self, isolating=True, merge_check=check)
        return self
