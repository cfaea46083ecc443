"""All process-wide state: which runs are open on which threads, and the hooks that they need."""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, ref

from spa_jupyter.debugging.actions.lifecycle import Action, FailedAction, KeptResults
from spa_jupyter.debugging.attempts import ProcessState, run_action
from spa_jupyter.debugging.failures.hits import Point, request_for
from spa_jupyter.debugging.ignoring.ignored_records import RejectSink
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.ignoring.limits import Scopes
from spa_jupyter.debugging.session import Options, Session
from spa_jupyter.debugging.streams import batch_functions
from spa_jupyter.debugging.streams.armed_query import ArmedQuery
from spa_jupyter.model.errors import contained
from spa_jupyter.model.options import FailureMode, GutterBreakpoint
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.model.runs import Status
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.modules import record_imports
from spa_jupyter.spark import marks
from spa_jupyter.spark.calls import Call, Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require, works
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.hooks import outside_action, routed
from spa_jupyter.spark.installation import Installation
from spa_jupyter.spark.interrupts import held
from spa_jupyter.spark.session import active_context, session_behind
from spa_jupyter.stepping.breakpoints import resolve


class Debugger:
    def __init__(self) -> None:
        self.last: Session | None = None
        self._last_failed: Session | None = None
        self.incomplete_caches = IncompleteCaches()
        self.gutter: tuple[GutterBreakpoint, ...] = ()
        self.chosen_mode: FailureMode | None = None
        """Set in a panel. It stands for the mode of cells that name none."""
        self.reject_sink: RejectSink | None = None
        """It takes the rejects of every run from now on."""
        self._lock = threading.RLock()
        self._installation = Installation(self)
        self._unload_is_due = False
        self._scopes = Scopes()
        self._kept = KeptResults()
        self._watches: dict[str, Point] = {}
        self._watch_ids = count(1)
        self._modules: Mapping[str, str] = {}
        self._open: set[object] = set()
        self._covering: WeakKeyDictionary[threading.Thread, list[ref[Session]]] = (
            WeakKeyDictionary()
        )

    def load(self) -> None:
        """At the import, and whenever Spa is used again after `unload`."""
        with self._lock:
            self._unload_is_due = False
            self._installation.start_recording()
            record_imports()
            if self._open or self._hooks_must_stay:
                with contained("hook PySpark's actions"):
                    self._installation.hook_actions()

    def unload(self) -> None:
        """Leave PySpark and IPython as they were before the import, once no run is open."""
        with self._lock:
            self._unload_is_due = True
            self._unhook_if_idle()

    def new_session(self, options: Options) -> Session:
        SETTINGS.require_policy()
        session = Session(options, self._watches, self.incomplete_caches)
        session.ignored.sink = self.reject_sink
        return session

    def open(self, session: Session) -> None:
        """Arm this thread, and those that it starts from now on. A run may be opened again."""
        try:
            with held(), self._lock:
                self.last = session
                self._open.add(session)
                self.cover(session)
                self.load()
                session.begin()
        except KeyboardInterrupt as interrupt:  # its block has not begun, and so will not end
            self.close(session, interrupt)
            raise

    def cover(self, session: Session) -> None:
        """Arm this thread alone, with a run that is open."""
        self.uncover(session)
        with self._lock:
            self._covering[threading.current_thread()].append(ref(session))

    def uncover(self, session: Session) -> None:
        with self._lock:
            sessions = self._covering.setdefault(threading.current_thread(), [])
            sessions[:] = [each for each in sessions if each() not in (None, session)]

    @contextmanager
    def unarmed(self) -> Iterator[None]:
        """Leave this thread's jobs out of its runs. `ignore_exceptions` and `reload` still hold."""
        thread = threading.current_thread()
        with self._lock:
            sessions = self._covering.pop(thread, [])
        try:
            yield
        finally:
            with self._lock:
                self._covering[thread] = sessions

    def is_open(self, session: Session) -> bool:
        return session in self._open

    @held()
    def close(self, session: Session, error: BaseException | None) -> None:
        with self._lock:
            self._open.discard(session)
            # Other threads stay listed, to be armed again if a paused cell goes on.
            self.uncover(session)
            self._tidy(session)
        if isinstance(error, Exception):
            with contained("capture the failure"):
                session.capture_outside_actions(error)
        if error and session.failures.by_signature:
            self._last_failed = session
        session.end(error)

    def capture_before_close(self, error: Exception) -> None:
        """A notebook shows a cell's error while its run is still open."""
        if session := self._current():
            session.capture_outside_actions(error)
            if session.failures.by_signature:
                session.changed()

    @property
    def last_to_show(self) -> Session | None:
        """The last run or, if that met nothing, the last that still stands failed."""
        last, failed = self.last, self._last_failed
        met = last and (
            last.failures.by_signature or last.hits.groups.by_signature or last.ignored.count
        )
        return failed if failed and failed.status is Status.FAILED and not met else last

    def finish(self, session: Session, failed: FailedAction) -> Any:
        """Run a failed action again on this thread, whether or not its run is still open."""
        token = object()
        try:
            with held(), self._lock:
                self._open.add(token)
                self.load()
            with routed(None), failed.properties.applied():
                attempt_type = ArmedQuery if failed.call.kind is Kind.STREAM else None
                state = self._state(failed.job.context)
                return run_action(session, failed.action, state, failed, attempt_type)
        finally:
            with held(), self._lock:
                self._open.discard(token)
                if session not in self._open:
                    self._tidy(session)

    def send_modules(self, sources: Mapping[str, str]) -> None:
        """With every later action, or workers that had imported the old code would keep it."""
        with self._lock:
            self._modules = {**self._modules, **sources}
            if self._modules:
                self.load()

    def watch(self, dataset: Any, when: Any, point: Point) -> Any:
        require(features.DEBUGGING, active_context())
        id = f"watch {next(self._watch_ids)}"
        watched = marks.watched(dataset, id, when, point.limit)
        self._watches[id] = point
        return watched

    def ignore_exceptions(self, dataset: Any, threshold: float, keep_rows: bool) -> Any:
        SETTINGS.require_policy()
        marks.require_dataset(dataset, "ignore_exceptions")
        require(features.IGNORING, active_context())
        with self._lock:
            scope = self._scopes.new(threshold, keep_rows)
            scoped, rdds = marks.scoped(dataset, scope, keep_rows)
            self._scopes.mark(context_of(dataset), rdds, scope)
            # For good: the dataset can be used at any time.
            self.load()
            self._installation.hook_actions()
        return scoped

    def make_last(self, session: Session | None) -> None:
        self.last = session

    def choose_mode(self, mode: FailureMode | None) -> None:
        self.chosen_mode = mode

    def set_breakpoint(self, file: str, line: int, when: str | None) -> None:
        """Raises `BadOption` if no executor's code can stop there."""
        added = GutterBreakpoint(file, line, label_of(file), (when or "").strip() or None)
        resolve([request_for(added)], vars(sys.modules["__main__"]), file)
        self.put_breakpoint(added)

    def put_breakpoint(self, point: GutterBreakpoint) -> None:
        self.clear_breakpoint(point.file, point.line)
        self.gutter += (point,)

    def clear_breakpoint(self, file: str, line: int) -> None:
        self.gutter = tuple(each for each in self.gutter if (each.file, each.line) != (file, line))

    def run(self, call: Call) -> Any:
        session, context = self._current(), session_behind(call.receiver) or active_context()
        if session is None and (batch := batch_functions.current()):
            # No observer sees it: a batch neither pauses a cell nor counts in its time.
            action = Action(replace(call, batch=batch[1]))
            return run_action(batch[0], action, self._state(context))
        if not (session or self._hooks_must_stay) or not _can_arm(session, context):
            return call.perform(call.receiver)
        if call.kind is Kind.STREAM:
            if session is None or not works(features.STREAMS, context):
                return call.perform(call.receiver)
            return run_action(session, Action(call), self._state(context), None, ArmedQuery)
        if session is None:
            return self._run_outside_block(call, context)
        with outside_action():
            return session.observers.run(
                call, lambda: run_action(session, Action(call), self._state(context))
            )

    def batch_runner(self, action: str | None) -> batch_functions.Runner | None:
        return batch_functions.runner_of(action)

    def thread_starting(self, thread: threading.Thread) -> None:
        with self._lock:
            if sessions := self._covering.get(threading.current_thread()):
                self._covering[thread] = list(sessions)

    @property
    def _hooks_must_stay(self) -> bool:
        return bool(self._scopes or self.incomplete_caches or self._modules)

    def _state(self, context: Any) -> ProcessState:
        return ProcessState(
            context,
            self._scopes,
            self.incomplete_caches,
            self._kept,
            self.gutter,
            self._modules,
            self._keeping_hooks,
        )

    @contextmanager
    def _keeping_hooks(self) -> Iterator[None]:
        token = object()
        with self._lock:
            self._open.add(token)
        try:
            yield
        finally:
            with self._lock:
                self._open.discard(token)
                self._unhook_if_idle()

    def _tidy(self, session: Session) -> None:
        with contained("remove what was computed without the ignored records"), routed(None):
            self.incomplete_caches.end_run(session.id)
        self._unhook_if_idle()

    def _unhook_if_idle(self) -> None:
        if self._unload_is_due and not self._open:
            # Nothing would keep a later action from reading them.
            with contained("remove what was computed without the ignored records"), routed(None):
                self.incomplete_caches.remove_all()
            self._installation.remove()
        elif not (self._open or self._hooks_must_stay):
            self._installation.unhook_actions()

    def _current(self) -> Session | None:
        sessions = (each() for each in reversed(self._covering.get(threading.current_thread(), [])))
        return next((session for session in sessions if session in self._open), None)

    def _run_outside_block(self, call: Call, context: Any) -> Any:
        session = self.new_session(Options())
        state = replace(self._state(context), on_armed=partial(self.make_last, session))
        try:
            value = run_action(session, Action(call), state)
        except BaseException as error:
            session.end(error)
            raise
        session.end(None)
        return value


def _can_arm(session: Session | None, context: object) -> bool:
    if session and session.options.mode.ignores:
        require(features.IGNORING, context)
    if not works(features.DEBUGGING, context):
        return False
    for feature in (features.RDD_RECORDS, features.UDF_RECORDS):
        works(feature, context)  # workers switch these off, and it is said here
    return context is not None


DEBUGGER = Debugger()
DEBUGGER.load()
