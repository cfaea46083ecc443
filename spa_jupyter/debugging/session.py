"""One run: its options, its status, and the parts that hold what its actions have found."""

import threading
import time
import uuid
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, TypeVar, cast

from spa_jupyter.debugging.actions.fix import Overrides
from spa_jupyter.debugging.actions.lifecycle import Actions, FailedAction
from spa_jupyter.debugging.actions.row_counts import RunCounts
from spa_jupyter.debugging.actions.streams import Streams
from spa_jupyter.debugging.failures.boundaries import groups_of_local_rows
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
from spa_jupyter.model.flow import FlowData
from spa_jupyter.model.options import NO_LIMIT, Mode
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.model.values import Raised
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.errors import clean, is_from_jvm, is_lost_connection, is_misuse, unlogged
from spa_jupyter.spark.rows.local_rows import LocalRows, local_rows_in
from spa_jupyter.spark.session import is_stopping
from spa_jupyter.stepping.breakpoints import Request

if TYPE_CHECKING:
    from spa_jupyter.flow.browsing import FlowBrowser

_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_FOR_LOCAL_ROWS = 1.0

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
    title: str | None = None
    """What it is called, such as "Cell 4 of sales.ipynb"."""
    is_reported: bool = False
    """Whether a report follows the run, so that Spark need not log its failures."""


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
        self.streams = Streams(self.lock)
        self.row_counts = RunCounts(keeps_steps=bool(options.name))
        self.saved_replays = SavedReplays()
        self.observers = Observers()
        self.listeners = Listeners("show the run")
        """With any, there is a panel to tell of drops and progress."""
        self.status = Status.RUNNING
        self._started = time.monotonic()
        self._seconds: float | None = None
        self._findings: list[Finding] = []
        self._unsearched: tuple[LocalRows, Exception] | None = None
        """What a failed `createDataFrame` was given, if there was no time to try it all."""
        self._told: set[str] = set()
        self._handle: object = None
        self.latest_query: object = None
        """The DataFrame of its latest action on one."""
        self._flow: FlowData | None = None
        self.flow_browser: FlowBrowser | None = None

    @property
    def findings(self) -> list[Finding]:
        with self.lock:
            return [*self._findings, *self.hits.findings]

    def add_findings(self, findings: Iterable[Finding]) -> None:
        with self.lock:
            self._findings += findings

    def note_query(self, dataframe: object) -> None:
        self.latest_query = dataframe

    def keep_flow(self, flow: FlowData) -> None:
        self._flow = flow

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
            if self.listeners or self.options.is_reported:
                with contained("keep Spark's log out of the cell"):
                    stack.enter_context(unlogged())
                    if job.jvm:
                        stack.enter_context(job.jvm.quiet_console())
            if self.listeners:
                stack.callback(done.set)
                threading.Thread(target=follow, name="spa-progress", daemon=True).start()
            yield

    def capture_outside_actions(self, error: Exception) -> None:
        if self.failures.cause_of(error):
            return
        self._unsearched = (rows, error) if (rows := local_rows_in(error)) else None
        if self.search_local_rows(_SECONDS_FOR_LOCAL_ROWS):
            with self.lock:
                local = (each.outline for each in self.failures.ranked())
                self._blame_for(error, next(each for each in local if each.job is None))
            return
        if wire := failure_in_definition(error, TaskConfig(self.id, b"", 0, self.options.window)):
            cause = Captured(wire, None, self.decoder)
            with self.lock:
                group = self.failures.add_failure(cause)
                group.advise(hint_for(wire, False, None))
                if is_misuse(error):
                    group.set_exact(True)
                    self._blame_for(error, cause)

    def _blame_for(self, error: Exception, cause: Captured) -> None:
        self.failures.blame(cause, error)
        brief = f"{cause.wire['error_type']}: {shareable(Raised('', cause.message)).message}"
        # The class of a built-in error cannot be changed.
        if is_from_jvm(error) or (cause.record and type(error).__module__ != "builtins"):
            clean(error, self.decoder.masker.text, lambda: brief)

    def explained(self, error: BaseException) -> Captured | None:
        """The failure behind Spark's error, if the run tells more of it than a Java stack would."""
        with self.lock:
            cause = self.failures.cause_of(error)
            if not (cause and (cause.record or cause.wire["frames"] or cause.wire.get("hint"))):
                return None
            is_of_conversion = cause.record and not cause.ran_python
            return cause if is_from_jvm(error) or is_misuse(error) or is_of_conversion else None

    def search_local_rows(self, seconds: float) -> bool:
        """Whether there were rows left to try, and something is now said of them."""
        if self._unsearched is None:
            return False
        config = TaskConfig(self.id, b"", 0, self.options.window)
        groups, is_finished = groups_of_local_rows(*self._unsearched, config, self.decoder, seconds)
        with self.lock:
            self._unsearched = None if is_finished else self._unsearched
            if groups:
                self.failures.remove_if(lambda group: group.outline.job is None)
                self.failures.put(groups)
        return bool(groups)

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
        failed = error is not None or self.streams.has_failed
        self.status = Status.FAILED if failed else Status.SUCCEEDED
        if isinstance(error, KeyboardInterrupt):
            self.status = Status.INTERRUPTED
        self.changed()

    def stream_failed(self) -> None:
        """Its block or cell may have ended long ago."""
        if self.status is Status.SUCCEEDED:
            self.status = Status.FAILED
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
            # A scan of the failed action has a name of its own.
            acting = running if self.status is Status.RUNNING or not failed else ()
            return RunData(
                id=self.id,
                status=self.status,
                name=self.options.name,
                action=acting[-1].name if acting else failed.call.name if failed else None,
                actions=self.actions.count,
                seconds=so_far if self._seconds is None else self._seconds,
                rows=self.row_counts.totals,
                has_query=self.latest_query is not None,
                flow=self._flow,
                streams=self.streams.data,
                groups=tuple(group.data() for group in groups),
                scanned=self.failures.scanned,
                can_find_all=self.status is not Status.RUNNING
                and bool(failed and failed.job_context.kind is not Kind.STREAM)
                and bool(self._unsearched or (failed and (failed.hides_record or has_site))),
                repeats_side_effects=bool(
                    failed and (failed.call.kind is Kind.FOREACH or failed.why_search_stopped)
                ),
                stages=tuple(stage for each in running for stage in each.stages),
                findings=tuple(self.findings),
                hits=tuple(group.data() for group in self.hits.groups.ranked()),
                ignored=self.ignored.data(),
                fix=self._fix_data(failed) if failed else None,
                outcomes=self.actions.outcomes,
                recordings=self.saved_replays.recordings,
                traces=self.saved_replays.traces,
                opened=tuple(
                    record
                    for group in (*groups, *self.ignored.groups.by_signature.values())
                    for record in group.opened_data()
                ),
            )

    def _failures_to_show(self) -> list[Group]:
        shown = Groups()
        for groups in (*(each.failures for each in reversed(self.actions.running)), self.failures):
            shown.put(groups.by_signature.values())
        if self.actions.outcomes and self.status is Status.FAILED and not self.actions.failed:
            # The cell went on and failed by itself, which no cured failure is to blame for.
            shown.remove_if(lambda group: group.signature in self.failures.resumed)
        return shown.ranked()

    def _fix_data(self, failed: FailedAction) -> FixData:
        fix = failed.fix
        paused, substituted = self.actions.pause is not None, self.overrides.substituted.items()
        return FixData(
            *(paused, fix.changes, fix.notes, fix.trial),
            *(self.overrides.skipped, tuple(substituted)),
            failing_share=fix.failing_share,
            can_drop_in_jvm=failed.can_drop_rows,
            can_edit_in_jvm=not failed.job_context.is_planned,
        )
