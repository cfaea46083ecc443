"""Shows a run or a report in the running cell, for as long as that cell is not run again."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from spa_jupyter.api.reports import RunPart
from spa_jupyter.notebook.presenter import CellOutput
from spa_jupyter.notebook.shell import running_notebook
from spa_jupyter.notebook.static_panel import has_widgets

if TYPE_CHECKING:
    from spa_jupyter.notebook.panel.live_report import LiveReport

_shown: dict["LiveReport", CellOutput] = {}


def show_report(browser: Callable[[], object]) -> bool:
    """False where nobody could click on it."""
    notebook = running_notebook()
    cell = notebook and notebook.running_cell()
    if not (notebook and cell and cell.is_watched and has_widgets()):
        return False
    if isinstance(shown := browser(), RunPart):
        return notebook.show_part(shown)
    from spa_jupyter.notebook.panel.live_report import LiveReport

    for old in [report for report, home in _shown.items() if home.closed]:
        del _shown[old]
        old.close()
    _shown[LiveReport(shown, cell.new_slot(), cell.new_slot())] = cell
    return True
