"""Mends a failing expression of a DataFrame or of SQL text, and tries the replacement."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import StructType

from spa_jupyter.debugging.actions.fix import MendedExpression, takes_new_type
from spa_jupyter.debugging.actions.lifecycle import FailedAction
from spa_jupyter.debugging.failures.groups import Group
from spa_jupyter.debugging.failures.hints import PLANNED
from spa_jupyter.debugging.scans.scanning import (
    ReachesOutside,
    ScanFailed,
    armed_scan,
)
from spa_jupyter.debugging.session import Session
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.errors import BadOption, Refused, contained
from spa_jupyter.model.fixing import TrialData, Tried
from spa_jupyter.model.masking import MASK
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.patching.diffs import change_of
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.calls import Kind
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.datasets import dataset_behind, edit_of
from spa_jupyter.spark.errors import SPARK_ERRORS, describe, unlogged
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.plan.edits import ExpressionEdit, type_refused
from spa_jupyter.spark.plan.expressions import names_in
from spa_jupyter.spark.row_values import row_of, rows_of
from spa_jupyter.spark.rows.trial import Failure, before_and_after
from spa_jupyter.spark.session import ThreadProperties, require_running
from spa_jupyter.stepping.frames.stops import MAY_QUOTE_SECRET, masked_parts

MOST_GOOD_ROWS = 200
LONGEST_EXPRESSION = 100_000
_MOVES_TOTALS = (
    "A stream stores an aggregate's totals in an order that depends on how they are used, so after "
    "this edit Spark would mix them up. Use them in the same order as before, and as often."
)


def source_for_edit(session: Session, group: Group) -> str:
    """The latest edit that was given as text, or else the expression that failed."""
    failed, _ = _editable(session, group)
    mended = failed.fix.expressions.get(group.signature)
    return (mended and mended.sql) or _sql_of(group)


def edit(session: Session, group: Group, expression: str | Column) -> MendedExpression:
    """An expression that Spark does not accept in that place changes nothing."""
    failed, dataframe = _editable(session, group)
    assert group.offenders
    sql = expression.strip() if isinstance(expression, str) else None
    if sql is not None and not 0 < len(sql) <= LONGEST_EXPRESSION:
        raise BadOption(f"Give a SQL expression of 1 to {LONGEST_EXPRESSION:,} characters.")
    with _asking_spark(session, failed.job):
        column = F.expr(expression.strip()) if isinstance(expression, str) else expression
        edits = tuple(edit_of(dataframe, site, column) for site in group.offenders.sites)
        if not all(each.check(dataframe) for each in edits):
            raise _not_editable("Spa cannot tell where this expression stands in the query")
        if not takes_new_type(failed.call) and (types := edits[0].types):
            raise type_refused(types, f"this {failed.call.name}")
        written = dataset_behind(failed.call.receiver)
        if failed.call.kind is Kind.STREAM:
            if failed.job.streaming.moves_totals(written, (*session.overrides.edits, edits)):
                raise BadOption(_MOVES_TOTALS)
            # The others are not in the stream's own plan: foreachBatch builds them for each batch.
            for each in [each for each in edits if not each.check(written)]:
                each.follow_code()
            written = written if edits[0].check(written) else None
        sites, name = {_site(each, written, group) for each in edits}, edits[0].inherited_name
        shown = sql or repr(column).removeprefix("Column<'").removesuffix("'>")
    masker, old = session.decoder.masker, _sql_of(group)
    change = change_of(masker.text(old), masker.text(old), masker.text(shown), masker)
    is_old = partial(_is_old, session, failed.job, edits[0]) if len(sites) == 1 else None
    mended = MendedExpression(edits, sql, change, sites.pop(), name, is_old)
    with session.lock:
        failed.fix.mend(group.signature, None if sql == old else mended)
        session.overrides.note_mended(group.signature, mended)
    return mended


def trial(session: Session, failed: FailedAction) -> TrialData:
    """On each edited group's captured rows, and on the first rows that reach its step."""
    result = TrialData()
    with session.lock:
        groups = [each for each in session.failures.ranked() if each.offenders]
    for group in groups:
        if group.outline.job is failed.job:
            result = result.joined(_Trial(session, failed, group).run())
    return result


