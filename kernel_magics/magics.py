"""The magics, what they print, and the shell's events that arm and disarm a cell."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from IPython.core.error import UsageError
from IPython.core.magic import Magics, cell_magic, line_magic, magics_class, no_var_expand

from kernel_magics import call_stack, cells
from kernel_magics.options import MagicOptions, describe, parse
from kernel_magics.pausable_cell import PausableCell, Pausing, running_cell
from spa_jupyter.api.debugging import Breakpoint, reload
from spa_jupyter.api.run import run_of
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions, OpenRun
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, NoSpark, SpaError, contained
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.options import FailureMode
from spa_jupyter.model.runs import Status
from spa_jupyter.model.source import where
from spa_jupyter.notebook.preloading import finish_warming_up
from spa_jupyter.notebook.shell import notebook_of
from spa_jupyter.spark.compat.probes import require_session
from spa_jupyter.spark.monkeypatches import Monkeypatches
from spa_jupyter.spark.session import require_java
from spa_jupyter.stepping.breakpoints import Request, resolve
from spa_jupyter.views import text

_NO_BACKGROUND = (
    "--background needs a cell that can pause: one that starts with %%spadebug, has no top-level "
    "await, and runs in a notebook's main shell."
)


class Arming:
    """Opens the runs of cells, with options from the cell, a panel or `%spa on`."""

    def __init__(self, shell: Any) -> None:
        self._shell = shell
        self.standing: MagicOptions | None = None
        """The options of `%spa on`, while it is on."""

    @property
    def usual_mode(self) -> FailureMode:
        """For a cell that names none. A panel's choice is newer than `%spa on`, which clears it."""
        return DEBUGGER.chosen_mode or (self.standing or MagicOptions()).failure_mode(FailureMode())

    def stand_on(self, options: MagicOptions | None) -> None:
        self.standing = options
        DEBUGGER.choose_mode(None)

    def open_asked(self, own: MagicOptions, file: str) -> OpenRun:
        """For a %%spadebug cell."""
        standing = self.standing or MagicOptions()
        options = own.run_options(self._shell.user_ns, standing, self.usual_mode)
        filed, title = cells.history_name(self._shell, file), cells.title(self._shell, file)
        session = DEBUGGER.new_session(replace(options, history_name=filed, title=title))
        display = DisplayOptions(
            next_mode=lambda: None if own.names_a_mode else self.usual_mode,
            awaits_code=not own.breakpoints,
            find_all=own.find_all or standing.find_all,
        )
        self._bind(own.variable or standing.variable, session)
        return OpenRun(session, display)

    def open_unasked(self, standing: MagicOptions) -> OpenRun:
        """For any cell under `%spa on`."""
        options = MagicOptions().run_options(self._shell.user_ns, standing, self.usual_mode)
        session, last = DEBUGGER.new_session(options), DEBUGGER.last
        display = DisplayOptions(
            next_mode=lambda: self.usual_mode if self.standing else None,
            unasked=True,
            awaits_code=True,
            find_all=standing.find_all,
        )
        opened = OpenRun(session, display)
        # A cell that only looks at the last run must not become the last run.
        DEBUGGER.make_last(last)
        claim = partial(self._claim, session, standing.variable)
        session.listeners.insert(0, claim)
        opened.on_close.append(partial(session.listeners.remove, claim))
        return opened

    def _claim(self, session: Session, variable: str | None) -> None:
        if session.status is Status.RUNNING and (session.actions.count or session.actions.failed):
            DEBUGGER.make_last(session)
            self._bind(variable, session)

    def _bind(self, variable: str | None, session: Session) -> None:
        if variable:
            self._shell.user_ns[variable] = run_of(session)


@dataclass
class _Cell:
    """A cell that is running, and the runs that end with it."""

    unasked: OpenRun | None = None
    asked: list[OpenRun] = field(default_factory=list)

    def adopt_unasked(self, run: OpenRun) -> None:
        self.unasked = run

    def close_unasked(self, error: BaseException | None = None) -> None:
        run, self.unasked = self.unasked, None
        if run:
            run.close(error)

    def close(self, error: BaseException | None) -> None:
        try:
            while self.asked:
                self.asked.pop().close(error)
        finally:
            self.close_unasked(error)


class _Running(threading.local):
    """Each subshell has a thread, and magics such as %%capture run a cell within a cell."""

    def __init__(self) -> None:
        self.cells: list[_Cell] = []
        self.unannounced = _Cell()
        """For a silent execution, and for the cell that loads the extension."""

    @property
    def cell(self) -> _Cell:
        return self.cells[-1] if self.cells else self.unannounced


