"""What `pytest --spa` does: a run for each phase of a test, and its report in the test's own."""

import hashlib
import os
import re
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from io import StringIO
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from spa_jupyter.api.run import run_of, saved_of
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.open_run import DisplayOptions, OpenRun
from spa_jupyter.debugging.session import Options, Session
from spa_jupyter.executor.capture.exception_chains import is_shown, linked_errors
from spa_jupyter.model.errors import SpaError, contained
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.sharing import saving
from spa_jupyter.spark.errors import is_from_jvm, is_misuse, unlogged
from spa_jupyter.spark.session import before_spark_stops
from spa_jupyter.views import text
from spa_jupyter.views.terminal import print_report

_LONGEST_NAME = 120


def install(config: pytest.Config) -> None:
    folder = config.option.spa_save
    try:
        SETTINGS.require_policy()
        if folder is not None:
            # A test may change directory.
            folder = config.invocation_params.dir / os.path.expanduser(folder)
            folder.mkdir(parents=True, exist_ok=True)
    except SpaError as error:
        raise pytest.UsageError(str(error)) from None
    except OSError as error:
        raise pytest.UsageError(f"--spa-save needs a folder: {error}") from None
    config.pluginmanager.register(ArmedTests(folder), "spa-armed-tests")


class ArmedTests:
    def __init__(self, folder: Path | None) -> None:
        self._folder = folder
        self._run: OpenRun | None = None
        self._is_in_phase = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self) -> Generator[None, object, object]:
        try:
            return (yield)
        except BaseException as error:  # an interrupt gets no report
            self._close(error)
            raise

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, None, None]:
        with self._phase(item):
            return (yield)

    pytest_runtest_setup = pytest_runtest_teardown = pytest_runtest_call

    # Outermost, to see what other plugins have made of the outcome, as of an expected failure.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (run := self._run) is None:
            return report
        # Only now is the error of a unittest case known, so the run has stayed open.
        error = call.excinfo.value if call.excinfo else None
        known = set(run.session.failures.by_signature)
        if not self._is_in_phase:
            self._close(error)
        elif isinstance(error, Exception):  # of a subtest
            with contained("capture the failure"):
                DEBUGGER.capture_before_close(error)
        if error and report.failed:
            with contained("report on the test"):
                is_news = bool(run.session.failures.by_signature.keys() - known)
                self._explain(item, report, error, run.session, is_news)
        return report

    @contextmanager
    def _phase(self, item: pytest.Item) -> Iterator[None]:
        self._close(None)
        with ExitStack() as stack:
            with contained("arm the test"):
                session = DEBUGGER.new_session(Options(is_reported=True))
                self._run = OpenRun(session, DisplayOptions(), str(item.path))
                stack.enter_context(before_spark_stops(session.actions.wait_for_searches))
                stack.enter_context(unlogged())
            self._is_in_phase = True
            try:
                yield
            finally:
                self._is_in_phase = False

    def _close(self, error: BaseException | None) -> None:
        run, self._run = self._run, None
        if run:
            with contained("disarm the test"):
                run.close(error)
                # The next test, or a fixture's end, may take the search's data away.
                run.session.actions.wait_for_searches()

    def _explain(
        self,
        item: pytest.Item,
        report: pytest.TestReport,
        error: BaseException,
        own: Session,
        is_news: bool,
    ) -> None:
        """A failure that the test expected and caught is not why it failed, and is left out."""
        session, sparks = _behind(error, own)
        if not (sparks or is_news):
            return
        session.actions.wait_for_searches()
        run = replace(session.snapshot(), status=Status.FAILED)
        if sparks and (cause := session.failures.cause_of(sparks)):
            run = run.led_by(cause.id)
        print_report(run, printed := StringIO())
        said = printed.getvalue().rstrip()
        if self._folder:
            said += f"\n\n{_save(session, run, self._folder / _file_name(report))}"
        is_told = sparks and (is_from_jvm(sparks) or is_misuse(sparks) or not SETTINGS.data)
        if sparks and is_told and not item.config.option.fulltrace:
            with _in_place_of(sparks, error, text.headline(run)) as shown:
                report.longrepr = item.repr_failure(pytest.ExceptionInfo.from_exception(shown))
        traceback: Any = report.longrepr
        if hasattr(traceback, "addsection"):
            traceback.addsection("Spa", said)
        else:
            report.sections.append(("Spa", said))


def _behind(error: BaseException, own: Session) -> tuple[Session, BaseException | None]:
    """Spark's error among the causes, and its run: the test may have a `spa.debug` of its own."""
    for link in linked_errors(error):
        for session in (DEBUGGER.last or own, own):
            if session.failures.cause_of(link):
                return session, link
    return own, None


@contextmanager
def _in_place_of(
    sparks: BaseException, error: BaseException, headline: str
) -> Iterator[BaseException]:
    """The test's error, where Spark's has one line and only the user's frames."""
    kind = type(sparks)
    brief = type(kind.__name__, (Exception,), {"__module__": "builtins"})(headline)
    brief.__traceback__ = _shown_frames(sparks.__traceback__)
    with ExitStack() as stack:
        for link in linked_errors(error):
            for name in ("__cause__", "__context__"):
                if getattr(link, name) is sparks:
                    stack.callback(setattr, link, name, sparks)
                    setattr(link, name, brief)
        yield brief if error is sparks else error


def _shown_frames(first: TracebackType | None) -> TracebackType | None:
    entries, entry, shown = [], first, None
    while entry:
        entries.append(entry)
        entry = entry.tb_next
    for entry in reversed(entries):
        if is_shown(entry.tb_frame):
            shown = TracebackType(shown, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return shown or first


def _file_name(report: pytest.TestReport) -> str:
    """Tests whose names differ only in what a file's name cannot hold get different files."""
    subtest = getattr(report, "context", "")
    digest = hashlib.sha256(ascii((report.nodeid, report.when, subtest)).encode()).hexdigest()
    name = re.sub(r"[^A-Za-z0-9_.]+", "-", report.nodeid.rpartition(".py::")[2] or report.nodeid)
    return f"{name.strip('-.')[:_LONGEST_NAME]}-{digest[:8]}.spa"


def _save(session: Session, run: RunData, path: Path) -> str:
    try:
        cautions = saving.write(replace(saved_of(run_of(session), False), run=run), path)
    except (SpaError, OSError) as error:
        return f"Spa could not save {path}. {error}"
    return "\n".join([f"Saved {path}", *cautions])
