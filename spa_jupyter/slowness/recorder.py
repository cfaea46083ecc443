"""Times a live run. Once that has ended, it is kept in the history, judged and explained."""

import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property, partial
from threading import Lock, RLock, Thread, current_thread
from typing import Any, NamedTuple

from pyspark import RDD

from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.executor.profiling import Line, Timed
from spa_jupyter.model.errors import BadOption, contained
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.quantities import amount
from spa_jupyter.model.slowness import (
    ExplanationData,
    FunctionTime,
    Origin,
    RunTime,
    Site,
    StageTime,
)
from spa_jupyter.slowness import baseline
from spa_jupyter.slowness.collector import (
    MOST_STAGES,
    Clock,
    Fingerprint,
    PlanShape,
    RunCollector,
    StageCollector,
    call_site,
    site_of,
)
from spa_jupyter.slowness.explaining import explained
from spa_jupyter.slowness.history import Entry, History, HistoryUnusable
from spa_jupyter.spark import events
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.listening import Listener
from spa_jupyter.spark.classic.shuffles import HeavyKey, heavy_keys
from spa_jupyter.spark.connect.client import Operator, operators_of
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import active_context

# What is heard of a thread in doubt is held back, but a long run must not fill the memory.
_MOST_HELD_BACK = 20_000
_MOST_FUNCTIONS = 6
_KEPT_RDDS = 3
_LEAST_STRAGGLING = 0.05
_LIVE_RUNS = 3
_LONGEST_KEY = 60

_CONNECT_LACKS = (
    "Spark Connect shows its client no jobs, stages or tasks. So cores, skew, queuing, starting, "
    "compilation, shuffle, spill, io, gc and retries cannot be told apart, and count under "
    "time_per_row. For all of them, give the server's event logs to spa explain."
)
_CONNECT_FIGURES = {
    "shuffleBytesWritten": "shuffle_write_bytes",
    "shuffleRecordsWritten": "shuffle_write_records",
    "recordsRead": "shuffle_read_records",
    "localBytesRead": "shuffle_local_bytes",
    "remoteBytesRead": "shuffle_remote_bytes",
    "spillSize": "memory_spilled_bytes",
    "filesSize": "input_bytes",
    "numOutputBytes": "output_bytes",
    "pythonTotalTime": "python_time",
}


class Recorder:
    """Make it on the run's own thread, as the run begins."""

    def __init__(self, rows_read: Mapping[tuple[int, int], int]) -> None:
        """`rows_read` fills with what the guards count, by stage and partition."""
        self._started = time.time()
        self._threads = Threads(current_thread())
        self._connect = ConnectCollector(self._threads)
        self.classic = ClassicCollector(self._started, self._threads, rows_read)
        if context := active_context():
            with contained("time the run"):
                self.classic.listen(context)
        self.profiles = Channel(self.classic.take_profile)

    @contextmanager
    def timing(self, call: Call) -> Iterator[None]:
        context = active_context() if backend_of(call.receiver).supports_task_events else None
        timed = self.classic.timing(call, context) if context else self._connect.timing(call)
        with self._threads.acting(), timed:
            yield

    def finish(self, name: str) -> RunTime | None:
        """None if Spark ran nothing."""
        end = time.time()
        self.profiles.close()
        shown = Masker().text(name).encode(errors="backslashreplace").decode()
        run = self.classic.run(shown, end)
        return run or self._connect.run(shown, self._started, end)


class Threads:
    """A thread works for the run, as a pool's does while the run waits for it, unless it ever has
    an action under way at the same time as the run's own thread."""

    def __init__(self, own: Thread) -> None:
        self.own = own
        self._lock = Lock()
        self._acting: list[Thread] = []
        self._helping: set[Thread] = set()
        self._concurrent: set[Thread] = set()

    @property
    def in_doubt(self) -> bool:
        """Whether a thread that counts so far may yet turn out to be concurrent."""
        with self._lock:
            return any(thread.is_alive() for thread in self._helping)

    def counts(self, thread: Thread) -> bool:
        return thread not in self._concurrent

    @contextmanager
    def acting(self) -> Iterator[None]:
        thread = current_thread()
        with self._lock:
            self._acting.append(thread)
            if self.own in self._acting:
                self._concurrent |= {*self._acting} - {self.own}
            helping = {each for each in (*self._helping, thread) if each.is_alive()}
            self._helping = helping - self._concurrent - {self.own}
        try:
            yield
        finally:
            with self._lock:
                self._acting.remove(thread)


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
                if not self._threads.in_doubt or len(self._held) > _MOST_HELD_BACK:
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


