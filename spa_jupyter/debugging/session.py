"""One run: its options, its status, and the parts that hold what its actions have found."""

import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TypeVar, cast

from spa_jupyter.debugging.actions.fix import Fix, Overrides
from spa_jupyter.debugging.actions.lifecycle import Actions
from spa_jupyter.debugging.failures.captured import Captured, Decoder, JobContext
from spa_jupyter.debugging.failures.capturing import RunningJob, failure_in_definition
from spa_jupyter.debugging.failures.groups import Group, Groups, RunFailures
from spa_jupyter.debugging.failures.hints import hint_for
from spa_jupyter.debugging.failures.hits import Hits, Point
from spa_jupyter.debugging.ignoring.ignored_records import IgnoredRecords
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.observers import Listeners, Observers
from spa_jupyter.debugging.saved_replays import SavedReplays
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import Refused, SpaWarning, contained
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.fixing import FixData
from spa_jupyter.model.options import NO_LIMIT, Mode
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.errors import is_lost_connection, unlogged
from spa_jupyter.spark.session import is_stopping
from spa_jupyter.stepping.breakpoints import Request

_SECONDS_BETWEEN_LOOKS = 0.25

Handle = TypeVar("Handle")


@dataclass(frozen=True)
class Options:
    mode: Mode = Mode.DEBUG
    threshold: float = NO_LIMIT
    window: int = 20
    breakpoints: tuple[Request, ...] = ()
    name: str | None = None
    namespace: Mapping[str, object] = field(default_factory=dict, repr=False, compare=False)
    """Where the names in breakpoints are looked up."""
    record_timeout: float | None = None
    keep_rows: bool = False
    """Whether an ignored or skipped row of a DataFrame stays, with a null for the failing value."""
    history_name: str | None = None
    """What an unnamed cell's runs are filed under."""


