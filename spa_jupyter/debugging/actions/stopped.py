"""An action that failed, with all that it takes to finish it later."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Protocol

from spa_jupyter.debugging.actions.accumulators import Accumulators
from spa_jupyter.debugging.actions.kept_results import KeptResults
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.ignoring.limits import Scopes
from spa_jupyter.debugging.scans.isolation import IsolationLevel
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.faults import contained
from spa_jupyter.model.fixing import Change, TrialData
from spa_jupyter.model.options import GutterBreakpoint
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.input_files import ClassicInputFiles, InputFiles
from spa_jupyter.spark.classic.job import Results
from spa_jupyter.spark.classic.registered_udfs import registered_types
from spa_jupyter.spark.classic.writes import Destination
from spa_jupyter.spark.connect.input_files import RemoteInputFiles
from spa_jupyter.spark.connect.job import RemoteJob
from spa_jupyter.spark.thread_properties import ThreadProperties


@dataclass(frozen=True)
class Setting:
    """What an action needs of the process-wide state."""

    context: Any
    scopes: Scopes
    incomplete_caches: IncompleteCaches
    kept: KeptResults
    gutter: tuple[GutterBreakpoint, ...]
    modules: Mapping[str, str]
    """The source of each module that has been reloaded."""
    in_block: bool = True
    """If not, the action is armed only where `ignore_exceptions` asks for that."""
    on_armed: Callable[[], None] = lambda: None


@dataclass(eq=False)
class Stopped:
    call: Call
    job_context: JobContext
    error: BaseException
    results: Results | None
    """What the last stage's finished tasks gave."""
    reports: list[Report]
    """Of the finished tasks that dropped nothing."""
    destination: Destination | None
    properties: ThreadProperties
    lost_results: bool = False
    """Whether they were freed to make room for those of later failures."""
    cause: Captured | None = None
    isolation_level: IsolationLevel = field(default_factory=IsolationLevel)
    outside: str | None = None
    """Why a later search was stopped before it could have a side effect."""
    changes: tuple[Change, ...] = ()
    notes: tuple[str, ...] = ()
    trial: TrialData | None = None
    applied: tuple[Change, ...] = ()
    """By earlier resumes of the same action, which failed again."""
    old_code: frozenset[str] = frozenset()
    """The functions in which one of those kept the work of the code before it."""
    seen: set[Change] = field(default_factory=set)
    """The changes that the user has been shown."""
    unconfirmed: tuple[Change, ...] = ()
    """Unseen values that an earlier resume took for the fix, and that cured nothing."""
    new_values: tuple[str, ...] = ()
    """The variables whose new values earlier resumes applied."""
    failing_records: set[str] = field(default_factory=set)
    """The skipped or substituted checkpoints that no finished task can have got past."""
    rdd_code_changed: bool = False
    """Whether a resume has changed an RDD's function, and so perhaps an inferred schema."""
    has_stale_schema: bool = False
    """That is found only once the job holds the new code, so no later change can mend it."""
    accumulators: Accumulators | None = None
    inputs: InputFiles | None = None
    registered_types: dict[str, str] = field(default_factory=dict)

    def take_stock(self, started: float, committed: bool) -> None:
        """Note how things stand at the failure, to tell on resume what has changed since."""
        job = self.job_context.job
        with contained("tell what the write has committed"):
            if self.destination:
                self.destination.stopped(committed)
        with contained("note the action's input files"):
            if isinstance(job, RemoteJob):
                self.inputs = RemoteInputFiles(job, started)
            else:
                self.inputs, self.registered_types = ClassicInputFiles(job), registered_types(job)
        if self.accumulators:
            self.accumulators.stopped()

    @property
    def why_search_stopped(self) -> str | None:
        """If there is a reason, to search again needs the user's consent."""
        return self.outside or (self.cause.wire.get("outside") if self.cause else None)

    @property
    def hides_record(self) -> bool:
        """Whether the failure named no record, though a search might."""
        wire = self.cause.wire if self.cause and self.cause.record is None else None
        return wire is not None and ("suspects" in wire or "expression" in wire)


class Pause(Protocol):
    """A cell that waits for a stopped action's value. Any thread may call these."""

    def go_on(self, value: Any) -> None: ...

    def unwind(self) -> None: ...
