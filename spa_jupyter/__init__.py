"""A debugger for PySpark in Jupyter: a failing cell opens on the failing record."""

from contextlib import suppress as _suppress
from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Any as _Any

from spa_jupyter.api.debugging import Breakpoint, debug, ignore_exceptions, last_run, reload, watch
from spa_jupyter.api.reports import report_hosts as _report_hosts
from spa_jupyter.api.run import Checkpoint, FailureGroup, Run
from spa_jupyter.api.stepper import Frame, Stepper
from spa_jupyter.debugging.open_run import display_finders as _display_finders
from spa_jupyter.debugging.open_run import slow_run_listeners as _slow_run_listeners
from spa_jupyter.model.errors import IgnoreLimitExceeded, NotLive, SpaError, SpaWarning
from spa_jupyter.model.failures import Finding, InputRecord
from spa_jupyter.model.privacy import SETTINGS as _SETTINGS
from spa_jupyter.model.values import NO_RECORD, Placeholder
from spa_jupyter.notebook.reports import show_report as _show_report
from spa_jupyter.notebook.shell import announce_slow_run as _announce_slow_run
from spa_jupyter.notebook.shell import running_notebook as _running_notebook

if _TYPE_CHECKING:
    from spa_jupyter.api.checks import Alignment, align, check, sample
    from spa_jupyter.api.flow import Flow, flow, why_not, why_null
    from spa_jupyter.api.lineage import Trace, trace
    from spa_jupyter.api.sharing import configure, function_in, load
    from spa_jupyter.api.slowness import Explanation, explain

# Now, before the folder changes. A bad one is raised at each use, where it can be shown briefly.
with _suppress(SpaError):
    _SETTINGS.require_policy()

# Not appended: %reload_ext runs this file again.
_display_finders[:] = [_running_notebook]
_report_hosts[:] = [_show_report]
_slow_run_listeners[:] = [_announce_slow_run]

# `spa.flow` is the function. Python binds a sub-package to that name only when it first imports it.
_import_module("spa_jupyter.flow")
globals().pop("flow", None)

# Imported on first use, so that loading the magics stays quick.
_LAZY = {
    **dict.fromkeys(("Alignment", "align", "check", "sample"), "checks"),
    **dict.fromkeys(("Flow", "flow", "why_not", "why_null"), "flow"),
    **dict.fromkeys(("Trace", "trace"), "lineage"),
    **dict.fromkeys(("configure", "function_in", "load"), "sharing"),
    **dict.fromkeys(("Explanation", "explain"), "slowness"),
}

__all__ = [
    "NO_RECORD",
    "Alignment",
    "Breakpoint",
    "Checkpoint",
    "Explanation",
    "FailureGroup",
    "Finding",
    "Flow",
    "Frame",
    "IgnoreLimitExceeded",
    "InputRecord",
    "NotLive",
    "Placeholder",
    "Run",
    "SpaError",
    "SpaWarning",
    "Stepper",
    "Trace",
    "align",
    "check",
    "configure",
    "debug",
    "explain",
    "flow",
    "function_in",
    "ignore_exceptions",
    "last_run",
    "load",
    "reload",
    "sample",
    "trace",
    "watch",
    "why_not",
    "why_null",
]


def __getattr__(name: str) -> _Any:
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    _SETTINGS.require_policy()
    return getattr(_import_module(f"spa_jupyter.api.{_LAZY[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_LAZY})


def load_ipython_extension(shell: _Any) -> None:
    import kernel_magics

    kernel_magics.load_ipython_extension(shell)


def unload_ipython_extension(shell: _Any) -> None:
    import kernel_magics

    kernel_magics.unload_ipython_extension(shell)
