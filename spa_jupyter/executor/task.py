"""One armed task in one worker: what its guards saw, and how that reaches the driver."""

import os
import sys
import traceback
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cached_property, partial
from types import FrameType, SimpleNamespace
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn

from pyspark import TaskContext, accumulators
from pyspark.serializers import SpecialLengths, write_int, write_with_length

from .capture.blame import Blame, ReachedOutside, is_records_fault
from .internals import send
from .wire import BATCH_PROPERTY, Packed, Report, TaskConfig, WireGroup

if TYPE_CHECKING:
    from .capture.chunks import ChunkFile, Chunks
    from .capture.drops import Drops
    from .capture.hits import Hits
    from .watchdog import Watchdog

_LONGEST_SEAL = 64_000


class Task:
    _current: ClassVar["Task | None"] = None

    def __init__(self, config: TaskConfig, worker: "Worker", context: TaskContext) -> None:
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
        self.name = ""
        """In such a step, it ties a worker's rejects to their whole rows."""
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
        worker.hook(task._fail, task._finish)
        sys.breakpointhook = task._breakpoint
        task.watch()
        task.cleanup.callback(task._stop_watching)
        return task

    @cached_property
    def chunk_file(self) -> "ChunkFile | None":
        if not (self.config.rejects and self.config.reject_folder):
            return None
        from .capture.chunks import ChunkFile

        return ChunkFile(*self.config.reject_folder)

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

    def note_blame(self, error: BaseException, blame: Callable[[], Blame | None]) -> None:
        """Say whose fault it is that the task is about to fail."""
        with self.contained():
            if found := blame():
                self.blames.append((error, found))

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
                    blame = blame or (ask(error) if is_records_fault(error) else None)
            with self.contained():
                shown = (blame and blame.error) or error
                if was_stopped:  # whatever was raised since may have come of that
                    shown, blame = ReachedOutside(self.outside), None
                checkpoint = capture_failure(shown, blame, self.config, self.partition)
                if self.outside:
                    checkpoint["outside"] = self.outside
                if batch := self._context.getLocalProperty(BATCH_PROPERTY):
                    checkpoint["batch"] = int(batch)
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
            worker=self.name,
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
        send(self.config.channel, report, is_compressed=bool(report["tallies"] or report["rows"]))


class Worker:
    """Hooks into `pyspark.worker` for the length of one task.

    The worker calls its helpers through its module's globals, so replacing those tells Spa that the
    task failed or finished at no cost per record, whichever kind of function it runs.
    """

    def __init__(self, frame: FrameType) -> None:
        self._globals = frame.f_globals
        self._replaced: dict[str, Any] = {}
        self._output: Any = None
        self.eval_type: int = frame.f_locals["eval_type"]
        # Above zero, PySpark calls an Arrow UDF from a pool of threads.
        conf = frame.f_locals.get("runner_conf")
        self.threaded_udfs = getattr(conf, "arrow_concurrency_level", 0) > 0

    @classmethod
    def running(cls) -> "Worker | None":
        """The worker that is reading its command further up this stack."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            if "report_times" in frame.f_globals and "eval_type" in frame.f_locals:
                return cls(frame)
        return None

    def replace(self, name: str, wrap: Callable[[Any], Any]) -> None:
        if name in self._globals and name not in self._replaced:
            self._replaced[name] = self._globals[name]
            self._globals[name] = wrap(self._globals[name])

    def restore(self) -> None:
        self._globals.update(self._replaced)
        self._replaced.clear()

    def hook(self, prepare_error: Callable[[], None], finish: Callable[[], None]) -> None:
        """They are called before an error is sent, and before the accumulators are."""
        self.replace("report_times", partial(_after, finish))
        if "handle_worker_exception" in self._globals:
            self.replace("handle_worker_exception", partial(_after, prepare_error))
            return
        # PySpark 3.5 formats the error in line, with one of these two.
        self.replace("try_simplify_traceback", partial(_after, prepare_error))
        format_exc = _after(prepare_error, traceback.format_exc)
        self.replace(
            "traceback", lambda real: SimpleNamespace(**{**vars(real), "format_exc": format_exc})
        )

    def retire(self) -> set[int] | None:
        """End with this task. Gives the descriptors that lead to the JVM, or None if it cannot."""
        for frame, _ in traceback.walk_stack(sys._getframe()):
            ends_task = {"write_int", "END_OF_STREAM"} <= set(frame.f_code.co_names)
            if ends_task and frame.f_globals is self._globals:
                self._output = frame.f_locals.get("outfile")
        if self._output is None:
            return None

        def last_write_int(value: int, stream: Any) -> None:
            if value != SpecialLengths.END_OF_STREAM:
                write_int(value, stream)
                return
            write_int(SpecialLengths.END_OF_DATA_SECTION, stream)  # which says not to reuse it
            stream.flush()
            os._exit(0)

        self._globals["write_int"] = last_write_int
        own = os.readlink(f"/proc/self/fd/{self._output.fileno()}")
        with os.scandir("/proc/self/fd") as entries:
            return {int(entry.name) for entry in entries if os.readlink(entry) == own}

    def fail_after_output(self, text: str) -> NoReturn:
        """For when PySpark has sent all the results, and would no longer catch an error."""
        write_int(SpecialLengths.PYTHON_EXCEPTION_THROWN, self._output)
        write_with_length(text.encode(), self._output)
        self._output.flush()
        os._exit(1)


def _after(first: Callable[[], None], real: Callable[..., Any]) -> Callable[..., object]:
    def hooked(*args: object, **kwargs: object) -> object:
        first()
        return real(*args, **kwargs)

    return hooked
