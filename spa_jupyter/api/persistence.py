"""Adds to a run the mistakes in caching that cost nothing to see. `checks/` loads on need."""

from collections.abc import Iterator
from contextlib import contextmanager

from spa_jupyter.debugging.session import Session
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic.dataset_history import HISTORY
from spa_jupyter.spark.classic.dataset_origins import origin_of, told_by_a_run


@contextmanager
def follow(session: Session) -> Iterator[None]:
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