def _is_old(session: Session, job: Job, edit: ExpressionEdit, expression: str | Column) -> bool:
    if not job.is_live:
        return False
    with suppress(BadOption), _asking_spark(session, job):
        return edit.is_old(F.expr(expression) if isinstance(expression, str) else expression)
    return False


def _site(edit: ExpressionEdit, written: DataFrame | None, group: Group) -> CallSite | None:
    """A SQL command has no DataFrame that knows where it was written."""
    with contained("find the expression in the code"), suppress(*SPARK_ERRORS):
        if written is not None:
            return edit.call_site(written)
    return group.offenders.call_site if group.offenders else None


def _sql_of(group: Group) -> str:
    return (group.offenders and group.offenders.expression) or ""


def _editable(session: Session, group: Group) -> tuple[FailedAction, DataFrame]:
    failed = session.actions.require_failed()
    require_running(failed.job.context)
    if not group.outline.wire.get("in_jvm"):
        raise BadOption("This group failed in Python. Give one of its frames, and the new source.")
    if group.outline.job is not failed.job:
        raise _not_editable("This group is not of the latest failed action")
    if failed.job_context.is_planned:
        raise _not_editable(PLANNED)
    if group.offenders is None:
        raise _not_editable("The failing expression is not known yet. Take a group of find_all()")
    dataframe = failed.job.dataframe(failed.job_context.receiver)
    if not group.offenders.sites or dataframe is None:
        raise _not_editable("This failure is not in an expression that Spa can replace")
    require(features.MENDING, failed.job.context)
    return failed, dataframe


def _not_editable(why: str) -> Refused:
    return Refused(
        f"{why}. You can always change the query, and run its cell again.",
        slug="expression-not-editable",
    )


@contextmanager
def _asking_spark(session: Session, job: Job) -> Iterator[None]:
    """On any thread, and as no action of the run."""
    if threading.current_thread() is not threading.main_thread():
        job.adopt_thread(ThreadProperties.of_this_thread())
    try:
        with routed(None), unlogged():
            yield
    except SPARK_ERRORS as error:
        fault = describe(error)
        reason = session.decoder.masker.text(fault.message.partition(";\n")[0][:1000])
        raise BadOption(f"Spark does not accept it here: {fault.error_class}: {reason}") from None


