"""Opens and closes the runs of cells, with options from the cell, a panel or `%spa on`."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from kernel_magics.options import MagicOptions
from spa_jupyter.api.debugging import checked_options
from spa_jupyter.api.run import run_of
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions, OpenRun
from spa_jupyter.debugging.session import Options, Session
from spa_jupyter.model.options import FailureMode
from spa_jupyter.model.runs import Status


@dataclass(frozen=True)
class CellRun:
    opened: OpenRun
    find_all: bool

    def close(self, error: BaseException | None) -> None:
        self.opened.close(error, find_all=self.find_all)


class Arming:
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

    def open_asked(self, own: MagicOptions, history_name: str) -> CellRun:
        """For a %%spadebug cell."""
        session = self._session(own, history_name)
        display = DisplayOptions(
            next_mode=lambda: None if own.names_a_mode else self.usual_mode,
            awaits_code=not own.breakpoints,
        )
        standing = self.standing or MagicOptions()
        self._bind(own.variable or standing.variable, session)
        return CellRun(OpenRun(session, display), own.find_all or standing.find_all)

    def open_unasked(self, standing: MagicOptions) -> CellRun:
        """For any cell under `%spa on`."""
        session, last = self._session(MagicOptions()), DEBUGGER.last
        display = DisplayOptions(
            next_mode=lambda: self.usual_mode if self.standing else None,
            unasked=True,
            awaits_code=True,
        )
        opened = OpenRun(session, display)
        # A cell that only looks at the last run must not become the last run.
        DEBUGGER.make_last(last)
        claim = partial(self._claim, session, standing.variable)
        session.listeners.append(claim, first=True)
        opened.on_close.append(partial(session.listeners.remove, claim))
        return CellRun(opened, standing.find_all)

    def _claim(self, session: Session, variable: str | None) -> None:
        if session.status is Status.RUNNING and (session.actions.count or session.actions.failed):
            DEBUGGER.make_last(session)
            self._bind(variable, session)

    def _bind(self, variable: str | None, session: Session) -> None:
        if variable:
            self._shell.user_ns[variable] = run_of(session)

    def _session(self, own: MagicOptions, history_name: str | None = None) -> Session:
        standing, mode = self.standing or MagicOptions(), own.failure_mode(self.usual_mode)
        windows = (own.window, standing.window, Options.window)
        options = checked_options(
            mode.mode,
            mode.threshold,
            next(window for window in windows if window is not None),
            own.breakpoints or standing.breakpoints,
            own.name or standing.name,
            self._shell.user_ns,
            record_timeout=own.record_timeout or standing.record_timeout,
            keep_rows=own.keep_rows or standing.keep_rows,
        )
        return DEBUGGER.new_session(replace(options, history_name=history_name))
