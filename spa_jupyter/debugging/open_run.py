"""A run from its arming to its end, with all that follows it: its display, timer and checks."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol
from weakref import WeakKeyDictionary

from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import Refused, SpaError, SpaWarning, contained
from spa_jupyter.model.options import FailureMode
from spa_jupyter.model.runs import Status
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.dataset_history import HISTORY, origin_of, told_by_a_run
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of
from spa_jupyter.spark.session import active_context

if TYPE_CHECKING:
    from spa_jupyter.model.slowness import ExplanationData
    from spa_jupyter.slowness.recorder import Record, Recorder

# Nobody asked for an unnamed cell to be watched, so it takes more for it to speak up.
_LEAST_UNASKED_DELAY = 1.0
_UNNAMED = (
    "Only a named run is timed. Give it a name, as in spa.debug(name='nightly'), and run it again."
)
_NOT_WHOLE = (
    "A run that failed, was interrupted or paused has no duration to explain. Run it again."
)

_ended: "WeakKeyDictionary[Session, Record | str]" = WeakKeyDictionary()
"""Each run's record, or why it has none."""
_told: set[str] = set()

slow_run_listeners: list[Callable[["ExplanationData", bool], None]] = []
"""Each is also told whether the user named the run."""


@dataclass(frozen=True)
class DisplayOptions:
    """How a run came to be, as far as its display cares."""

    next_mode: Callable[[], FailureMode | None] = lambda: None
    unasked: bool = False
    """It comes of `%spa on`, and so says nothing unless it has an action."""
    in_background: bool = False
    """It says nothing unless it has news."""
    awaits_code: bool = False
    """Its breakpoints may name code that a later cell defines."""
    find_all: bool = False
    """Find all follows a failure."""


class Presentation(Protocol):
    def begin(self) -> None: ...

    def finish(self, find_all: bool) -> None: ...


class Display(Protocol):
    def present(
        self, session: Session, options: DisplayOptions, file: str = ""
    ) -> Presentation | None: ...

    def quiet_interrupts(self, session: Session) -> Callable[[], None]:
        """Until what is returned is called."""


display_finders: list[Callable[[], Display | None]] = []
"""`notebook/` adds one, and so need not be known here. It finds nothing in a script."""


class OpenRun:
    def __init__(self, session: Session, options: DisplayOptions, file: str = "") -> None:
        self.session, self._find_all = session, options.find_all
        self._display: Display | None = None
        self._presenter: Presentation | None = None
        self._aside = False
        self._followers = ExitStack()
        self.on_close: list[Callable[[], None]] = []
        with contained("show the run"):
            if display := next(filter(None, (find() for find in display_finders)), None):
                self._display, self._presenter = display, display.present(session, options, file)
        self.arm()

    def arm(self) -> None:
        """Also after `close` or `step_aside`, for a cell that goes on."""
        if self._aside:
            self._aside = False
            DEBUGGER.cover(self.session)
            return
        with contained("show the run"):
            if self._display and self._presenter:
                self._presenter.begin()
                self.on_close.append(self._display.quiet_interrupts(self.session))
        for follow in (_follow_time, _follow_caching):
            with contained("follow the run"):
                self._followers.enter_context(follow(self.session))
        DEBUGGER.open(self.session)

    def step_aside(self) -> None:
        """Disarm this thread alone. The run stays open, since an action of it runs elsewhere."""
        self._aside = True
        DEBUGGER.uncover(self.session)

    def close(self, error: BaseException | None, *, may_scan: bool = True) -> None:
        DEBUGGER.close(self.session, error)
        with contained("follow the run"):
            self._followers.close()
        with contained("show the run"):
            while self.on_close:
                self.on_close.pop()()
            if self._presenter:
                self._presenter.finish(self._find_all and may_scan)


@contextmanager
def _follow_caching(session: Session) -> Iterator[None]:
    """Adds the mistakes in caching that cost nothing to see. `checks/` loads on need."""

    @contextmanager
    def observe(call: Call) -> Iterator[None]:
        with told_by_a_run():
            yield
        failed = session.actions.failed
        if not (failed and failed.call is call) and (origin := origin_of(call.receiver)):
            HISTORY.acted(origin, call.name, (call.file, call.line), period)

    with HISTORY.period() as period, session.observers.observing(observe):
        yield
    if period.may_hold_mistakes:
        from spa_jupyter.checks.persistence import mistakes_in

        findings = mistakes_in(period)
        with session.lock:
            session.add_findings([each for each in findings if each not in session.findings])


@contextmanager
def _follow_time(session: Session) -> Iterator[None]:
    """Times a named run, and says so if it is slow. `slowness/` loads with the first one."""
    name = session.options.name or session.options.history_name
    if name and (lack := lack_of(features.SLOW_RUNS, active_context())):
        lack.tell()
    if not name or lack or session in _ended:
        _ended[session] = str(lack or _NOT_WHOLE) if name else _UNNAMED
        yield
        return
    from spa_jupyter.slowness.recorder import Recorder

    recorder = Recorder(session.observers.rows_read)
    try:
        with session.observers.observing(recorder.timing, recorder.profiles.id):
            yield
    finally:
        _ended[session] = "This run started no Spark job, so it has nothing to explain."
        _keep_time(session, name, recorder)


def record_of(session: Session) -> "Record":
    record = _ended.get(session, "This run has not ended. Explain it after its block or cell.")
    if isinstance(record, str):
        raise Refused(record, slug="nothing-to-explain")
    return record


def _keep_time(session: Session, name: str, recorder: "Recorder") -> None:
    from spa_jupyter.slowness.recorder import Record

    run = recorder.finish(session.options.name or session.options.title or name)
    met_failure = session.failures.raised or session.actions.outcomes
    if session.status is not Status.SUCCEEDED or met_failure:
        _ended[session] = _NOT_WHOLE
    elif run:
        counts = session.row_counts
        run = replace(run, row_counts=tuple(counts.steps), sources=tuple(counts.sources.values()))
        _ended[session] = record = Record(name, run, recorder.classic)
        with suppress(SpaError):  # the history's trouble is told below
            if departures := record.departures():
                session.add_findings(departures)
                session.changed()
        if record.trouble and record.trouble not in _told:
            _told.add(record.trouble)
            with suppress(SpaWarning):  # as under `-W error`
                warnings.warn(record.trouble, SpaWarning, stacklevel=2)
        if record.seems_slow:
            with suppress(SpaError):
                data, named = record.explain(may_run_jobs=False), bool(session.options.name)
                if data.anomalous and (named or data.delay >= _LEAST_UNASKED_DELAY):
                    for listener in slow_run_listeners:
                        listener(data, named)
