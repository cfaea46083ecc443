"""Tells of the results of UDFs that Spark turned into null without a word."""

from collections.abc import Iterable

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import MOST_MEMBERS, finding_of
from spa_jupyter.executor.wire import Report, WireGroup
from spa_jupyter.model.failures import Finding


def silent_nulls(reports: Iterable[Report], job_context: JobContext) -> list[Finding]:
    """One finding for each UDF and wrong type. A partition that ran twice counts once."""
    found: dict[str, dict[int, WireGroup]] = {}
    for report in reports:
        for group in report["nulled"]:
            partitions = found.setdefault(group["outline"]["signature"], {})
            known = partitions.get(report["partition"], group)
            partitions[report["partition"]] = max(known, group, key=lambda each: each["count"])
    return [
        _finding([groups[partition] for partition in sorted(groups)], job_context)
        for groups in found.values()
    ]


def _finding(groups: list[WireGroup], job_context: JobContext) -> Finding:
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
