"""Drops the rows on which an expression or a strict reader fails, from a Connect request.

A client hears no count from inside a plan. So the rows are found and counted by scans, and only
the expressions that were seen to fail get a filter.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import replace
from functools import partial

from pyspark.errors import PySparkException
from pyspark.sql import Row

from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.connect.plan import strict_reads, transformers
from spa_jupyter.spark.connect.plan.failures import Failure, Walk
from spa_jupyter.spark.connect.plan.functions import VARYING
from spa_jupyter.spark.connect.plan.join_partners import joined, one_sided, with_partners
from spa_jupyter.spark.connect.plan.markers import RUN, Scope, step_id
from spa_jupyter.spark.connect.plan.nodes import Relation, attribute, call, from_text
from spa_jupyter.spark.connect.plan.optimizer import Step
from spa_jupyter.spark.connect.plan.parts import Part
from spa_jupyter.spark.connect.plan.rejects import ConnectRejected, SpooledRecords
from spa_jupyter.spark.connect.plan.scans import (
    EXPLAINED,
    Scan,
    as_written,
    fails_any,
    flag_of,
    leave_out,
)
from spa_jupyter.spark.connect.plan.source_drops import SourceDrop, SourcePath
from spa_jupyter.spark.connect.plan.sql_relations import Expansion
from spa_jupyter.spark.connect.plan.trials import Over, Test, crossed_union_cause, subquery_of
from spa_jupyter.spark.connect.plan.tries import remove_probes_tries
from spa_jupyter.spark.connect.plan.try_casts import with_try_casts
from spa_jupyter.spark.errors import MALFORMED, JvmFault, is_cancellation
from spa_jupyter.spark.plan.operators import PREFIX, new_column
from spa_jupyter.spark.plan.probes import MOST_ROWS
from spa_jupyter.spark.plan.protocol import Doubt
from spa_jupyter.spark.rejected_rows import ERROR_COLUMNS, Dropped, DropRules, StepCount
from spa_jupyter.spark.row_values import each_row, rows_of

_UNKNOWN = JvmFault("SparkException", "The expression fails on this row.")
_MOST_ROUNDS = 30
_CACHE_FIRST = "To drop them where they fail, cache() the DataFrame that it reads"


class _StartAgain(Exception):
    """Rows have gone from a source, and what the scans have found may no longer hold."""


class Guards:
    def __init__(self, rules: DropRules, dropping: frozenset[str], keeps_all: bool) -> None:
        """`dropping` holds the ids of the steps that may drop rows."""
        self._rules, self._dropping, self._keeps_all = rules, dropping, keeps_all
        self._counts: dict[tuple[str, int], StepCount] = {}
        self._guarded: set[int] = set()
        """The ids of the relations above which rows are dropped."""
        self._rejected: dict[int, list[Relation]] = {}
        """By the hash of their input, which the query may read in several places."""
        self._sizes: dict[int, int] = {}
        """The rows that a scan has counted on its way, by their hash."""
        self._at_sources: list[tuple[SourceDrop, Step, Dropped]] = []

    @property
    def counts(self) -> list[StepCount]:
        return list(self._counts.values())

    def added_to(self, query: Relation) -> Relation | None:
        """None if no row fails. Raises `Refused` if some do that cannot be dropped."""
        expansion = Expansion(query)
        written = expansion.root.copy()
        while True:
            try:
                self._guard_steps(expansion.root)
                break
            except _StartAgain:
                self._counts, self._guarded, self._rejected = {}, set(), {}
                expansion.root.become(written)
        remove_probes_tries(expansion.root)
        strict_reads.remove_probes_nulls(expansion.root)
        expansion.restore(expansion.root)
        return expansion.root if self._guarded else None

    def _guard_steps(self, root: Relation) -> None:
        for each in self._at_sources:
            self._drop_at_source(*each, root)
        self._walk = Walk(root)
        self._walk.tries = with_try_casts(self._walk.tries, root)
        for step in self._walk.steps():
            if strict_reads.is_strict(step.relation):
                self._guard_reader(step)
            elif step.kind == "ml_relation":
                self._guard_transformer(step)
            for scan, failures in self._walk.failures(step):
                self._guard(scan, failures)

    def _scope_of(self, step: Step) -> Scope:
        """The action does not know of one that is inside a view."""
        return step.scope if step_id(step.scope.number) in self._dropping else RUN

    def _ignores(self, step: Step) -> bool:
        return step_id(self._scope_of(step).number) in self._dropping

    def _keeps_rows(self, step: Step) -> bool:
        scope = self._scope_of(step)
        return self._rules.keep_rows if scope == RUN else scope.keep_rows

    def _are_skipped(self, records: Iterator[Row | str]) -> bool:
        skipped = set(map(repr, self._rules.skipped))
        return bool(skipped) and all(repr(each) in skipped for each in records)

    # Expressions.

    def _guard(self, scan: Scan, failures: list[Failure]) -> None:
        trial, step = scan.trial, scan.trial.step
        chosen = [each for each in failures if self._is_chosen(each)]
        keeps = self._keeps_rows(step) and all(each.test.part for each in chosen)
        if trial.over is Over.PAIRS and self._ignores(step):
            by_side = [each for each in chosen if self._guard_sides(each, keeps)]
            if keeps:
                self._walk.make_safe(trial, [each.test for each in by_side])
            chosen = [each for each in chosen if each not in by_side]
            failures = [each for each in failures if each not in by_side]
        for each in chosen:
            self._require_droppable(each, keeps)
        if trial.over is Over.ROWS and not keeps:
            at_source = [each for each in chosen if self._guard_source(each)]
            chosen = [each for each in chosen if each not in at_source]
            failures = [each for each in failures if each not in at_source]
        tests = [each.test for each in chosen]
        if chosen:
            rows = trial.rows.input if trial.over is Over.GROUPS else trial.rows
            self._count(step, rows, self._dropped(scan, chosen, rows))
        if trial.over is Over.GROUPS and chosen and not keeps:
            rows = trial.place.input
            rows.become(_members(rows, trial.place, _failing_keys(chosen), "LEFT_ANTI"))
            tests = []
        others = [each.test for each in failures if each not in chosen]
        # The filter's own copies must be made before the expressions are changed.
        leaving = [replace(each, value=each.value.copy()) for each in tests]
        self._walk.make_safe(trial, tests, for_probes=others)
        if trial.over is Over.ROWS and not keeps:
            leave_out(scan, leaving)

    def _guard_source(self, failure: Failure) -> bool:
        """False if some rows are left that no other part of the query sees before they fail."""
        scan, root = failure.sample.scan, self._walk.root
        step, scope = scan.trial.step, self._scope_of(scan.trial.step)
        for path in SourcePath.all_of(scan.trial, failure.test, scope, root):
            if path.chooses and len(self._at_sources) >= _MOST_ROUNDS:
                raise self._refusal(failure, f"more keep coming in their place. {_CACHE_FIRST}")
            if (drop := path.failing(scope, scan.tries)) is None:
                raise self._refusal(failure, f"other steps have seen them. {_CACHE_FIRST}")
            is_whole, text = path.test is failure.test, as_written(path.test.value)
            fault = self._faults(failure, failure.numbers[:1], 1)[0]
            dropped = self._by_query(text, (text, drop.identity), path.rejects(drop), fault)
            if dropped.count:
                assert isinstance(dropped.rejected, ConnectRejected)
                rejected = replace(dropped.rejected, needs=self._at_sources)
                self._at_sources.append((drop, step, dropped._replace(rejected=rejected)))
                if path.chooses or not is_whole:
                    raise _StartAgain
                self._drop_at_source(*self._at_sources[-1], root)
            if is_whole:
                return True
        return False

    def _drop_at_source(
        self, drop: SourceDrop, step: Step, dropped: Dropped, root: Relation
    ) -> None:
        self._count(step, drop.source, [dropped])
        drop.apply(root)

    def _guard_sides(self, failure: Failure, keeps_rows: bool) -> bool:
        """Drops rows in place of pairs, if the parts that fail each read one side of the join."""
        test, sample, scan = failure.test, failure.sample, failure.sample.scan
        join, pairs = scan.trial.place, scan.trial.rows
        parts = [(n, e.value.copy()) for n, e in one_sided(test.part, join)] if test.part else []
        own = [Test(None, scan.over_columns(value)) for _, value in parts]
        if not parts or _varies(join, test) or not {*scan.added} <= {*sample.schema.names}:
            return False
        found = sample.where([partial(flag_of, each) for each in own], [e.value for e in own])
        found = [sorted({*numbers} & {*failure.numbers}) for numbers in found]
        if {*failure.numbers} - {number for numbers in found for number in numbers}:
            return False
        failing = pairs.expressions[0], flag_of(test, scan.tries)
        sides = [each.copy() for each in join.inputs]
        for (side, value), each, numbers in zip(parts, own, found, strict=True):
            if not numbers:
                continue
            rows, on = join.inputs[side], (*failing, scan.tries.fails(value))
            rejects = joined(rows, sides[1 - side], "LEFT_SEMI", *on)
            fault = next(iter(sample.errors_of(each.value, numbers, 1).values()), _UNKNOWN)
            dropped = self._by_query(
                as_written(value), rejects.frame.semanticHash(), rejects, fault
            )
            self._count(scan.trial.step, sides[side], [dropped] if dropped.count else [])
            if not keeps_rows:
                rows.become(joined(rows, sides[1 - side], "LEFT_ANTI", *on))
        return True

    def _is_chosen(self, failure: Failure) -> bool:
        """A row that a later condition may spare is left to Spark, which knows."""
        sample, step = failure.sample, failure.sample.scan.trial.step
        query = subquery_of(failure.test, step)
        if failure.test.doubt is Doubt.GUARDED or (query and query.schema is not None):
            return False
        if step.kind == "set_op" and crossed_union_cause(step.relation):
            return False
        is_skipped = sample.is_whole and self._are_skipped(map(sample.row, failure.numbers))
        return self._ignores(step) or is_skipped

    def _require_droppable(self, failure: Failure, keeps_rows: bool) -> None:
        trial, test = failure.sample.scan.trial, failure.test
        place, reason = trial.place, None
        if _varies(place, test):
            reason = "the query is not deterministic, so its rows cannot be counted first"
        elif keeps_rows:
            return
        elif trial.over is Over.WINDOWS:
            reason = "it reads a window, whose values would change without them"
        elif trial.over is Over.PAIRS and place.join_type.endswith(("OUTER", "ANTI")):
            reason = "it is about pairs of rows in a join that keeps rows with no partner"
        elif trial.over is Over.GROUPS:
            is_plain = place.keys and place.body.group_type == place.body.GROUP_TYPE_GROUPBY
            reason = None if is_plain and failure.sample.is_whole else "it is about their totals"
        if reason:
            raise self._refusal(failure, f"{reason}. Mend it, or filter them out first")

    def _refusal(self, failure: Failure, reason: str) -> Refused:
        fault = self._faults(failure, failure.numbers[:1], 1)[0]
        return Refused(
            f"[{fault.error_class}] {fault.message}\nSpa cannot drop the rows on which "
            f"{as_written(failure.test.value)} fails: {reason}.",
            slug="row-cannot-be-dropped",
        )

    def _dropped(self, scan: Scan, failures: list[Failure], input: Relation) -> Iterator[Dropped]:
        """A row counts for the first expression that fails on it."""
        data = input.frame.semanticHash()
        elsewhere = list(self._rejected.setdefault(data, []))
        tests, is_whole = [each.test for each in failures], all(e.sample.is_whole for e in failures)
        counts, taken = None, set[int]()
        if not is_whole:
            sound, *counts = _counts_of(scan, failures)
            if scan.trial.over is not Over.GROUPS:
                self._sizes[data] = sound + sum(counts)
        for at, failure in enumerate(failures):
            sample, text = failure.sample, as_written(failure.test.value)
            numbers = [each for each in failure.numbers if not (is_whole and each in taken)]
            taken.update(numbers)
            if not (counts[at] if counts else numbers):
                continue
            faults = self._faults(failure, numbers, max(EXPLAINED // len(failures), 1))
            rows, identity = _rows_failing(scan, tests[at], tests[:at]), (data, text)
            if scan.trial.filters or failure.test.after or failure.test.use:
                identity = rows.frame.semanticHash(), text  # another action may spare other rows
            if scan.trial.over is Over.GROUPS and scan.trial.place.keys:
                keys = _failing_keys([replace(failure, numbers=numbers)])
                rows = _members(scan.trial.rows.input, scan.trial.place, keys, "LEFT_SEMI")
                yield self._by_query(text, identity, rows, faults[0])
                continue
            count = counts[at] if counts else len(numbers)
            fewer, left = _narrowed(rows, count, failure, elsewhere)
            self._rejected[data].append(fewer)
            if left < count:
                identity = fewer.frame.semanticHash(), text
                yield from [self._by_query(text, identity, fewer, faults[0], left)] if left else ()
            elif counts and (self._keeps_all or len(failures) > 1):
                yield self._by_query(text, identity, rows, faults[0], count)
            elif counts:
                records = [(sample.row(n), e) for n, e in zip(numbers, faults, strict=True)]
                yield Dropped(
                    ConnectRejected(text, identity, [*records], rows), count, len(numbers)
                )
            else:
                records = [(sample.row(n), e) for n, e in zip(numbers, faults, strict=True)]
                errors = [each.error_class for each in faults], [each.message for each in faults]
                local = sample.local(
                    numbers, sample.own, dict(zip(ERROR_COLUMNS, errors, strict=True))
                )
                rejected = ConnectRejected(text, identity, [*records], rows, local)
                yield Dropped(rejected, len(numbers), len(numbers))

    def _faults(self, failure: Failure, numbers: list[int], most: int) -> list[JvmFault]:
        """Past the first few values, a row has the first one's error."""
        sample = failure.sample
        told = sample.errors_of(sample.scan.tests[failure.test].value, numbers, most)
        first = next(iter(told.values()), _UNKNOWN)
        return [told.get(each, first) for each in numbers]

    def _by_query(
        self,
        text: str,
        identity: Hashable,
        rows: Relation,
        fault: JvmFault,
        count: int | None = None,
    ) -> Dropped:
        def told(found: Iterable[Row]) -> Iterator[tuple[Row | str, JvmFault]]:
            return ((row[0] if fault.error_class == MALFORMED else row, fault) for row in found)

        records: Collection[tuple[Row | str, JvmFault]]
        if self._keeps_all:
            records = SpooledRecords(told(each_row(rows.frame)))
        else:
            records = [*told(rows_of(rows.frame.limit(MOST_ROWS)))]
        if count is None:
            is_all = self._keeps_all or len(records) < MOST_ROWS
            count = len(records) if is_all else rows.frame.count()
        return Dropped(ConnectRejected(text, identity, records, rows), count, len(records))

    def _count(self, step: Step, rows: Relation, dropped: Iterable[Dropped]) -> None:
        """Rows that mean the same count as one partition, wherever they stand in the plan."""
        is_first = not any(each.id in self._guarded for each in rows.walk())
        if self._ignores(step):
            id, data = step_id(self._scope_of(step).number), rows.frame.semanticHash()
            dropped = tuple(dropped)
            if (known := self._counts.get((id, data))) is None:
                read = self._sizes[data] if data in self._sizes else rows.frame.count()
                known = StepCount(id, abs(data), str(data), read, (), is_first)
            self._counts[id, data] = replace(known, dropped=(*known.dropped, *dropped))
        self._guarded.add(rows.id)

    # Readers and transformers, which can leave rows out by themselves.

    def _guard_reader(self, step: Step) -> None:
        reader = strict_reads.StrictReader(step)
        text = f"read.{step.relation.format}"
        fault = JvmFault(MALFORMED, f"This {step.relation.format.upper()} record is malformed.")
        if self._guard_whole(step, reader.lenient("PERMISSIVE"), reader.malformed(), text, fault):
            mode = "PERMISSIVE" if self._keeps_rows(step) else "DROPMALFORMED"
            step.relation.become(reader.for_probes(mode))

    def _guard_transformer(self, step: Step) -> None:
        refused, lenient = (
            transformers.refused_by(step.relation),
            transformers.skipping(step.relation),
        )
        if refused and lenient and not self._keeps_rows(step):
            text = transformers.name_of(step.relation)
            fault = JvmFault("FAILED_EXECUTE_UDF", f"{text} cannot take this row.")
            if self._guard_whole(step, step.relation.inputs[0], refused, text, fault):
                step.relation.become(lenient)

    def _guard_whole(
        self, step: Step, rows: Relation, refused: Relation, text: str, fault: JvmFault
    ) -> bool:
        if not (self._ignores(step) or self._rules.skipped):
            return False
        found = self._by_query(text, (rows.frame.semanticHash(), text), refused, fault)
        records = (each.record for each in found.rejected.rows(0))
        if not found.count or not (self._ignores(step) or self._are_skipped(records)):
            return False
        self._count(step, rows, [found])
        return True


