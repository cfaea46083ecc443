"""What to do about a failure, where that is known."""

from spa_jupyter.executor.wire import WireCheckpoint

_BY_TYPE = {
    "ModuleNotFoundError": "The executors lack this module. Install it there, or ship it with "
    "spark.sparkContext.addPyFile(path).",
    "MemoryError": "The worker ran out of memory. Use more partitions, or hold less per record.",
    "StopIteration": "next() found nothing. Give it a default: next(items, None).",
}


def hint_for(wire: WireCheckpoint, ignoring: bool, refusal: str | None) -> str | None:
    hints = [_BY_TYPE.get(wire["error_type"])]
    if ignoring:
        hints.append(f"Not ignored: {_why_not_ignored(wire, refusal)}.")
    return " ".join(hint for hint in hints if hint) or None


def _why_not_ignored(wire: WireCheckpoint, refusal: str | None) -> str:
    site = wire["site"]
    if site is None:
        return "only a failure in a per-record function or a row UDF can be tied to one record"
    if wire["index"] is None:
        return "this fault is not the record's"
    if not site["from_user"]:
        return "it failed in a function that Spark or a library supplied"
    if refusal:
        return f"Spa does not drop records here, as {refusal}"
    return "this function is outside ignore_exceptions, or its call had already passed output on"
