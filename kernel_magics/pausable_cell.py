"""A %%spadebug cell that can wait for an action's value while the kernel runs other cells.

IPython's own loop over the cell's statements runs in a greenlet on the main thread. To wait, for a
resume or for an action in the background, the greenlet switches out from inside that action, and
IPython is told that the cell has ended. When the value comes, whoever is on the main thread
switches back in, with the cell's surroundings restored, until the cell ends or waits again.
"""

import ast
import sys
import threading
import time
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import copy_context
from dataclasses import dataclass
from functools import partial
from typing import Any

from greenlet import getcurrent, greenlet

from kernel_magics import call_stack, cells
from kernel_magics.cell_context import MainThread, Surroundings, apply_properties
from spa_jupyter.debugging.actions.lifecycle import Pause
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import OpenRun
from spa_jupyter.debugging.replays import offer_post_mortem
from spa_jupyter.debugging.resume import resuming
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.exception_chains import linked_errors
from spa_jupyter.model.errors import IgnoreLimitExceeded, contained
from spa_jupyter.model.options import Mode
from spa_jupyter.model.runs import Status
from spa_jupyter.model.source import label_of
from spa_jupyter.notebook.shell import Notebook, as_interrupt
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.monkeypatches import Monkeypatches, replaced

_RESUMED = "Spa: resumed. The error above no longer stands, and the cell goes on from that action."
# Code that catches `Unwound` meets it again at each action, for this many times or this long.
_MOST_ESCAPES = 20
_SECONDS_TO_UNWIND = 1.0
# Collecting one would raise in it, and so let it run on.
_abandoned: list[greenlet] = []
# Each holds its variables, and the results of its finished tasks in Spark.
_MOST_PAUSED = 8


class Unwound(BaseException):
    """Raised in a cell that is given up, so that its `finally` and `with` blocks run."""


@dataclass(frozen=True)
class _Reply:
    value: Any = None
    error: BaseException | None = None


@dataclass(eq=False)
class _Wait:
    """Either `act` is to run in the background, or `call` has failed with `error`."""

    act: Callable[[], Any] | None = None
    call: Call | None = None
    error: BaseException | None = None
    displaced: bool = False
    """Another thread's action has failed since, and so a resume would give that one's value."""

    def displace(self) -> None:
        self.displaced = True


class _Strand(greenlet):  # type: ignore[misc]
    cell: "PausableCell"


def running_cell() -> "PausableCell | None":
    """The cell whose code is calling."""
    current = getcurrent()
    return current.cell if isinstance(current, _Strand) else None


