"""Decides when a run shows itself, and how much of a cell's output it may take.

A cell has one line, which shows progress while a slow job runs and then sums up the runs that have
no panel. A run gets a panel once it has news: failures, hits, findings or ignored records.
"""

import threading
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions
from spa_jupyter.debugging.scans import finding_all
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.notebook.output_slots import Slot
from spa_jupyter.views import static, text

if TYPE_CHECKING:
    from spa_jupyter.notebook.panel.live_panel import LivePanel

# Past this many, the last panel turns to each newer run.
_MOST_PANELS = 3
# A job is looked at four times a second.
_LOOKS_UNTIL_PROGRESS = 2
_NOT_DEFINED_YET = ("There is no Python function called", "No imported module has")


class CellOutput:
    """What one execution of a cell shows of its runs."""

    def __init__(
        self, shell: Any, request: Mapping[str, Any], settings_changed: Callable[[], None]
    ) -> None:
        self._shell, self.request, self.settings_changed = shell, request, settings_changed
        self.lock = threading.RLock()
        self.line = self.new_slot()
        self.totals = text.RunTotals()
        self.on_line: Presenter | None = None
        self.with_panels: list[Presenter] = []
        self.closed = False

    @property
    def is_watched(self) -> bool:
        """nbconvert and papermill take no input. They would only store a widget per slow cell."""
        return bool(self.request.get("content", {}).get("allow_stdin", True))

    def new_slot(self) -> Slot:
        return Slot(self._shell, self.request)

    def give_line_to(self, presenter: "Presenter | None") -> None:
        self.on_line = presenter

    def draw_line(self) -> None:
        if self.on_line is None:
            self.line.show(static.line_bundle(str(self.totals)) if self.totals else {})

    @property
    def panels(self) -> list["LivePanel"]:
        return [panel for presenter in list(self.with_panels) if (panel := presenter.panel)]

    def close(self) -> None:
        with self.lock:
            self.closed = True
            for presenter in filter(None, [self.on_line, *self.with_panels]):
                presenter.close()
            self.on_line, self.with_panels = None, []


class Presenter:
    """Shows one run in a notebook."""

    def __init__(self, session: Session, cell: CellOutput, options: DisplayOptions) -> None:
        self._session, self._cell, self._options = session, cell, options
        self.panel: LivePanel | None = None
        self._looks = 0
        self._has_opened = self._has_ended = False
        session.listeners.append(self._changed)

    def begin(self) -> None:
        """Call this each time that the run is armed."""
        self._looks = 0

    def open(self) -> None:
        """Give the run a panel, news or not."""
        cell = self._cell
        with cell.lock:
            self._has_opened = True
            if len(cell.with_panels) < _MOST_PANELS:
                if self.panel:
                    self.panel.draw_now()
                self.panel = self.panel or self._new_panel()
                if cell.on_line is self:
                    cell.give_line_to(None)
                    cell.draw_line()
                self.panel.display(cell.new_slot(), cell.new_slot())
            else:
                self._close_progress()
                self.panel = cell.with_panels.pop()._give_up_panel()
                self.panel.turn_to(self._session, self._for_panel)
                cell.draw_line()
            cell.with_panels.append(self)

    def finish(self, find_all: bool = False) -> None:
        """Call this once the run is closed."""
        if find_all and self.panel and _may_find_all(self._session):
            self.panel.find_all()

    def close(self) -> None:
        # With no listener, a run warns of the records that it drops from now on.
        if self._changed in self._session.listeners:
            self._session.listeners.remove(self._changed)
        self._close_panel()

    def _close_panel(self) -> None:
        if self.panel:
            self.panel.close()
        self.panel = None

    def _changed(self) -> None:
        session, cell = self._session, self._cell
        with cell.lock:
            if cell.closed:
                self.close()
                return
            # A resume takes up a run that has ended.
            had_ended, self._has_ended = self._has_ended, session.status is not Status.RUNNING
            ends_now = self._has_ended and not had_ended
            fails_unseen = ends_now and session.status is Status.FAILED and not self.panel
            if (fails_unseen or not self._has_opened) and _has_news(session, self._options):
                self.open()
            elif ends_now and self not in cell.with_panels:
                self._close_progress()
                self._sum_up()
            elif self.panel:
                self.panel.draw()
            elif session.actions.running and not self._has_ended:
                self._show_progress_if_slow()

    def _show_progress_if_slow(self) -> None:
        cell = self._cell
        self._looks += 1
        wanted = cell.is_watched and not (self._options.in_background or self._has_opened)
        if wanted and self._looks >= _LOOKS_UNTIL_PROGRESS and cell.on_line is None:
            self.panel = self._new_panel()
            cell.give_line_to(self)
            self.panel.display(cell.line)

    def _close_progress(self) -> None:
        self._close_panel()
        if self._cell.on_line is self:
            self._cell.give_line_to(None)

    def _give_up_panel(self) -> "LivePanel":
        panel, self.panel = self.panel, None
        assert panel is not None
        if self._session.status is not Status.RUNNING:
            self._has_ended = True
            self._sum_up()
        return panel

    def _sum_up(self) -> None:
        cell, session = self._cell, self._session
        # A loop of blocks that run nothing would send updates faster than a browser takes them.
        repeats = bool(cell.totals) and not session.actions.count
        if self._has_opened or (_deserves_a_line(session, self._options) and not repeats):
            cell.totals.add(_shown(session, self._options))
        if self._has_opened:
            self.close()
        cell.draw_line()

    def _for_panel(self) -> RunData:
        """The run, and what the user has set for the next one."""
        run, mask = _shown(self._session, self._options), self._session.decoder.masker.source
        gutter = tuple(replace(at, when=at.when and mask(at.when)) for at in DEBUGGER.gutter)
        if (raised := self._session.failures.raised) and not any(g.exact for g in run.groups):
            run = _led_by(run, raised[1].id)
        return replace(run, gutter=gutter, next_mode=self._options.next_mode())

    def _new_panel(self) -> "LivePanel":
        # Scripts import this module too, and should not pay for ipywidgets.
        from spa_jupyter.notebook.panel.live_panel import LivePanel

        return LivePanel(self._session, self._for_panel, self._cell.settings_changed)


