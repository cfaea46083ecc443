"""Captures the failures of one job: from its tasks' errors, from the one that it raises, and those
that failed nothing."""

import re
import threading
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

from spa_jupyter.debugging.failures.boundaries import failure_at_boundary
from spa_jupyter.debugging.failures.captured import (
    Captured,
    JobContext,
    frames_at,
    outline_of,
    signature_of,
    tell_faults,
)
from spa_jupyter.debugging.failures.groups import MOST_MEMBERS, Group, Groups, Hinter, RunFailures
from spa_jupyter.debugging.failures.hits import Hits
from spa_jupyter.debugging.failures.secret_sources import learn_from_error, learn_from_values
from spa_jupyter.executor.capture.blame import WorkerCrashed
from spa_jupyter.executor.capture.checkpoints import Capture
from spa_jupyter.executor.capture.exception_chains import calls_of
from spa_jupyter.executor.capture.hidden_builtins import hidden_builtin
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.executor.capture.sealing import unseal_all
from spa_jupyter.executor.paths import is_library
from spa_jupyter.executor.wire import (
    Report,
    Sealed,
    TaskConfig,
    WireCheckpoint,
    WireGroup,
)
from spa_jupyter.model.errors import contained
from spa_jupyter.model.failures import Finding, GroupKind, InputRecord
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.model.source import where
from spa_jupyter.model.values import Raised
from spa_jupyter.spark import errors
from spa_jupyter.spark.analysis_errors.explaining import explain_analysis_error
from spa_jupyter.spark.call_sites import CallSite, command_being_run, step_of, steps_to
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.datasets import dataset_behind
from spa_jupyter.spark.driver_errors import is_merging, unpicklable_path
from spa_jupyter.spark.errors import describe
from spa_jupyter.spark.expression_errors import is_raised_by_expression
from spa_jupyter.spark.expression_sites import Clue, expression_site
from spa_jupyter.spark.previews import LONGEST_MESSAGE
from spa_jupyter.spark.resource_errors import Shortage, shortage_in
from spa_jupyter.spark.rows.search import Offender, Offenders

_MOST_FRAMES = 10
_SHOWN = 10
_STATE_CHANGED = re.compile(r"STATE_STORE_\w+_SCHEMA_NOT_COMPATIBLE|StateSchemaNotCompatible")


@dataclass(eq=False, repr=False)
class RunningJob:
    """An attempt or a scan that is under way."""

    name: str
    job_context: JobContext
    _run_failures: RunFailures
    _hits: Hits
    _lock: threading.RLock
    stages: tuple[StageProgress, ...] = ()
    failures: Groups = field(default_factory=Groups)
    """A retry may yet cure these, so they are not the run's until `record`."""
    brief: str = ""
    _errors_read: int = 0
    _looking: threading.Lock = field(default_factory=threading.Lock)

    def configure(self, config: TaskConfig) -> None:
        self.job_context = replace(self.job_context, config=config)

    def move_to(self, job_context: JobContext) -> None:
        self.job_context = job_context

    def forget_failures(self) -> None:
        with self._lock:
            self.failures = Groups()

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
            wire = _driver_failure(error, self.job_context.config)
            return self.add(failure_at_boundary(error, self.job_context, wire))
        text = errors.full_text(error)
        causes = self._unseal(text)
        with contained("read the other tasks' failures"):
            self.look()
        if causes:
            return causes[0]
        if shortage := _shortage_behind(error, self.job_context):
            return self._add_shortage(shortage, describe(error))
        wire = _failure_without_checkpoint(error, self.job_context, bool(self._errors_read))
        wire = failure_at_boundary(error, self.job_context, wire)
        if wire and wire.get("in_jvm"):
            context, decoder = self.job_context, self.job_context.decoder
            job, receiver = context.job, context.receiver
            with contained("look for secrets in the error"):
                learn_from_error(decoder.masker, decoder.headers, error, job, receiver)
        return self.add(wire)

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
                findings.append(_finding("cured_by_retry", message, data.where, group.members))
        return findings

    def record(self, cause: Captured, error: Exception, call: Call, hint: Hinter) -> None:
        """Make this action's failures the run's, and clean its error."""
        with self._lock:
            with contained("find the expression in your code"):
                _find_in_code(cause, error, call)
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
                if captured := self.add(wire):
                    found.append(captured)
        return found

    def _add_shortage(self, shortage: Shortage, fault: errors.JvmFault) -> Captured | None:
        message = re.sub(r"^Job aborted due to stage failure: ", "", fault.message)
        wire = outline_of(self.job_context.config, fault.error_class, message)
        wire["in_jvm"], wire["hint"] = True, f"{shortage.cause} {shortage.remedy}"
        if captured := self.add(wire):
            captured.ran_short(shortage)
        return captured

    def add(self, wire: WireCheckpoint | None) -> Captured | None:
        if not wire:
            return None
        captured = self.job_context.captured(wire)
        with self._lock:
            self.failures.add_failure(captured)
        return captured


