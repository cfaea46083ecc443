"""Scans a failed action's input, to count its failures and to name records that it could not."""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.actions.stopped import Stopped
from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.groups import Group, Groups, Key
from spa_jupyter.debugging.failures.hints import asking_for_consent, hint_for
from spa_jupyter.debugging.failures.jvm_failures import group_of, is_rows_fault
from spa_jupyter.debugging.ignoring.counts import Account
from spa_jupyter.debugging.ignoring.ledger import gather
from spa_jupyter.debugging.ignoring.task_reports import KEPT_CHECKPOINTS, Inbox
from spa_jupyter.debugging.scans.inquiry import ScanFailed, inquiry
from spa_jupyter.debugging.scans.isolation import BY_ITSELF, IsolationLevel
from spa_jupyter.debugging.scans.scanning import ReachesOutside, drain
from spa_jupyter.debugging.scans.unasked_search import UnaskedSearch
from spa_jupyter.debugging.scans.whole_rows import fetch_whole_rows
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.blame import CANNOT_CONFINE
from spa_jupyter.executor.udf.eval_types import ARGUMENT_RECORDS
from spa_jupyter.executor.wire import TaskConfig
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.spark import rows
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.classic.outputs import Outputs
from spa_jupyter.spark.connect.job import RemoteJob
from spa_jupyter.spark.session import activate, require_running

_NO_DATASET = (
    "Spa cannot see the input of this {action} call, so it cannot search it. Run its query alone, "
    "as a DataFrame."
)


def find_all(session: Session, side_effects: bool) -> None:
    stopped = session.stopped
    if stopped is None:
        return
    job_context = stopped.job_context
    if job_context.kind is Kind.FOREACH and not side_effects:
        raise Refused(
            f"Finding all would call the {job_context.action} function again, and repeat its side "
            "effects. If that is safe, pass side_effects=True.",
            slug="side-effects-would-repeat",
        )
    session.stop_searches()
    if side_effects and stopped.why_search_stopped == CANNOT_CONFINE:
        # No search can be confined there, so this is also how to let a resume ignore records.
        stopped.isolation_level = replace(stopped.isolation_level, may_repeat_effects=True)
    _Search(session, stopped, "Find all", runs=math.inf if side_effects else 1).run()


def isolate(session: Session, stopped: Stopped, blame: Callable[[Captured], None]) -> None:
    """Look for the record behind a failure that named none. It is brief, since nobody asked.

    `blame` is called if one is found, perhaps after this has returned.
    """
    cause, job = stopped.cause, stopped.job_context.job
    if cause is None or stopped.call.kind is not Kind.READ or not stopped.hides_record:
        return
    suspects, partition = cause.wire.get("suspects", ()), cause.wire["partition"]
    if any(function.startswith("udf-") for function in suspects):
        return  # its task has looked already
    only = (suspects[0], partition) if suspects and partition is not None else None
    unasked = UnaskedSearch(job)
    search = _Search(
        session, stopped, "Isolating the record", only, runs=0, check_time=unasked.check_time
    )

    def find() -> None:
        search.run()
        members = [member for group in search.found for member in group.members if member.record]
        alike = (each for each in members if each.wire["error_type"] == cause.wire["error_type"])
        with session.lock:
            if members and session.stopped is stopped:
                blame(next(alike, members[0]))

    def find_beside() -> None:
        if not isinstance(job, RemoteJob):
            stopped.properties.apply()
            activate(job.java.session())
            if job.graph.holders and Outputs(job).outlive_action(set(job.graph.holders)):
                unasked.end_before_the_error()
        try:
            find()
        finally:
            session.changed()  # or the panel would go on showing its progress

    session.changed()
    if is_rows_fault(cause.wire):
        session.searches = [*(each for each in session.searches if not each.has_ended), unasked]
        unasked.run_beside(find_beside)
    else:
        unasked.run(find)


