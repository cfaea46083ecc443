"""Times each named run, and says so when one is slow. `slowness/` loads with the first such run."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import Refused, SpaError, SpaWarning
from spa_jupyter.model.runs import Status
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


@contextmanager
def follow(session: Session) -> Iterator[None]:
    name = session.options.name or session.options.history_name
    if name and (lack := lack_of(features.SLOW_RUNS, active_context())):
        lack.tell()
        _ended[session] = str(lack)
    if not name or session in _ended:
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
        _keep(session, name, recorder)


def record_of(session: Session) -> "Record":
    record = _ended.get(session, "This run has not ended. Explain it after its block or cell.")
    if isinstance(record, str):
        raise Refused(record, slug="nothing-to-explain")
    return record


def _keep(session: Session, name: str, recorder: "Recorder") -> None:
    from spa_jupyter.slowness.recorder import Record

    run = recorder.finish(name)
    met_failure = session.failures.raised or session.actions.outcomes
    if session.status is not Status.SUCCEEDED or met_failure:
        _ended[session] = _NOT_WHOLE
    elif run:
        _ended[session] = record = Record(name, run, recorder.classic)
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
