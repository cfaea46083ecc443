"""`spa.explain`: why a run took longer, or less long, than those before it."""

import os
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from spa_jupyter.model.errors import BadOption, SpaWarning
from spa_jupyter.model.slowness import Cause, ExplanationData
from spa_jupyter.slowness.explaining import explained_logs
from spa_jupyter.slowness.history import History
from spa_jupyter.slowness.recorder import explained_latest
from spa_jupyter.views.reports import slowness

LogPath = str | os.PathLike[str]


class Explanation:
    """A run's delay, split into causes that add up to it."""

    def __init__(self, data: ExplanationData) -> None:
        self._data = data

    @property
    def delay(self) -> float:
        """Seconds over the baseline; below zero for a faster run. With no earlier run, all."""
        return self._data.delay

    @property
    def anomalous(self) -> bool | None:
        """Whether the run is slow for its history. None with too little history."""
        return self._data.anomalous

    @property
    def causes(self) -> list[Cause]:
        """Largest first, whether they cost time or saved it."""
        return list(self._data.causes)

    def __repr__(self) -> str:
        return slowness.text(self._data)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return {"text/html": slowness.html(self._data), "text/plain": repr(self)}


def explain(runs: LogPath | Iterable[LogPath]) -> Explanation:
    """Explain the latest run of a name, or the last of some event logs, against those before it."""
    if isinstance(runs, str) and (not os.path.exists(runs) or History().entries(runs)):
        return Explanation(explained_latest(runs))
    paths: list[Any] = [runs]
    if isinstance(runs, Iterable) and not isinstance(runs, str | bytes):
        paths = list(runs)
    for path in paths:
        if not isinstance(path, str | os.PathLike):
            raise BadOption(f"explain takes a run's name or event logs' paths, not {path!r}.")
    data = explained_logs([Path(path).expanduser() for path in paths])
    for note in data.notes:
        warnings.warn(note, SpaWarning, stacklevel=2)
    return Explanation(data)
