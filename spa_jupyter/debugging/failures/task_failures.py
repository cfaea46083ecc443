"""Gathers the failures of one action, from its tasks' errors and from the one that it raises."""

import threading
from collections.abc import Callable

from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.decoding import where
from spa_jupyter.debugging.failures.driver_failures import driver_failure, failure_in_definition
from spa_jupyter.debugging.failures.groups import Group, finding_of
from spa_jupyter.debugging.failures.hints import hint_for
from spa_jupyter.debugging.failures.jvm_failures import unsealed_failure
from spa_jupyter.debugging.failures.secret_sources import learn_from_error
from spa_jupyter.debugging.ignoring.task_reports import tell_faults
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.executor.capture.sealing import unseal_all
from spa_jupyter.executor.wire import Sealed, TaskConfig, WireCheckpoint
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.faults import contained
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.values import Raised
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Call, Kind
from spa_jupyter.spark.classic.job import Job

Hinter = Callable[[WireCheckpoint], str | None]
_MOST_FRAMES = 10


class Failing:
    def __init__(self, session: Session, running: Running, job_context: JobContext) -> None:
        self._session, self._running = session, running
        self.job_context = job_context
        self._errors_read = 0
        self.brief = ""
        self._looking = threading.Lock()

    def look(self) -> None:
        """Read the job's progress, and the errors of tasks that have failed since the last look."""
        with self._looking:
            self._running.stages, texts = self._running.job.status()
            self._errors_read += len(texts)
            for text in texts:
                self._unseal(text)

    def cause_of(self, error: BaseException) -> Captured | None:
        """The checkpoint behind an action's error. None for a plain misuse of Spark."""
        if not errors.is_from_jvm(error):
            return self._add(driver_failure(error, self.job_context.config))
        text = errors.full_text(error)
        causes = self._unseal(text)
        with contained("read the other tasks' failures"):
            self.look()
        if causes:
            return causes[0]
        wire = unsealed_failure(error, self.job_context, bool(self._errors_read))
        if wire and wire.get("in_jvm"):
            decoder, job_context = self._session.decoder, self.job_context
            with contained("look for secrets in the error"):
                learn_from_error(
                    decoder.masker, decoder.headers, error, job_context.job, job_context.receiver
                )
        return self._add(wire)

    def cured(self) -> list[Finding]:
        findings = []
        # Only so many of a stage's errors are kept.
        unread = sum(stage.failed for stage in self._running.stages) > self._errors_read
        for group in self._running.failures.ranked():
            data = group.summary()
            tasks = f"{'at least ' * unread}{counted(data.count, 'task')}"
            message = f"{data.error_type}: {data.message} failed {tasks}, and a retry cured it."
            findings.append(finding_of("cured_by_retry", message, data.where, group.members))
        return findings

    def _unseal(self, text: str) -> list[Captured]:
        found = []
        payloads: list[Sealed] = unseal_all(text, self.job_context.config.key)
        for wire, hits, faults in payloads:
            tell_faults(faults)
            with self._session.lock:
                if hits:
                    self._session.hits.receive(hits, self.job_context)
                if wire:
                    found.append(Captured(wire, self.job_context, self._session.decoder))
                    self._running.failures.add_failure(found[-1])
        return found

    def record(self, cause: Captured, error: Exception, call: Call, hint: Hinter) -> None:
        """Make this action's failures the run's, and clean its error."""
        session = self._session
        with session.lock:
            session.forget_resumed_failures()
            for found in self._running.failures.ranked():
                for member in found.members:
                    session.failures.add_failure(member).advice = hint(member.wire)
                    _ = member.frames  # now, while the source is as it ran
            session.scanned = None
            self.blame(cause, error, call)
        if errors.is_from_jvm(error):
            errors.clean(error, session.decoder.masker.text, lambda: self.brief)

    def blame(self, cause: Captured, error: BaseException, call: Call) -> None:
        """Again, if a search has since named the record."""
        session = self._session
        session.raised = error, cause
        group = session.failures.by_signature[cause.wire["signature"]]
        self.brief = _brief(cause, group, error, call)

    def _add(self, wire: WireCheckpoint | None) -> Captured | None:
        if wire is None:
            return None
        captured = Captured(wire, self.job_context, self._session.decoder)
        with self._session.lock:
            self._running.failures.add_failure(captured)
        return captured


def note_failure_outside_actions(session: Session, error: Exception) -> None:
    if session.raised and session.raised[0] is error:
        return
    config = TaskConfig(session.id, b"", 0, session.options.window)
    if wire := failure_in_definition(error, config):
        cause = Captured(
            wire, JobContext(Job.none(session.id), config, "", Kind.READ), session.decoder
        )
        with session.lock:
            session.failures.add_failure(cause).advice = hint_for(wire, False, None)


def _brief(cause: Captured, group: Group, error: BaseException, call: Call) -> str:
    """The few lines that stand in a notebook for Spark's two hundred."""
    data = group.summary()
    raised, record = shareable((Raised(data.error_type, cause.message), cause.record))
    lines = [f"{data.error_type}: {_clipped(raised.message, 500)}".removesuffix(": ")]
    if record:
        lines.append(f"  on record {_clipped(record.preview.text, 200)}")
    if data.expression:
        lines.append(f"  in {_clipped(data.expression, 200)}")
    if data.where:
        lines.append(f"  in {data.where}")
    elif errors.is_from_jvm(error):  # code that Spa does not arm, such as a data source's
        innermost = errors.python_frames(error)[::-1][:_MOST_FRAMES]
        lines += [f"  in {function}, {where(file, line)}" for file, line, function in innermost]
    return "\n".join([*lines, f"  under {call.name}, {where(call.file, call.line)}"])


def _clipped(text: str, width: int) -> str:
    line = text.strip().partition("\n")[0]
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in line[:width])
    return shown + ("…" if len(line) > width else "")
