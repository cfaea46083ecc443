"""Gathers the failures of one action, from its tasks' errors and from the one that it raises."""

import hashlib
import threading

from spa_jupyter.debugging.captured import Captured, Trail
from spa_jupyter.debugging.decoding import where
from spa_jupyter.debugging.groups import Group
from spa_jupyter.debugging.inbox import tell_faults
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.executor.capture import Capture
from spa_jupyter.executor.chains import calls_of
from spa_jupyter.executor.paths import is_library
from spa_jupyter.executor.sealing import unseal_all
from spa_jupyter.executor.wire import Sealed, WireCheckpoint
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.faults import contained
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Call


class Failing:
    def __init__(self, session: Session, running: Running, trail: Trail) -> None:
        self._session, self._running = session, running
        self.trail = trail
        self.any_task_failed = False
        self._looking = threading.Lock()

    def look(self, *, settled: bool = False) -> None:
        """Read the job's progress, and the errors of tasks that have failed since the last look."""
        with self._looking:
            self._running.stages, texts = self._running.job.status(settled=settled)
            self.any_task_failed |= bool(texts)
            for text in texts:
                self._unseal(text)

    def cause_of(self, error: BaseException) -> Captured | None:
        """The checkpoint behind an action's error. None for a plain misuse of Spark."""
        if not errors.is_from_jvm(error):
            return self._on_driver(error)
        text = errors.full_text(error)
        causes = self._unseal(text)
        with contained("read the other tasks' failures"):
            self.look(settled=True)
        if causes or not (self.any_task_failed or "Job aborted" in text):
            return causes[0] if causes else None
        return self._in_jvm(error)

    def cured(self) -> list[Finding]:
        findings = []
        for group in self._running.failures.ranked():
            data = group.summary()
            records = [m.live(m.record) for m in group.members if m.record]
            tasks = f"{data.count} task{'' if data.count == 1 else 's'}"
            message = f"{data.error_type}: {data.message} failed {tasks}, and a retry cured it."
            findings.append(Finding("cured_by_retry", message, data.where, records))
        return findings

    def _unseal(self, text: str) -> list[Captured]:
        found = []
        payloads: list[Sealed] = unseal_all(text, self.trail.orders.key)
        for wire, hits, faults in payloads:
            tell_faults(faults)
            with self._session.lock:
                if hits:
                    self._session.hits.receive(hits, self.trail)
                if wire:
                    found.append(Captured(wire, self.trail, self._session.decoder))
                    self._running.failures.add_failure(found[-1])
        return found

    def _on_driver(self, error: BaseException) -> Captured | None:
        """Some of an action runs here, such as the last calls of a reducer."""
        calls = calls_of(error)
        if all(is_library(call.frame.f_code.co_filename) for call in calls):
            return None
        return self._add(Capture(self.trail.orders, None, None).of_error(error, None))

    def _in_jvm(self, error: BaseException) -> Captured:
        wire = Capture(self.trail.orders, None, None).of_stack([], None)
        wire["error_type"], message = errors.jvm_cause(error)
        wire["message"] = errors.without_seals(message)[:2000]
        named = f"{wire['error_type']} {self.trail.job.action}"
        wire["signature"] = hashlib.sha256(named.encode()).hexdigest()[:16]
        return self._add(wire)

    def _add(self, wire: WireCheckpoint) -> Captured:
        captured = Captured(wire, self.trail, self._session.decoder)
        with self._session.lock:
            self._running.failures.add_failure(captured)
        return captured


def brief(cause: Captured, group: Group, call: Call) -> str:
    """The few lines that stand in a notebook for Spark's two hundred."""
    data = group.summary()
    lines = [f"{data.error_type}: {_clipped(cause.message, 500)}".removesuffix(": ")]
    if cause.record:
        lines.append(f"  on record {_clipped(cause.record.preview.text, 200)}")
    if data.where:
        lines.append(f"  in {data.where}")
    return "\n".join([*lines, f"  under {call.name}, {where(call.file, call.line)}"])


def _clipped(text: str, width: int) -> str:
    line = text.strip().partition("\n")[0]
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line[:width])
    return shown + ("…" if len(line) > width else "")
