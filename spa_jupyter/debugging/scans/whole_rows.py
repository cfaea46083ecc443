"""Fetches, unasked, the rest of the row on which a UDF failed: a worker sees only the arguments."""

from spa_jupyter.debugging.actions.isolation import UNASKED_SECONDS, AutomaticSearch
from spa_jupyter.debugging.scans.fetch_and_locate import fetch_whole_rows
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.udf.eval_types import ARGUMENT_RECORDS
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import lack_of


def fetch_unasked(session: Session) -> None:
    """One confined query, on a thread of its own, which is cancelled when its time is up."""
    failed = session.actions.failed
    if failed is None or failed.hides_record or failed.call.kind not in (Kind.READ, Kind.WRITE):
        return
    job, job_context = failed.job, failed.job_context
    with session.lock:
        members = (member for group in session.failures.ranked() for member in group.members)
        wanted = [
            each
            for each in members
            if each.job is job and each.transformation in ARGUMENT_RECORDS and each.row is None
        ]
    # The query reads at least as far as the action did.
    is_cheap = session.snapshot().seconds < 3 * UNASKED_SECONDS
    if not (wanted and is_cheap and job.is_live) or job_context.code.is_deadly:
        return
    if any(lack_of(feature, job.context) for feature in (features.SCANS, features.PLANS)):
        return
    outputs = job.outputs()
    is_shared = bool(outputs and outputs.outlive_action(job.graph.holders))
    automatic = AutomaticSearch(job)

    def fetch() -> None:
        job.adopt_thread(failed.properties)
        try:
            if is_shared:
                automatic.end_before_the_error()
            fetch_whole_rows(session, job_context, "Fetching the row", wanted, confined=True)
        finally:
            session.changed()

    session.actions.search_beside(automatic)
    automatic.run_beside(fetch, waits=is_shared)
