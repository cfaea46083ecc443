"""Times a live run. Once that has ended, it is kept in the history, judged and explained."""

import time
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from threading import current_thread

from spa_jupyter.model.errors import BadOption, contained
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.quantities import amount
from spa_jupyter.model.slowness import ExplanationData, RunTime
from spa_jupyter.slowness import baseline, row_drift
from spa_jupyter.slowness.classic import ClassicCollector
from spa_jupyter.slowness.connect import ConnectCollector
from spa_jupyter.slowness.explaining import explained
from spa_jupyter.slowness.history import Entry, History, HistoryUnusable
from spa_jupyter.slowness.threads import Threads
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.shuffles import HeavyKey
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import active_context

_LIVE_RUNS = 3
_LONGEST_KEY = 60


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

    def departures(self) -> list[Finding]:
        """In its rows and its sources' columns."""
        if not (self._run.row_counts or self._run.sources):
            return []
        alike = [each for each in self._entries if each.origin == self._run.origin]
        latest = _earlier(self._history, alike[-row_drift.MOST_RUNS :], self._run)
        return row_drift.departures(self._run, latest)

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
