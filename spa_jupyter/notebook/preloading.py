"""Does in the background the slow things that a first failure would otherwise wait for."""

import importlib
import threading
from contextlib import suppress
from functools import cache
from typing import Any
from weakref import WeakSet

from spa_jupyter.spark.classic.bridge import bridge_of, quiet_console
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of
from spa_jupyter.spark.session import active_context
from spa_jupyter.views import static

_warmed: WeakSet[Any] = WeakSet()


def warm_up(*, widgets: bool) -> None:
    if widgets:
        _start_loading_views()
    context = active_context()
    if context is not None and context not in _warmed:
        _warmed.add(context)
        threading.Thread(target=_load_bridge, args=[context], name="spa-warm", daemon=True).start()


def finish_warming_up() -> None:
    """It adds listeners to the JVM, which must not come after an unload."""
    for thread in threading.enumerate():
        if thread.name == "spa-warm":
            thread.join()


@cache
def _start_loading_views() -> None:
    threading.Thread(target=_load_views, name="spa-warm", daemon=True).start()


# Whatever fails in these two fails again when it is needed, and is reported then.
def _load_views() -> None:
    with suppress(Exception):
        importlib.import_module("spa_jupyter.views.progress_widget")
        importlib.import_module("spa_jupyter.notebook.panel.live_panel")
        static.load_templates()


def _load_bridge(context: Any) -> None:
    with suppress(Exception), quiet_console(context):
        pass
    with suppress(Exception):
        lack_of(features.RESUMING, context)  # and all that it builds on
        bridge_of(context)
