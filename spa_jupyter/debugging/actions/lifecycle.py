"""The life of an action. `Actions` makes every change of state.

    RUNNING ---> SUCCEEDED
       |
       v
    FAILED <---> SCANNING       Find all, Fetch or Locate runs its input again
       ^
       +-------> RESUMING ---> RESUMED

A run holds one failed action. Whatever that is doing, it becomes DISCARDED when the user gives it
up or another action fails. An error that is not the job's, such as a missing column, is not held.
A stream that has failed waits instead, until the later failure is resumed.
"""

import threading
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import NamedTuple
from weakref import ref

from spa_jupyter.debugging.actions.accumulators import Accumulators
from spa_jupyter.debugging.actions.fix import Fix
from spa_jupyter.debugging.actions.isolation import AutomaticSearch, IsolationLevel
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.capturing import RunningJob
from spa_jupyter.executor.wire import Report
from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.model.fixing import Outcome
from spa_jupyter.patching.patcher import Patcher
from spa_jupyter.spark.backend import FinishedStages, InputFiles, Job, Results
from spa_jupyter.spark.calls import Call, Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of
from spa_jupyter.spark.session import ThreadProperties, active_context
from spa_jupyter.spark.unpickling import namespaces_in
from spa_jupyter.spark.writes import Destination

MOST_KEPT = 8
"""Failed actions with results, besides those of paused cells, which have a limit of their own."""
_MOST_FAILED_STREAMS = 20


class State(Enum):
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    SCANNING = auto()
    RESUMING = auto()
    RESUMED = auto()
    DISCARDED = auto()


@dataclass(eq=False)
class Action:
    """One call of the user's, through all its attempts and resumes."""

    call: Call
    state: State = State.RUNNING

    def move(self, to: State, only_from: State | None = None) -> bool:
        """Returns whether it did. Another thread may have discarded the action meanwhile."""
        if moves := only_from in (None, self.state):
            self.state = to
        return moves


@dataclass(eq=False)
class FailedAction:
    """What one failure left, with all that it takes to finish the action later."""

    action: Action
    job_context: JobContext
    error: BaseException
    cause: Captured | None
    isolation_level: IsolationLevel
    results: Results | None
    """What the last stage's finished tasks gave."""
    reports: list[Report]
    """Of the finished tasks that dropped nothing."""
    destination: Destination | None
    accumulators: Accumulators | None
    properties: ThreadProperties = field(default_factory=ThreadProperties.of_this_thread)
    fix: Fix = field(default_factory=Fix)
    inputs: InputFiles | None = None
    stages: FinishedStages | None = None
    registered_types: dict[str, str] = field(default_factory=dict)
    settings: Mapping[str, str] | None = None
    """The session's when an expression failed, which a later search must run with."""
    lost_results: bool = False
    """Whether they were freed to make room for those of later failures."""
    can_drop_rows: bool = False
    """Whether those that fail in the JVM can be ignored."""
    _why_search_stopped: str | None = None

    @property
    def call(self) -> Call:
        return self.action.call

    @property
    def job(self) -> Job:
        return self.job_context.job

    @property
    def patcher(self) -> Patcher:
        return self.job_context.code.patcher

    @property
    def why_search_stopped(self) -> str | None:
        """If there is a reason, to search again needs the user's consent."""
        return self._why_search_stopped or (self.cause.wire.get("outside") if self.cause else None)

    @property
    def hides_record(self) -> bool:
        """Whether the failure named no record, though a search might."""
        if self.cause and self.cause.shortage:  # no record, but a key
            return self.cause.step is not None
        if self.cause and "boundary" in self.cause.wire:
            return True  # one file may be named, and there may be more
        wire = self.cause.wire if self.cause and self.cause.record is None else None
        return wire is not None and ("suspects" in wire or "expression" in wire)

    def note_settings(self, settings: Mapping[str, str] | None) -> None:
        self.settings = settings

    def take_stock(self, started: float, committed: bool, resumed: "FailedAction | None") -> None:
        """Note how things stand at the failure, to tell on resume what has changed since."""
        if resumed:
            causes = {each.cause and each.cause.wire["signature"] for each in (resumed, self)}
            self.fix = resumed.fix.after_failing_again(same_cause=len(causes) == 1)
        with contained("tell what the write has committed"):
            if self.destination:
                self.destination.stopped(committed)
        with contained("tell whether rows can be ignored"):
            if self.isolation_level.has_failed_in_jvm and not self.job_context.is_planned:
                self.can_drop_rows = self.job.row_drops is not None
        with contained("note the action's input files"):
            if not lack_of(features.RESUMING, self.job.context):
                self.inputs = self.job.input_files(started)
                self.registered_types = self.job.jvm.registered_types() if self.job.jvm else {}
        if self.accumulators:
            self.accumulators.stopped()

    def keep_stages(self, resumed: "FailedAction | None") -> None:
        """Before any scan, whose shuffles would lack the failing rows."""
        with contained("keep the query's finished stages"):
            if self.job.jvm:
                self.stages = self.job.jvm.finished_stages(resumed.stages if resumed else None)

    def forget_stages(self) -> None:
        self.stages = None

    def needs_isolation(self, level: IsolationLevel) -> None:
        self.isolation_level = level

    def search_stopped(self, why: str | None) -> None:
        """It was about to have a side effect."""
        self._why_search_stopped = why or self._why_search_stopped

    def free_results(self, *, to_make_room: bool = False) -> None:
        results, self.results, self.lost_results = self.results, None, to_make_room
        if results and self.job.is_live:
            results.free()


