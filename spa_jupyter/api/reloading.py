"""`spa.reload`."""

from types import ModuleType

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.patching import modules as sources
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.session import active_context


def reload(*modules: ModuleType | str) -> list[str]:
    """Run these modules' current source here, and on each executor before its next task.

    With none named, it is those of your own that have changed on disk. Returns their names.
    """
    require(features.DEBUGGING, active_context())  # or executors would keep the old code
    reloaded = sources.reload(modules)
    DEBUGGER.send_modules(reloaded)
    return list(reloaded)