def _varies(place: Relation, test: Test) -> bool:
    parts = (e for each in place.walk() for value in each.expressions for e in value.walk())
    return bool(VARYING & test.value.functions) or any(
        each.sql and VARYING & each.functions for each in parts
    )


def _narrowed(
    rows: Relation, count: int, failure: Failure, counted: list[Relation]
) -> tuple[Relation, int]:
    """Less those that a later join spares and those that are counted already, and how many."""
    test, trial = failure.test, failure.sample.scan.trial
    fewer = with_partners(rows, trial.step) if test.name and trial.over is Over.ROWS else None
    for each in counted:
        rest = rows.new("set_op", left_input=fewer or rows, right_input=each, is_all=True)
        rest.body.set_op_type = rest.body.SET_OP_TYPE_EXCEPT
        fewer = fewer if rest.schema is None else rest
    try:
        return (fewer, fewer.frame.count()) if fewer else (rows, count)
    except PySparkException as error:  # the join's other side has failing rows of its own
        if is_cancellation(error):
            raise
        return rows, count


def _counts_of(scan: Scan, failures: list[Failure]) -> list[int]:
    """Of the sound rows, and then of those that each is the first to fail on. It is one scan."""
    tests, first = [each.test for each in failures], from_text("1")
    if tests[1:]:
        flags = (flag_of(scan.tests[each], scan.tries) for each in tests)
        first = call("array_position", call("array", *flags), from_text("true"))
    first = call("if", scan.failing(tests).expressions[0], first, from_text("0"))
    if tests[1:]:
        found = dict(map(tuple, scan.rows.frame.groupBy(first.column).count().collect()))
        return [found.get(number, 0) for number in range(len(tests) + 1)]
    totals = call("count", from_text("1")), call("sum", first)
    ((read, failing),) = scan.rows.frame.agg(*(each.column for each in totals)).collect()
    return [read - (failing or 0), failing or 0]


def _rows_failing(scan: Scan, test: Test, earlier: list[Test]) -> Relation:
    rows = scan.failing([test])
    if earlier:
        failed = fails_any([scan.tests[each] for each in earlier], (), scan.tries)
        rows = rows.new("filter", input=rows, condition=call("not", failed))
    own = [*scan.added, *(name for name in scan.schema.names if name.startswith(PREFIX))]
    return rows.new("drop", input=rows, column_names=own) if own else rows


def _failing_keys(failures: list[Failure]) -> Relation:
    """Of the groups that fail, as local data."""
    sample = failures[0].sample
    numbers = sorted({number for each in failures for number in each.numbers})
    return sample.local(numbers, list(range(len(sample.scan.trial.place.keys))))


def _members(rows: Relation, aggregate: Relation, keys: Relation, kind: str) -> Relation:
    """A join of an aggregate's input with some of its keys."""
    values = [Part(each).unaliased().value for each in aggregate.keys]
    names = [new_column() for _ in values]
    equal = (call("<=>", value, attribute(name)) for value, name in zip(values, names, strict=True))
    return joined(rows, keys.new("to_df", input=keys, column_names=names), kind, *equal)
