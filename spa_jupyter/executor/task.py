"""One armed task in one worker: what its guards saw, and how that reaches the driver."""

import sys
import traceback
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, ClassVar

from pyspark import TaskContext, accumulators

from .capture.blame import Blame, ReachedOutside, is_records_fault
from .internals import send
from .wire import Packed, Report, TaskConfig, WireGroup
from .worker import Worker

if TYPE_CHECKING:
    from .capture.chunks import Chunks
    from .capture.drops import Drops
    from .capture.hits import Hits
    from .watchdog import Watchdog

_LONGEST_SEAL = 64_000


class Task:
    _current: ClassVar["Task | None"] = None

    def __init__(self, config: TaskConfig, worker: Worker, context: TaskContext) -> None:
        self.config = config
        self.worker = worker
        self.partition = context.partitionId()
        self.is_retry = context.attemptNumber() > 0
        self.outside: str | None = None
        self.irreversible: str | None = None
        """These two say why no record was found or dropped, as in `WireCheckpoint`."""
        self.functions: list[str] = []
        self.source = ""
        self.has_user_code = False
        self.counters: list[Callable[[], int]] = []
        """Each gives a number of records read; the largest is the task's."""
        self.progress: list[Callable[[], int]] = []
        """Other numbers that grow as the task goes on."""
        self.last_row: Callable[[], int] = lambda: 0
        """A checksum of the last arguments that a UDF was given."""
        self.fetched: tuple[int, list[Packed]] | None = None
        self.rows_of_partials = array("q")
        """For each partial result that a combiner has read from a shuffle."""
        self.nulled: list[WireGroup] = []
        self.step = ""
        """The step of a plan that drops the rows which this worker's UDFs leave out, if any."""
        self.opens_filtered_call = False
        """Whether the function that is being opened is one of that step's."""
        self.left_out: list[set[int]] = []
        """Of each UDF's guard."""
        self.chain: list[set[int]] = []
        """Those of the functions that feed the one that is opened next."""
        self.rejected_rows: Chunks | None = None
        # User code downstream may catch an error and raise it again after others have passed.
        self.blames: deque[tuple[BaseException, Blame]] = deque(maxlen=8)
        self.late_blames: list[Callable[[BaseException], Blame | None]] = []
        """Asked about an error that passed no guard: Spark may have refused a UDF's result."""
        self._context = context
        self._drops: Drops | None = None
        self._hits: Hits | None = None
        self._watchdog: Watchdog | None = None
        self._faults: list[str] = []
        self._stock_breakpointhook = sys.breakpointhook
        self.cleanup = ExitStack()

    @classmethod
    def current(cls, config: TaskConfig) -> "Task | None":
        """The task that this worker is starting, or None in a worker of an unknown make."""
        context = TaskContext.get()
        if cls._current is not None and cls._current._context is context:
            return cls._current
        worker = Worker.running()
        if worker is None or context is None:
            return None
        task = cls._current = cls(config, worker, context)
        worker.before_error_is_sent(task._fail)
        worker.before_accumulators_are_sent(task._finish)
        sys.breakpointhook = task._breakpoint
        task.watch()
        task.cleanup.callback(task._stop_watching)
        return task

    def watch(self) -> None:
        """From now on, hold each call to the record timeout."""
        if self.config.record_timeout and not self.config.trying_in_fork:
            with self.contained():
                from .watchdog import Watchdog

                self._watchdog = Watchdog(self.config.record_timeout, self.position)

    def _stop_watching(self) -> None:
        watchdog, self._watchdog = self._watchdog, None
        if watchdog:
            watchdog.stop()

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """For the wait for a fork, which keeps its own time and could not stop these threads."""
        was_watched = self._watchdog is not None
        self._stop_watching()
        try:
            yield
        finally:
            if was_watched:
                self.watch()

    def may_give_null(self, function: str) -> bool:
        """Only where no later code can take the null for data, or the user has asked for it."""
        return self.opens_filtered_call or self.config.scanning or function in self.config.nulling

    def position(self) -> list[int]:
        return [count() for count in (*self.counters, *self.progress)]

    @contextmanager
    def contained(self) -> Iterator[None]:
        try:
            yield
        except Exception:
            self._faults.append(traceback.format_exc())

    @property
    def drops(self) -> "Drops":
        if self._drops is None:
            from .capture.drops import Drops

            self._drops = Drops(self)
        return self._drops

    @property
    def hits(self) -> "Hits":
        if self._hits is None:
            from .capture.hits import Hits

            self._hits = Hits(self)
        return self._hits

    def _breakpoint(self, *args: object, **kwargs: object) -> None:
        if self.config.hits:
            frame = sys._getframe(1)
            self.hits.at_frame(frame, f"breakpoint() {frame.f_code.co_name} {frame.f_lineno}")

    def _release(self) -> None:
        Task._current = None
        with self.contained():
            self.cleanup.close()
        sys.breakpointhook = self._stock_breakpointhook
        if self._hits:
            self._hits.undo()
        self.worker.restore()

    def _fail(self) -> None:
        error = sys.exception()
        if error is None or Task._current is not self:
            return
        self._release()
        with self.contained():
            from .capture.checkpoints import capture_failure
            from .capture.exception_chains import hide_spa_frames, linked_errors
            from .capture.sealing import seal

            checkpoint = None
            chain = [id(link) for link in linked_errors(error)]
            blame = next((b for e, b in reversed(self.blames) if id(e) in chain), None)
            was_stopped = self.config.confined and self.outside
            for ask in () if was_stopped else self.late_blames:
                with self.contained():
                    blame = blame or ask(error)
            with self.contained():
                shown = (blame and blame.error) or error
                if was_stopped:  # whatever was raised since may have come of that
                    shown, blame = ReachedOutside(self.outside), None
                checkpoint = capture_failure(shown, blame, self.config, self.partition)
                if self.outside:
                    checkpoint["outside"] = self.outside
                if self.irreversible:
                    checkpoint["irreversible"] = self.irreversible
                if blame is None and is_records_fault(error):
                    checkpoint["suspects"] = tuple(self.functions)
            hide_spa_frames(error)
            # A failed task's accumulators are dropped, so the error's text is the only way out.
            # A note adds to that text and leaves the type and message as they are.
            hits = self._hits.report if self._hits else None
            note = seal((checkpoint, hits, self._faults), self.config.key)
            while len(note) > _LONGEST_SEAL and hits and hits["checkpoints"]:
                kept = len(hits["checkpoints"]) // 2
                hits["capped"] += [hit["message"] for hit in hits["checkpoints"][kept:]]
                del hits["checkpoints"][kept:]
                note = seal((checkpoint, hits, self._faults), self.config.key)
            vars(error)["__notes__"] = [*vars(error).get("__notes__", ()), note]

    def _finish(self) -> None:
        if self.config.confined and self.outside:
            try:
                raise ReachedOutside(self.outside)
            except ReachedOutside:
                self._fail()
                self.worker.fail_after_output(traceback.format_exc())
        self._release()
        if self.config.scanning:
            accumulators._accumulatorRegistry.clear()
        hits = self._hits.report if self._hits and any(self._hits.report.values()) else None
        # An RDD's task always says how much it read: a resume may keep it, and then start ignoring.
        if not (self.source or self.config.dropping or hits or self.nulled or self._faults):
            return
        report = Report(
            functions=tuple(self.functions),
            source=self.source,
            step=self.step,
            attempt=self._context.taskAttemptId(),
            rows=self.rejected_rows.finished() if self.rejected_rows else [],
            stage=self._context.stageId(),
            partition=self.partition,
            read=max((count() for count in self.counters), default=0),
            has_user_code=self.has_user_code,
            fingerprint=hash((self._drops.fingerprint if self._drops else 0, self.last_row())),
            tallies=self._drops.tallies() if self._drops else [],
            nulled=self.nulled,
            fetched=self.fetched or (self._drops.fetched if self._drops else None),
            hits=hits,
            faults=self._faults,
        )
        # Not contained: a task that cannot say what it dropped must not succeed.
        send(self.config.channel, report)
