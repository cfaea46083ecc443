"""Which cell a file of code is. IPython 8 keeps their numbers, and for IPython 7 they are found."""

import linecache
import sys
from collections.abc import Mapping
from typing import Any

_noted: dict[str, int] = {}


def cell_numbers() -> Mapping[str, int]:
    """By file, the count of the latest run of each cell. It is empty outside IPython."""
    ipython = sys.modules.get("IPython")
    if not (shell := ipython.get_ipython() if ipython else None):
        return {}
    kept: Mapping[str, int] | None = getattr(shell.compile, "_filename_map", None)
    return _from_history(shell) if kept is None else kept


def cache_in_running_cell(shell: Any, source: str) -> str:
    """Gives the name of a new file, which has the number of the cell that is running."""
    number = max(cell_numbers().values(), default=0)
    file: str = shell.compile.cache(source, number)
    _noted[file] = number
    return file


def _from_history(shell: Any) -> dict[str, int]:
    history = shell.history_manager.input_hist_parsed
    counts = {source: count for count, source in enumerate(history)}
    files = list(getattr(linecache, "_ipython_cache", {}).items())
    sources = ((file, "".join(entry[2]).rstrip("\n")) for file, entry in files)
    return _noted | {file: counts[source] for file, source in sources if source in counts}
