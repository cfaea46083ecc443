"""Makes checkpoints of failures that brought none: the JVM's own errors, and a dead worker's."""

import hashlib

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.executor.capture.blame import WorkerCrashed
from spa_jupyter.executor.capture.checkpoints import Capture
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.executor.wire import WireCheckpoint
from spa_jupyter.model.failures import GroupKind, InputRecord
from spa_jupyter.spark import errors, rows

_LONGEST_MESSAGE = 2000


def unsealed_failure(
    error: BaseException, job_context: JobContext, in_task: bool
) -> WireCheckpoint | None:
    """None for a plain misuse of Spark, such as a column that does not exist."""
    text = errors.without_seals(errors.full_text(error))
    if errors.is_crash(error):
        wire = _outline(
            job_context, WorkerCrashed.__name__, "The Python worker died, with no traceback."
        )
    elif errors.is_task_failure(error):
        wire = _outline(job_context, *errors.python_cause(text))
    else:
        fault = rows.describe(error)
        of_a_row = bool(fault.hint or fault.expression) and not errors.is_misuse(error)
        if not (of_a_row or in_task or "Job aborted" in text):
            return None
        wire = _outline(job_context, fault.error_class, fault.message)
        wire["in_jvm"] = True
        if fault.error_class != "PickleException":
            if of_a_row:
                wire["hint"], wire["expression"] = fault.hint, fault.expression
            return wire
    wire["suspects"] = ()
    return wire


def is_rows_fault(wire: WireCheckpoint) -> bool:
    """Whether an expression or a reader failed, as opposed to a disk or the network."""
    return "expression" in wire


def group_of(found: rows.Offenders, job_context: JobContext) -> Group:
    def checkpoint(message: str) -> WireCheckpoint:
        wire = _outline(job_context, found.error_class, message, found.expression or "")
        wire["in_jvm"], wire["expression"], wire["hint"] = True, found.expression, found.hint
        return wire

    members = []
    for number, offender in enumerate(found.rows):
        wire = checkpoint(offender.message)
        wire["index"] = wire["window_start"] = number
        wire["window"] = [WholePacker(0).record(offender.row)]
        member = job_context.captured(wire)
        member.located(_location(offender))
        if not isinstance(offender.row, str):
            member.found_row(member.window[0])
        members.append(member)
    outline = members[0] if members else job_context.captured(checkpoint(""))
    group = Group(outline, GroupKind.FAILURE)
    group.add((outline.place, None), found.count, members)
    group.set_exact(found.exact)
    return group


def _location(offender: rows.Offender) -> InputRecord | None:
    file, line = offender.file, offender.line
    if not (file and line):
        return None
    return InputRecord(offender.row, file, line - 1, file, line, offender.offset)


def _outline(
    job_context: JobContext, error_type: str, message: str, detail: str = ""
) -> WireCheckpoint:
    wire = Capture(job_context.config, None, None).of_stack([], None)
    wire["error_type"] = error_type
    wire["message"] = errors.without_seals(message)[:_LONGEST_MESSAGE]
    named = f"{error_type} {detail} {job_context.job.tag}"
    wire["signature"] = hashlib.sha256(named.encode()).hexdigest()[:16]
    return wire
