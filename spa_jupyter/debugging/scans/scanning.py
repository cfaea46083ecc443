"""Jobs of Spa's own, which run an action's code again to learn something and keep nothing."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.ignoring.incomplete_caches import IncompleteCaches
from spa_jupyter.debugging.scans.isolation import WHEN_ASKED
from spa_jupyter.executor.capture.blame import ReachedOutside
from spa_jupyter.executor.capture.exception_chains import linked_errors
from spa_jupyter.executor.capture.sealing import unseal_all
from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.calls import may_stop_early
from spa_jupyter.spark.classic.job import Job
from spa_jupyter.spark.classic.outputs import Outputs
from spa_jupyter.spark.connect.job import RemoteJob
from spa_jupyter.spark.errors import full_text, is_from_jvm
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
    with held(), routed(None), ExitStack() as afterwards:
        job.narrow_to_query()
        if job.sql or not job.roots:
            raise Refused(
                f"Spa cannot run {job_context.action} again without its effects.",
                slug="nothing-to-scan",
            )
        if changes.get("confined") and (reason := why_unconfinable(job)):
            raise ReachesOutside(reason)
        channel = Channel(receive)
        afterwards.callback(channel.close)
        if isinstance(job, RemoteJob):  # an armed plan equals none that is cached
            afterwards.enter_context(routed(job.send))
        else:
            _leave_no_outputs(job, incomplete_caches, afterwards)
        afterwards.callback(job.release)
        job.enter()
        afterwards.callback(job.leave)
        try:
            with interruptible(job.cancel):
                yield job_context.config._replace(isolation=WHEN_ASKED, confined=False)._replace(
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
    if job.reads_dataframe and any(vertex.checkpointing for vertex in job.graph.vertices):
        raise Refused(
            "An RDD beneath is marked for a checkpoint, which a scan would spoil.",
            slug="rdd-marked-for-checkpoint",
        )
    afterwards.callback(incomplete_caches.release, job)
    incomplete_caches.before_reading(job, frozenset(), claim=frozenset(job.graph.holders))
    incomplete_caches.forget(job)
    outputs = Outputs(job)
    outputs.remember()
    afterwards.callback(outputs.forget, set(job.graph.holders))


def scan_for_unreported_hits(
    job_context: JobContext,
    method: str,
    incomplete_caches: IncompleteCaches,
    receive: Callable[[Report], None],
) -> None:
    """After a partial read. It is a second pass, since reading on in the action could fail it.

    Raises `ReachesOutside`.
    """
    job = job_context.job
    if not may_stop_early(method):
        return
    may_hit = job_context.config.breakpoints or any(vertex.may_hit for vertex in job.graph.vertices)
    if not (may_hit and job.obstacles(method)):
        return
    changes = {"hits": job_context.config.hits, "drop_in_libraries": True, "confined": True}
    try:
        with scanning(
            job_context,
            incomplete_caches,
            receive,
            dropping=frozenset(job.graph.holders),
            **changes,
        ) as config:
            drain(job_context, config)
    except Exception as error:
        if not is_from_jvm(error):  # rows that the action never read may fail
            raise


def drain(job_context: JobContext, config: TaskConfig, datasets: list[Any] | None = None) -> None:
    """Compute the action's whole input, without the step that collects, reduces or writes it."""
    job = job_context.job
    if isinstance(job, RemoteJob):
        job.arm(config)
        job.drain()
        return
    root = job.graph.vertices[job.roots[-1]]
    if root.kind == "PythonRDD":
        job.arm(config._replace(probe=root.functions[0]))
        job.probe(root.functions[0])
        return
    job.arm(config)
    if datasets:
        for dataset in datasets:
            job.plans.drain(dataset, False)
    elif job.reads_dataframe:
        whole = job.plans.withoutLimit(job.root)
        obstacles = job.obstacles("", whole)
        with job.holding(each.dataset for each in obstacles):
            job.compute_first(obstacles)
            job.plans.drain(whole, job_context.action not in ("count", "isEmpty"))
    else:
        job.plans.drain(job.root, True)
