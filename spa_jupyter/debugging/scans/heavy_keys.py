"""Names the step and the heaviest key behind a failure for want of memory or room."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from spa_jupyter.debugging.actions.isolation import AutomaticSearch
from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.failures.captured import Decoder
from spa_jupyter.debugging.scans.scanning import (
    ReachesOutside,
    ScanFailed,
    armed_scan,
)
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.packing import WholePacker
from spa_jupyter.model.quantities import counted
from spa_jupyter.spark.call_sites import with_step
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import works
from spa_jupyter.spark.errors import unlogged
from spa_jupyter.spark.resource_errors import Excess, Shortage
from spa_jupyter.spark.rows.heavy_keys import HeavyKey, heaviest_key


def weigh_keys_unasked(session: Session, failed: FailedAction) -> None:
    job = failed.job
    if not (failed.hides_record and works(features.PLANS, job.context)):
        return
    automatic = AutomaticSearch(job)

    def weigh() -> None:
        job.adopt_thread(failed.properties)
        outputs = job.outputs() if job.graph.holders else None
        if outputs and outputs.outlive_action(job.graph.holders):
            automatic.end_before_the_error()
        weigh_keys(session, failed, "Counting the keys", automatic.check_time, is_asked=False)

    session.actions.search_beside(automatic)
    automatic.run_beside(weigh)


def weigh_keys(
    session: Session,
    failed: FailedAction,
    name: str,
    check_time: Callable[[], None],
    *,
    is_asked: bool,
) -> None:
    """Where the keys cannot be counted either, the failure stays as it was told."""
    cause, job_context = failed.cause, failed.job_context
    dataframe = failed.job.dataframe(job_context.receiver)
    if cause is None or cause.shortage is None or dataframe is None:
        return
    shortage, heavy = cause.shortage, None
    scan = replace(job_context, config=job_context.config._replace(dropping=frozenset()))
    with (
        suppress(ScanFailed, ReachesOutside),
        armed_scan(session, scan, name, checkpoints=0, confined=True),
        unlogged(),
    ):
        heavy = heaviest_key(
            with_step(dataframe, cause.step), shortage, check_time, is_asked=is_asked
        )
    with session.lock:
        if heavy and (group := session.failures.by_signature.get(cause.wire["signature"])):
            if heavy.step.site and shortage.excess is not Excess.RESULT:
                cause.written_at(heavy.step.site)
            told = _sentence(heavy, shortage, session.decoder)
            group.advise(f"{shortage.cause} {told} {shortage.remedy}")
    session.changed()


def _sentence(heavy: HeavyKey, shortage: Shortage, decoder: Decoder) -> str:
    step = f"the {heavy.step.kind}" + (f" at {heavy.step.site.where}" if heavy.step.site else "")
    if shortage.excess is Excess.BROADCAST:
        step = f"that side of {step}"
    total = counted(heavy.total, "pair" if heavy.counts_pairs else "row")
    if not heavy.step.names:
        return f"There is no key in {step}, so all its {total} are one group."
    (key,) = decoder.values([("", WholePacker(0).record(heavy.key))])
    shown = ", ".join(f"{name} = {value.text}" for name, value in key.preview.children)
    return f"In {step}, the heaviest key is {shown}, with {heavy.rows:,} of {total}."
