"""The Python call for each of the panel's buttons, for a host that cannot draw widgets."""

from collections.abc import Iterator
from typing import NamedTuple

from spa_jupyter.model.failures import GroupData
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.streams import StreamState


class PythonCall(NamedTuple):
    button: str
    """Empty for a line that only gives a name to what the others use."""
    code: str


def python_calls(run: RunData) -> list[PythonCall]:
    """Those of the buttons that this run's panel has."""
    return [PythonCall(*each) for each in _calls(run)]


def as_script(calls: list[PythonCall]) -> str:
    width = max(len(call.code) for call in calls if call.button)
    lines = (f"{code:{width}}  # {button}" if button else code for button, code in calls)
    return "\n".join(lines)


def _calls(run: RunData) -> Iterator[tuple[str, str]]:
    yield "", "import spa_jupyter as spa"
    yield "", "run = spa.last_run()"
    if run.can_find_all:
        yield "Find all", f"run.find_all({'side_effects=True' * run.repeats_side_effects})"
    group = next(iter(run.groups or run.hits), None)
    if group and group.members:
        yield "", f"point = run.{'hits[0]' if group.is_hit else 'failures[0].checkpoints[0]'}"
        yield from _of_record(group)
    if run.fix:
        yield from _of_fixing(run, group)
    if run.ignored.count:
        yield "The ignored records", "run.ignored.to_pandas()"
    if run.has_query:
        yield "Flow", "run.flow()"
    if any(stream.state is StreamState.RUNNING for stream in run.streams):
        yield "Stop", "query.stop()"
    yield "Share", 'run.save("run.html")'


def _of_record(group: GroupData) -> Iterator[tuple[str, str]]:
    member = group.members[0]
    if member.replayable:
        yield "Step through", "stepper = point.replay()"
        yield "Over; also step_into, step_out, step_back", "stepper.step_over()"
    if member.replayable and not (member.is_alone or group.is_hit):
        yield "Turn it into a test", "print(point.as_test())"
    if member.incomplete:
        yield "Fetch", "point.fetch()"
    if member.locatable:
        yield "Locate", "point.locate()"
    if member.traceable:
        yield "Trace to inputs", "point.trace()"


def _of_fixing(run: RunData, group: GroupData | None) -> Iterator[tuple[str, str]]:
    if group and group.expression:
        # Otherwise the report may open on another group than the first of `run.failures`.
        is_first = (len(run.groups) == 1 or group.exact) and not run.ignored.groups
        sql = repr(group.replacement) if group.replacement and is_first else "new_sql"
        yield "Edit", f"run.edit(run.failures[0], {sql})"
    elif group and group.members and group.focus is not None:
        yield "Edit, or rerun the mended cell", f"run.edit(point.frames[{group.focus}], new_source)"
    yield "Try it", "run.try_fix()"
    if group and group.members and group.members[0].record and not group.members[0].is_alone:
        yield "Skip", "run.skip(point)"
        yield "Substitute", "run.substitute(point, new_record)"
    yield "Resume", "run.resume()"
    yield "Resume, and ignore up to 1% of the records", "run.resume(ignore=1)"
    yield "Discard", "run.discard()"
