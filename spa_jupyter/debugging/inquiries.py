"""What a run can be asked afterwards, at the cost of a job: all failures, a record, its line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from spa_jupyter.debugging.accounts import Account
from spa_jupyter.debugging.captured import Captured, Trail
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.debugging.failing import Failing
from spa_jupyter.debugging.groups import Group, Groups, Key
from spa_jupyter.debugging.hints import hint_for
from spa_jupyter.debugging.inbox import KEPT_CHECKPOINTS, Inbox
from spa_jupyter.debugging.ledger import gather
from spa_jupyter.debugging.progress import following
from spa_jupyter.debugging.scans import drain, scanning
from spa_jupyter.debugging.session import Running, Session
from spa_jupyter.executor.packing import TOO_LARGE
from spa_jupyter.executor.wire import Orders, Packed, Report, WireSite
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import GroupKind, InputRecord
from spa_jupyter.model.values import Placeholder
from spa_jupyter.spark import errors, sources
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.loading import load_steps


@contextmanager
def inquiry(
    session: Session, trail: Trail, name: str, receive: Callable[[Report], None], **changes: Any
) -> Iterator[Orders]:
    """A scan that the panel can follow and stop. If its job fails, it raises `ScanFailed`."""
    running = Running(name, trail.job)

    def look() -> None:
        running.stages = trail.job.status(settled=False)[0]

    with trail.job.turn, following(session, running, look):
        try:
            with scanning(trail, DEBUGGER.taints, receive, **changes) as orders:
                yield orders
        except Exception as error:
            if not errors.is_from_jvm(error):
                raise
            raise ScanFailed(session, trail, name, error) from None


class ScanFailed(Refused):
    def __init__(self, session: Session, trail: Trail, name: str, error: Exception) -> None:
        self.failure = Failing(session, Running(name, trail.job), trail).cause_of(error)
        if self.failure:
            reason = f"{self.failure.wire['error_type']}: {self.failure.message}"
        else:
            reason = session.decoder.masker.text(errors.jvm_cause(error)[1])
        super().__init__(f"{name} did not finish. {reason.partition(chr(10))[0][:300]}")


def find_all(session: Session, side_effects: bool) -> None:
    stopped = session.stopped
    if stopped is None:
        return
    trail = stopped.trail
    if trail.kind is Kind.FOREACH and not side_effects:
        raise Refused(
            f"Finding all would call the {trail.action} function again, and repeat its side "
            "effects. If that is safe, pass side_effects=True."
        )
    inbox, blocker = Inbox(), None
    trail.job.narrow_to_query()
    changes = {
        "dropping": frozenset(trail.job.graph.holders),
        "drop_in_libraries": True,
        "checkpoints": KEPT_CHECKPOINTS,
    }
    scan = replace(trail, orders=trail.orders._replace(**changes))  # type: ignore[arg-type]
    try:
        with inquiry(session, scan, "Find all", inbox.receive, **changes) as orders:
            drain(scan, orders)
    except ScanFailed as failed:
        if (blocker := failed.failure) is None:
            raise
    account = Account(trail.job.graph, [*inbox.reports, *stopped.reports])
    found = Groups()
    for entry in account.entries.values():
        gather(found, entry, scan, session.decoder, GroupKind.FAILURE)
    with session.lock:
        for group in found.by_signature.values():
            _replace(session.failures, group, exact=account.exact and blocker is None)
        _doubt_knock_on_failures(session.failures, found, trail)
        if blocker:
            session.failures.add_failure(blocker).hint = hint_for(blocker.wire, False, None)
        elif account.exact and account.read_everything():
            session.scanned = sum(account.inputs().values())
    session.changed()


def _replace(failures: Groups, found: Group, exact: bool) -> None:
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
    group.hint = group.hint or hint_for(found.outline.wire, False, None)
    if exact:  # Spark may have split a DataFrame otherwise, and so numbered its rows otherwise
        again = {member.id for member in found.members}
        group.members = [m for m in group.members if m.place not in places or m.id in again]
    group.admit(found.members)


def _doubt_knock_on_failures(failures: Groups, found: Groups, trail: Trail) -> None:
    """A scan leaves a null where a UDF fails, and a later UDF can fail on that."""
    graph = trail.job.graph
    sites = {name: group.outline.wire["site"] for name, group in found.by_signature.items()}
    udfs = {
        name: site["function"]
        for name, site in sites.items()
        if site and site["transformation"] == "udf"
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
            group.hint = (
                "Some may have failed only on the nulls that the scan left for an earlier UDF."
            )


def _places(key: Key) -> set[str]:
    """Several UDFs that one worker evaluates share a key."""
    return set(str(key[0]).split("+"))


def fetch(session: Session, checkpoint: Captured) -> None:
    site, wire = checkpoint.wire["site"], checkpoint.wire
    if site is None or not checkpoint.incomplete:
        return
    if checkpoint.trail.kind is Kind.FOREACH and not site["function"].startswith("rdd-"):
        raise Refused("Fetching a UDF's rows would run the foreach function again.")
    partition = wire["partition"] or 0
    wanted = (site["function"], site["first_step"], wire["index"])
    for start, window in _probe(session, checkpoint.trail, "Fetch", wanted, [partition]):
        if _agrees(checkpoint, start, window):
            with session.lock:
                checkpoint.fill(start, window)
            session.changed()
            return
    raise Refused(
        "The partition now holds other records at that place, so the input has changed or its "
        "order is not fixed. Run the job again with a smaller window."
    )


def _probe(
    session: Session,
    trail: Trail,
    name: str,
    wanted: tuple[str, int, int | None],
    partitions: list[int],
) -> list[tuple[int, list[Packed]]]:
    fetched: list[tuple[int, list[Packed]]] = []
    function = wanted[0]

    def receive(report: Report) -> None:
        if (
            report["fetched"]
            and function in report["functions"]
            and report["partition"] in partitions
        ):
            fetched.append(report["fetched"])

    is_rdd = function.startswith("rdd-")
    dropping = trail.orders.dropping if is_rdd else frozenset(trail.job.graph.holders)
    with inquiry(
        session, trail, name, receive, wanted=wanted, dropping=dropping, checkpoints=0
    ) as orders:
        if is_rdd:
            trail.job.arm(orders._replace(probe=function, draining=frozenset()))
            trail.job.probe(function, partitions)
        else:  # a plan's partitions cannot be run one by one
            drain(trail, orders)
    return fetched


def _agrees(checkpoint: Captured, start: int, window: list[Packed]) -> bool:
    wire, sketch = checkpoint.wire, checkpoint.decoder.sketch
    if not start <= (wire["index"] or 0) < start + len(window):
        return False
    for index, old in enumerate(wire["window"], wire["window_start"]):
        if start <= index < start + len(window):
            new = window[index - start]
            if old[0] != new[0] and not _begins(sketch(new), sketch(old), old[2] == TOO_LARGE):
                return False
    return True


def _begins(whole: Any, part: Any, shortened: bool) -> bool:
    """Whether two sketches can be of the same value. An object's repr may hold its address."""
    kind, name, text, children, size = part
    if text == f"<{name}>":
        return bool(name == whole[1])
    same_text = kind == "object" or (
        whole[2].startswith(text.removesuffix("…")) if shortened else whole[2] == text
    )
    pairs = zip(whole[3], children, strict=False) if name != "set" else ()
    return (
        (kind, name, size) == (whole[0], whole[1], whole[4])
        and same_text
        and all(_begins(new, old, shortened) for (_, new), (_, old) in pairs)
    )


