"""Searches for the files or rows behind a failure at one of a job's boundaries."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.failures.boundaries import file_in, group_of_misfits
from spa_jupyter.debugging.failures.captured import JobContext
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.failures.hints import hint_for
from spa_jupyter.debugging.scans.scanning import ScanFailed, armed_scan
from spa_jupyter.debugging.session import Session
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.errors import is_from_jvm
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.inputs import Files, FileScan, Inputs
from spa_jupyter.spark.interrupts import held, interruptible
from spa_jupyter.spark.rows.column_limits import Limit, rows_beyond
from spa_jupyter.spark.rows.data_source_rows import refused_rows
from spa_jupyter.spark.rows.local_rows import too_wide_decimals
from spa_jupyter.spark.rows.misfits import Misfits
from spa_jupyter.spark.rows.result_rows import unconvertible_rows
from spa_jupyter.spark.rows.search import probing
from spa_jupyter.spark.rows.write_rows import breach_of, limits_of, refusal_in, with_checks
from spa_jupyter.spark.unreadable_files import BadFile, bad_file_in, bad_files, grouped


@dataclass(eq=False, repr=False)
class BoundarySearch:
    session: Session
    failed: FailedAction
    name: str
    scan: JobContext
    """In which the user's functions leave a null where they fail."""
    confined: bool
    check_time: Callable[[], None]
    found: list[Group] = field(default_factory=list)
    needs_expression_search: bool = False
    """Whether a write's query has failing expressions too, which ended the plain scan."""

    def run(self) -> bool:
        """Whether it found what is at fault."""
        cause = self.failed.cause
        if cause is None or "boundary" not in cause.wire:
            return False
        require(features.BOUNDARIES, self.failed.job.context)
        match cause.wire["boundary"]:
            case "file":
                if not self.name_files(self.failed.error):
                    raise Refused(
                        "Spa found no file that cannot be read now. The fault may have passed.",
                        slug="rows-not-found",
                    )
            case "source":
                self._python_sources()
            case "decimal":
                with self._armed():
                    local, kind = self._inputs.local_decimals(), cause.wire["error_type"]
                    self._publish([e for pair in local for e in too_wide_decimals(*pair, kind)])
            case "result":
                failed, dataframe = self.failed, self.failed.job.dataframe(self.scan.receiver)
                with self._armed():
                    self._publish(unconvertible_rows(dataframe, failed.error, failed.call.name))
            case "target":
                self._target("expression" in cause.wire)
        return bool(self.found)

    # Files and sources, which are read without the job's own functions.

    def name_files(self, error: BaseException, searched: Sequence[Group] = ()) -> bool:
        """Whether any cannot be read. The source of `searched` rows is not read again."""
        cause = self.failed.cause
        if searched and not self._inputs.may_have_several_scans():
            return False
        found: list[BadFile] = []
        is_exact = False
        try:
            with self._unarmed():
                scans = _unsearched(self._inputs.file_scans(), searched)
                for scan in scans:
                    found.extend(bad_files(scan, error, self.check_time))
                is_exact = all(scan.is_exact for scan in scans)
        finally:  # a search that is stopped keeps what it has found
            named = cause and file_in(cause)
            if found and named and all(each.file != named.file for each in found):
                found, is_exact = [*found, bad_file_in(error)], False
            self._publish(grouped(found, is_exact), of_files=True)
        return bool(found)

    def _python_sources(self) -> None:
        with self._unarmed():
            sources = self._inputs.python_sources()
            self._publish([e for each in sources for e in refused_rows(self._inputs.session, each)])

    # A write's target.

    def _target(self, may_be_expression: bool) -> None:
        seen = refusal_in(self.failed.error)
        try:
            if self._limits and seen:
                with self._armed():
                    found = rows_beyond(self._query, self._limits)
                # A database that let this kind of value through may enforce no other limit either.
                if not seen.by_database or any(
                    each.error_type == seen.error_type for each in found
                ):
                    self._publish([replace(each, are_query_rows=True) for each in found])
        except Refused:
            self.check_time()
            if not (may_be_expression or self.checked_query is not None):
                raise
            self.needs_expression_search = True

    @cached_property
    def _query(self) -> Any:
        job = self.failed.job
        stated = job.query_of_command()
        return job.dataframe(self.scan.receiver) if stated is None else stated

    @cached_property
    def _limits(self) -> list[Limit]:
        destination = self.failed.destination
        with suppress(Refused), routed(None), probing():
            if destination and self._query is not None:
                return limits_of(self._query, destination, refusal_in(self.failed.error))
        return []

    @cached_property
    def checked_query(self) -> Any:
        """A write's query, with its target's limits as expressions that fail. None if it has none.

        The query of a SQL command on classic Spark has Spark's own checks.
        """
        is_sql = self.failed.call.name == "sql"
        if (is_sql and self.failed.job.backend.supports_sql_commands) or not self._limits:
            return None
        return with_checks(self._query, self._limits)

    def with_limits_named(self, groups: list[Group]) -> list[Group]:
        """Puts, in place of each group of `checked_query`'s checks, one that names the limit."""
        named = []
        for group in groups:
            breach = group.offenders and breach_of(group.offenders, self._query, self._limits)
            if breach and breach.members:
                self._publish([replace(breach, are_query_rows=True)], replacing=group)
            else:
                named.append(group)
        return [*named, *self.found]

    # All of them.

    @cached_property
    def _inputs(self) -> Inputs:
        self.failed.job.query_of_command()
        return self.failed.job.inputs(self.failed.call)

    def _publish(
        self, found: list[Misfits], replacing: Group | None = None, of_files: bool = False
    ) -> None:
        session, scan, cause = self.session, self.scan, self.failed.cause
        if not (found and cause):
            return
        groups = [group_of_misfits(each, scan.config, session.decoder, scan) for each in found]
        for group in groups:
            wire = {**cause.wire, "hint": group.advice, "index": None}
            wire |= {"boundary": "file"} if of_files else {}
            group.advise(hint_for(wire, session.options.mode.ignores, None))  # type: ignore[arg-type]
        self.found += groups

        def is_outdated(group: Group) -> bool:
            """The cause, or what an earlier search made of it."""
            wire = group.outline.wire
            is_own = "boundary" in wire or (group.offenders and "expression" not in wire)
            return group.outline.job is scan.job and bool(is_own) and group not in self.found

        with session.lock:
            session.failures.remove_if(lambda group: group is replacing or is_outdated(group))
            session.failures.put(groups)

    @contextmanager
    def _armed(self) -> Iterator[None]:
        scan = self.scan
        with (
            armed_scan(self.session, scan, self.name, checkpoints=0, confined=self.confined),
            probing(),
        ):
            yield

    @contextmanager
    def _unarmed(self) -> Iterator[None]:
        session, job = self.session, self.failed.job
        running = session.running_job(self.name, self.scan)
        with (
            session.actions.scanning(self.scan),
            held(),
            session.following(running, running.read_stages),
        ):
            job.enter()
            try:
                with routed(job.send), interruptible(job.cancel), probing():
                    yield
            except Exception as error:
                if not is_from_jvm(error):
                    raise
                raise ScanFailed(session.running_job(self.name, self.scan), error) from None
            finally:
                job.leave()


def _unsearched(scans: list[Files], searched: Sequence[Group]) -> list[Files]:
    """A search for rows reads no further than its last expression, so it may miss a join's side."""
    rows = (each.row for g in searched if g.offenders for each in g.offenders.rows[:1])
    names = {name for row in rows for name in getattr(row, "__fields__", ())}

    def is_source(scan: Files) -> bool:
        schema = scan.schema if isinstance(scan, FileScan) else None
        return bool(schema and names.issuperset(schema.names))

    if searched and len(scans) == 1:
        return []
    sources = list(filter(is_source, scans))
    return [each for each in scans if each not in sources] if len(sources) == 1 else scans
