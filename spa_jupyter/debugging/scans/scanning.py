"""Jobs of Spa's own, which run an action's code again to learn something and keep nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from spa_jupyter.debugging.actions.isolation import ASKED_SECONDS
from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.capturing import RunningJob
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.blame import ReachedOutside
from spa_jupyter.executor.capture.exception_chains import linked_errors
from spa_jupyter.executor.capture.sealing import unseal_all
from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.source import where
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.calls import Call, Kind, may_stop_early
from spa_jupyter.spark.classic.job_graph import in_jvm
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.errors import describe, full_text, is_cancellation, is_from_jvm
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.interrupts import held, interruptible
from spa_jupyter.spark.report_channel import Channel
from spa_jupyter.spark.session import require_running

_UNCONFINABLE = {
    "jvm": "Scala or Java code",
    "script": "a script",
    "source": "a Python data source",
}


class ReachesOutside(Exception):
    """A confined scan was stopped before it could have a side effect."""

    def __init__(self, reason: str) -> None:
        super().__init__(f"Spa would have to run your code again, and stopped because {reason}.")
        self.reason = reason


class ScanFailed(Refused):
    slug = "scan-failed"

    def __init__(self, scan: RunningJob, error: Exception) -> None:
        self.error, self.was_stopped = error, is_cancellation(error)
        self.failure = scan.cause_of(error)
        if self.failure:
            reason = f"{self.failure.wire['error_type']}: {self.failure.message}"
        else:
            reason = scan.job_context.decoder.masker.text(describe(error).message)
        super().__init__(f"{scan.name} did not finish. {reason.partition(chr(10))[0][:300]}")


@contextmanager
def followed_scan(
    session: Session,
    job_context: JobContext,
    name: str,
    receive: Callable[[Report], None] = lambda _: None,
    **changes: Any,
) -> Iterator[TaskConfig]:
    """A scan that the panel can follow and stop. If its job fails, it raises `ScanFailed`."""
    require_running(job_context.job.context)
    scan = session.running_job(name, job_context)
    with session.actions.scanning(job_context), held(), session.following(scan, scan.read_stages):
        try:
            with scanning(job_context, session.incomplete_caches, receive, **changes) as config:
                yield config
        except Exception as error:
            if not is_from_jvm(error):
                raise
            # Apart from the one on show, since a scan's failures are not the run's.
            raise ScanFailed(session.running_job(name, job_context), error) from None


@contextmanager
def armed_scan(
    session: Session,
    job_context: JobContext,
    name: str,
    receive: Callable[[Report], None] = lambda _: None,
    **changes: Any,
) -> Iterator[None]:
    """A `followed_scan` whose block runs queries of its own over the job's functions."""
    with followed_scan(session, job_context, name, receive, **changes) as config:
        job_context.job.arm(config)
        yield


@contextmanager
def scanning(
    job_context: JobContext,
    incomplete_caches: IncompleteCaches,
    receive: Callable[[Report], None],
    **changes: Any,
) -> Iterator[TaskConfig]:
    """Yields the config to arm with. Whatever is cached or shuffled meanwhile is then removed."""
    job = job_context.job
    require_running(job.context)
    require(features.SCANS, job.context)
    if job_context.kind is Kind.STREAM:
        raise Refused(
            "Spa cannot read this batch again: the query runs on Spark Connect, its source keeps "
            "no rows, or it failed between two batches. Read the input as a plain DataFrame.",
            slug="stream-not-supported",
        )
    with held(), routed(None), ExitStack() as afterwards:
        if job.jvm:
            job.jvm.narrow_to_query()
        if job.hides_query or not job.roots:
            raise Refused(
                f"Spa cannot run {job_context.action} again without its effects.",
                slug="nothing-to-scan",
            )
        if changes.get("confined") and (reason := why_unconfinable(job)):
            raise ReachesOutside(reason)
        channel = Channel(receive)
        afterwards.callback(channel.close)
        _leave_no_outputs(job, incomplete_caches, afterwards)
        afterwards.callback(job.release)
        job.enter()
        afterwards.callback(job.leave)
        try:
            with routed(job.send), interruptible(job.cancel):
                config = job_context.config._replace(isolation=ASKED_SECONDS, confined=False)
                yield config._replace(
                    **{"channel": channel.id, "scanning": True, "hits": 0, "rejects": 0, **changes}
                )
        except BaseException as error:
            job.cancel()
            job.wait_for_tasks()
            if reason := _why_stopped(error, job_context.config.key):
                raise ReachesOutside(reason) from None
            raise


def why_unconfinable(job: Job) -> str | None:
    kind = next((each.unconfinable for each in job.graph.vertices if each.unconfinable), None)
    return kind and f"the query may run {_UNCONFINABLE[kind]}, which cannot be confined"


def _why_stopped(error: BaseException, key: bytes) -> str | None:
    for link in filter(is_from_jvm, linked_errors(error)):
        for wire, _, _ in unseal_all(full_text(link), key):
            if wire and wire["error_type"] == ReachedOutside.__name__:
                return str(wire["outside"])
    return None


def _leave_no_outputs(job: Job, incomplete_caches: IncompleteCaches, afterwards: ExitStack) -> None:
    if (outputs := job.outputs()) is None:
        return
    if job.reads_dataframe and any(vertex.checkpointing for vertex in job.graph.vertices):
        raise Refused(
            "An RDD beneath is marked for a checkpoint, which a scan would spoil.",
            slug="rdd-marked-for-checkpoint",
        )
    afterwards.callback(incomplete_caches.release, job)
    incomplete_caches.before_reading(job, frozenset(), claim=frozenset(job.graph.holders))
    incomplete_caches.remove_if(lambda each: each.job is job)
    outputs.remember()
    afterwards.callback(outputs.forget, set(job.graph.holders))


def scan_for_unreported_hits(session: Session, action: RunningJob, call: Call, method: str) -> None:
    """After a partial read. It is a second pass, since reading on in the action could fail it."""
    job_context, job = action.job_context, action.job_context.job
    if not may_stop_early(method):
        return
    may_hit = job_context.config.breakpoints or in_jvm(job).may_hit
    if not (may_hit and job.uncounted(method)):
        return
    try:
        with scanning(
            job_context,
            session.incomplete_caches,
            action.receive_hits,
            dropping=frozenset(job.graph.holders),
            hits=job_context.config.hits,
            drop_in_libraries=True,
            confined=True,
        ) as config:
            job_context.drain(config)
    except ReachesOutside as stopped:
        message = session.decoder.masker.text(
            f"Hits may be missing, as {call.name} reads only part of its input. "
            f"{stopped} To see them, use an action that reads everything, such as collect."
        )
        session.add_findings([Finding("breakpoint", message, where(call.file, call.line))])
    except Exception as error:
        if not is_from_jvm(error):  # rows that the action never read may fail
            raise