def locate(session: Session, checkpoint: Captured) -> InputRecord | None:
    site = checkpoint.wire["site"]
    if checkpoint.location is None and checkpoint.locatable and site:
        location = None
        if sources.may_have_source(checkpoint.trail.job, site["function"]):
            location = _locate(session, checkpoint, site)
        with session.lock:
            checkpoint.located(location)
        session.changed()
    return checkpoint.location


def _locate(session: Session, checkpoint: Captured, site: WireSite) -> InputRecord | None:
    trail, function = checkpoint.trail, site["function"]
    partition, index = checkpoint.wire["partition"] or 0, checkpoint.wire["index"] or 0
    if checkpoint.record and checkpoint.record.missing == TOO_LARGE:
        fetch(session, checkpoint)
    source = sources.source_of(trail.job, function, partition)
    record = checkpoint.record and checkpoint.live(checkpoint.record)
    if source is None:
        return None
    before = load_steps(trail.job, function)[: site["first_step"]] if site["first_step"] else []
    aligned = not source.through_python and all(".parallelize." in step.closure for step in before)
    if source.is_file:
        if isinstance(record, Placeholder):
            return None
        with inquiry(session, trail, "Locate", lambda report: None):
            return sources.find_line(trail.job, source, record, index if aligned else None)
    if not aligned:
        return None
    earlier = list(range(partition - source.partition, partition))
    wanted = (function, site["first_step"], None)
    counts = _probe(session, trail, "Locate", wanted, earlier) if earlier else []
    return InputRecord(record, "collection", sum(count for count, _ in counts) + index)