class _Search:
    def __init__(
        self,
        session: Session,
        stopped: Stopped,
        name: str,
        only: tuple[str, int] | None = None,
        *,
        runs: float,
        check_time: Callable[[], None] = lambda: None,
    ) -> None:
        """`only` is an RDD's function and one of its partitions.

        `runs` is how often a record may go through the user's code with its side effects.
        """
        self._runs_left, self._has_consent = runs, runs == math.inf
        self._session, self._stopped, self._name, self._only = session, stopped, name, only
        self._check_time = check_time
        self.found: list[Group] = []

    def run(self) -> None:
        stopped, cause = self._stopped, self._stopped.cause
        job = stopped.job_context.job
        if not (job.roots or stopped.hides_record or (cause and cause.wire["site"])):
            return  # it failed before Spark was given anything
        require_running(job.context)
        if not job.roots and stopped.call.name in ("read.json", "read.load"):
            rows.stand_in_for_json(job, stopped.call)
        if not job.roots:
            raise Refused(_NO_DATASET.format(action=stopped.call.name), slug="nothing-to-scan")
        job.narrow_to_query()
        try:
            if cause and is_rows_fault(cause.wire) and self._dataframe is not None:
                self._in_jvm(stopped.error)
            else:
                self._in_python(replace(stopped.isolation_level, isolating=True))
        except ReachesOutside as blocked:
            self._ask_for_consent(blocked.reason)
        self._session.changed()

    def _ask_for_consent(self, reason: str) -> None:
        session, cause = self._session, self._stopped.cause
        with session.lock:
            self._stopped.outside = reason
            if group := cause and session.failures.by_signature.get(cause.wire["signature"]):
                group.advice = asking_for_consent(group.advice, reason)

    @property
    def _dataframe(self) -> Any:
        return self._stopped.job_context.job.dataframe(self._stopped.job_context.receiver)

    def _scan(self, isolation_level: IsolationLevel) -> JobContext:
        job_context = self._stopped.job_context
        config = isolation_level.applied_to(job_context.config)._replace(
            dropping=frozenset(job_context.job.graph.holders),
            drop_in_libraries=True,
            checkpoints=KEPT_CHECKPOINTS,
            may_repeat_effects=self._has_consent,
        )
        return replace(job_context, config=config)

    def _in_python(self, isolation_level: IsolationLevel) -> None:
        session, scan, inbox = self._session, self._scan(isolation_level), Inbox()
        stop, confined = None, self._runs_left <= 0
        self._runs_left -= 1
        try:
            with inquiry(session, scan, self._name, inbox.receive, confined=confined) as config:
                self._drain(scan, config)
        except ScanFailed as failed:
            if failed.failure is None or failed.was_stopped:
                raise
            if (more := isolation_level.after(failed.failure, failed.error)) != isolation_level:
                self._stopped.isolation_level = more
                self._in_python(more)
                return
            stop = failed
        self._enter(scan, inbox, stop.failure if stop else None)
        if self._only is None and any(map(_is_udfs, self.found)):
            members = [member for group in self.found for member in group.members]
            fetch_whole_rows(session, scan, self._name, members, confined=not self._has_consent)
        if stop and stop.failure and is_rows_fault(stop.failure.wire):
            with suppress(Refused):
                self._in_jvm(stop.error)

    def _drain(self, scan: JobContext, config: TaskConfig) -> None:
        if self._only is None:
            drain(scan, config)
            return
        function, partition = self._only
        scan.job.arm(config._replace(probe=function, isolation=BY_ITSELF))
        scan.job.probe(function, [partition])

    def _enter(self, scan: JobContext, inbox: Inbox, blocker: Captured | None) -> None:
        session = self._session
        account = Account(scan.job.graph, [*inbox.reports, *self._stopped.reports])
        found = Groups()
        for entry in account.entries.values():
            gather(found, entry, scan, session.decoder, GroupKind.FAILURE)
        whole = account.exact and blocker is None and self._only is None
        with session.lock:
            self._retire_unnamed(list(found.by_signature.values()))
            self.found = [_replace(session.failures, each, whole) for each in found.ranked()]
            _doubt_knock_on_failures(session.failures, found, scan)
            if blocker:
                group = session.failures.add_failure(blocker)
                group.advice = hint_for(blocker.wire, False, None, searched=True)
                self._stopped.outside = blocker.wire.get("outside", self._stopped.outside)
            elif whole and account.read_everything():
                session.scanned = sum(account.inputs().values())

    def _in_jvm(self, error: BaseException) -> None:
        session, scan = self._session, self._scan(self._stopped.isolation_level)
        if (dataframe := self._dataframe) is None:
            return
        if scan.action == "count":  # it computes no column that it does not need
            dataframe = dataframe.groupBy().count()
        # Its queries each run the UDFs beneath the failing step.
        changes = {"checkpoints": 0, "confined": not self._has_consent}
        with inquiry(session, scan, self._name, lambda _: None, **changes) as config:
            scan.job.arm(config)
            offenders = rows.offending_rows(dataframe, error, check_time=self._check_time)
        groups = [group_of(each, scan, session.decoder) for each in offenders]
        for group in groups:
            group.advice = hint_for(group.outline.wire, session.options.mode.ignores, None)
        with session.lock:
            self._retire_unnamed(groups)
            session.failures.by_signature |= {g.outline.wire["signature"]: g for g in groups}
        self.found += groups

    def _retire_unnamed(self, named: list[Group]) -> None:
        """A failure that named no record gives way to the same one with its records."""
        failures, job = self._session.failures.by_signature, self._stopped.job_context.job
        kinds = {group.outline.wire["error_type"] for group in named}
        for signature, group in list(failures.items()) if named else ():
            wire = group.outline.wire
            unnamed = group.outline.job_context.job is job and not any(
                m.record for m in group.members
            )
            if unnamed and (
                wire["error_type"] in kinds or ("suspects" in wire and not wire["frames"])
            ):
                del failures[signature]


