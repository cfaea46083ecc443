"""Keeps the reports of an action's tasks, in bounded memory however many tasks there are."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from spa_jupyter.debugging.failures.decoding import tell_faults
from spa_jupyter.executor.capture.chunks import Chunks, items_in
from spa_jupyter.executor.udf.row_filter import OUT_OF_ROOM
from spa_jupyter.executor.wire import SHOWN_REJECTS, Report, Tally, WireCheckpoint

KEPT_REJECTS = 100_000
"""From each task."""
_KEPT_BYTES = 32_000_000
"""Of a run's rejects, compressed. The first that are shown are kept in any case."""
KEPT_CHECKPOINTS = 100


class RejectBudget:
    """An action's reports have one while it runs, and a run has one for all that it keeps."""

    def __init__(self) -> None:
        self._left = _KEPT_BYTES

    def take(self, chunks: Iterable[bytes]) -> bool:
        """Returns whether there was room for them."""
        if fits := (size := sum(map(len, chunks))) <= self._left:
            self._left -= size
        return fits


class TaskReports:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reports: list[Report] = []
        self._outlines: dict[tuple[str, str], WireCheckpoint] = {}
        self._budget = RejectBudget()
        self._kept: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)

    @property
    def all(self) -> list[Report]:
        with self._lock:
            return list(self._reports)

    def receive(self, report: Report) -> None:
        tell_faults(report["faults"])
        with self._lock:
            for tally in report["tallies"]:
                self._trim(tally, report["partition"])
            rows = self._fitting(report["rows"], report["step"], report["partition"], None)
            if rows != report["rows"]:
                (end := Chunks()).add(OUT_OF_ROOM)
                rows += end.finished()
            self._reports.append({**report, "rows": rows, "hits": None, "faults": []})

    def _trim(self, tally: Tally, partition: int) -> None:
        place = tally["place"]
        tally["rejects"] = self._fitting(tally["rejects"], place, partition, tally["records"])
        for signature, group in tally["groups"].items():
            site = group["outline"]["site"]
            named = (site["function"] if site else place) + place, signature
            group["outline"] = self._outlines.setdefault(named, group["outline"])
            held = len(group["checkpoints"])
            if not self._among_first(KEPT_CHECKPOINTS, (place, signature), partition, held):
                group["checkpoints"] = []

    def _fitting(
        self, chunks: list[bytes], place: str, partition: int, count: int | None
    ) -> list[bytes]:
        if not chunks:
            return chunks
        count = sum(1 for _ in items_in(chunks[:1])) if count is None else count
        is_shown = self._among_first(SHOWN_REJECTS, (place, ""), partition, count)
        if self._budget.take(chunks):
            return chunks
        return chunks[:1] if is_shown else []

    def _among_first(self, most: int, what: tuple[str, str], partition: int, count: int) -> bool:
        kept = self._kept[what]
        if sum(held for earlier, held in kept.items() if earlier < partition) >= most:
            return False
        kept[partition] = count
        return True