class PausableCell:
    def __init__(self, owner: "Pausing", result: Any, file: str) -> None:
        self._owner, self._result, self.label = owner, result, label_of(file)
        self._shell, self._notebook, self._main = owner.shell, owner.notebook, owner.main
        self._surroundings = Surroundings(owner.shell, owner.notebook)
        self._first_context, self._context = copy_context(), copy_context()
        self._strand = _Strand(_run_to_end)
        self._strand.cell, self._strand.gr_context = self, self._context
        self._run: OpenRun | None = None
        self._wait: _Wait | None = None
        self._in_background = False
        self._unwound_at: float | None = None
        self._escapes = 0
        self._why_discarded = ""
        self._may_wait = True

    @property
    def has_run(self) -> bool:
        return self._run is not None

    @property
    def is_waiting(self) -> bool:
        return self._wait is not None

    @property
    def paused_at(self) -> Call | None:
        return self._wait.call if self._wait else None

    @property
    def is_resuming(self) -> bool:
        return self._session.status is Status.RUNNING

    def is_replaced_by(self, source: str) -> bool:
        """By the cell that is starting. A notebook has closed the outputs of those it replaces."""
        home = self._surroundings.home
        return home.closed if home else bool(source == self._result.info.raw_cell)

    async def start(self, body: Coroutine[Any, Any, Any]) -> bool:
        """Returns whether the cell has failed, as `run_ast_nodes` does."""
        return self._proceed(body)

    def adopt(self, run: OpenRun, *, background: bool) -> None:
        self._run, self._in_background = run, background
        self._session.observers.evaluate_with(self._evaluate)

    def wait_no_more(self, why: str) -> None:
        self._may_wait = False
        if self.is_waiting:
            self.discard(why)

    def discard(self, why: str) -> None:
        wait, self._why_discarded = self._wait, f", as {why}"
        resuming.discard(self._session)
        # A value may be on its way from another thread, and then the run knows of no pause.
        if wait:
            self._unwind(wait)

    @property
    def _session(self) -> Session:
        assert self._run is not None
        return self._run.session

    # Inside the greenlet.

    def _evaluate(self, act: Callable[[], Any]) -> Any:
        if getcurrent() is not self._strand:
            return act()
        if self._unwound_at is not None:
            self._refuse_unless_cleaning_up(self._unwound_at)
            return act()
        try:
            if self._in_background and self._may_wait and call_stack.can_wait(call_stack.callers()):
                return self._wait_for(_Wait(act=act))
            return act()
        except Exception as error:
            wait = None
            with contained("pause the cell"):
                wait = self._pause_for(error)
            if wait is None:
                raise
        return self._wait_for(wait)

    def _pause_for(self, error: Exception) -> _Wait | None:
        failed, frames = self._session.actions.failed, call_stack.callers()
        if not (self._may_wait and failed and failed.error is error):
            return None
        debugs_limits = self._session.options.mode is Mode.IGNORE_AND_DEBUG
        if isinstance(error, IgnoreLimitExceeded) and not debugs_limits:
            return None
        if not call_stack.can_wait(frames) or call_stack.is_expected(error, frames):
            return None
        call_stack.as_if_raised(error, frames)
        return _Wait(call=failed.call, error=error)

    def _wait_for(self, wait: _Wait) -> Any:
        reply: _Reply = self._strand.parent.switch(wait)
        if reply.error:
            raise reply.error
        return reply.value

    def _refuse_unless_cleaning_up(self, since: float) -> None:
        handled = sys.exception()
        if handled and any(isinstance(link, Unwound) for link in linked_errors(handled)):
            return
        self._escapes += 1
        if self._escapes > _MOST_ESCAPES or time.monotonic() - since > _SECONDS_TO_UNWIND:
            _abandoned.append(self._strand)
            self._strand.parent.switch(None)
        raise Unwound

    # Outside it, on the main thread.

    def _proceed(self, given: object) -> bool:
        """Run the cell until it ends or waits. Returns whether it shows as failed."""
        self._strand.parent = getcurrent()
        try:
            try:
                halt = self._strand.switch(given)
            except BaseException as error:  # an interrupt between two statements
                self._end(error)
                raise
            if isinstance(halt, _Wait):
                self._begin_waiting(halt)
                return halt.error is not None
            self._end(self._result.error_before_exec or self._result.error_in_exec)
            return bool(halt)
        finally:
            self._owner.halted(self)

    def _begin_waiting(self, wait: _Wait) -> None:
        assert self._run is not None
        self._surroundings.leave()
        self._wait = wait
        self._offer(wait)
        if wait.act:
            self._run.step_aside()
            threading.Thread(target=self._act, args=[wait], name="spa-action", daemon=True).start()
        elif error := wait.error:
            self._result.error_in_exec = error
            self._session.listeners.append(self._note_displacement)
            try:
                shown = type(error), error, error.__traceback__
                self._shell.showtraceback(shown, running_compiled_code=True)
            finally:
                self._close_run(error)

    def _offer(self, wait: _Wait) -> None:
        self._session.actions.pause_cell(
            Pause(partial(self._resumed, wait), partial(self._unwind, wait))
        )

    def _note_displacement(self) -> None:
        wait, failed = self._wait, self._session.actions.failed
        if wait and failed and failed.call is not wait.call:
            wait.displace()

    def _end(self, error: BaseException | None) -> None:
        # Decimal's precision and NumPy's print options, for two, must outlast the cell.
        for variable, value in self._context.items() if self._strand.dead else ():
            if variable not in self._first_context or self._first_context[variable] is not value:
                variable.set(value)
        if self._run:
            self._session.observers.evaluate_with(None)
            self._close_run(error or (None if self._unwound_at is None else Unwound()))

    def _close_run(self, error: BaseException | None) -> None:
        assert self._run is not None
        with contained("disarm the cell"):
            self._run.close(error, may_scan=not self._unwound_at)
        if error:
            with contained("prepare the executor's frames for %debug"):
                offer_post_mortem(self._session, error)

    def _go_on(self, wait: _Wait, reply: _Reply) -> None:
        if self._wait is not wait:
            return
        assert self._run is not None
        session, last = self._session, DEBUGGER.last
        self._wait = self._result.error_in_exec = None
        session.actions.take_pause()
        if wait.error:
            session.listeners.remove(self._note_displacement)
        unwinds = isinstance(reply.error, Unwound)
        with self._surroundings.revisited(), self._unwinding() if unwinds else nullcontext():
            if wait.error and not reply.error:
                self._notebook.say(_RESUMED)
            self._run.arm()
            if unwinds:
                DEBUGGER.make_last(last)
            self._surroundings.enter()
            self._proceed(reply)

    @contextmanager
    def _unwinding(self) -> Iterator[None]:
        """Show no `Unwound`, and start no further statement if the cell catches it."""
        self._unwound_at, show = time.monotonic(), self._shell.showtraceback

        def show_others(*given: Any, **named: Any) -> None:
            if not isinstance(sys.exception(), Unwound):
                show(*given, **named)

        async def fail(*_given: Any, **_named: Any) -> bool:
            return True

        self._notebook.say(
            f"Spa: discarded{self._why_discarded}. The rest of the cell did not run."
        )
        with replaced(self._shell, showtraceback=show_others, run_code=fail):
            yield
        self._session.actions.discard_failed()

    # On any thread.

    def _act(self, wait: _Wait) -> None:
        assert wait.act is not None
        apply_properties(self._surroundings.properties)
        try:
            reply = _Reply(wait.act())
        except BaseException as error:
            reply = _Reply(error=as_interrupt(error))
        if self._unwound_at is not None:
            self._session.actions.discard_failed()
        self._main.call(partial(self._go_on, wait, reply))

    def _resumed(self, wait: _Wait, value: Any) -> None:
        if wait.act:  # the value is that of an earlier action, whose error the cell caught
            if self._wait is wait:
                self._offer(wait)
            return
        reply = _Reply(error=wait.error) if wait.displaced else _Reply(value)
        self._main.call(partial(self._go_on, wait, reply))

    def _unwind(self, wait: _Wait) -> None:
        self._main.call(partial(self._go_on, wait, _Reply(error=Unwound())))