def _find_in_code(cause: Captured, error: Exception, call: Call) -> None:
    """On the action's own thread, with no query: a search may tell more later."""
    step = command_being_run() if call.name == "sql" else step_of(call.receiver)
    cause.came_of(step)
    if cause.shortage:
        cause.written_at(CallSite(call.name, call.file, (call.line, call.line, None, None)))
    elif cause.wire.get("in_jvm") and (
        site := expression_site(steps_to(step), Clue.of(describe(error).context))
    ):
        cause.written_at(site)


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
    under = f"{call.name}, {where(call.file, call.line)}"
    return "\n".join(lines if under == data.where else [*lines, f"  under {under}"])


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
        f"{site['function_name']} returned {outline['message']} for {counted(count, 'row')}, and "
        "Spark made that null. Convert the value to the declared type, or declare the type that "
        "it has."
    )
    where = f"{site['transformation']}({site['function_name']})"
    return _finding("silent_null", message, where, members)


def _finding(kind: str, message: str, where: str, members: list[Captured]) -> Finding:
    named = [(member, member.record) for member in members if member.record]
    records = [member.live(record) for member, record in named]
    return Finding(kind, message, where, records, tuple(r.preview for _, r in named[:_SHOWN]))


# Failures that brought no checkpoint: the JVM's, a dead worker's and the driver's.


def _failure_without_checkpoint(
    error: BaseException, job_context: JobContext, in_task: bool
) -> WireCheckpoint | None:
    """None for a plain misuse of Spark, such as a column that does not exist."""
    text = errors.without_seals(errors.full_text(error))
    if errors.is_crash(error):
        wire = outline_of(
            job_context.config, WorkerCrashed.__name__, "The Python worker died, with no traceback."
        )
    elif errors.is_task_failure(error):
        wire = outline_of(job_context.config, *errors.python_cause(text))
    else:
        fault = describe(error)
        of_a_row = bool(fault.hint or fault.expression) or is_raised_by_expression(error)
        of_a_row &= in_task or not errors.is_misuse(error)
        if not (of_a_row or in_task or "Job aborted" in text):
            return None
        wire = outline_of(job_context.config, fault.error_class, fault.message)
        wire["in_jvm"] = True
        if fault.error_class != "PickleException":
            if of_a_row:
                wire["hint"], wire["expression"] = fault.hint, fault.expression
            return wire
    wire["suspects"] = ()
    return wire


def _shortage_behind(error: BaseException, job_context: JobContext) -> Shortage | None:
    if errors.is_task_failure(error) or errors.is_misuse(error):
        return None
    context = job_context.job.context

    def setting(name: str) -> str | None:
        with suppress(Exception):  # a JVM with no memory left may not answer
            dataset = dataset_behind(job_context.receiver)
            session = getattr(dataset, "sparkSession", None)
            return str(session.conf.get(name) if session else context.getConf().get(name) or "")
        return None

    return shortage_in(errors.full_text(error), job_context.action, setting)


