"""Keeps the reports of an action's tasks, in bounded memory however many tasks there are."""

import threading
from collections import defaultdict

from spa_jupyter.executor.wire import Report, Tally, WireCheckpoint
from spa_jupyter.model.faults import report_fault

KEPT_REJECTS = 1000
KEPT_CHECKPOINTS = 100


class Inbox:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._reports: list[Report] = []
        self._outlines: dict[tuple[str, str], WireCheckpoint] = {}
        self._kept: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)

    @property
    def reports(self) -> list[Report]:
        with self._lock:
            return list(self._reports)

    def receive(self, report: Report) -> None:
        tell_faults(report["faults"])
        with self._lock:
            for tally in report["tallies"]:
                self._trim(tally, report["partition"])
            self._reports.append({**report, "hits": None, "faults": []})

    def _trim(self, tally: Tally, partition: int) -> None:
        place = tally["place"]
        if not self._among_first(KEPT_REJECTS, (place, ""), partition, tally["count"]):
            tally["rejects"] = []
        for signature, group in tally["groups"].items():
            site = group["outline"]["site"]
            named = (site["function"] if site else place) + place, signature
            group["outline"] = self._outlines.setdefault(named, group["outline"])
            held = len(group["checkpoints"])
            if not self._among_first(KEPT_CHECKPOINTS, (place, signature), partition, held):
                group["checkpoints"] = []

    def _among_first(self, most: int, what: tuple[str, str], partition: int, count: int) -> bool:
        kept = self._kept[what]
        if sum(held for earlier, held in kept.items() if earlier < partition) >= most:
            return False
        kept[partition] = count
        return True


def tell_faults(faults: list[str]) -> None:
    for fault in faults:
        report_fault("do its work on an executor", fault.strip().splitlines()[-1][:300], fault)
