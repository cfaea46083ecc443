"""Calls back when the kernel falls idle after a cell."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from IPython.core.getipython import get_ipython

from spa_jupyter.model.errors import contained
from spa_jupyter.spark.monkeypatches import Monkeypatches

_SECONDS_OF_QUIET = 0.2


class KernelIdle:
    """Calls back when the kernel falls idle after a cell.

    Only cells that start after this is made count, and Run All is not held up between cells.
    The call is made on the kernel's own loop, so no cell changes the namespace under it.
    """

    def __init__(self, callback: Callable[[], None]) -> None:
        self._callback, self._patches = callback, Monkeypatches()
        self._timer: asyncio.TimerHandle | None = None
        self._has_started = False
        if shell := get_ipython():
            self._patches.listen(shell, "pre_run_cell", self._starting)
            self._patches.listen(shell, "post_run_cell", self._ended)

    def close(self) -> None:
        self._patches.undo()

    def _starting(self, _info: object) -> None:
        self._has_started = True
        if self._timer:
            self._timer.cancel()

    def _ended(self, _result: object) -> None:
        if self._has_started:
            with suppress(RuntimeError):  # a terminal has no loop
                self._timer = asyncio.get_running_loop().call_later(_SECONDS_OF_QUIET, self._call)

    def _call(self) -> None:
        if self._patches:
            with contained("look for changes of code"):
                self._callback()
