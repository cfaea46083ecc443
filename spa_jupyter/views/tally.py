"""The one line that stands for the runs of a cell that have no panel."""

from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import RunData
from spa_jupyter.views import text
from spa_jupyter.views.phrases import duration


class Tally:
    def __init__(self) -> None:
        self._runs = self._actions = self._failed = self._ignored = self._hits = self._findings = 0
        self._seconds = 0.0
        self._latest = ""

    @gated()
    def add(self, run: RunData) -> None:
        self._runs += 1
        self._actions += run.actions
        self._failed += bool(run.groups) or any(loss.over for loss in run.ignored.losses)
        self._ignored += run.ignored.count
        self._hits += sum(group.count for group in run.hits)
        self._findings += len(run.findings)
        self._seconds += run.seconds
        self._latest = text.headline(run)

    def __bool__(self) -> bool:
        return self._runs > 0

    def __str__(self) -> str:
        news = [
            self._failed and f"{self._failed:,} with failures",
            self._ignored and f"{counted(self._ignored, 'record')} ignored",
            self._hits and counted(self._hits, "hit"),
            self._findings and counted(self._findings, "finding"),
        ]
        if said := ", ".join(part for part in news if part):
            return f"Spa: {counted(self._runs, 'more run')} without a panel: {said}"
        if self._runs == 1:
            return self._latest
        figures = f"{counted(self._runs, 'run')}, {counted(self._actions, 'action')}"
        return f"Spa: {figures}, no failures, {duration(self._seconds)}"
