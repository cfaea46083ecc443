"""The user's code as one job ran it."""

import threading
from collections.abc import Iterable
from functools import partial
from typing import Any

from spa_jupyter.model.masking import Masker
from spa_jupyter.patching.patcher import Patcher
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.unpickling import load_command


class JobCode:
    def __init__(self, job: Job, masker: Masker, is_deadly: bool) -> None:
        self.is_deadly = is_deadly
        """Whether one of the job's records has killed or hung a worker."""
        self._new_patcher = partial(Patcher, partial(_commands, job), masker)
        self._patcher: Patcher | None = None
        self._lock = threading.Lock()

    @property
    def patcher(self) -> Patcher:
        """It tells what has changed since the job failed, or else since it was first asked for."""
        with self._lock:
            self._patcher = self._patcher or self._new_patcher()
            return self._patcher

    def take_baseline(self, spaces: Iterable[dict[str, Any]], earlier: "JobCode | None") -> None:
        patcher = self._new_patcher(spaces, earlier.patcher if earlier else None)
        with self._lock:
            self._patcher = patcher

    def proved_deadly(self) -> None:
        self.is_deadly = True


def _commands(job: Job) -> dict[str, object]:
    functions = job.graph.functions_in({*job.roots, *job.graph.upstream(job.roots)})
    return {function: load_command(job, function) for function in sorted(functions)}
