"""A panel joined to a run: it draws the run as it changes, and carries out the user's commands."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from pathlib import Path

from spa_jupyter.debugging import replays
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.saved_replays import Recorder
from spa_jupyter.debugging.scans import fetch_and_locate, finding_all
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import BadOption, Refused, contained
from spa_jupyter.model.options import FailureMode, checked_mode, checked_threshold
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.runs import (
    Activity,
    RunData,
    Status,
    TracedInput,
    TracedInputs,
    TracedSource,
)
from spa_jupyter.model.tables import PageRequest, RowQuery
from spa_jupyter.notebook.kernel_idle import KernelIdle
from spa_jupyter.notebook.output_slots import SavedCopy, Slot
from spa_jupyter.notebook.panel.fixing_commands import FixingCommands
from spa_jupyter.notebook.panel.stepping_commands import SteppingCommands
from spa_jupyter.notebook.panel.tables import RunTables
from spa_jupyter.spark.session import require_running
from spa_jupyter.stepping.frames.route import FrameReplayable
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views import phrases
from spa_jupyter.views.widget import Arguments, Panel, Reply

_SECONDS_BETWEEN_DRAWINGS = 0.2
_WHILE_BUSY = {
    "find_all": "Scanning the whole input…",
    "locate": "Looking for the record in the input…",
    "fetch": "Fetching the records…",
    "trace": "Tracing the record to its inputs…",
    "flow": "Running the query again, to count the rows at each step…",
}
_MOST_INPUTS = 10_000
_FIRST_INPUTS = PageRequest(RowQuery(), 0, 30)


class LivePanel:
    def __init__(
        self, session: Session, run: Callable[[], RunData], settings_changed: Callable[[], None]
    ) -> None:
        self._session, self._run, self._settings_changed = session, run, settings_changed
        self._lock = threading.RLock()
        self._activity: Activity | None = None
        self._slot: Slot | None = None
        self._copy: SavedCopy | None = None
        self._drawn_at = time.monotonic()
        self._due = self._stopped = self._closed = False
        self._data = self._snapshot()
        self._tables = RunTables()
        self._panel = Panel(self._data, self._answer, self._reply)
        self._stepping = SteppingCommands(self._panel, self._replayable, self._recorder)
        self._fixing = FixingCommands(session, self.draw_now, self._move_on, self._take_prints)
        self._kernel_idle = KernelIdle(lambda: self._fixing.look_again())
        session.saved_replays.listeners.append(self._stepped)

    def display(self, slot: Slot, copy: Slot | None = None) -> None:
        """`copy` takes the static version, which is all that a saved notebook can show."""
        with self._lock:
            self._slot = slot
            slot.show(*self._panel.bundle())
            if self._copy:
                self._copy.close()
            self._copy = SavedCopy(copy, self._snapshot) if copy else None
            if self._copy:
                self._copy.show(self._data)

    def turn_to(self, session: Session, run: Callable[[], RunData]) -> None:
        with self._lock:
            self._stepping.close()
            self._session.saved_replays.listeners.remove(self._stepped)
            session.saved_replays.listeners.append(self._stepped)
            self._session, self._run, self._activity = session, run, None
            self._fixing = FixingCommands(session, self.draw_now, self._move_on, self._take_prints)
            self._panel.forget_choice()
            self.draw()

    def draw(self) -> None:
        """A running cell can change many times a second, so its drawings are spaced out."""
        with self._lock:
            wait = self._drawn_at + _SECONDS_BETWEEN_DRAWINGS - time.monotonic()
            if wait <= 0 or self._session.status is not Status.RUNNING:
                self.draw_now()
            elif not self._due:
                self._due = True
                timer = threading.Timer(wait, self._draw_when_due)
                timer.daemon = True
                timer.start()

    def draw_now(self) -> None:
        with self._lock:
            if self._closed:
                return
            if self._fixing.keep_up():
                self._move_on()
            self._due, self._data = False, self._snapshot()
            self._panel.show(self._data, self._activity, self._fixing.work)
            settled = self._data.status is not Status.RUNNING and not self._data.stages
            if self._copy and settled:
                self._copy.show(self._data)
            self._drawn_at = time.monotonic()

    def find_all(self) -> None:
        """As the button does, but in this thread, which may be interrupted."""
        if self._begin("find_all"):
            self._scan(self._session, "find_all", {})

    def start_flow(self) -> None:
        self._answer("flow", {})

    def open_on(self, group: str) -> None:
        self._panel.choose(group, None)

    def unkept_edits(self, cells_run: Sequence[str], rerun: int | None) -> list[tuple[str, str]]:
        return list(self._fixing.unkept_edits(cells_run, rerun))

    def catch_up(self) -> None:
        """Bring the saved copy up to date with a replay, without waiting for a pause in it."""
        if copy := self._copy:
            copy.catch_up()

    def stop(self) -> None:
        """Stop the jobs that this panel has started."""
        if self._activity and self._activity.busy:
            self._stop()
        self._fixing.stop()

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._session.saved_replays.listeners.remove(self._stepped)
            self._closed = True
            self.stop()
            if self._copy:
                self._copy.close()
            self._kernel_idle.close()
            self._stepping.close()
            self._panel.close()

    def _snapshot(self) -> RunData:
        # A notebook can save a widget's state too.
        return shareable(self._run())

    def _take_prints(self) -> None:
        if self._slot:
            self._slot.take_prints()

    def _stepped(self) -> None:
        if copy := self._copy:
            copy.refresh_soon()

    def _recorder(self, checkpoint: str) -> Recorder:
        return self._session.saved_replays.recorder(checkpoint)

    def _draw_when_due(self) -> None:
        with contained("show the run"), self._lock:
            if self._due:
                self.draw_now()

    def _replayable(self, checkpoint: str) -> Replayable | FrameReplayable:
        return replays.for_stepper(self._session, self._session.checkpoint(checkpoint))

    def _move_on(self) -> None:
        """After a resume, what was open belongs to a failure that is past."""
        with self._lock:
            self._stepping.close()
            self._panel.forget_choice()
            if not (self._activity and self._activity.busy):
                self._activity = None

    def _reply(self, question: str, arguments: Arguments) -> Reply:
        session = self._session
        tables = self._tables
        slow = {**_SHARING, "table_page": tables.page, "open_record": tables.open}
        slow["name_types"] = tables.name_types
        if question not in slow:
            return _or_refusal(session, lambda: self._fixing.reply(question, arguments))
        future: Future[Arguments] = Future()

        def answer() -> None:
            future.set_result(_or_refusal(session, lambda: slow[question](session, arguments)))

        # These may run a job, so none blocks.
        threading.Thread(target=answer, name="spa-sharing", daemon=True).start()
        return future

    def _answer(self, command: str, arguments: Arguments) -> None:
        if self._stepping.handle(command, arguments) or self._fixing.handle(command, arguments):
            return
        if command == "stop":
            self._stop()
        elif command == "stop_stream":  # it waits for the query's thread
            stop, stream = self._session.streams.stop, (arguments["stream"],)
            threading.Thread(target=stop, args=stream, name="spa-stop", daemon=True).start()
        elif command not in _WHILE_BUSY:
            self._set(command, arguments)
        elif self._begin(command):
            job = (self._session, command, arguments)
            threading.Thread(target=self._scan, args=job, name="spa-scan", daemon=True).start()

    def _stop(self) -> None:
        self._stopped = True
        self._session.actions.cancel()

    def _set(self, command: str, arguments: Arguments) -> None:
        outcome = None
        try:
            match command:
                case "set_breakpoint":
                    DEBUGGER.set_breakpoint(arguments["file"], arguments["line"], arguments["when"])
                case "clear_breakpoint":
                    DEBUGGER.clear_breakpoint(arguments["file"], arguments["line"])
                case "set_mode":
                    mode, threshold = checked_mode(arguments["mode"]), arguments["threshold"]
                    DEBUGGER.choose_mode(FailureMode(mode, checked_threshold(threshold)))
        except BadOption as error:
            outcome = self._failure(error)
        with self._lock:
            if not (self._activity and self._activity.busy):
                self._activity = outcome
        self._settings_changed()

    def _begin(self, command: str) -> bool:
        with self._lock:
            if self._activity and self._activity.busy:
                return False
            self._activity, self._stopped = Activity(_WHILE_BUSY[command], busy=True), False
            self.draw_now()
            return True

    def _scan(self, session: Session, command: str, arguments: Arguments) -> None:
        outcome: Activity | None = Activity("Stopped.")
        try:
            outcome = _run_scan(session, command, arguments)
        except KeyboardInterrupt:
            session.actions.cancel()
        except Exception as error:
            if not self._stopped:
                outcome = self._failure(error)
        with contained("show the run"), self._lock:
            if session is self._session:
                self._activity = outcome
                self.draw_now()

    def _failure(self, error: Exception) -> Activity:
        return Activity(
            phrases.failure_of_command(error, self._session.decoder.masker), failed=True
        )


def _run_scan(session: Session, command: str, arguments: Arguments) -> Activity | None:
    if command == "find_all":
        if session.actions.failed:
            require_running(session.actions.failed.job.context)
        finding_all.find_all(session, bool(arguments.get("side_effects")))
        return None
    if command == "flow":
        from spa_jupyter.api.flow import flow_of_run

        finding = arguments.get("finding")
        flow_of_run(session, None if finding is None else session.findings[finding])
        return None
    checkpoint = session.checkpoint(arguments["checkpoint"])
    if checkpoint.job:
        require_running(checkpoint.job.context)
    if command == "trace":
        trace_to_inputs(session, checkpoint)
    elif command == "fetch":
        fetch_and_locate.fetch(session, checkpoint)
    elif not fetch_and_locate.locate(session, checkpoint):
        return Activity("Spa cannot tell where in the input this record came from.")
    return None


def trace_to_inputs(session: Session, checkpoint: Captured) -> None:
    """Runs Spark jobs. The result is kept with the run."""
    from spa_jupyter.api.lineage import input_tables, trace_checkpoint

    trace = trace_checkpoint(session, checkpoint)
    tables, cut = input_tables(trace, _MOST_INPUTS)
    pages = [each.page(_FIRST_INPUTS) for each in tables]
    inputs = tuple(
        TracedInput(row.where, row.value.preview, source)
        for source, page in enumerate(pages)
        for row in page.rows
    )
    sources = tuple(TracedSource(page.total or 0, page.types) for page in pages)
    traced = TracedInputs(checkpoint.id, inputs, cut, tuple(trace.notes), sources)
    session.saved_replays.keep_trace(traced, tables)


def _or_refusal(session: Session, answer: Callable[[], Arguments]) -> Arguments:
    try:
        return answer()
    except Exception as error:
        refusal = phrases.failure_of_command(error, session.decoder.masker)
        return {"refusal": phrases.clip(refusal, 2000)}


def _share(session: Session, arguments: Arguments) -> Arguments:
    from spa_jupyter.api.run import run_of, saved_of
    from spa_jupyter.sharing import saving

    if not (name := arguments["name"].strip()):
        raise BadOption("Give the file a name.")
    suffix, live = ".html" if arguments["page"] else ".spa", arguments["live"]
    path = Path(name.removesuffix(suffix) + suffix).expanduser().absolute()
    if path.exists():
        raise Refused(f"{path} exists already. Choose another name.", slug="file-exists")
    saving.check_saving(path, live)
    # `Run.save` would give the cautions as warnings, in whichever cell ran last.
    cautions = saving.write(saved_of(run_of(session), live), path)
    return {"path": str(path), "cautions": cautions}


def _test(session: Session, arguments: Arguments) -> Arguments:
    from spa_jupyter.sharing.trying_tests import tried_test

    return tried_test(session, arguments["checkpoint"])._asdict()


_SHARING = {"share": _share, "regression_test": _test}
