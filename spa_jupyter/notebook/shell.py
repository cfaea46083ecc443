"""The IPython shell that runs are shown in: which cell a run belongs to, and when that ends."""

import _thread
import re
import sys
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from dataclasses import replace
from functools import cache, wraps
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from spa_jupyter.api.reports import RunPart
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions
from spa_jupyter.debugging.replays import offer_post_mortem
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.model.errors import contained
from spa_jupyter.model.options import GutterBreakpoint
from spa_jupyter.model.runs import Status
from spa_jupyter.model.source import where
from spa_jupyter.notebook.gutter import GutterFollower
from spa_jupyter.notebook.preloading import warm_up
from spa_jupyter.notebook.presenter import CellOutput, Presenter, TextPresenter
from spa_jupyter.notebook.static_panel import StaticPanel
from spa_jupyter.spark.errors import is_from_jvm, unlogged
from spa_jupyter.spark.interrupts import is_called_by_jvm, quiet_logs
from spa_jupyter.spark.monkeypatches import Monkeypatches, replaced
from spa_jupyter.views import static, text

if TYPE_CHECKING:
    from spa_jupyter.model.slowness import ExplanationData
    from spa_jupyter.notebook.panel.live_panel import LivePanel
_INTERRUPTED = ["\x1b[31mKeyboardInterrupt\x1b[0m: the Spark job was cancelled."]
_MOST_CALLERS = 5
# Each holds a query, and with it Spark's shuffle files.
_MOST_FLOW_BUTTONS = 20
_CANCELLED = re.compile(r"cancelled job tags? \W?spa-")


