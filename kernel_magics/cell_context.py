"""What a waiting cell takes with it, so that other cells neither meet it nor disturb it."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from spa_jupyter.model.errors import contained
from spa_jupyter.notebook.shell import Notebook
from spa_jupyter.spark.monkeypatches import replaced
from spa_jupyter.spark.thread_properties import ThreadProperties


class Surroundings:
    """Make it as the cell starts."""

    def __init__(self, shell: Any, notebook: Notebook) -> None:
        self._shell, self._notebook = shell, notebook
        self.home = notebook.running_cell()
        self._count = shell.execution_count
        # IPython looks for a trailing semicolon in whichever cell ran last.
        self._is_quiet = shell.displayhook.quiet()
        self._usual_outlets = self._own_outlets = _outlets(shell)
        self._outer_properties = self.properties = _properties()

    def leave(self) -> None:
        """Take away what the cell has changed, such as its job group or a `redirect_stdout`."""
        self._own_outlets, self.properties = _outlets(self._shell), _properties()
        self._restore()

    @contextmanager
    def revisited(self) -> Iterator[None]:
        """The block is part of the cell, though another may be running. `enter` completes it."""
        shell, callers_outlets = self._shell, _outlets(self._shell)
        self._outer_properties = _properties()
        _set_outlets(shell, self._usual_outlets)
        count, shell.execution_count = shell.execution_count, self._count
        hook = replaced(shell.displayhook, quiet=lambda: self._is_quiet)
        result, shell.displayhook.exec_result = shell.displayhook.exec_result, None
        try:
            with self._notebook.back_in(self.home), shell.builtin_trap, hook:
                try:
                    yield
                finally:
                    self._restore()
                    # Matplotlib shows a cell's figures on this event.
                    shell.events.trigger("post_execute")
        finally:
            shell.execution_count, shell.displayhook.exec_result = count, result
            _set_outlets(shell, callers_outlets)

    def enter(self) -> None:
        """Bring back what `leave` took away."""
        _set_outlets(self._shell, self._own_outlets)
        apply_properties(self.properties)

    def _restore(self) -> None:
        _set_outlets(self._shell, self._usual_outlets)
        apply_properties(self._outer_properties)


def apply_properties(properties: ThreadProperties) -> None:
    with contained("set the job group"):
        properties.apply()


def _properties() -> ThreadProperties:
    with contained("read the job group"):
        return ThreadProperties.of_this_thread()
    return ThreadProperties()


def _outlets(shell: Any) -> tuple[Any, ...]:
    return sys.stdout, sys.stderr, sys.displayhook, sys.excepthook, shell.display_pub


def _set_outlets(shell: Any, outlets: tuple[Any, ...]) -> None:
    sys.stdout, sys.stderr, sys.displayhook, sys.excepthook, shell.display_pub = outlets