class Session:
    def __init__(
        self, options: Options, watches: Mapping[str, Point], incomplete_caches: IncompleteCaches
    ) -> None:
        self.id = uuid.uuid4().hex[:12]
        self.options, self.incomplete_caches = options, incomplete_caches
        self.lock = threading.RLock()
        """Guards all the parts. Reports arrive on Spark's thread, commands on a panel's."""
        self.decoder = Decoder(options.window)
        self.actions = Actions(self.lock)
        self.failures = RunFailures()
        self.ignored = IgnoredRecords()
        self.hits = Hits(options.breakpoints, options.namespace, watches, self.decoder)
        self.overrides = Overrides()
        self.saved_replays = SavedReplays()
        self.observers = Observers()
        self.listeners = Listeners("show the run")
        """With any, there is a panel to tell of drops and progress."""
        self.status = Status.RUNNING
        self._started = time.monotonic()
        self._seconds: float | None = None
        self._findings: list[Finding] = []
        self._told: set[str] = set()
        self._handle: object = None

    @property
    def findings(self) -> list[Finding]:
        with self.lock:
            return [*self._findings, *self.hits.findings]

    def add_findings(self, findings: Iterable[Finding]) -> None:
        with self.lock:
            self._findings += findings

    def handle(self, make: Callable[["Session"], Handle]) -> Handle:
        """What the user holds for this run: the same object each time."""
        self._handle = self._handle or make(self)
        return cast(Handle, self._handle)

    def running_job(self, name: str, job_context: JobContext) -> RunningJob:
        return RunningJob(name, job_context, self.failures, self.hits, self.lock)

    @contextmanager
    def following(self, running: RunningJob, look: Callable[[], object]) -> Iterator[None]:
        """`look` reads the job's status into `running`. With no panel, nobody needs that."""
        done, job = threading.Event(), running.job_context.job

        def follow() -> None:
            with contained("follow the job"):
                while not done.wait(_SECONDS_BETWEEN_LOOKS):
                    try:
                        look()
                    except Exception as error:
                        # An interrupt can cost the connection.
                        if not (is_lost_connection(error) or is_stopping(job.context)):
                            raise
                    if not done.is_set():
                        self.changed()

        with ExitStack() as stack:
            stack.enter_context(self.actions.under_way(running))
            if self.listeners:
                with contained("keep Spark's log out of the cell"):
                    stack.enter_context(unlogged())
                    if job.jvm:
                        stack.enter_context(job.jvm.quiet_console())
                stack.callback(done.set)
                threading.Thread(target=follow, name="spa-progress", daemon=True).start()
            yield

    def capture_outside_actions(self, error: Exception) -> None:
        if self.failures.cause_of(error):
            return
        if wire := failure_in_definition(error, TaskConfig(self.id, b"", 0, self.options.window)):
            cause = Captured(wire, None, self.decoder)
            with self.lock:
                self.failures.add_failure(cause).advise(hint_for(wire, False, None))

    def ignore_from_now_on(self, threshold: float) -> None:
        mode = self.options.mode if self.options.mode.ignores else Mode.IGNORE_AND_DEBUG
        self.options = replace(self.options, mode=mode, threshold=threshold)

    def begin(self) -> None:
        """Also when a resume, or a paused cell, takes the run up again."""
        if self._seconds is not None:
            self._started, self._seconds = time.monotonic() - self._seconds, None
        self.status = Status.RUNNING

    def end(self, error: BaseException | None) -> None:
        self._seconds = time.monotonic() - self._started
        self.status = Status.SUCCEEDED if error is None else Status.FAILED
        if isinstance(error, KeyboardInterrupt):
            self.status = Status.INTERRUPTED
        self.changed()

    def changed(self) -> None:
        self.listeners.notify()

    def tell(self, message: str, file: str, line: int) -> None:
        """Warn each time: Python would show a repeated warning only once."""
        warnings.warn_explicit(message, SpaWarning, file, line, registry={})

    def tell_once(self, message: str, file: str, line: int) -> None:
        if message not in self._told:
            self._told.add(message)
            self.tell(message, file, line)

    def checkpoint(self, id: str) -> Captured:
        with self.lock:
            live = (running.failures for running in self.actions.running)
            for groups in (self.failures, self.ignored.groups, self.hits.groups, *live):
                if found := groups.find(id):
                    return found
        raise Refused(
            "That record is no longer among those kept. Choose another.",
            slug="record-no-longer-kept",
        )

    def snapshot(self) -> RunData:
        with self.lock:
            running, failed = self.actions.running, self.actions.failed
            groups, so_far = self._failures_to_show(), time.monotonic() - self._started
            has_site = any(group.outline.site for group in groups)
            return RunData(
                id=self.id,
                status=self.status,
                name=self.options.name,
                action=running[-1].name if running else failed.call.name if failed else None,
                actions=self.actions.count,
                seconds=so_far if self._seconds is None else self._seconds,
                groups=tuple(group.data() for group in groups),
                scanned=self.failures.scanned,
                can_find_all=self.status is not Status.RUNNING
                and bool(failed and (failed.hides_record or has_site)),
                repeats_side_effects=bool(
                    failed and (failed.call.kind is Kind.FOREACH or failed.why_search_stopped)
                ),
                stages=tuple(stage for each in running for stage in each.stages),
                findings=tuple(self.findings),
                hits=tuple(group.data() for group in self.hits.groups.ranked()),
                ignored=self.ignored.data(),
                fix=self._fix_data(failed.fix) if failed else None,
                outcomes=self.actions.outcomes,
                recordings=self.saved_replays.recordings,
                traces=self.saved_replays.traces,
            )

    def _failures_to_show(self) -> list[Group]:
        shown = Groups()
        for groups in (*(each.failures for each in reversed(self.actions.running)), self.failures):
            shown.put(groups.by_signature.values())
        if self.actions.outcomes and self.status is Status.FAILED and not self.actions.failed:
            # The cell went on and failed by itself, which no cured failure is to blame for.
            shown.remove_if(lambda group: group.signature in self.failures.resumed)
        return shown.ranked()

    def _fix_data(self, fix: Fix) -> FixData:
        paused, substituted = self.actions.pause is not None, self.overrides.substituted.items()
        return FixData(
            paused, fix.changes, fix.notes, fix.trial, self.overrides.skipped, tuple(substituted)
        )