class Notebook:
    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self._is_kernel = hasattr(shell, "kernel") and hasattr(shell, "get_parent")
        self._lock = threading.RLock()
        self._options: WeakKeyDictionary[Session, DisplayOptions] = WeakKeyDictionary()
        self._current: CellOutput | None = None
        self._cells: dict[str, CellOutput] = {}
        """By the cell's id or, where the front end sends none, by its source."""
        self._homes: dict[str, CellOutput] = {}
        """By the name of a file of code, the cell in which its streaming batches are shown."""
        self._gutter, self._gutter_shown = GutterFollower(), DEBUGGER.gutter
        self._patches = Monkeypatches()

    def listen(self) -> None:
        if not self._patches:
            self._patches.listen(self._shell, "pre_run_cell", self._cell_starting)
            self._patches.listen(self._shell, "post_run_cell", self._cell_ended)
            self._patches.wrap(self._shell, "showtraceback", self._showing_once)

    def _showing_once(self, show: Callable[..., None]) -> Callable[..., None]:
        @wraps(show)
        def showtraceback(exc_tuple: Any = None, *given: Any, **named: Any) -> None:
            error = exc_tuple[1] if exc_tuple else sys.exception()
            pointer = None
            with contained("capture the failure"):
                if self._patches and isinstance(error, Exception):
                    DEBUGGER.capture_before_close(error)
                    pointer = self._pointer_to_panel(error)
            with replaced(error, _render_traceback_=pointer) if pointer else nullcontext():
                show(exc_tuple, *given, **named)

        return showtraceback

    def _pointer_to_panel(self, error: Exception) -> Callable[[], list[str]] | None:
        """One line in place of an error of Spark's that this cell's panel has in full."""
        sessions = self._cell().sessions_in_panels if self._is_kernel else []
        cause = next(filter(None, (session.explained(error) for session in sessions)), None)
        if cause is None:
            return None
        if render := getattr(error, "_render_traceback_", None):
            render()  # the notebook still saves the message, as the error's value
        frames = reversed(list(traceback.walk_tb(error.__traceback__)))
        lines = ((frame.f_code.co_filename, line) for frame, line in frames)
        places = dict.fromkeys(where(file, line) for file, line in lines if is_users_file(file))
        own = list(places)[:_MOST_CALLERS]
        at = f" at {', called from '.join(own)}" if own else ""
        return lambda: [f"\x1b[31m{cause.wire['error_type']}\x1b[0m{at}. The panel explains it."]

    def present(
        self, session: Session, options: DisplayOptions, file: str = ""
    ) -> Presenter | TextPresenter | None:
        """Have a run that is about to open show itself. `file` holds its `with` statement."""
        self.warm_up()
        in_stream = is_called_by_jvm()
        with self._lock:
            self._options[session] = options
            options = replace(options, in_background=in_stream)
            if not self._is_kernel:
                return TextPresenter(session, options)
            cell = self._homes.setdefault(file, self._cell()) if in_stream else self._cell()
        return None if cell.closed else Presenter(session, cell, options)

    def quiet_interrupts(self, session: Session) -> Callable[[], None]:
        def shorten() -> None:
            # An action tells its listeners of its end while its error is still being handled.
            error = sys.exception()
            if isinstance(error, KeyboardInterrupt) and session.status is Status.RUNNING:
                _in_one_line(error)

        def undo() -> None:
            restore_logs()
            logs.close()
            session.listeners.remove(shorten)

        session.listeners.append(shorten)
        restore_logs, logs = quiet_logs(), ExitStack()
        logs.enter_context(unlogged())  # also between actions, where Spark refuses a query
        return undo

    def show_again(self, session: Session) -> None:
        if self._is_kernel:
            Presenter(session, self._cell(), self._options.get(session, DisplayOptions())).open()
        else:
            print(text.run_text(session.snapshot()))

    def show_part(self, part: RunPart) -> bool:
        """False if the running cell has no panel to give it."""
        cell, session = self._cell(), part.session
        if not cell.has_room_for(session):
            return False
        options = self._options.get(session, DisplayOptions())
        presenter = Presenter(session, cell, options, None if part.is_whole else part.of)
        presenter.open()
        groups = () if part.is_whole else part.of(session.snapshot()).all_groups
        if groups and presenter.panel and not isinstance(presenter.panel, StaticPanel):
            presenter.panel.open_on(groups[0].id)
        return True

    def open_flow(self, run: str) -> bool:
        """Give a healthy run a panel, and count its flow there. False if the run is gone."""
        return any(cell.open_flow(run) for cell in list(self._cells.values()))

    def running_cell(self) -> CellOutput | None:
        """None in a terminal."""
        return self._cell() if self._is_kernel else None

    @contextmanager
    def back_in(self, cell: CellOutput | None) -> Iterator[None]:
        """Send output, and show new runs, in a cell that has ended."""
        if cell is None:
            yield
            return
        current, request = self._current, self._shell.get_parent()
        self._turn_to(cell, cell.request)
        try:
            yield
        finally:
            self._turn_to(current, request)

    def say(self, line: str) -> None:
        """Add a quiet line to the running cell."""
        if self._is_kernel:
            self._cell().new_slot().show(static.remark_bundle(line))
        else:
            print(line)

    def settings_changed(self) -> None:
        """Every panel shows the mode and the breakpoints of the next run."""
        for panel in self._panels():
            with contained("show the run"):
                panel.draw_now()

    def stop(self) -> bool:
        """Cancel every job of the runs shown here. False if none was running."""
        with self._lock:
            running = [session for session in self._options if session.actions.running]
        # First, so that they know why their jobs end. A cell might catch Spark's error and go on.
        if running and _main_thread_is_in_a_job():
            _thread.interrupt_main()
        for panel in self._panels():
            panel.stop()
        for session in running:
            session.actions.cancel()
        return bool(running)

    def resumable_cells(self) -> list[dict[str, object]]:
        """With their panels, for a page that was loaded before it was saved."""
        return [cell.as_shown() for cell in list(self._cells.values()) if cell.can_resume]

    def warm_up(self) -> None:
        warm_up(widgets=self._is_kernel)

    def _panels(self) -> list["LivePanel | StaticPanel"]:
        return [panel for cell in list(self._cells.values()) for panel in cell.panels]

    def _turn_to(self, cell: CellOutput | None, request: object) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._current = cell
        self._shell.set_parent(request)

    def _cell(self) -> CellOutput:
        """Another thread may be told of a widget's message where it asks for the running cell."""
        if self._current and threading.current_thread() is not threading.main_thread():
            return self._current
        return self._enter(self._shell.get_parent())

    def _enter(self, request: dict[str, Any]) -> CellOutput:
        with self._lock:
            if self._current and self._current.request.get("header") == request.get("header"):
                return self._current
            self._current = cell = CellOutput(self._shell, request, self.settings_changed)
            deleted = (request.get("metadata") or {}).get("deletedCells", ())
            gone = [self._cells.pop(id, None) for id in (cell.key, *deleted)]
            self._cells[cell.key] = cell
        for old in filter(None, gone):
            with contained("tell of the edits that are gone"):
                self._tell_of_edits(old, cell)
            old.close()
        return cell

    def _tell_of_edits(self, old: CellOutput, new: CellOutput) -> None:
        """The old panel was the only place that showed them."""
        for panel in old.panels:
            cells_run = [*self._shell.history_manager.input_hist_raw, new.source]
            for sentence, source in panel.unkept_edits(cells_run, old.count):
                new.new_slot().show(static.lost_edit_bundle(sentence, source))

    def _file_of(self, source: str) -> str:
        return str(self._shell.compile.get_code_name(source, source, 0))

    def _tell_of_breakpoints(self, lost: Iterable[GutterBreakpoint]) -> None:
        for point in list(lost):
            self.say(
                f"Spa: the breakpoint at {point.label} line {point.line} was removed, as the "
                "code that it stopped in is gone."
            )

    def _cell_starting(self, info: Any) -> None:
        if self._is_kernel:
            with contained("close the cell's old panel"):
                cell = self._enter(self._shell.get_parent())
                with self._lock:
                    self._homes = {f: home for f, home in self._homes.items() if not home.closed}
                    if "debug" in info.raw_cell:
                        self._homes[self._file_of(info.raw_cell)] = cell
            if DEBUGGER.gutter:
                with contained("move the breakpoints"):
                    self._move_breakpoints(info.raw_cell)

    def _move_breakpoints(self, source: str) -> None:
        cell = self._cell()
        if source == cell.source:  # and not a cell within it, as under %%capture
            with suppress(SyntaxError):
                python = self._shell.transform_cell(source)
                lost = self._gutter.follow(cell.key, self._file_of(source), python)
                self._tell_of_breakpoints(lost)

    def _note_end(self, result: Any) -> None:
        cell = self._cell()
        if result.info.raw_cell == cell.source:
            cell.numbered(result.execution_count)
            with_queries = [each for each in list(self._cells.values()) if each.with_query]
            for old in with_queries[:-_MOST_FLOW_BUTTONS]:
                old.forget_query()
            self._gutter.note(cell.key, file := self._file_of(cell.source))
            self._tell_of_breakpoints(self._gutter.settle(file))
            if (gutter := DEBUGGER.gutter) != self._gutter_shown:
                self._gutter_shown = gutter
                self.settings_changed()

    def _cell_ended(self, result: Any) -> None:
        if self._is_kernel and result and result.info:
            with contained("move the breakpoints"):
                self._note_end(result)
        # nbconvert hears nothing after the last cell.
        for panel in self._panels():
            with contained("save the replay"):
                panel.catch_up()
        if error := result and result.error_in_exec:
            with contained("prepare the executor's frames for %debug"):
                with self._lock:
                    sessions = list(self._options)
                for session in sessions:
                    offer_post_mortem(session, error)


