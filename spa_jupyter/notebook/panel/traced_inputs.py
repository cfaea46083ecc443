"""A panel's "Trace to inputs"."""

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.runs import TracedInput, TracedInputs
from spa_jupyter.views import phrases

_MOST_INPUTS = 100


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
