"""Times a run on Spark Connect, whose client sees its own clock and each operator's figures."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from threading import Lock, Thread, current_thread

from spa_jupyter.model.slowness import Origin, RunTime, Site, StageTime
from spa_jupyter.slowness.collector import MOST_HELD_BACK, MOST_STAGES, Clock, PlanShape, site_of
from spa_jupyter.slowness.threads import Threads
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.connect.client import Operator, operators_of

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
            if not self._threads.in_doubt or len(self._held) > MOST_HELD_BACK:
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
