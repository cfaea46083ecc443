"""All process-wide state: which runs are open on which threads, and the hooks that they need."""

import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary, ref

from spa_jupyter.debugging.actions.attempts import run_attempts
from spa_jupyter.debugging.actions.classic import Action
from spa_jupyter.debugging.actions.connect import RemoteAction
from spa_jupyter.debugging.actions.kept_results import KeptResults
from spa_jupyter.debugging.actions.stopped import Setting, Stopped
from spa_jupyter.debugging.failures.hits import Point, request_for
from spa_jupyter.debugging.failures.task_failures import note_failure_outside_actions
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.ignoring.limits import Scopes
from spa_jupyter.debugging.session import Options, Session
from spa_jupyter.model.faults import contained
from spa_jupyter.model.options import FailureMode, GutterBreakpoint
from spa_jupyter.model.source import label_of
from spa_jupyter.patching.imports import record_imports
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.classic import marks
from spa_jupyter.spark.hooks import outside_action, routed
from spa_jupyter.spark.installation import Installation
from spa_jupyter.spark.interrupts import held
from spa_jupyter.spark.session import active_context, is_connect, session_behind
from spa_jupyter.stepping.breakpoints import resolve

_STREAMS_UNARMED = (
    "Spa does not arm a streaming query. To debug one, use spa.debug in foreachBatch."
)


class Debugger:
    def __init__(self) -> None:
        self.last: Session | None = None
        self.incomplete_caches = IncompleteCaches()
        self.gutter: tuple[GutterBreakpoint, ...] = ()
        self.chosen_mode: FailureMode | None = None
        """Set in a panel. It stands for the mode of cells that name none."""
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
        return Session(options, self._watches, self.incomplete_caches)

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
                note_failure_outside_actions(session, error)
        session.end(error)

    def finish(self, session: Session, stopped: Stopped) -> Any:
        """Run a stopped action again on this thread, whether or not its run is still open."""
        token = object()
        try:
            with held(), self._lock:
                self._open.add(token)
                self.load()
            with routed(None), stopped.properties.applied():
                return run_action(
                    session, stopped.call, self._setting(stopped.job_context.job.context), stopped
                )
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
        id = f"watch {next(self._watch_ids)}"
        watched = marks.watched(dataset, id, when, point.limit)
        self._watches[id] = point
        return watched

    def ignore_exceptions(self, dataset: Any, threshold: float, keep_rows: bool) -> Any:
        marks.require_dataset(dataset, "ignore_exceptions")
        with self._lock:
            scope = self._scopes.new(threshold, keep_rows)
            scoped, rdds = marks.scoped(dataset, scope, keep_rows)
            self._scopes.mark(active_context(), rdds, scope)
            # For good: the dataset can be used at any time.
            self.load()
            self._installation.hook_actions()
        return scoped

    def set_breakpoint(self, file: str, line: int, when: str | None) -> None:
        """Raises `BadOption` if no executor's code can stop there."""
        added = GutterBreakpoint(file, line, label_of(file), (when or "").strip() or None)
        resolve([request_for(added)], vars(sys.modules["__main__"]), file)
        self.clear_breakpoint(file, line)
        self.gutter += (added,)

    def clear_breakpoint(self, file: str, line: int) -> None:
        self.gutter = tuple(each for each in self.gutter if (each.file, each.line) != (file, line))

    def run(self, call: Call) -> Any:
        session, context = self._current(), session_behind(call.receiver) or active_context()
        if context is None or not (session or self._hooks_must_stay):
            return call.perform(call.receiver)
        if session is None:
            return self._run_outside_block(call, self._setting(context))

        def act() -> Any:
            with routed(None), _observed(session, call):
                return run_action(session, call, self._setting(context))

        with outside_action():
            return session.evaluator(act) if session.evaluator else act()

    def stream_starting(self) -> None:
        session = self._current()
        if session and not session.told_of_streams:
            session.told_of_streams = True
            caller = sys._getframe(2)
            session.tell(_STREAMS_UNARMED, caller.f_code.co_filename, caller.f_lineno)

    def thread_starting(self, thread: threading.Thread) -> None:
        with self._lock:
            if sessions := self._covering.get(threading.current_thread()):
                self._covering[thread] = list(sessions)

    @property
    def _hooks_must_stay(self) -> bool:
        return bool(self._scopes or self.incomplete_caches or self._modules)

    def _setting(self, context: Any) -> Setting:
        return Setting(
            context, self._scopes, self.incomplete_caches, self._kept, self.gutter, self._modules
        )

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

    def _run_outside_block(self, call: Call, setting: Setting) -> Any:
        session = self.new_session(Options())
        setting = replace(setting, in_block=False, on_armed=lambda: setattr(self, "last", session))
        try:
            value = run_action(session, call, setting)
        except BaseException as error:
            session.end(error)
            raise
        session.end(None)
        return value


def run_action(
    session: Session, call: Call, setting: Setting, resumed: Stopped | None = None
) -> Any:
    kind = RemoteAction if is_connect(setting.context) else Action
    return run_attempts(kind, session, call, setting, resumed)


@contextmanager
def _observed(session: Session, call: Call) -> Iterator[None]:
    """Observers never see the action's error, so none can swallow or replace it."""
    observers = ExitStack()
    try:
        with held():
            for observe in list(session.around_actions):
                with contained("observe the action"):
                    observers.enter_context(observe(call))
        yield
    finally:
        with held(), contained("observe the action"):
            observers.close()


DEBUGGER = Debugger()
DEBUGGER.load()
