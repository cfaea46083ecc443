"""Times a live run of classic Spark: the scheduler's events, and what the guards saw."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from threading import RLock, Thread, current_thread
from typing import Any, NamedTuple

from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.executor.profiling import Line, Timed
from spa_jupyter.model.slowness import FunctionTime, Origin, RunTime, StageTime
from spa_jupyter.slowness.collector import (
    MOST_HELD_BACK,
    Fingerprint,
    RunCollector,
    StageCollector,
    call_site,
    site_of,
)
from spa_jupyter.slowness.threads import Threads
from spa_jupyter.spark import events
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.listening import Listener
from spa_jupyter.spark.classic.shuffles import HeavyKey, heavy_keys
from spa_jupyter.spark.classic_names import RDD

# What is heard of a thread in doubt is held back, but a long run must not fill the memory.
_MOST_FUNCTIONS = 6
_KEPT_RDDS = 3
_LEAST_STRAGGLING = 0.05


class _Action(NamedTuple):
    thread: Thread
    call_site: tuple[str, str, int]


class ClassicCollector(RunCollector):
    """Classic Spark shows the scheduler's events, and what the guards saw."""

    def __init__(
        self, started: float, threads: Threads, rows_read: Mapping[tuple[int, int], int]
    ) -> None:
        super().__init__(started)
        self._threads, self._rows_read = threads, rows_read
        self._lock = RLock()
        self._listeners: dict[Any, Listener] = {}
        """By context: a run may stop one, and start another."""
        self._actions: dict[int, _Action] = {}
        self._held: list[events.Event] = []
        self._profiles: dict[int, dict[tuple[Any, ...], Counter[Line]]] = defaultdict(dict)
        self._code = Fingerprint()
        self._cold = False
        self._rdds: dict[int, object] = {}
        """By action, those whose shuffles may be asked for their keys."""
        self._shuffling: list[tuple[object, object]] = []

    def listen(self, context: Any) -> None:
        """Spark also runs jobs outside any action, as when it infers a file's schema."""
        self._listener(context).enter(events.NO_ACTION)

    @contextmanager
    def timing(self, call: Call, context: Any) -> Iterator[None]:
        thread, listener = current_thread(), self._listener(context)
        with self._lock:
            action = len(self._actions)
            self._actions[action] = _Action(thread, (call.name, call.file, call.line))
            if isinstance(call.receiver, RDD):
                self._rdds[action] = call.receiver
        listener.enter(action)
        try:
            yield
        finally:
            with self._lock:
                self._held += listener.leave(stays=thread is self._threads.own)
                if not self._threads.in_doubt or len(self._held) > MOST_HELD_BACK:
                    self._take_held()
                    # The latest action's events may still be on their way.
                    self._let_go(but=action)

    def take_profile(self, report: tuple[int, list[tuple[Any, ...]]]) -> None:
        """Spark's scheduler waits for this, so it takes no lock."""
        stage, functions = report
        for *function, seconds in functions:
            self._profiles[stage].setdefault(tuple(function), Counter()).update(seconds)

    def run(self, name: str, end: float) -> RunTime | None:
        with self._lock:
            for listener in self._listeners.values():
                self._held += listener.detach()
            self._take_held()
            run = self.finish(name, Origin.CLASSIC, end) if self.first_job else None
            self._let_go()
            if self._uneven_stages():
                self._shuffling = [
                    (context, dataset)
                    for context, listener in self._listeners.items()
                    for dataset in (*self._rdds.values(), *listener.longest_queries())
                    if not isinstance(dataset, RDD) or dataset.context is context
                ]
            self._listeners, self._rdds = {}, {}
        return run and replace(run, code=str(self._code), cold=self._cold)

    def heavy_keys(self, stage: int) -> list[HeavyKey]:
        """Those of the stage's slowest task. This runs a job."""
        for collector in self._uneven_stages():
            if collector.start.stage == stage and collector.slowest:
                task = collector.start.rdds, collector.slowest.partition, len(collector.partitions)
                found = (heavy_keys(context, data, *task) for context, data in self._shuffling)
                return next(filter(None, found), [])
        return []

    @property
    def holds_shuffles(self) -> bool:
        return bool(self._shuffling)

    def release(self) -> None:
        """Spark keeps a shuffle's files for as long as anything refers to it."""
        self._shuffling = []

    def counted_rows(self, stage: StageCollector) -> Mapping[int, int]:
        read, id = self._rows_read, stage.start.stage
        return {n: read[id, n] for n in stage.partitions if (id, n) in read}

    def stage_time(self, collector: StageCollector) -> StageTime:
        operation, file, line = call_site(collector.start.name)
        # Spark knows no Python line for most of a DataFrame's stages.
        if not line or not is_users_file(file) or file.startswith("<unknown"):
            action = self._actions.get(collector.action)
            operation, file, line = action.call_site if action else (operation, "", 0)
        profile = self._profiles.get(collector.start.stage, {})
        timed = [Timed._make((*function, seconds)) for function, seconds in profile.items()]
        timed.sort(key=lambda each: -sum(each.seconds.values()))
        return replace(
            super().stage_time(collector),
            operation=operation,
            site=site_of(file, line) if line else None,
            functions=tuple(map(_function_time, timed[:_MOST_FUNCTIONS])),
        )

    def _listener(self, context: Any) -> Listener:
        with self._lock:
            if context not in self._listeners:
                self._listeners[context] = Listener(context)
            return self._listeners[context]

    def _take_held(self) -> None:
        held, self._held = self._held, []
        for event in filter(self._is_own, held):
            if isinstance(event, events.JobStart):
                self._cold |= event.job == 0
            elif isinstance(event, events.StageEnd) and event in self._open:
                for operation, _, _, checksum in list(self._profiles.get(event.stage, ())):
                    self._code.add((operation, checksum))
            self.take(event)

    def _is_own(self, event: events.Event) -> bool:
        """A job's other events count for nothing without its start."""
        if not isinstance(event, events.JobStart | events.Plan) or event.action == events.NO_ACTION:
            return True
        return self._threads.counts(self._actions[event.action].thread)

    def _uneven_stages(self) -> list[StageCollector]:
        return [
            stage
            for stage in self.stages
            if stage.reads_shuffle and stage.metrics["straggling"] > _LEAST_STRAGGLING
        ]

    def _let_go(self, but: int | None = None) -> None:
        wanted = {but, *(stage.action for stage in self._uneven_stages()[:_KEPT_RDDS])}
        self._rdds = {action: rdd for action, rdd in self._rdds.items() if action in wanted}


def _function_time(timed: Timed) -> FunctionTime:
    lines = timed.seconds
    return FunctionTime(
        timed.operation,
        timed.function,
        site_of(*timed.written_at),
        timed.checksum,
        round(sum(lines.values()), 3),
        site_of(*max(lines, key=lines.__getitem__)) if lines else None,
    )