class _Trial:
    def __init__(self, session: Session, failed: FailedAction, group: Group) -> None:
        assert group.offenders
        self._session, self._failed, self._group = session, failed, group
        self._offenders, self._masker = group.offenders, session.decoder.masker
        self._name = self._masker.text(_sql_of(group))

    def run(self) -> TrialData:
        rows = [each.row for each in self._offenders.rows if isinstance(each.row, Row)]
        mended = self._failed.fix.expressions.get(self._group.signature)
        if mended is None and len(self._failed.fix.changes) > len(self._failed.fix.expressions):
            return TrialData(notes=(f"{self._name} was not tried: the new code may feed it.",))
        if mended is None:
            raised = self._raised(Failure())
            failing = (self._tried(n, row, raised, raised) for n, row in enumerate(rows))
            return TrialData(still_failing=tuple(failing))
        result = TrialData()
        for site, edit in zip(self._offenders.sites, mended.edits, strict=True):
            own = [row for row in rows if row.__fields__ == site.schema.names]
            rows = [row for row in rows if row.__fields__ != site.schema.names]
            result = result.joined(self._on_failing(edit, own, site.schema))
            result = result.joined(self._on_good(edit))
        return result

    def _on_failing(self, edit: ExpressionEdit, rows: list[Row], schema: StructType) -> TrialData:
        if (results := self._results(edit, rows, schema)) is None:
            return TrialData(
                notes=(f"{self._name} cannot be computed on the captured rows alone.",)
            )
        tried = [
            self._tried(n, row, self._raised(Failure(), n), self._shown(row, after))
            for n, (row, (_, after)) in enumerate(zip(rows, results, strict=True))
        ]
        return TrialData(
            cured=tuple(each for each in tried if not isinstance(each.after, Raised)),
            still_failing=tuple(each for each in tried if isinstance(each.after, Raised)),
        )

    def _on_good(self, edit: ExpressionEdit) -> TrialData:
        scan = self._failed.job_context
        try:
            with (
                armed_scan(
                    self._session,
                    scan,
                    "Try it",
                    checkpoints=0,
                    confined=bool(scan.job.graph.holders),
                ),
                unlogged(),
            ):
                source = edit.input()
                rows = rows_of(source.limit(MOST_GOOD_ROWS))
        except (ScanFailed, ReachesOutside, Refused) as error:
            if isinstance(error, ScanFailed) and error.was_stopped:
                raise
            why = "have side effects" if isinstance(error, ReachesOutside) else "fail"
            return TrialData(
                notes=(f"No good row was tried: the steps before {self._name} {why}.",)
            )
        results = zip(rows, self._results(edit, rows, source.schema) or (), strict=False)
        good = [(n, row, *pair) for n, (row, pair) in enumerate(results)]
        good = [each for each in good if not isinstance(each[2], Failure)]
        # By their text, as NaN is not equal to itself.
        changed = tuple(
            self._tried(n, row, self._shown(row, before), self._shown(row, after))
            for n, row, before, after in good
            if repr(before) != repr(after)
        )
        return TrialData(changed=changed, unchanged=len(good) - len(changed))

    def _results(
        self, edit: ExpressionEdit, rows: Sequence[Row], schema: StructType
    ) -> list[tuple[object, object]] | None:
        try:
            with _asking_spark(self._session, self._failed.job):
                return before_and_after(edit, rows, schema) if rows else []
        except BadOption:
            return None

    def _tried(self, n: int, row: Row, before: Preview | Raised, after: Preview | Raised) -> Tried:
        sketch = Sketcher().sketch(row)
        self._group.outline.note_secrets(self._masker, sketch)
        return Tried(None, n, self._masker.preview(sketch), before, after, row)

    def _shown(self, row: Row, value: object) -> Preview | Raised:
        self._group.outline.note_secrets(self._masker, Sketcher().sketch(row))
        is_secret = self._reads_secret(row)
        if isinstance(value, Failure):
            message = MAY_QUOTE_SECRET if is_secret else self._message(value)
            return replace(self._raised(value), message=message)
        if is_secret and value is not None:
            return Preview(type(value).__name__, MASK, masker=self._masker)
        return self._masker.preview(Sketcher().sketch(value), self._offenders.column or "")

    def _reads_secret(self, row: Row) -> bool:
        """What is computed from a secret is as secret."""
        mended = self._failed.fix.expressions.get(self._group.signature)
        names = names_in(f"{_sql_of(self._group)} {mended.sql if mended else ''}")
        is_known = mended is None or mended.sql is not None  # a Column may read any
        cells = (row_of([name], [value]) for name, value in zip(row.__fields__, row, strict=True))
        read = (each for each in cells if not is_known or each.__fields__[0].lower() in names)
        shown = (self._masker.preview(Sketcher().sketch(each)).children[0][1] for each in read)
        return any(masked_parts(each, names) for each in shown)

    def _message(self, failure: Failure) -> str:
        return (
            self._masker.text(failure.fault.message) if failure.fault else "It fails on this row."
        )

    def _raised(self, failure: Failure, member: int = 0) -> Raised:
        if failure.fault:
            return Raised(failure.fault.error_class, "")
        members = self._group.members or [self._group.outline]
        return Raised(self._offenders.error_class, members[min(member, len(members) - 1)].message)