@magics_class
class SpaMagics(Magics):
    shell: Any

    def __init__(self, shell: Any) -> None:
        super().__init__(shell)
        self._notebook = notebook_of(shell)
        self.arming, self._running, self._patches = Arming(shell), _Running(), Monkeypatches()
        self._pausing = Pausing(shell, self._notebook, lambda: len(self._running.cells))

    def install(self) -> None:
        shell, patches = self.shell, self._patches
        DEBUGGER.load()
        shell.register_magics(self)
        patches.prepend(shell.input_transformers_cleanup, cells.Unwrap())
        patches.listen(shell, "pre_run_cell", self._cell_starting)
        patches.listen(shell, "post_run_cell", self._cell_ended)
        patches.listen(shell, "post_execute", self._execution_ended)
        self._pausing.install()
        self._notebook.warm_up()

    def uninstall(self) -> None:
        self._pausing.uninstall()
        for cell in (*reversed(self._running.cells), self._running.unannounced):
            cell.close(None)
        self._switch(None)
        self._patches.undo()
        manager = self.shell.magics_manager
        del manager.registry[type(self).__name__]
        del manager.magics["cell"]["spadebug"], manager.magics["line"]["spa"]
        self.shell.configurables.remove(self)
        callers = (frame.f_code.co_name for frame in call_stack.callers())
        if "reload_extension" not in callers:  # %reload_ext must lose nothing that Spa has noted
            finish_warming_up()
            DEBUGGER.unload()

    @no_var_expand
    @cell_magic
    def spadebug(self, line: str, cell: str | None) -> object:
        """Debug this cell's Spark actions: a failure opens on the failing record.

        The cell pauses at an action that fails, and the kernel is free meanwhile. Fix the code and
        press Resume, or call `run.resume()`: the action returns its value, and the cell goes on.
        Discard, or running the cell again, gives it up. An action inside your own `try` with an
        `except` raises as usual, and so does one in a cell with a top-level `await`.

        Usage::

          %%spadebug [--mode MODE] [--ignore PCT] [--window N] [--break WHERE [--if EXPR]]...
                     [--find-all] [--keep-rows] [--record-timeout SECONDS] [--background]
                     [--name NAME] [-o VARIABLE]

          --mode MODE    What a failing record does: debug (stop the job), ignore (drop it), or
                         ignore-and-debug (drop it, and keep a checkpoint).
          --ignore PCT   Drop failing records, up to this percentage of the records read.
                         The mode is ignore-and-debug, unless --mode says otherwise.
          --window N     How many neighbours of a record to keep. The default is 20.
          --break WHERE  Leave a checkpoint at FUNCTION, FUNCTION:LINE (its def is line 1) or
                         FILE.py:LINE. The job goes on. Repeat it for more breakpoints.
          --if EXPR      A condition for the --break before it, over that frame's variables.
          --find-all     After a failure, scan the whole input and count every failing record.
          --keep-rows    Keep a DataFrame's ignored or skipped row, with a null for the value.
          --record-timeout SECONDS
                         Fail a record whose call takes longer than this.
          --background   Leave the kernel free while each action runs. Later cells do not wait.
          --name NAME    A name for the run.
          -o VARIABLE    Put the Run in this variable.
        """
        # With no body, the call is the first line of an unwrapped cell.
        file = self._calling_file() if cell is None else cells.cached(self.shell, cell)
        caller = running_cell()
        pausable = caller if cell is None and caller and not caller.has_run else None
        with _as_usage_error():
            options = parse(line, self._expand)
            if options.background and not (pausable and self._pausing.main.has_loop):
                raise BadOption(_NO_BACKGROUND)
            self._require_spark(may_start=cells.may_start_spark(file))
            cells.check_breakpoints(options.breakpoints, self.shell.user_ns, file)
        run = self.arming.open_asked(options, file)
        if pausable:
            pausable.adopt(run, background=options.background)
            return None
        if cell is None:
            self._running.cell.asked.append(run)
            return None
        try:
            value = cells.run(self.shell, file)
        except BaseException as error:
            run.close(error)
            raise
        run.close(None)
        return value

    @no_var_expand
    @line_magic
    def spa(self, line: str) -> None:
        """Debug every cell, or see how Spa stands.

        Usage::

          %spa on [OPTIONS]  Arm every cell from here on. It takes the options of %%spadebug but
                             --background, and a cell's own options override them. Only a
                             %%spadebug cell pauses.
          %spa off           Stop that.
          %spa status        Say which mode and breakpoints the next cell gets, and which cells
                             are paused.
          %spa last          Show the panel of the latest run.
          %spa reload [MODULE...]
                             Run the modules' current source here, and on each executor before its
                             next task. With none named: those of yours that have changed on disk.

        Both `on` and `off` forget a mode that was chosen in a panel.
        """
        verb, _, rest = line.strip().partition(" ")
        namespace = self.shell.user_ns
        if verb == "on":
            with _as_usage_error():
                options = parse(rest, self._expand)
                if options.background:
                    raise BadOption(_NO_BACKGROUND)
                self._require_spark(may_start=True)
            self._switch(options)
            print(*_settings(self.arming, namespace), sep="\n")
        elif verb == "reload":
            print(_reloaded(self._expand(rest.partition("#")[0]).replace(",", " ").split()))
        elif verb not in ("off", "status", "last", "") or rest.partition("#")[0].strip():
            verbs = "on [options], off, status, last or reload [modules]"
            raise UsageError(f"%spa takes {verbs}, not {line.strip()!r}.")
        elif verb == "off":
            self._switch(None)
            print(*_settings(self.arming, namespace), sep="\n")
        elif verb != "last":
            settings = _settings(self.arming, namespace)
            print(*settings, *_cells_and_last_run(self._pausing.waiting), sep="\n")
        elif shown := DEBUGGER.last_to_show:
            if shown is not DEBUGGER.last:
                self._notebook.say("Spa: the last run that failed. Later runs met no failure.")
            self._notebook.show_again(shown)
        else:
            print("There has been no run yet. Start a cell with %%spadebug, or run %spa on.")

    def _switch(self, standing: MagicOptions | None) -> None:
        """It holds from this line of the running cell, but yields to the cell's own %%spadebug."""
        cell = self._running.cell
        cell.close_unasked()
        self.arming.stand_on(standing)
        if standing and not (cell.asked or running_cell()):
            cell.adopt_unasked(self.arming.open_unasked(standing))
        self._notebook.settings_changed()

    def _cell_starting(self, info: Any) -> None:
        running = self._running
        is_inner = bool(running.cells or running_cell())
        running.cells.append(_Cell())
        if not is_inner:
            with contained("unwind the paused cell"):
                self._pausing.cell_starting(info.raw_cell)
        if self.arming.standing and not is_inner:
            with contained("arm the cell"):
                running.cell.adopt_unasked(self.arming.open_unasked(self.arming.standing))

    def _cell_ended(self, result: Any) -> None:
        running = self._running
        # IPython announces the end of an empty cell, but not its start.
        if result and result.info and not result.info.raw_cell.strip():
            return
        error = result and (result.error_before_exec or result.error_in_exec)
        with contained("disarm the cell"):
            (running.cells.pop() if running.cells else running.unannounced).close(error)
        # The cell may have started Spark.
        self._notebook.warm_up()

    def _execution_ended(self) -> None:
        """The only event of a silent execution."""
        if not self._running.cells:
            result = self.shell.last_execution_result
            with contained("disarm the cell"):
                self._running.unannounced.close(result and result.error_in_exec)

    def _expand(self, text: str) -> str:
        return str(self.shell.var_expand(text))

    def _calling_file(self) -> str:
        frames = call_stack.callers()
        ours = (frame for frame in frames if frame.f_globals is self.shell.user_global_ns)
        return next((frame.f_code.co_filename for frame in ours), "")

    def _require_spark(self, *, may_start: bool) -> None:
        try:
            require_session()
        except NoSpark:
            if not may_start:
                raise
            require_java()


