"""One run: its options, and all that its actions have found."""

import threading
import time
import uuid
import warnings
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, cast

from spa_jupyter.debugging.actions.stopped import Pause, Stopped
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.decoding import Decoder
from spa_jupyter.debugging.failures.groups import Groups
from spa_jupyter.debugging.failures.hits import Hits, Point
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.ignoring.ledger import Ledger
from spa_jupyter.debugging.saved_replays import SavedReplays
from spa_jupyter.debugging.scans.unasked_search import UnaskedSearch
from spa_jupyter.executor.wire import Override
from spa_jupyter.model.errors import Refused, SpaWarning
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.faults import contained
from spa_jupyter.model.fixing import FixData, Outcome
from spa_jupyter.model.options import NO_LIMIT, Mode
from spa_jupyter.model.runs import RunData, StageProgress, Status
from spa_jupyter.model.values import Preview
from spa_jupyter.patching.patcher import Patcher
from spa_jupyter.spark.calls import Call, Kind
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.unpickling import load_command, namespaces_in
from spa_jupyter.stepping.breakpoints import Request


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


@dataclass(eq=False)
class Running:
    """An action or scan that is under way."""

    name: str
    job: Job
    stages: tuple[StageProgress, ...] = ()
    failures: Groups = field(default_factory=Groups)
    """A retry may yet cure these."""


