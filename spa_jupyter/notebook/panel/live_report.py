"""A trace, a flow or an alignment joined to its widget, and to the copy that a notebook saves."""

import threading
import uuid
from concurrent.futures import Future

from spa_jupyter.checks.alignment.browsing import AlignmentBrowser
from spa_jupyter.debugging.saved_replays import SavedReplays
from spa_jupyter.flow.browsing import FlowBrowser
from spa_jupyter.lineage.browsing import TraceBrowser
from spa_jupyter.lineage.picking import Condition
from spa_jupyter.model.errors import BadOption
from spa_jupyter.notebook.output_slots import Slot
from spa_jupyter.notebook.panel.stepping_commands import SteppingCommands
from spa_jupyter.notebook.panel.tables import page_request
from spa_jupyter.spark.session import ThreadProperties
from spa_jupyter.stepping.frames.route import FrameReplayable
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views import phrases
from spa_jupyter.views.content.tables import page_json
from spa_jupyter.views.reports import checks, flow, lineage
from spa_jupyter.views.widget import Arguments, Reply, ReportPanel


class LiveReport:
    def __init__(self, browser: object, slot: Slot, copy: Slot) -> None:
        assert isinstance(browser, TraceBrowser | FlowBrowser | AlignmentBrowser)
        self._browser, self._copy = browser, copy
        self._marker = f"spa-run-{uuid.uuid4().hex}"
        self._turn, self._properties = threading.Lock(), ThreadProperties.of_this_thread()
        self._panel = ReportPanel(self._marker, self._command, self._reply)
        self._stepping = SteppingCommands(self._panel, self._replayable, SavedReplays().recorder)
        report, bundle = self._drawings()
        self._panel.report = report
        slot.show(*self._panel.bundle())
        copy.show(bundle)

    def close(self) -> None:
        self._stop()
        self._stepping.close()
        self._panel.close()

    def _drawings(self) -> tuple[Arguments, dict[str, object]]:
        if isinstance(browser := self._browser, AlignmentBrowser):
            stages = browser.data
            return checks.funnel_report(stages), checks.funnel_bundle(stages, self._marker)
        if isinstance(browser, FlowBrowser):
            return flow.flow_report(browser.data), flow.flow_bundle(browser.data, self._marker)
        data = browser.data
        return lineage.trace_report(data), lineage.trace_bundle(data, self._marker)

    def _command(self, command: str, arguments: Arguments) -> None:
        if command == "stop":
            self._stop()
        else:
            self._stepping.handle(command, arguments)

    def _stop(self) -> None:
        if isinstance(self._browser, TraceBrowser):
            self._browser.stop()

    def _replayable(self, index: str) -> Replayable | FrameReplayable:
        assert isinstance(self._browser, TraceBrowser)
        with self._turn:
            return self._browser.replayable(int(index))

    def _reply(self, question: str, arguments: Arguments) -> Reply:
        future: Future[Arguments] = Future()

        def answer() -> None:
            try:
                with self._turn:
                    self._properties.apply()
                    reply = self._answer(question, arguments)
            except KeyboardInterrupt:
                reply = {"isStopped": True}
            except Exception as error:
                refusal = phrases.failure_of_command(error, self._browser.masker)
                reply = {"refusal": phrases.clip(refusal, 2000)}
            future.set_result(reply)

        threading.Thread(target=answer, name="spa-report", daemon=True).start()
        return future

    def _answer(self, question: str, arguments: Arguments) -> Arguments:
        browser = self._browser
        if question == "table_page":
            request = page_request(arguments)
            page = browser.page(arguments["table"], request)
            if isinstance(browser, FlowBrowser):  # it keeps the first rows of what was opened
                self._copy.show(self._drawings()[1])
            return page_json(page, request.whole)
        assert isinstance(browser, TraceBrowser)
        match question:
            case "count_step":
                browser.count(arguments["step"])
            case "narrow":
                parts = (arguments[name] for name in ("place", "name", "test", "text"))
                browser.narrow(arguments["step"], Condition(*parts))
            case "undo_narrowing":
                browser.undo()
            case "minimize":
                browser.minimize()
            case _:
                raise BadOption("A trace cannot answer that.")
        if question != "count_step":
            self._stepping.close()
        self._panel.report, bundle = self._drawings()
        self._copy.show(bundle)
        return {}
