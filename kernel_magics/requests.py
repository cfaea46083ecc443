"""What the JupyterLab extension asks of a kernel. `labextension/src/lab/kernel.ts` calls these."""

from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import JSON

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.model.options import FailureMode, checked_mode, checked_threshold
from spa_jupyter.notebook.shell import notebook_of


def mode() -> str:
    """Such as "ignore 5.0": that of a cell that names none."""
    shell: Any = get_ipython()
    magics = shell.magics_manager.registry.get("SpaMagics")
    usual = magics.arming.usual_mode if magics else DEBUGGER.chosen_mode or FailureMode()
    return f"{usual.mode} {usual.threshold}"


def set_mode(name: str, threshold: float) -> str:
    DEBUGGER.choose_mode(FailureMode(checked_mode(name), checked_threshold(threshold)))
    notebook_of(get_ipython()).settings_changed()
    return mode()


def resumable_cells() -> JSON:
    return JSON(notebook_of(get_ipython()).resumable_cells())


def open_flow(run: str) -> bool:
    return notebook_of(get_ipython()).open_flow(run)


def stop() -> bool:
    """Whether there was a job to cancel. This comes on a subshell's thread while a cell runs."""
    return notebook_of(get_ipython()).stop()