def _run_to_end(body: Coroutine[Any, Any, Any]) -> bool:
    try:
        body.send(None)
    except StopIteration as end:
        return bool(end.value)
    body.close()
    raise RuntimeError("A %%spadebug cell with no await of its own was asked to await.")


class Pausing:
    """Decides which cells can pause, and keeps those that wait."""

    def __init__(self, shell: Any, notebook: Notebook, depth: Callable[[], int]) -> None:
        """`depth` says how many cells, one within another, this thread is running."""
        self.shell, self.notebook, self._depth = shell, notebook, depth
        self.main = MainThread(shell, is_busy=lambda: depth() > 0)
        self._cells: list[PausableCell] = []
        self._stock = shell.run_ast_nodes
        self._patches = Monkeypatches()

    def install(self) -> None:
        self._patches.set(self.shell, "run_ast_nodes", self._run_ast_nodes)

    def uninstall(self) -> None:
        # If another extension has wrapped it since, ours stays, and only passes calls on.
        self._patches.undo()
        for cell in list(self._cells):
            cell.wait_no_more("the extension was unloaded")

    @property
    def waiting(self) -> list[PausableCell]:
        return [cell for cell in list(self._cells) if cell.is_waiting]

    def cell_starting(self, source: str) -> None:
        for cell in self.waiting:
            if cell.is_replaced_by(source):
                cell.discard("it was run again")
        if not self.main.has_loop and threading.current_thread() is threading.main_thread():
            self.main.catch_up()

    def halted(self, moved: PausableCell) -> None:
        """Called when a cell has ended, or has begun to wait."""
        self._cells.remove(moved)
        if moved.is_waiting:
            self._cells.append(moved)
        paused = [cell for cell in self._cells if cell.paused_at and not cell.is_resuming]
        for cell in paused[:-_MOST_PAUSED]:
            cell.discard(f"only the latest {_MOST_PAUSED} paused cells are kept")

    def _run_ast_nodes(
        self, statements: list[ast.stmt], file: str, *rest: Any, **named: Any
    ) -> Coroutine[Any, Any, Any]:
        """Not a coroutine function, so that it leaves no frame beneath other cells."""
        body: Coroutine[Any, Any, Any] = self._stock(statements, file, *rest, **named)
        with contained("let the cell pause"):
            if (result := named.get("result")) and self._can_pause(statements, result):
                cell = PausableCell(self, result, file)
                self._cells.append(cell)
                return cell.start(body)
        return body

    def _can_pause(self, statements: list[ast.stmt], result: Any) -> bool:
        # The cell around an inner one would go on without it.
        is_outermost = self._depth() == 1 and not (running_cell() or result.info.silent)
        on_main = threading.current_thread() is threading.main_thread()
        return bool(self._patches) and on_main and is_outermost and cells.is_pausable(statements)
