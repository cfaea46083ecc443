"""Checks what an action dropped against its limit."""

import math

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.decoding import where
from spa_jupyter.debugging.failures.groups import Groups
from spa_jupyter.debugging.ignoring.counts import Counts
from spa_jupyter.debugging.ignoring.ignored_records import gather
from spa_jupyter.debugging.ignoring.scopes import RUN, Limit
from spa_jupyter.executor.wire import WireGroup
from spa_jupyter.model.errors import IgnoreLimitExceeded
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.model.quantities import counted
from spa_jupyter.spark.calls import Call


def loss_under(limit: Limit, counts: Counts, call: Call, job_context: JobContext) -> Loss | None:
    entries = [each for each in counts.entries.values() if each.count_in(limit.functions)]
    if not entries:
        return None
    causes = Groups()
    for entry in entries:
        gather(causes, entry, job_context, GroupKind.IGNORED)
    commonest = causes.ranked()[0].summary()
    place = f" in {commonest.where}" if commonest.where else ""
    records = counted(commonest.count, "record")

    def loss(count: int, total: int, stage: str | None = None) -> Loss:
        cause = f"{commonest.error_type}{place} ({records})"
        at = where(call.file, call.line)
        return Loss(call.name, at, count, total, limit.threshold, counts.exact, stage, cause)

    graph, within = job_context.job.graph, None
    if limit.scope != RUN:
        holders = graph.holding(limit.functions)
        within = graph.functions_in(holders | graph.upstream(holders))
    count = sum(entry.count_in(limit.functions) for entry in entries)
    whole = loss(count, sum(counts.inputs(within).values()))
    if whole.over or limit.threshold >= NO_LIMIT:
        return whole
    stages = counts.later_stages(limit.functions)
    later = [loss(dropped, read, _stage(sample)) for dropped, read, sample in stages]
    return max((each for each in later if each.over), key=lambda e: e.percent, default=whole)


def raise_if_over(losses: list[Loss], written: bool) -> None:
    if error := limit_error(losses, written):
        raise error


def limit_error(losses: list[Loss], written: bool = False) -> IgnoreLimitExceeded | None:
    for loss in losses:
        if loss.over:
            enough = min(100, math.ceil(loss.percent))
            lines = [
                f"{loss.figures} failed ({loss.share}), over the limit of {loss.threshold:g}%.",
                f"Most common: {loss.commonest}.",
                f"Fix the function, or raise the limit: --ignore {enough}, or threshold={enough}.",
            ]
            if written:
                lines.append(
                    "The output was written: fewer had failed when they were first counted."
                )
            return IgnoreLimitExceeded("\n".join(lines))
    return None


def _stage(sample: WireGroup) -> str:
    site = sample["outline"]["site"]
    assert site is not None
    if site["defined_at"]:
        return f"the stage of {site['transformation']} at {where(*site['defined_at'])}"
    return f"{site['transformation']}({site['function_name']})"
