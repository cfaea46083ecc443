"""All process-wide state: which runs are open on which threads, and the hooks that they need."""

import sys
import threading
from dataclasses import replace
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from spa_jupyter.debugging.action import Setting, run_action
from spa_jupyter.debugging.hits import Point, request_for
from spa_jupyter.debugging.limits import Scopes
from spa_jupyter.debugging.session import Options, Session
from spa_jupyter.debugging.taints import Taints
from spa_jupyter.model.faults import contained
from spa_jupyter.model.options import FailureMode, GutterBreakpoint
from spa_jupyter.model.source import label_of
from spa_jupyter.spark import marks
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.definitions import record_definitions
from spa_jupyter.spark.hooks import Hooks, routed
from spa_jupyter.spark.session import active_context
from spa_jupyter.stepping.breakpoints import resolve

_STREAMS_UNARMED = (
    "Spa does not arm a streaming query. To debug one, use spa.debug in foreachBatch."
)


class Debugger:
    def __init__(self) -> None:
        self.last: Session | None = None
        self.taints = Taints()
        self.gutter: tuple[GutterBreakpoint, ...] = ()
        self.chosen_mode: FailureMode | None = None
        """Set in a panel. It stands for the mode of cells that name none."""
        self._lock = threading.RLock()
        self._hooks = Hooks(self)
        self._scopes = Scopes()
        self._watches: dict[str, Point] = {}
        self._watch_ids = count(1)
        self._open: set[Session] = set()
        self._covering: WeakKeyDictionary[threading.Thread, list[Session]] = WeakKeyDictionary()

    def new_session(self, options: Options) -> Session:
        return Session(options, self._watches)

    def open(self, session: Session) -> None:
        """Arm this thread, and the threads that it starts from now on."""
        with self._lock:
            self.last = session
            self._open.add(session)
            thread = threading.current_thread()
            self._covering[thread] = [*self._covering.get(thread, ()), session]
            with contained("hook PySpark's actions"):
                self._hooks.install()

    def close(self, session: Session, error: BaseException | None) -> None:
        with self._lock:
            self._open.discard(session)
            for sessions in self._covering.values():
                sessions[:] = [each for each in sessions if each is not session]
            with contained("remove what was computed without the ignored records"), routed(None):
                self.taints.end_run(session.id)
            if not (self._open or self._scopes or self.taints):
                self._hooks.uninstall()
        session.end(error)

    def watch(self, dataset: Any, when: Any, point: Point) -> Any:
        id = f"watch {next(self._watch_ids)}"
        watched = marks.watched(dataset, id, when, point.limit)
        self._watches[id] = point
        return watched

    def ignore_exceptions(self, dataset: Any, threshold: float) -> Any:
        marks.require_dataset(dataset, "ignore_exceptions")
        with self._lock:
            scope = self._scopes.new(threshold)
            scoped, rdds = marks.scoped(dataset, scope)
            self._scopes.mark(active_context(), rdds, scope)
            # For good: the dataset can be used at any time.
            self._hooks.install()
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
        session, context = self._current(), active_context()
        if context is None or not (session or self._scopes or self.taints):
            return call.perform(call.receiver)
        setting = Setting(context, self._scopes, self.taints, self.gutter)
        if session:
            return run_action(session, call, setting)
        return self._run_outside_block(call, setting)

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

    def _current(self) -> Session | None:
        sessions = self._covering.get(threading.current_thread())
        return sessions[-1] if sessions else None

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


DEBUGGER = Debugger()
record_definitions()
