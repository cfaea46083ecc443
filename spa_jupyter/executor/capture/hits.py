"""Leaves checkpoints at breakpoints and watchpoints, while the task goes on."""

import pickle
from collections import Counter, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from ..live_code import breakpoints
from ..paths import is_spa
from ..wire import HitReport, Watch, WireSite
from .blame import Blame
from .checkpoints import Capture, CapturingTask, signature_of
from .exception_chains import Call, is_shown
from .previews import TimeBudget

Running = tuple[Blame | None, list[Any] | None]
"""The call that is under way, and the list in which a checkpoint waits for later records."""


class Hits:
    def __init__(self, task: CapturingTask) -> None:
        self._task = task
        self._time_budget = TimeBudget()
        self._installed: list[breakpoints.Installed] = []
        self._counts: Counter[str] = Counter()
        self._capturing = False
        self.report = HitReport(checkpoints=[], capped=[], troubles={})

    def install(self, command: object, pickled: bytes) -> None:
        patches, values = pickle.loads(pickled)
        try:
            values = pickle.loads(values)
        except Exception as error:
            values = {}
            self._trouble("", error)
        installed = breakpoints.install(patches, [command], self.at_frame, self._trouble, values)
        self._installed.append(installed)

    @contextmanager
    def muted(self) -> Iterator[None]:
        """For code that runs again, and has left its hits already."""
        before, self._capturing = self._capturing, True
        try:
            yield
        finally:
            self._capturing = before

    def undo(self) -> None:
        while self._installed:
            self._installed.pop().undo()

    def at_frame(self, frame: FrameType, id: str) -> None:
        # Describing a value can run the very code that holds the breakpoint.
        if not self._capturing and self._admit(id, self._task.config.hits):
            with self.muted(), self._task.contained():
                self._add("Breakpoint", id, *_stack_and_call(frame))

    def watcher(self, watch: Watch, site: WireSite) -> Callable[[Any], bool]:
        """A filter that keeps every record. With no predicate, None is a row that did not match."""
        id, predicate, limit = watch
        half = self._task.config.window // 2 if predicate else 0
        site = {**site, "first_step": site["step"]}
        recent: deque[object] = deque(maxlen=half + 1)
        waiting: list[Any] = []
        index, on = -1, True

        def keep(record: Any) -> bool:
            nonlocal index, on
            if waiting:
                waiting[:] = [take for take in waiting if take(record)]
            if not on:
                return True
            index += 1
            recent.append(record)
            try:
                matches = bool(predicate(record)) if predicate else record is not None
            except Exception as error:
                self._trouble(id, error)
                return True
            if matches and (on := self._admit(id, limit)):
                with self._task.contained():
                    blame = Blame(site, index, (record,), lambda: list(recent), lambda into: None)
                    self._add("Watchpoint", id, [], (blame, waiting if half else None))
            return True

        return keep

    def _admit(self, id: str, cap: int) -> bool:
        self._counts[id] += 1
        if self._counts[id] == cap + 1:
            self.report["capped"].append(id)
            for installed in self._installed:
                installed.switch_off(id)
        return self._counts[id] <= cap

    def _add(self, kind: str, id: str, stack: list[Call], running: Running) -> None:
        blame, waiting = running
        capture = Capture(self._task.config, self._task.partition, blame, self._time_budget)
        checkpoint = capture.of_stack(stack, blame.site if blame else None)
        checkpoint["signature"] = signature_of([id], stack, None)
        checkpoint["error_type"], checkpoint["message"] = kind, id
        capture.complete_window(checkpoint, waiting)
        self.report["checkpoints"].append(checkpoint)

    def _trouble(self, id: str, error: BaseException) -> None:
        if id not in self.report["troubles"]:
            text = self._time_budget.text(error, str)[0][:300]
            self.report["troubles"][id] = f"{type(error).__name__}: {text}"


def _stack_and_call(frame: FrameType | None) -> tuple[list[Call], Running]:
    """The frames out to the nearest guard, which alone knows the record."""
    stack: list[Call] = []
    while frame and "report_times" not in frame.f_globals:
        if is_spa(frame.f_code.co_filename) and (running := _running(frame)):
            return stack[::-1], running
        if is_shown(frame):
            stack.append(Call(frame, frame.f_lasti, frame.f_lineno))
        frame = frame.f_back
    return stack[::-1], (None, None)


def _running(frame: FrameType) -> Running | None:
    """Read from the guard's own frame, so that no record pays for a hit that may never come."""
    name, names = frame.f_code.co_name, frame.f_locals
    if name == "loop":
        offset = frame.f_globals["step_on_line"].get(frame.f_lineno)
        if offset is None:  # it is waiting for a record, from a function over a whole partition
            return None, None
        segment, (start,) = names["failed"].func.__self__, names["failed"].args
        return segment.blame(start + offset, names["v"]), segment.waiting
    if name == "watch":
        return names["self"].blame(names["position"], names["value"]), names["self"].waiting
    if name in ("guarded_udf", "per_batch"):
        return names["self"].blame_in(names), None
    return (None, None) if name == "keep" else None