def _reloaded(modules: list[str]) -> str:
    try:
        names = reload(*modules)
    except Exception as error:  # a module's own code may raise anything
        said = str(error) if isinstance(error, SpaError) else f"{type(error).__name__}: {error}"
        raise UsageError(Masker().source(" ".join(said.splitlines()))) from None
    if not names:
        return "No module of yours has changed on disk."
    return f"Reloaded {', '.join(names)}: here now, and on each executor before its next task."


@contextmanager
def _as_usage_error() -> Iterator[None]:
    """IPython shows this kind of error in one line."""
    try:
        yield
    except SpaError as error:
        raise UsageError(str(error)) from None


def _settings(arming: Arming, namespace: Mapping[str, object]) -> Iterator[str]:
    """All that would apply to the next cell."""
    standing = arming.standing
    mode = describe(arming.usual_mode) + (" (chosen in a panel)" if DEBUGGER.chosen_mode else "")
    if standing is None:
        yield f"Spa is off. A %%spadebug cell that names no mode runs in {mode}."
    else:
        extras = [
            standing.window is not None and f"a window of {standing.window}",
            standing.find_all and "Find all after a failure",
            standing.name and f"runs named {standing.name}",
            standing.variable and f"the last run in `{standing.variable}`",
        ]
        yield f"Spa is on for every cell: {'; '.join([mode, *(e for e in extras if e)])}."
        for point in standing.breakpoints:
            yield _breakpoint(str(point.where), point.when) + _problem(point, namespace)
    for at in DEBUGGER.gutter:
        yield _breakpoint(f"{at.label} line {at.line}", at.when) + " It was set in a panel."


def _cells_and_last_run(cells: Iterable[PausableCell]) -> Iterator[str]:
    for cell in cells:
        if call := cell.paused_at:
            at = f"{call.name}, {where(call.file, call.line)}"
            yield f"{cell.label.capitalize()} is paused at {at}. Resume it, or discard it."
        else:
            yield f"{cell.label.capitalize()} is running in the background."
    if DEBUGGER.last:
        headline = text.headline(DEBUGGER.last.snapshot())
        yield f"Last run: {headline.removeprefix('Spa: ')}"


def _breakpoint(place: str, when: str | None) -> str:
    masker = DEBUGGER.last.decoder.masker if DEBUGGER.last else Masker()
    return f"Breakpoint at {place}{f' when {masker.source(when)}' if when else ''}."


def _problem(point: Breakpoint, namespace: Mapping[str, object]) -> str:
    try:
        resolve([Request("", point.where, point.when)], namespace)
    except BadOption as error:
        return f" It is not set yet. {Masker().source(str(error))}"
    return ""