class ConnectCollector:
    """A client sees its own clock and each operator's figures. Each action stands for a stage."""

    def __init__(self, threads: Threads) -> None:
        self._threads = threads
        self._held: list[tuple[Thread, Callable[[], None]]] = []
        self._lock = Lock()
        self._clock = Clock()
        self._plan = PlanShape()
        self._totals: dict[str, float] = defaultdict(float)
        self._actions: list[StageTime] = []

    @contextmanager
    def timing(self, call: Call) -> Iterator[None]:
        start = time.time()
        with operators_of(call.receiver) as operators:
            yield
        site = site_of(call.file, call.line)
        add = partial(self._add, call.name, site, operators, start, time.time())
        with self._lock:
            self._held.append((current_thread(), add))
            if not self._threads.in_doubt or len(self._held) > _MOST_HELD_BACK:
                self._take_held()

    def run(self, name: str, start: float, end: float) -> RunTime | None:
        with self._lock:
            self._take_held()
        if not self._actions:
            return None
        clock = self._clock.split(start, end)
        actions = sorted(self._actions, key=lambda action: action.start)
        metrics = {**self._totals, "idle": clock["idle"], "computing": clock["execution"]}
        return RunTime(
            name,
            Origin.CONNECT,
            start,
            sum(clock.values()),
            {**metrics, "execution": clock["execution"]},
            tuple(replace(action, start=action.start - start) for action in actions),
            str(self._plan.fingerprint),
            operators=self._plan.operators,
            notes=(_CONNECT_LACKS,),
        )

    def _take_held(self) -> None:
        held, self._held = self._held, []
        for thread, add in held:
            if self._threads.counts(thread):
                add()

    def _add(
        self, name: str, site: Site, operators: list[Operator], start: float, end: float
    ) -> None:
        metrics: dict[str, float] = defaultdict(float)
        for operator in operators:
            if operator.is_source:
                metrics["input_rows"] += operator.figures.get("numOutputRows", 0)
            for figure in operator.figures.keys() & _CONNECT_FIGURES.keys():
                metrics[_CONNECT_FIGURES[figure]] += operator.figures[figure]
        for metric, value in metrics.items():
            self._totals[metric] += value
        self._totals["queries"] += 1
        self._plan.add(sorted({(operator.name, "") for operator in operators}))
        self._clock.add("execution", start, end)
        key = f"{name}-{self._totals['queries']:.0f}"
        metrics["computing"] = end - start
        self._actions.append(StageTime(None, key, name, site, start, end - start, metrics))
        self._actions = sorted(self._actions, key=lambda action: -action.seconds)[:MOST_STAGES]


class Record:
    def __init__(self, name: str, run: RunTime, collector: ClassicCollector) -> None:
        self._run, self._collector = run, collector
        self._history = History()
        self._keys: dict[int, list[HeavyKey]] = {}
        self._entries: list[Entry] = []
        self.trouble = ""
        """Why the history could not be used as usual."""
        try:
            self._entries = self._history.add(name, run)
        except HistoryUnusable as error:
            self.trouble = str(error)
        self._name = name
        if collector.holds_shuffles:
            _live.append(self)
            if len(_live) > _LIVE_RUNS:
                _live.popleft()._collector.release()

    @property
    def seems_slow(self) -> bool:
        """Quick, as every run asks. The explanation has the last word."""
        earlier = [entry for entry in self._entries if entry.origin == self._run.origin]
        return bool(baseline.is_slow(self._run.seconds, earlier, self._run.cold))

    def explain(self, *, may_run_jobs: bool) -> ExplanationData:
        run, keys_of = self._run, self._keys_of if may_run_jobs else lambda _: ""
        try:
            return explained(run, self._earlier, keys_of)
        except HistoryUnusable as error:
            return explained(replace(run, notes=(*run.notes, str(error))), [], keys_of)

    @cached_property
    def _earlier(self) -> list[RunTime]:
        entries = self._entries
        if self.trouble:
            # A history that cannot be written may yet be read.
            kept = self._history.entries(self._name)
            entries = [entry for entry in kept if entry.started < self._run.started]
        return _earlier(self._history, entries, self._run)

    def _keys_of(self, stage: int) -> str:
        if stage not in self._keys:
            self._keys[stage] = []
            with contained("count the keys of the slowest partition"):
                self._keys[stage] = self._collector.heavy_keys(stage)
        keys = self._keys[stage]
        return ", ".join(_key_text(key) for key in keys if key[-1] >= keys[0][-1] / 100)


_live: deque[Record] = deque()
"""The latest runs whose shuffles are kept, to be asked for their keys."""


def explained_latest(name: str) -> ExplanationData:
    history = History()
    entries = history.entries(name)
    runs = history.runs(entries)
    if not runs:
        known = ", ".join(map(repr, history.names()[:8]))
        raise BadOption(
            f"The history has no run named {Masker().text(name)!r}"
            f"{f' (it has {known})' if known else ''}. A run is kept if it has a name, as in "
            f"spa.debug(name=...), runs a Spark job and succeeds. For event logs, give a list."
        )
    run = runs[max(runs)]
    for record in _live:
        if record._name == name and record._run.started == run.started:
            return record.explain(may_run_jobs=True)
    return explained(run, _earlier(history, [each for each in entries if each.id < max(runs)], run))


def _earlier(history: History, entries: Sequence[Entry], run: RunTime) -> list[RunTime]:
    runs = history.runs([entry for entry in entries if entry.origin == run.origin])
    return [runs[id] for id in sorted(runs)]


def _key_text(heavy: HeavyKey) -> str:
    key, column, count = heavy
    text = shareable(Previewer(Masker()).preview(key, column)).text
    shown = text if len(text) <= _LONGEST_KEY else text[: _LONGEST_KEY - 1] + "…"
    return f"{shown} ({amount(count)} row{'' if count == 1 else 's'})"