@dataclass(frozen=True)
class Pause:
    """A cell that waits for a failed action's value. Any thread may call these."""

    go_on: Callable[[object], None]
    unwind: Callable[[], None]


class Actions:
    """Those of one run."""

    def __init__(self, lock: threading.RLock) -> None:
        self._lock = lock
        self.running: tuple[RunningJob, ...] = ()
        """The attempts and scans that are under way."""
        self.failed: FailedAction | None = None
        """The latest action that failed, until it is resumed or discarded."""
        self._failed_streams: list[FailedAction] = []
        """Those that a later failure has come before. Each is `failed` again in its turn."""
        self.pause: Pause | None = None
        self.count = 0
        """Of those that have started a Spark job."""
        self.successes: Counter[tuple[str, str, int]] = Counter()
        """By the action's name, file and line."""
        self.outcomes: tuple[Outcome, ...] = ()
        """Of the resumes that succeeded."""
        self.start_isolating = False
        """Whether an action has needed isolation, which the next ones then start with."""
        self._searches: list[AutomaticSearch] = []
        """Those that may have gone on after their actions raised."""
        self._cancellers: list[Callable[[], None]] = []

    # Running.

    @contextmanager
    def under_way(self, job: RunningJob) -> Iterator[None]:
        with self._lock:
            self.running += (job,)
        try:
            yield
        finally:
            with self._lock:
                self.running = tuple(each for each in self.running if each is not job)

    def ran_a_job(self) -> None:
        with self._lock:
            self.count += 1

    def isolate_from_now_on(self) -> None:
        self.start_isolating = True

    def succeed(self, action: Action, ran_a_job: bool) -> None:
        with self._lock:
            action.move(State.SUCCEEDED, only_from=State.RUNNING)
            if ran_a_job:
                self.successes[action.call.name, action.call.file, action.call.line] += 1

    def cancel(self) -> None:
        for running in self.running:
            running.job_context.job.cancel()
        for cancel in tuple(self._cancellers):
            cancel()

    @contextmanager
    def also_cancelling(self, cancel: Callable[[], None]) -> Iterator[None]:
        """For jobs that belong to no action."""
        self._cancellers.append(cancel)
        try:
            yield
        finally:
            self._cancellers.remove(cancel)

    # Failed.

    def fail(self, failed: FailedAction) -> None:
        """Call it on the action's own stack, whose frames hold the code to compare fixes with."""
        before = self._hold(failed)
        earlier = before.job_context.code if before and before.action is failed.action else None
        failed.job_context.code.take_baseline(namespaces_in(failed.call.receiver), earlier)
        if before and before.results is not failed.results:
            before.free_results()

    def require_failed(self) -> FailedAction:
        if (failed := self.failed) is None:
            raise Refused(
                "This run has no failed action left: none failed, or it was resumed or discarded.",
                slug="no-failed-action",
            )
        return failed

    def pause_cell(self, pause: Pause) -> None:
        self.pause = pause

    def take_pause(self) -> Pause | None:
        with self._lock:
            pause, self.pause = self.pause, None
        return pause

    # Scanned.

    @contextmanager
    def scanning(self, job_context: JobContext) -> Iterator[None]:
        """Waits for the job's turn. It may be the job of a hit or a reject, which did not fail."""
        with job_context.turn, self._for_now(job_context.job, State.SCANNING):
            yield

    def search_beside(self, search: AutomaticSearch) -> None:
        with self._lock:
            self._searches = [*(each for each in self._searches if not each.has_ended), search]

    @property
    def searches(self) -> list[AutomaticSearch]:
        return self._searches

    def wait_for_searches(self) -> None:
        """Never under the lock, which they need."""
        for search in self._searches:
            search.wait()

    def stop_searches(self) -> None:
        # All are told first, since one may be waiting for another.
        for search in self._searches:
            search.end()
        self.wait_for_searches()

    # Resumed.

    @contextmanager
    def resuming(self, failed: FailedAction) -> Iterator[None]:
        """Unless the block calls `resumed`, the action is a failed one again afterwards."""
        self.stop_searches()
        with ExitStack() as stack:
            if has_turn := failed.job_context.turn.acquire(blocking=False):
                stack.callback(failed.job_context.turn.release)
            if not (has_turn and stack.enter_context(self._for_now(failed.job, State.RESUMING))):
                self.require_failed()
                raise Refused(
                    "This action is being resumed or scanned. Wait for that, or stop it.",
                    slug="busy",
                )
            yield

    def resumed(self, failed: FailedAction, outcome: Outcome) -> None:
        """Its last attempt has freed the results."""
        with self._lock:
            failed.action.move(State.RESUMED)
            self.outcomes += (outcome,)
            self._failed_streams = [each for each in self._failed_streams if each is not failed]
            if self.failed is failed:
                self.failed = self._failed_streams.pop() if self._failed_streams else None
                if self.failed:  # it may have been scanned when it gave way
                    self.failed.action.move(State.FAILED)

    def add_note(self, outcome: Outcome, note: str) -> None:
        noted = replace(outcome, notes=(*outcome.notes, note))
        with self._lock:
            self.outcomes = tuple(noted if each is outcome else each for each in self.outcomes)

    # Discarded.

    def discard(self) -> None:
        """Stop all that runs, and give up the failed action and the cell that waits for it."""
        pause = self.take_pause()
        self.cancel()
        self.stop_searches()
        if pause:
            pause.unwind()
        self.discard_failed()

    def discard_failed(self) -> None:
        if before := self._hold(None):
            before.forget_stages()
            before.free_results()

    def _hold(self, failed: FailedAction | None) -> FailedAction | None:
        with self._lock:
            before, self.failed = self.failed, failed
            is_other = before and failed and before.action is not failed.action
            if before and is_other and before.call.kind is Kind.STREAM:
                self._failed_streams = [*self._failed_streams, before][-_MOST_FAILED_STREAMS:]
            elif before:
                before.action.move(State.DISCARDED)
            self._failed_streams = self._failed_streams if failed else []
            if failed:
                failed.action.move(State.FAILED)
        return before

    @contextmanager
    def _for_now(self, job: Job, state: State) -> Iterator[bool]:
        """Yields whether this is the job of the failed action, and that was doing nothing else."""
        with self._lock:
            failed = self.failed if self.failed and self.failed.job is job else None
            moved = failed is not None and failed.action.move(state, only_from=State.FAILED)
        try:
            yield moved
        finally:
            with self._lock:
                if moved and failed and self.failed is failed:
                    failed.action.move(State.FAILED)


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
    """Limits how many failed actions keep their finished tasks' results in Spark."""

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
