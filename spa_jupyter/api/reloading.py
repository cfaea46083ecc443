"""`spa.reload`."""

from types import ModuleType

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.patching import modules as sources


def reload(*modules: ModuleType | str) -> list[str]:
    """Run these modules' current source here, and on each executor before its next task.

    With none named, it is those of your own that have changed on disk. Returns their names.
    """
    reloaded = sources.reload(modules)
    DEBUGGER.send_modules(reloaded)
    return list(reloaded)
