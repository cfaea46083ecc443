"""Meters a run on Spark Connect, whose client sees its own clock and each operator's figures."""

import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from spa_jupyter.model.slowness import Origin, RunTime, StageTime
from spa_jupyter.slowness.clock import Clock
from spa_jupyter.slowness.fingerprints import PlanShape
from spa_jupyter.slowness.meter import MOST_STAGES
from spa_jupyter.slowness.sites import site_of
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.query_metrics import Operator, operators_of

_MISSING = (
    "Spark Connect shows its client no jobs, stages or tasks. So cores, skew, queuing, starting, "
    "compilation, shuffle, spill, io, gc and retries cannot be told apart, and count under "
    "time_per_row. For all of them, give the server's event logs to spa explain."
)
_FIGURES = {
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


class ConnectMeter:
    """Each action stands for a stage."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._clock = Clock()
        self._plan = PlanShape()
        self._totals: dict[str, float] = defaultdict(float)
        self._actions: list[StageTime] = []

    @contextmanager
    def timing(self, call: Call) -> Iterator[None]:
        start = time.time()
        with operators_of(call.receiver) as operators:
            yield
        with self._lock:
            self._add(call, operators, start, time.time())

    def run(self, name: str, start: float, end: float) -> RunTime | None:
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
            notes=(_MISSING,),
        )

    def _add(self, call: Call, operators: list[Operator], start: float, end: float) -> None:
        metrics: dict[str, float] = defaultdict(float)
        for operator in operators:
            if operator.is_source:
                metrics["input_rows"] += operator.figures.get("numOutputRows", 0)
            for figure in operator.figures.keys() & _FIGURES.keys():
                metrics[_FIGURES[figure]] += operator.figures[figure]
        for name, value in metrics.items():
            self._totals[name] += value
        self._totals["queries"] += 1
        self._plan.add(sorted({(operator.name, "") for operator in operators}))
        self._clock.add("execution", start, end)
        number, site = int(self._totals["queries"]), site_of(call.file, call.line)
        metrics["computing"] = end - start
        self._actions.append(
            StageTime(None, f"{call.name}-{number}", call.name, site, start, end - start, metrics)
        )
        self._actions = sorted(self._actions, key=lambda action: -action.seconds)[:MOST_STAGES]
