"""Decides which cells can pause, and keeps those that wait."""

import ast
import threading
from collections.abc import Callable, Coroutine
from typing import Any

from kernel_magics import cells
from kernel_magics.main_thread import MainThread
from kernel_magics.pausable_cell import PausableCell, running_cell
from spa_jupyter.model.errors import contained
from spa_jupyter.notebook.shell import Notebook
from spa_jupyter.spark.monkeypatches import Monkeypatches

# Each holds its variables, and the results of its finished tasks in Spark.
_MOST_PAUSED = 8


class Pausing:
    def __init__(self, shell: Any, notebook: Notebook, depth: Callable[[], int]) -> None:
        """`depth` says how many cells, one within another, this thread is running."""
        self._shell, self._notebook, self._depth = shell, notebook, depth
        self._main = MainThread(shell, is_busy=lambda: depth() > 0)
        self._cells: list[PausableCell] = []
        self._stock = shell.run_ast_nodes
        self._patches = Monkeypatches()

    def install(self) -> None:
        self._patches.set(self._shell, "run_ast_nodes", self._run_ast_nodes)

    def uninstall(self) -> None:
        # If another extension has wrapped it since, ours stays, and only passes calls on.
        self._patches.undo()
        for cell in list(self._cells):
            cell.wait_no_more("the extension was unloaded")

    @property
    def has_loop(self) -> bool:
        return self._main.has_loop

    @property
    def current(self) -> PausableCell | None:
        """The cell whose code is calling."""
        return running_cell()

    @property
    def unclaimed(self) -> PausableCell | None:
        """The calling cell, unless it has its run already."""
        cell = self.current
        return cell if cell and not cell.has_run else None

    @property
    def waiting(self) -> list[PausableCell]:
        return [cell for cell in list(self._cells) if cell.is_waiting]

    def cell_starting(self, source: str) -> None:
        for cell in self.waiting:
            if cell.is_replaced_by(source):
                cell.discard("it was run again")
        if not self.has_loop and threading.current_thread() is threading.main_thread():
            self._main.catch_up()

    def _run_ast_nodes(
        self, statements: list[ast.stmt], file: str, *rest: Any, **named: Any
    ) -> Coroutine[Any, Any, Any]:
        """Not a coroutine function, so that it leaves no frame beneath other cells."""
        body: Coroutine[Any, Any, Any] = self._stock(statements, file, *rest, **named)
        with contained("let the cell pause"):
            if (result := named.get("result")) and self._can_pause(statements, result):
                cell = PausableCell(
                    self._shell, self._notebook, self._main, result, file, self._tidy
                )
                self._cells.append(cell)
                return _started(cell, body)
        return body

    def _can_pause(self, statements: list[ast.stmt], result: Any) -> bool:
        # The cell around an inner one would go on without it.
        is_outermost = self._depth() == 1 and not (self.current or result.info.silent)
        on_main = threading.current_thread() is threading.main_thread()
        return bool(self._patches) and on_main and is_outermost and cells.is_pausable(statements)

    def _tidy(self, moved: PausableCell) -> None:
        """Called when a cell has ended, or has begun to wait."""
        self._cells.remove(moved)
        if moved.is_waiting:
            self._cells.append(moved)
        paused = [cell for cell in self._cells if cell.paused_at and not cell.is_resuming]
        for cell in paused[:-_MOST_PAUSED]:
            cell.discard(f"only the latest {_MOST_PAUSED} paused cells are kept")


async def _started(cell: PausableCell, body: Coroutine[Any, Any, Any]) -> bool:
    return cell.start(body)
