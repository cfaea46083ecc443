"""Carries out a panel's commands that run a job to learn more of a failure."""

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.scans import fetch_and_locate, finding_all
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.runs import Activity, TracedInput, TracedInputs
from spa_jupyter.spark.session import require_running
from spa_jupyter.views import phrases
from spa_jupyter.views.widget.panel import Arguments

WHILE_BUSY = {
    "find_all": "Scanning the whole input…",
    "locate": "Looking for the record in the input…",
    "fetch": "Fetching the records…",
    "trace": "Tracing the record to its inputs…",
}
_NOT_LOCATED = "Spa cannot tell where in the input this record came from."
_MOST_INPUTS = 100


def perform(session: Session, command: str, arguments: Arguments) -> Activity | None:
    if command == "find_all":
        if session.actions.failed:
            require_running(session.actions.failed.job.context)
        finding_all.find_all(session, bool(arguments.get("side_effects")))
        return None
    checkpoint = session.checkpoint(arguments["checkpoint"])
    if checkpoint.job:
        require_running(checkpoint.job.context)
    if command == "trace":
        trace_to_inputs(session, checkpoint)
        return None
    if command == "fetch":
        fetch_and_locate.fetch(session, checkpoint)
        return None
    return None if fetch_and_locate.locate(session, checkpoint) else Activity(_NOT_LOCATED)


def trace_to_inputs(session: Session, checkpoint: Captured) -> None:
    """Runs Spark jobs. The result is kept with the run."""
    from spa_jupyter.api.lineage import trace_checkpoint

    trace = trace_checkpoint(session, checkpoint)
    records = trace.inputs(limit=_MOST_INPUTS + 1)
    masker = session.decoder.masker
    sketches = [Sketcher().sketch(record.value) for record in records[:_MOST_INPUTS]]
    for sketch in sketches:
        masker.learn(sketch)
    masker.learn_lines(sketches)
    inputs = tuple(
        TracedInput(masker.text(phrases.location(record)), masker.preview(sketch))
        for record, sketch in zip(records, sketches, strict=False)
    )
    cut, notes = len(records) > len(inputs), tuple(trace.notes)
    session.saved_replays.keep_trace(TracedInputs(checkpoint.id, inputs, cut, notes))
