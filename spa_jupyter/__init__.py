"""A debugger for PySpark in Jupyter: a failing cell opens on the failing record."""

from typing import Any as _Any

from spa_jupyter.api.blocks import debug, last_run
from spa_jupyter.api.breakpoint import Breakpoint
from spa_jupyter.api.checkpoint import Checkpoint, FailureGroup
from spa_jupyter.api.datasets import ignore_exceptions, watch
from spa_jupyter.api.frame import Frame
from spa_jupyter.api.reloading import reload
from spa_jupyter.api.run import Run
from spa_jupyter.api.stepper import Stepper
from spa_jupyter.model.errors import IgnoreLimitExceeded, SpaError, SpaWarning
from spa_jupyter.model.failures import Finding, InputRecord
from spa_jupyter.model.values import NO_RECORD, Placeholder

__all__ = [
    "NO_RECORD",
    "Breakpoint",
    "Checkpoint",
    "FailureGroup",
    "Finding",
    "Frame",
    "IgnoreLimitExceeded",
    "InputRecord",
    "Placeholder",
    "Run",
    "SpaError",
    "SpaWarning",
    "Stepper",
    "debug",
    "ignore_exceptions",
    "last_run",
    "reload",
    "watch",
]


def load_ipython_extension(shell: _Any) -> None:
    import kernel_magics

    kernel_magics.load_ipython_extension(shell)


def unload_ipython_extension(shell: _Any) -> None:
    import kernel_magics

    kernel_magics.unload_ipython_extension(shell)