class Session:
    def __init__(
        self,
        options: Options,
        watches: Mapping[str, Point],
        incomplete_caches: IncompleteCaches | None = None,
    ) -> None:
        self.incomplete_caches = (
            IncompleteCaches() if incomplete_caches is None else incomplete_caches
        )
        self.id = uuid.uuid4().hex[:12]
        self.options = options
        self.lock = threading.RLock()
        """Guards all below. Reports arrive on Spark's thread, commands on a panel's."""
        self.decoder = Decoder(options.window)
        self.failures = Groups()
        self.ledger = Ledger(self.decoder)
        self.hits = Hits(options.breakpoints, options.namespace, watches, self.decoder)
        self.findings: list[Finding] = []
        self.running: list[Running] = []
        self.searches: list[UnaskedSearch] = []
        """Those that may have gone on after their actions raised."""
        self.actions = 0
        self.finished: Counter[tuple[str, str, int]] = Counter()
        """How often each action has succeeded, by its name, file and line."""
        self.profile_channel = 0
        """Set while the run is timed. Tasks then report where their time went."""
        self.rows_read: dict[tuple[int, int], int] = {}
        """What the guards counted in RDD tasks, by stage and partition."""
        self.stopped: Stopped | None = None
        """The latest action that failed, until it is resumed or discarded."""
        self.pause: Pause | None = None
        self.evaluator: Callable[[Callable[[], Any]], Any] | None = None
        """If set, it is given each action to run, and so can pause at one that fails."""
        self.skipped: dict[str, tuple[Override, Preview | None]] = {}
        """By checkpoint, with the record that takes its place, if one does."""
        self.outcomes: list[Outcome] = []
        self.saved_replays = SavedReplays()
        self.resumed_failures: set[str] = set()
        self.raised: tuple[BaseException, Captured] | None = None
        """The latest error of a task, as the user's code got it, and its checkpoint."""
        self.scanned: int | None = None
        self.status = Status.RUNNING
        self.told_of_streams = False
        self.isolates = False
        """Whether an action has needed isolation, which the next ones then start with."""
        self.listeners: list[Callable[[], None]] = []
        """Called from any thread. With any, there is a panel to tell of drops and progress."""
        self.around_actions: list[Callable[[Call], AbstractContextManager[object]]] = []
        """Each action runs inside what these return, on its thread. Their faults are contained."""
        self.handle: Any = None
        """What the user holds for this run."""
        self._started = time.monotonic()
        self._seconds: float | None = None

    @property
    def failed(self) -> JobContext | None:
        return self.stopped.job_context if self.stopped else None

    def overrides(self) -> list[Override]:
        return [override for override, _ in self.skipped.values()]

    def patcher(self, job: Job) -> Patcher:
        """It tells what has changed since it was first asked for."""
        with self.lock:
            if job.patcher is None:
                job.patcher = Patcher(partial(_commands, job), self.decoder.masker)
        return cast(Patcher, job.patcher)

    def stop_at(self, stopped: Stopped | None) -> None:
        """Hold a newly failed action, or none, and free what the last one held in Spark."""
        with self.lock:
            before, self.stopped = self.stopped, stopped
        if stopped:
            again = before is not None and before.call is stopped.call
            stopped.job_context.job.patcher = Patcher(
                partial(_commands, stopped.job_context.job),
                self.decoder.masker,
                namespaces_in(stopped.call.receiver),
                self.patcher(before.job_context.job) if before and again else None,
            )
        held = before and before.results
        if (
            before
            and held
            and held is not (stopped and stopped.results)
            and before.job_context.job.is_live
        ):
            held.free()

    def forget_resumed_failures(self) -> None:
        """They stay on show after a resume, but must not be mistaken for the next bug."""
        while self.resumed_failures:
            self.failures.by_signature.pop(self.resumed_failures.pop(), None)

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
        for listener in list(self.listeners):
            with contained("show the run"):
                listener()

    def tell(self, message: str, file: str, line: int) -> None:
        """Warn each time: Python would show a repeated warning only once."""
        warnings.warn_explicit(message, SpaWarning, file, line, registry={})

    def stop(self) -> None:
        for running in list(self.running):
            running.job.cancel()

    def wait_for_searches(self) -> None:
        """Never under the lock, which they need."""
        for search in self.searches:
            search.wait()

    def stop_searches(self) -> None:
        for search in self.searches:
            search.stop()

    def checkpoint(self, id: str) -> Captured:
        with self.lock:
            live = (running.failures for running in self.running)
            for groups in (self.failures, self.ledger.groups, self.hits.groups, *live):
                if found := groups.find(id):
                    return found
        raise Refused(
            "That record is no longer among those kept. Choose another.",
            slug="record-no-longer-kept",
        )

    def snapshot(self) -> RunData:
        with self.lock:
            groups = {**self.failures.by_signature}
            for running in self.running:
                groups = {**running.failures.by_signature, **groups}
            if self.outcomes and self.status is Status.FAILED and not self.stopped:
                # The cell went on and failed by itself, which no cured failure is to blame for.
                groups = {
                    name: g for name, g in groups.items() if name not in self.resumed_failures
                }
            shown = Groups()
            shown.by_signature = groups
            latest, failed = self.running[-1] if self.running else None, self.failed
            return RunData(
                id=self.id,
                status=self.status,
                name=self.options.name,
                action=latest.name if latest else failed.action if failed else None,
                actions=self.actions,
                seconds=time.monotonic() - self._started
                if self._seconds is None
                else self._seconds,
                groups=tuple(group.data() for group in shown.ranked()),
                scanned=self.scanned,
                can_find_all=bool(failed and self.status is not Status.RUNNING)
                and (
                    bool(self.stopped and self.stopped.hides_record)
                    or any(group.outline.wire["site"] for group in groups.values())
                ),
                repeats_side_effects=bool(failed and failed.kind is Kind.FOREACH)
                or bool(self.stopped and self.stopped.why_search_stopped),
                stages=tuple(stage for running in self.running for stage in running.stages),
                findings=(*self.findings, *self.hits.findings),
                hits=tuple(group.data() for group in self.hits.groups.ranked()),
                ignored=self.ledger.data(),
                fix=self._fix(),
                outcomes=tuple(self.outcomes),
                recordings=self.saved_replays.recordings,
                traces=self.saved_replays.traces,
            )

    def _fix(self) -> FixData | None:
        if (stopped := self.stopped) is None:
            return None
        replaced = {id: preview for id, (_, preview) in self.skipped.items() if preview}
        skipped = frozenset(self.skipped.keys() - replaced.keys())
        paused = self.pause is not None
        return FixData(
            paused, stopped.changes, stopped.notes, stopped.trial, skipped, tuple(replaced.items())
        )


def _commands(job: Job) -> dict[str, object]:
    functions = job.graph.functions_in({*job.roots, *job.graph.upstream(job.roots)})
    return {function: load_command(job, function) for function in sorted(functions)}