_notebooks = cache(Notebook)


def notebook_of(shell: Any) -> Notebook:
    notebook = _notebooks(shell)
    notebook.listen()
    return notebook


def running_notebook() -> Notebook | None:
    """None outside IPython."""
    ipython = sys.modules.get("IPython")
    shell = ipython.get_ipython() if ipython else None
    return notebook_of(shell) if shell else None


def announce_slow_run(data: "ExplanationData", named: bool) -> None:
    from spa_jupyter.views.reports.slowness import alarm

    if notebook := running_notebook():
        notebook.say(alarm(data, named=named))
    else:
        print(alarm(data, named=named), file=sys.stderr)


def _main_thread_is_in_a_job() -> bool:
    frame = sys._current_frames()[threading.main_thread().ident or 0]
    modules = (each.f_globals.get("__name__", "") for each, _ in traceback.walk_stack(frame))
    return any(module.startswith("spa_jupyter.debugging.") for module in modules)


def as_interrupt(error: BaseException) -> BaseException:
    """An interrupt in place of Spark's error, if that only says that Stop cancelled the job."""
    if not (is_from_jvm(error) and _CANCELLED.search(str(error))):
        return error
    return _in_one_line(KeyboardInterrupt())


def _in_one_line(interrupt: KeyboardInterrupt) -> KeyboardInterrupt:
    """In place of pages of frames that are not the user's."""
    vars(interrupt)["_render_traceback_"] = lambda: _INTERRUPTED
    return interrupt