def is_rows_fault(wire: WireCheckpoint) -> bool:
    """Whether an expression or a reader failed, as opposed to a disk or the network."""
    return "expression" in wire


def group_of(found: Offenders, job_context: JobContext) -> Group:
    learn_from_values(job_context.decoder.masker, found)
    advice = found.hint and job_context.decoder.masker.text(found.hint)

    def checkpoint(message: str) -> WireCheckpoint:
        place = f"{found.expression or ''} {found.call_site and found.call_site.where}"
        wire = outline_of(job_context.config, found.error_class, message, place)
        wire["in_jvm"], wire["expression"], wire["hint"] = True, found.expression, advice
        wire["frames"] = frames_at(found.call_site)
        return wire

    members = [
        offending_member(checkpoint(offender.message), number, offender, job_context)
        for number, offender in enumerate(found.rows[:MOST_MEMBERS])
    ]
    outline = members[0] if members else job_context.captured(checkpoint(found.message))
    group = Group(outline, GroupKind.FAILURE)
    group.add((outline.place, None), found.count, members or [outline] * found.is_codes_fault)
    group.take_offenders(found)
    return group


def offending_member(
    outline: WireCheckpoint, number: int, offender: Offender, job_context: JobContext
) -> Captured:
    wire = outline.copy()
    wire["message"] = errors.without_seals(offender.message)[:LONGEST_MESSAGE]
    wire["index"] = wire["window_start"] = number
    wire["window"] = [WholePacker(0).record(offender.row)]
    member = job_context.captured(wire)
    place = None
    if (file := offender.file) and (line := offender.line):
        place = InputRecord(offender.row, file, line - 1, file, line)
    if place or isinstance(offender.row, str):
        member.located(place)
    if not isinstance(offender.row, str):
        member.found_row(member.window[0])
    return member


def _driver_failure(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    """In an action, some of which runs here, such as the last calls of a reducer."""
    if wire := _unpicklable_closure(error, config):
        return wire
    merging = is_merging(error)
    if not merging and all(is_library(each.frame.f_code.co_filename) for each in calls_of(error)):
        return None
    wire = Capture(config, None, None).of_error(error, None)
    if merging:
        wire["suspects"] = ()
    return wire


def failure_in_definition(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    """PySpark pickles a shuffle's or a UDF's function before any action."""
    found = (_refused_query, _unpicklable_closure, _wrong_builtin)
    return next(filter(None, (find(error, config) for find in found)), None)


def _refused_query(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if (found := explain_analysis_error(error)) is None:
        return None
    wire = Capture(config, None, None).of_stack([], None)
    wire["error_type"], wire["message"] = found.error_class, found.message[:LONGEST_MESSAGE]
    wire["frames"], wire["hint"] = frames_at(found.site), found.hint
    wire["signature"] = signature_of(repr(found))
    return wire


def _wrong_builtin(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if errors.is_from_jvm(error) or not hidden_builtin(error, str(error), on_worker=False):
        return None
    return Capture(config, None, None).of_error(error, None)


def _unpicklable_closure(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if (found := unpicklable_path(error)) is None:
        return None
    wire = Capture(config, None, None).of_error(error, None)
    wire["error_type"] = "PicklingError"
    wire["message"] = f"{found.path} is a {found.type_name}, which cannot be sent to executors."
    wire["hint"] = found.hint
    return wire


def failure_of_stream(error: BaseException, job_context: JobContext) -> WireCheckpoint:
    """One that no task had, such as a source that cannot be reached."""
    fault = describe(error)
    return outline_of(job_context.config, fault.error_class, fault.message)


def refusal_of_state(error: BaseException, job_context: JobContext) -> WireCheckpoint | None:
    if not _STATE_CHANGED.search(errors.full_text(error)):
        return None
    wire = failure_of_stream(error, job_context)
    wire["hint"] = (
        "The checkpoint location holds state of the types that the query had before, and Spark "
        "cannot convert it. Cast the changed key or aggregate back to its old type, or start "
        "from a new checkpoint location, which reads all the input again."
    )
    return wire