def _is_udfs(group: Group) -> bool:
    site = group.outline.wire["site"]
    return site is not None and site["function"].startswith("udf-")


def _replace(failures: Groups, found: Group, exact: bool) -> Group:
    """Put a scan's figures in place of the few failures that the action got to."""
    group = failures.of(found.outline, GroupKind.FAILURE)
    places = {place for key in found.counts for place in _places(key)}
    partitions = {key[1] for key in found.counts}
    group.counts = {
        key: count
        for key, count in group.counts.items()
        if not (places & _places(key) and (exact or key[1] in partitions))
    }
    group.exact = exact and not group.counts
    group.counts.update(found.counts)
    group.advice = group.advice or hint_for((found.members or [found.outline])[0].wire, False, None)
    if exact:  # Spark may have split a DataFrame otherwise, and so numbered its rows otherwise
        again = {member.id for member in found.members}
        group.members = [m for m in group.members if m.place not in places or m.id in again]
    group.admit(found.members)
    return group


def _doubt_knock_on_failures(failures: Groups, found: Groups, job_context: JobContext) -> None:
    """A scan leaves a null where a UDF fails, and a later UDF can fail on that."""
    graph = job_context.job.graph
    sites = {name: group.outline.wire["site"] for name, group in found.by_signature.items()}
    udfs = {
        name: site["function"]
        for name, site in sites.items()
        if site and site["transformation"] in ARGUMENT_RECORDS
    }
    for signature, function in udfs.items():
        holders = graph.holding([function])
        earlier = graph.functions_in(holders | graph.upstream(holders)) - {function}
        group = failures.by_signature[signature]
        arguments = (value for member in group.members for value in member.arguments)
        if earlier & set(udfs.values()) and any(
            value.preview.type == "NoneType" for value in arguments
        ):
            group.exact = False
            group.advice = (
                "Some may have failed only on the nulls that the scan left for an earlier UDF."
            )


def _places(key: Key) -> set[str]:
    """Several UDFs that one worker evaluates share a key."""
    return set(str(key[0]).split("+"))
