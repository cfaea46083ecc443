"""Decides when a run shows itself, and how much of a cell's output it may take.

A cell has one line, which shows progress while a slow job runs and then sums up the runs that have
no panel. A run gets a panel once it has news: failures, hits, findings or ignored records.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions
from spa_jupyter.debugging.scans import finding_all, whole_rows
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.notebook.output_slots import Slot
from spa_jupyter.notebook.static_panel import StaticPanel, has_widgets
from spa_jupyter.views import static, text

if TYPE_CHECKING:
    from spa_jupyter.notebook.panel.live_panel import LivePanel
    from spa_jupyter.views.progress_widget import Progress

# Past this many, the last panel turns to each newer run.
_MOST_PANELS = 3
# A job is looked at four times a second.
_LOOKS_UNTIL_PROGRESS = 2
_SECONDS_BETWEEN_UPDATES = 0.2
_NOT_DEFINED_YET = ("There is no Python function called", "No imported module has")


class CellOutput:
    """What one execution of a cell shows of its runs."""

    def __init__(
        self, shell: Any, request: Mapping[str, Any], settings_changed: Callable[[], None]
    ) -> None:
        self._shell, self.request, self.settings_changed = shell, request, settings_changed
        self.lock = threading.RLock()
        self.source = str(request.get("content", {}).get("code", ""))
        self.key: str = (request.get("metadata") or {}).get("cellId") or self.source
        self.count: int | None = None
        self._slots: list[Slot] = []
        self.line = self.new_slot()
        self.totals = text.RunTotals()
        self.on_line: Presenter | None = None
        self.with_panels: list[Presenter] = []
        self.with_query: Presenter | None = None
        """The latest run on the line that had an action on a DataFrame, for its Flow button."""
        self.closed = False

    @property
    def is_watched(self) -> bool:
        """nbconvert and papermill take no input. They would only store a widget per slow cell."""
        return bool(self.request.get("content", {}).get("allow_stdin", True))

    def new_slot(self) -> Slot:
        self._slots.append(slot := Slot(self._shell, self.request))
        return slot

    def numbered(self, count: int | None) -> None:
        self.count = count

    @property
    def can_resume(self) -> bool:
        return any(session.actions.failed for session in self.sessions_in_panels)

    def as_shown(self) -> dict[str, object]:
        """`labextension/src/lab/kernel.ts` has the type."""
        outputs = [output for slot in list(self._slots) if (output := slot.output)]
        cell = {"id": self.key, "source": self.source, "count": self.count}
        return {**cell, "request": self.line.request_id, "outputs": outputs}

    def give_line_to(self, presenter: "Presenter | None") -> None:
        self.on_line = presenter

    def draw_line(self) -> None:
        if self.on_line is None:
            run = self.with_query._session.id if self.with_query else None
            self.line.show(static.line_bundle(str(self.totals), run) if self.totals else {})

    def open_flow(self, run: str) -> bool:
        """False if that is not the run of this cell's Flow button."""
        with self.lock:
            presenter = self.with_query
            if presenter is None or presenter._session.id != run:
                return False
            self.with_query = None
            if len(self.totals) == 1:  # the panel says the same
                self.totals = text.RunTotals()
            presenter.open()
            if presenter.panel and not isinstance(presenter.panel, StaticPanel):
                presenter.panel.start_flow()
            return True

    def forget_query(self) -> None:
        with self.lock:
            self.with_query = None
            self.draw_line()

    def has_room_for(self, session: Session) -> bool:
        """Whether a panel for it would be neither a second one, nor in another run's place."""
        return len(self.with_panels) < _MOST_PANELS and session not in self.sessions_in_panels

    @property
    def sessions_in_panels(self) -> list[Session]:
        return [presenter._session for presenter in list(self.with_panels)]

    @property
    def panels(self) -> list["LivePanel | StaticPanel"]:
        return [panel for presenter in list(self.with_panels) if (panel := presenter.panel)]

    def close(self) -> None:
        with self.lock:
            self.closed = True
            for presenter in filter(None, [self.on_line, *self.with_panels]):
                presenter.close()
            self.on_line, self.with_query, self.with_panels = None, None, []


