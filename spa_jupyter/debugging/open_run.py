"""A run from its arming to its end, with all that follows it: its display, timer and checks."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Protocol

from spa_jupyter.debugging import timing
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import contained
from spa_jupyter.model.options import FailureMode
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.dataset_history import HISTORY
from spa_jupyter.spark.classic.dataset_origins import origin_of, told_by_a_run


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
        self.session = session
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
        for follow in (timing.follow, _follow_caching):
            with contained("follow the run"):
                self._followers.enter_context(follow(self.session))
        DEBUGGER.open(self.session)

    def step_aside(self) -> None:
        """Disarm this thread alone. The run stays open, since an action of it runs elsewhere."""
        self._aside = True
        DEBUGGER.uncover(self.session)

    def close(self, error: BaseException | None, *, find_all: bool = False) -> None:
        DEBUGGER.close(self.session, error)
        with contained("follow the run"):
            self._followers.close()
        with contained("show the run"):
            while self.on_close:
                self.on_close.pop()()
            if self._presenter:
                self._presenter.finish(find_all)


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
