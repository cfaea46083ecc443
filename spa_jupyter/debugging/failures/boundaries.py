"""Failures where data enters Spark or leaves it: in a file, a collection, a table or a result."""

from traceback import walk_tb
from typing import Any

from spa_jupyter.debugging.failures.captured import Captured, Decoder, JobContext, outline_of
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.executor.capture.checkpoints import Capture
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.executor.wire import Boundary, Packed, TaskConfig, WireCheckpoint
from spa_jupyter.model.failures import GroupKind, InputRecord
from spa_jupyter.spark import errors
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.rows.local_rows import LocalRows, is_too_wide_locally
from spa_jupyter.spark.rows.misfits import Misfit, Misfits
from spa_jupyter.spark.rows.result_rows import is_unconvertible
from spa_jupyter.spark.rows.search import Offenders
from spa_jupyter.spark.rows.write_rows import refusal_in
from spa_jupyter.spark.unreadable_files import bad_file_in, hint_for_files, is_file_failure

_HINTS: dict[Boundary, str] = {
    "target": "A value does not fit its column in the table. Find all looks for such rows.",
    "decimal": "A decimal from Python has more digits than its declared type holds. Widen that.",
    "result": "The result has a value that Python cannot hold. Find all looks for such rows.",
    "source": "A row of a Python data source may not fit its schema. Find all reads the source "
    "once more, and names such rows.",
}
_UNFINISHED = "The search stopped before the last row. Find all goes through them all."


def failure_at_boundary(
    error: BaseException, job_context: JobContext, otherwise: WireCheckpoint | None
) -> WireCheckpoint | None:
    """`otherwise` is what else the error can be taken for. Nothing is asked of Spark."""
    config, job = job_context.config, job_context.job

    def outline(boundary: Boundary, error_type: str, message: str) -> WireCheckpoint:
        wire = outline_of(config, error_type, message, boundary)
        wire["boundary"], wire["hint"] = boundary, _HINTS.get(boundary)
        wire["in_jvm"] = boundary not in ("result", "source")
        return wire

    if not errors.is_from_jvm(error):
        if otherwise or not (job.reads_dataframe and is_unconvertible(error)):
            return otherwise
        return outline("result", type(error).__name__, str(error))
    if errors.is_task_failure(error):
        has_source = any(each.unconfinable == "source" for each in job.graph.vertices)
        own_frames = [each for each in errors.python_frames(error) if "pyarrow" not in each[0]]
        if not (otherwise and has_source) or own_frames:
            return otherwise
        return outline("source", otherwise["error_type"], otherwise["message"])
    if is_file_failure(error):
        bad = bad_file_in(error)
        wire = outline("file", bad.error_type, bad.message)
        wire["hint"] = hint_for_files([bad])
        if bad.file:
            wire["index"], wire["window"] = 0, [_packed_file(bad.record)]
        return wire
    if is_too_wide_locally(error):
        fault = errors.describe(error)
        return outline("decimal", fault.error_class, fault.message)
    if job_context.kind is Kind.WRITE and (refusal := refusal_in(error)):
        wire = outline("target", refusal.error_type, refusal.message)
        if otherwise and "expression" in otherwise and not refusal.by_database:
            otherwise["boundary"] = "target"  # one of the query's own casts may have raised it
            return otherwise
        if not refusal.by_database:
            wire["expression"] = None
        return wire
    return otherwise


def group_of_misfits(
    found: Misfits, config: TaskConfig, decoder: Decoder, job_context: JobContext | None = None
) -> Group:
    def checkpoint(message: str) -> WireCheckpoint:
        return outline_of(config, found.error_type, message, f"{found.column} {found.hint}")

    def member(number: int, misfit: Misfit) -> Captured:
        wire, place = checkpoint(misfit.message), misfit.location
        wire["index"] = index = place.position if place and not place.file else number
        wire["window_start"] = index - len(misfit.before)
        records: list[Any] = [*misfit.before, misfit.record, *misfit.after]
        packer = Capture(config, None, None).packer if records[1:] else WholePacker(0)
        own = packer.record(misfit.record)  # first, since they share a budget
        own = _packed_file(misfit.record) if isinstance(misfit.record, InputRecord) else own
        at = len(misfit.before)
        wire["window"] = [own if n == at else packer.record(e) for n, e in enumerate(records)]
        captured = Captured(wire, job_context, decoder)
        if place or not found.are_query_rows:
            captured.located(place)
        if found.are_query_rows:
            captured.found_row(captured.window[at])
        return captured

    members = [member(*each) for each in enumerate(found.members)]
    group = Group(members[0], GroupKind.FAILURE, most_members=len(members))
    group.add((group.outline.place, None), found.count, members)
    group.take_offenders(
        Offenders(
            found.error_type,
            None,
            found.hint,
            found.count,
            found.exact,
            [],
            column=found.column,
            values=tuple(found.values),
        )
    )
    group.advise(found.hint)
    return group


def groups_of_local_rows(
    rows: LocalRows, error: BaseException, config: TaskConfig, decoder: Decoder, seconds: float
) -> tuple[list[Group], bool]:
    """Also whether there was time for all the rows."""
    found, is_finished = rows.misfits(config.window, seconds)
    groups = [group_of_misfits(each, config, decoder) for each in found]
    if not (groups or is_finished):
        cause = Captured(outline_of(config, type(error).__name__, str(error), ""), None, decoder)
        groups = [Group(cause, GroupKind.FAILURE)]
        groups[0].add_failure(cause)
    calls = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)]
    for file, line in [each for each in calls if is_users_file(each[0])][-1:]:
        for member in (each for group in groups for each in group.members):
            member.written_at(CallSite("createDataFrame", file, (line, line, None, None)))
    for group in () if is_finished else groups:
        group.advise(f"{group.advice or ''} {_UNFINISHED}".strip())
    return groups, is_finished


def file_in(captured: Captured) -> InputRecord | None:
    """The file that a failure's own error named."""
    is_file = captured.wire.get("boundary") == "file" and captured.record
    record = captured.live(captured.record) if is_file and captured.record else None
    return record if isinstance(record, InputRecord) else None


def _packed_file(record: InputRecord) -> Packed:
    """It is shown as its path."""
    pickled, _, missing = WholePacker(0).record(record)
    kind, _, *rest = Sketcher().sketch(record.file)
    return pickled, (kind, InputRecord.__name__, *rest), missing