class Presenter:
    """Shows one run in a notebook."""

    def __init__(
        self,
        session: Session,
        cell: CellOutput,
        options: DisplayOptions,
        part: Callable[[RunData], RunData] | None = None,
    ) -> None:
        """`part` takes what is to be shown of it, if not all."""
        self._session, self._cell, self._options, self._part = session, cell, options, part
        self.panel: LivePanel | StaticPanel | None = None
        self._progress: Progress | None = None
        self._looks, self._progress_due = 0, 0.0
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
            self._close_progress()
            if len(cell.with_panels) < _MOST_PANELS:
                cell.draw_line()
                self.panel = self._new_panel()
                self.panel.display(cell.new_slot(), cell.new_slot())
            else:
                self.panel = cell.with_panels.pop()._give_up_panel()
                self.panel.turn_to(self._session, self._for_panel)
                cell.draw_line()
            cell.with_panels.append(self)

    def finish(self, find_all: bool = False) -> None:
        """Call this once the run is closed."""
        if find_all and self.panel and _may_find_all(self._session):
            self.panel.find_all()
        elif self.panel and self._session.status is Status.FAILED:
            whole_rows.fetch_unasked(self._session)

    def close(self) -> None:
        # With no listener, a run warns of the records that it drops from now on.
        if self._changed in self._session.listeners:
            self._session.listeners.remove(self._changed)
        self._close_progress()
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
            elif self._progress:
                self._show_progress(self._progress)
            elif session.actions.running and not self._has_ended:
                self._show_progress_if_slow()

    def _show_progress(self, progress: "Progress") -> None:
        """A loop of short actions would send updates faster than a browser takes them."""
        if (now := time.monotonic()) >= self._progress_due or not self._session.actions.running:
            self._progress_due = now + _SECONDS_BETWEEN_UPDATES
            progress.show(self._session.snapshot())

    def _show_progress_if_slow(self) -> None:
        cell = self._cell
        self._looks += 1
        wanted = cell.is_watched and not (self._options.in_background or self._has_opened)
        if (
            wanted
            and self._looks >= _LOOKS_UNTIL_PROGRESS
            and cell.on_line is None
            and has_widgets()
        ):
            from spa_jupyter.views.progress_widget import Progress

            session = self._session
            self._progress = Progress(session.snapshot(), session.actions.cancel)
            cell.give_line_to(self)
            cell.line.show(*self._progress.bundle())

    def _close_progress(self) -> None:
        if self._progress:
            self._progress.close()
        self._progress = None
        if self._cell.on_line is self:
            self._cell.give_line_to(None)

    def _give_up_panel(self) -> "LivePanel | StaticPanel":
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
            has_query = session.latest_query is not None and not self._has_opened
            if has_query and cell.is_watched:
                cell.with_query = self
        if self._has_opened:
            self.close()
        cell.draw_line()

    def _for_panel(self) -> RunData:
        """The run, and what the user has set for the next one."""
        run, mask = _shown(self._session, self._options), self._session.decoder.masker.source
        if self._part:
            return self._part(run)
        gutter = tuple(replace(at, when=at.when and mask(at.when)) for at in DEBUGGER.gutter)
        if (raised := self._session.failures.raised) and not any(g.exact for g in run.groups):
            run = run.led_by(raised[1].id)
        return replace(run, gutter=gutter, next_mode=self._options.next_mode())

    def _new_panel(self) -> "LivePanel | StaticPanel":
        if not has_widgets():
            return StaticPanel(self._session, self._for_panel)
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
            or bool(session.streams.data)
        )


def _shown(session: Session, options: DisplayOptions) -> RunData:
    run = session.snapshot()
    return replace(run, findings=tuple(each for each in run.findings if _matters(each, options)))


def _matters(finding: Finding, options: DisplayOptions) -> bool:
    if options.awaits_code and finding.kind == "breakpoint":
        return not any(phrase in finding.message for phrase in _NOT_DEFINED_YET)
    return True
