"""What a waiting cell needs in order to go on: the main thread, and its own surroundings."""

import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from spa_jupyter.model.errors import contained
from spa_jupyter.notebook.shell import Notebook
from spa_jupyter.spark.monkeypatches import replaced
from spa_jupyter.spark.session import ThreadProperties


class Surroundings:
    """Other cells neither meet these nor disturb them. Make it as the cell starts."""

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


class MainThread:
    """Gets work onto the only thread on which a waiting cell can go on."""

    def __init__(self, shell: Any, is_busy: Callable[[], bool]) -> None:
        self._kernel: Any = getattr(shell, "kernel", None)
        self._is_busy = is_busy
        self._due: deque[Callable[[], None]] = deque()

    @property
    def has_loop(self) -> bool:
        return getattr(self._kernel, "io_loop", None) is not None

    def call(self, work: Callable[[], None]) -> None:
        """At once on the main thread; else when the kernel is next free, or at `catch_up`."""
        if threading.current_thread() is threading.main_thread():
            work()
            return
        self._due.append(work)
        if self.has_loop:
            self._kernel.io_loop.add_callback(self._on_loop)

    def catch_up(self) -> None:
        while self._due:
            with contained("go on with the cell"):
                self._due.popleft()()

    def _on_loop(self) -> None:
        with ExitStack() as afterwards:
            if not self._is_busy():  # a cell that awaits something shows the kernel as busy already
                self._publish("busy")
                afterwards.callback(self._publish, "idle")
            # Between requests a kernel ignores interrupts. One that reached the loop would end it.
            afterwards.enter_context(suppress(KeyboardInterrupt))
            before = signal.signal(signal.SIGINT, signal.default_int_handler)
            afterwards.callback(signal.signal, signal.SIGINT, before)
            self.catch_up()

    def _publish(self, state: str) -> None:
        self._kernel.session.send(self._kernel.iopub_socket, "status", {"execution_state": state})