class TextPresenter:
    """Prints one run in a terminal, each time that it ends."""

    def __init__(self, session: Session, options: DisplayOptions) -> None:
        self._session, self._options = session, options
        self._has_printed = False

    def begin(self) -> None:
        self._session.listeners.append(self._changed)

    def finish(self, find_all: bool = False) -> None:
        session = self._session
        try:
            if find_all and _may_find_all(session):
                finding_all.find_all(session, side_effects=False)
        except SpaError as error:
            print(error)
        except KeyboardInterrupt:
            session.actions.cancel()
        finally:
            session.listeners.remove(self._changed)
        run = _shown(session, self._options)
        printed, self._has_printed = self._has_printed, True
        if printed and not session.actions.failed:
            # The cell has gone on, or been discarded, and its failure is no longer news.
            if session.status is Status.SUCCEEDED:
                print(text.headline(run))
        elif _has_news(session, self._options) or _deserves_a_line(session, self._options):
            print(text.run_text(run))

    def _changed(self) -> None:
        """Merely listening keeps the JVM's log, and warnings of dropped records, off the screen."""


def _may_find_all(session: Session) -> bool:
    return session.status is not Status.INTERRUPTED and session.snapshot().can_find_all


def _deserves_a_line(session: Session, options: DisplayOptions) -> bool:
    # An error that no task raised is IPython's to show.
    if options.in_background or session.status is Status.FAILED:
        return False
    return bool(session.actions.count) or not options.unasked


def _has_news(session: Session, options: DisplayOptions) -> bool:
    """Cheaper than a snapshot, as every action of a clean run asks."""
    with session.lock:
        running = (job.failures for job in session.actions.running)
        lists = [session.failures, session.hits.groups, *running]
        return (
            any(groups.by_signature for groups in lists)
            or any(_matters(finding, options) for finding in session.findings)
            or session.ignored.count > 0
        )


def _led_by(run: RunData, checkpoint: str) -> RunData:
    """Several tasks may have failed. The panel opens on the record that the cell's error names."""
    for group in run.groups:
        if any(member.id == checkpoint for member in group.members):
            members = sorted(group.members, key=lambda member: member.id != checkpoint)
            others = (other for other in run.groups if other is not group)
            return replace(run, groups=(replace(group, members=tuple(members)), *others))
    return run


def _shown(session: Session, options: DisplayOptions) -> RunData:
    run = session.snapshot()
    return replace(run, findings=tuple(each for each in run.findings if _matters(each, options)))


def _matters(finding: Finding, options: DisplayOptions) -> bool:
    if options.awaits_code and finding.kind == "breakpoint":
        return not any(phrase in finding.message for phrase in _NOT_DEFINED_YET)
    return True
