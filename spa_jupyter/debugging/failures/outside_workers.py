"""Makes checkpoints of failures that brought none: the JVM's, a dead worker's and the driver's."""

import hashlib

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.executor.capture.blame import WorkerCrashed
from spa_jupyter.executor.capture.checkpoints import Capture
from spa_jupyter.executor.capture.exception_chains import calls_of
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.executor.paths import is_library
from spa_jupyter.executor.wire import TaskConfig, WireCheckpoint
from spa_jupyter.model.failures import GroupKind, InputRecord
from spa_jupyter.spark import errors, rows
from spa_jupyter.spark.classic.rdds.driver_merge_errors import is_merging
from spa_jupyter.spark.jvm_errors import describe
from spa_jupyter.spark.pickling_errors import unpicklable_path
from spa_jupyter.spark.schema_errors import misfit_in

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
        fault = describe(error)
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


def driver_failure(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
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
    """PySpark pickles a shuffle's or a UDF's function, and checks local rows, before any action."""
    return _unpicklable_closure(error, config) or _row_against_schema(error, config)


def _row_against_schema(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if (found := misfit_in(error)) is None:
        return None
    (rows, index), half = found, config.window // 2
    capture = Capture(config, None, None)
    wire = capture.of_error(error, None)
    wire["index"], wire["window_start"], wire["frames"] = index, max(0, index - half), []
    wire["window"] = list(map(capture.packer.record, rows[wire["window_start"] : index + half + 1]))
    return wire


def _unpicklable_closure(error: BaseException, config: TaskConfig) -> WireCheckpoint | None:
    if (found := unpicklable_path(error)) is None:
        return None
    wire = Capture(config, None, None).of_error(error, None)
    wire["error_type"] = "PicklingError"
    wire["message"] = f"{found.path} is a {found.type_name}, which cannot be sent to executors."
    wire["hint"] = found.hint
    return wire
