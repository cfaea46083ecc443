"""Lets a notebook show a run or a report live, with its rows paged from the kernel."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import contained
from spa_jupyter.model.runs import RunData, Status

report_hosts: list[Callable[[Callable[[], object]], bool]] = []
"""Each is given a function that makes what is to be browsed, and says whether it showed that."""


@dataclass(frozen=True)
class RunPart:
    """A run, or else one of its groups, or its ignored records."""

    session: Session
    group: str | None = None
    is_ignored: bool = False

    @property
    def is_whole(self) -> bool:
        return self.group is None and not self.is_ignored

    def of(self, run: RunData) -> RunData:
        bare = RunData(run.id, run.status, run.name, run.action, run.actions, run.seconds)
        bare = replace(bare, opened=run.opened, traces=run.traces, recordings=run.recordings)
        if self.is_ignored:
            return replace(bare, ignored=run.ignored)
        if own := tuple(each for each in run.groups if each.id == self.group):
            return replace(bare, groups=own, scanned=run.scanned, status=Status.FAILED)
        own = tuple(each for each in run.ignored.groups if each.id == self.group)
        return replace(bare, ignored=replace(run.ignored, groups=own))


def display_live(browser: Callable[[], object]) -> None:
    """For `_ipython_display_`, whose `NotImplementedError` sends IPython on to the static form."""
    with contained("show the report"):
        if any(host(browser) for host in report_hosts):
            return
    raise NotImplementedError
