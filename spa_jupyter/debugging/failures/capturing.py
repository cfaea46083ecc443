"""Captures the failures of one job: from its tasks' errors, from the one that it raises, and those
that failed nothing."""

import threading
from collections.abc import Iterable
from dataclasses import replace

from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.decoding import tell_faults, where
from spa_jupyter.debugging.failures.groups import (
    MOST_MEMBERS,
    Group,
    Groups,
    Hinter,
    RunFailures,
    finding_of,
)
from spa_jupyter.debugging.failures.hits import Hits
from spa_jupyter.debugging.failures.outside_workers import driver_failure, unsealed_failure
from spa_jupyter.debugging.failures.secret_sources import learn_from_error
from spa_jupyter.executor.capture.sealing import unseal_all
from spa_jupyter.executor.wire import Report, Sealed, TaskConfig, WireCheckpoint, WireGroup
from spa_jupyter.model.errors import contained
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.model.values import Raised
from spa_jupyter.spark import errors
from spa_jupyter.spark.calls import Call

_MOST_FRAMES = 10


class RunningJob:
    """An attempt or a scan that is under way."""

    def __init__(
        self,
        name: str,
        job_context: JobContext,
        run_failures: RunFailures,
        hits: Hits,
        lock: threading.RLock,
    ) -> None:
        self.name, self.job_context = name, job_context
        self._run_failures, self._hits, self._lock = run_failures, hits, lock
        self.stages: tuple[StageProgress, ...] = ()
        self.failures = Groups()
        """A retry may yet cure these, so they are not the run's until `record`."""
        self.brief = ""
        self._errors_read = 0
        self._looking = threading.Lock()

    def configure(self, config: TaskConfig) -> None:
        self.job_context = replace(self.job_context, config=config)

    def read_stages(self) -> None:
        self.stages = self.job_context.job.status()[0]

    def look(self) -> None:
        """Read the job's progress, and the errors of tasks that have failed since the last look."""
        with self._looking:
            self.stages, texts = self.job_context.job.status()
            self._errors_read += len(texts)
            for text in texts:
                self._unseal(text)

    def receive_hits(self, report: Report) -> None:
        if report["hits"]:
            with self._lock:
                self._hits.receive(report["hits"], self.job_context)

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
            decoder, job_context = self.job_context.decoder, self.job_context
            with contained("look for secrets in the error"):
                learn_from_error(
                    decoder.masker, decoder.headers, error, job_context.job, job_context.receiver
                )
        return self._add(wire)

    def cured(self, reports: list[Report]) -> list[Finding]:
        """Of a job that has succeeded, with these reports."""
        self.look()
        tallies = (tally for report in reports for tally in report["tallies"])
        dropped = {g["outline"]["error_type"] for each in tallies for g in each["groups"].values()}
        # Only so many of a stage's errors are kept.
        unread = sum(stage.failed for stage in self.stages) > self._errors_read
        findings = []
        with self._lock:
            # A task's retry isolates what its first attempt could not, and that is no cure.
            self.failures.remove_if(
                lambda g: "suspects" in g.outline.wire and g.outline.wire["error_type"] in dropped
            )
            for group in self.failures.ranked():
                data = group.summary()
                tasks = f"{'at least ' * unread}{counted(data.count, 'task')}"
                message = f"{data.error_type}: {data.message} failed {tasks}, and a retry cured it."
                findings.append(finding_of("cured_by_retry", message, data.where, group.members))
        return findings

    def record(self, cause: Captured, error: Exception, call: Call, hint: Hinter) -> None:
        """Make this action's failures the run's, and clean its error."""
        with self._lock:
            self._run_failures.record(self.failures, hint)
            self.blame(cause, error, call)
        if errors.is_from_jvm(error):
            errors.clean(error, self.job_context.decoder.masker.text, lambda: self.brief)

    def blame(self, cause: Captured, error: BaseException, call: Call) -> None:
        """Again, if a search has since named the record."""
        self.brief = _brief(cause, self._run_failures.blame(cause, error), error, call)

    def _unseal(self, text: str) -> list[Captured]:
        found = []
        payloads: list[Sealed] = unseal_all(text, self.job_context.config.key)
        for wire, hits, faults in payloads:
            tell_faults(faults)
            with self._lock:
                if hits:
                    self._hits.receive(hits, self.job_context)
                if captured := self._add(wire):
                    found.append(captured)
        return found

    def _add(self, wire: WireCheckpoint | None) -> Captured | None:
        if not wire:
            return None
        captured = self.job_context.captured(wire)
        with self._lock:
            self.failures.add_failure(captured)
        return captured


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


def silent_nulls(reports: Iterable[Report], job_context: JobContext) -> list[Finding]:
    """A finding for each UDF and type that Spark made null. A repeated partition counts once."""
    found: dict[str, dict[int, WireGroup]] = {}
    for report in reports:
        for group in report["nulled"]:
            partitions = found.setdefault(group["outline"]["signature"], {})
            known = partitions.get(report["partition"], group)
            partitions[report["partition"]] = max(known, group, key=lambda each: each["count"])
    return [
        _null_finding([groups[partition] for partition in sorted(groups)], job_context)
        for groups in found.values()
    ]


def _null_finding(groups: list[WireGroup], job_context: JobContext) -> Finding:
    outline, count = groups[0]["outline"], sum(group["count"] for group in groups)
    site = outline["site"]
    assert site is not None
    wires = [wire for group in groups for wire in group["checkpoints"]][:MOST_MEMBERS]
    members = [job_context.captured(wire) for wire in wires]
    message = (
        f"{site['function_name']} returned {outline['message']} for {count:,} "
        f"row{'' if count == 1 else 's'}, and Spark made that null. Convert the value to the "
        "declared type, or declare the type that it has."
    )
    where = f"{site['transformation']}({site['function_name']})"
    return finding_of("silent_null", message, where, members)
