"""Counts every step: in one run as far as the back end can, and the rest one by one."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import (
    Failed,
    all_of,
    attempt,
    condition_of,
    count_where,
    dropped_by,
    passes,
    totals,
    unmatched,
)
from spa_jupyter.model.flow import Matches
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import (
    MOST_PAIRS,
    SAMPLED,
    Counts,
    Form,
    Probe,
    Role,
    Sample,
    Step,
    Test,
)
from spa_jupyter.spark.row_values import rows_of

KEEPING_ROWS = (Role.SELECT, Role.SORT)
_CORRELATED = "It refers to the outer query, so it has other rows for each row of that."
_TOO_MANY = "A later step spares Spark from making all these rows, and they are too many to make."


def counted_nulls(pipeline: Pipeline, step: Step) -> list[str]:
    if not step.inputs:
        return pipeline.only_used(step)
    readable = set(pipeline.readable(step))
    is_carried = step.role in KEEPING_ROWS  # their inputs' counts hold for them too
    return [id for id in (step.computed if is_carried else _of_call(step)) if id in readable]


def _of_call(step: Step) -> list[str]:
    """The columns that it computes, or an earlier step of the same call does."""
    earlier = _of_call(step.inputs[0]) if step.continues else []
    return [id for id in step.ids if id in step.computed or (step.renamed(id) or id) in earlier]


def count_steps(pipeline: Pipeline, tests: Mapping[Step, Sequence[Test]]) -> dict[Step, Counts]:
    probes = {
        step: Probe(
            counted_nulls(pipeline, step),
            tests.get(step, ()),
            pipeline.shown(step),
            step in pipeline.may_be_spared,
        )
        for step in pipeline.steps
    }
    counter = _OneByOne(pipeline, probes, pipeline.plan.count_together(probes))
    for step in pipeline.steps:
        counter.complete(step)
    return counter.counts


class _OneByOne:
    def __init__(
        self, pipeline: Pipeline, probes: Mapping[Step, Probe], counts: dict[Step, Counts]
    ) -> None:
        self._pipeline, self._probes, self.counts = pipeline, probes, counts
        self._unmade: set[Step] = set()
        """Those whose rows are too many to make."""

    def complete(self, step: Step) -> None:
        counts = self.counts.setdefault(step, Counts())
        if not step.stands_alone:
            counts.note = _CORRELATED
            return
        given = [self.counts[each].rows for each in step.inputs]
        can_read_inputs = None not in given and not self._unmade.intersection(step.inputs)
        if step.role is Role.JOIN and can_read_inputs and counts.matches is None:
            self._match(step, counts)
        if self._unmade.intersection(step.inputs) and step in self._pipeline.may_be_spared:
            self._unmade.add(step)
            counts.rows = given[0] if step.role in KEEPING_ROWS else None
        if step in self._unmade:
            counts.note = _TOO_MANY
            return
        self._count(step, counts)
        if counts.rows and not counts.sample:
            counts.sample = self._sample(step, lambda: step.rows)
        if can_read_inputs and counts.rows is not None:
            attempt(lambda: self._look_at_losses(step, counts))

    def _count(self, step: Step, counts: Counts) -> None:
        """Less and less is asked, for as long as that fails."""
        probe, used = self._probes[step], self._pipeline.used[step]
        nulls = [id for id in probe.nulls if id not in counts.nulls]
        tests = [test for test in probe.tests if test not in counts.tests]
        if counts.rows is not None and not (nulls or tests):
            return
        if self._pipeline.reads_strictly:
            nulls = list({*nulls, *used})

        def count(nulls: Sequence[str], tests: Sequence[Test]) -> None:
            conditions = [*(F.col(id).isNull() for id in nulls), *map(passes, tests)]
            rows, *found = totals(step.rows, F.count("*"), *map(count_where, conditions))
            counts.rows = rows
            counts.nulls |= zip(nulls, found, strict=False)
            counts.tests |= zip(tests, found[len(nulls) :], strict=True)

        fewer = tuple(id for id in nulls if id in used)
        for asked in dict.fromkeys(
            [(tuple(nulls), tuple(tests)), (fewer, tuple(tests)), (fewer, ()), ((), ())]
        ):
            failed = attempt(lambda: count(*asked))  # noqa: B023
            if not isinstance(failed, Failed):
                return
            what = "its rows" if asked == ((), ()) else "all its nulls"
            counts.note = (
                f"To count {what}, Spark must compute every row, which raises {failed.reason}."
            )

    def _match(self, join: Step, counts: Counts) -> None:
        sizes = [self.counts[each].rows or 0 for each in join.inputs]
        keys, pairs = join.join_keys, sizes[0] * sizes[1]
        found: Matches | Failed = Matches(*(0 if pairs else size for size in sizes), pairs)  # type: ignore[call-arg]
        if keys:
            found = attempt(lambda: _matches_of_keys(join))
        is_huge = isinstance(found, Matches) and found.matched > max(MOST_PAIRS, 10 * sum(sizes))
        if is_huge and join.makes_pairs and join in self._pipeline.may_be_spared:
            self._unmade.add(join)
        if len(keys) < len(join.conditions):
            if is_huge and (join in self._unmade or not join.makes_pairs):
                return
            found = attempt(lambda: _matches_of_rows(join))
        if isinstance(found, Failed):
            counts.note = f"To count its matches raises {found.reason}."
            return
        counts.matches = found
        kept = sum(found[side] for side in (0, 1) if join.keeps_unmatched(side))
        if join.makes_pairs:
            counts.rows = found.matched + kept

    def _look_at_losses(self, step: Step, counts: Counts) -> None:
        for side, each in enumerate(step.inputs if counts.matches else ()):
            if counts.matches and counts.matches[side] and not counts.lost.get(side):
                counts.lost[side] = self._sample(each, partial(unmatched, step, side, each.rows))
        if step.role is Role.FILTER and self.counts[(below := step.inputs[0])].rows != counts.rows:
            if not counts.lost.get(0):
                counts.lost[0] = self._sample(below, lambda: dropped_by(step, below.rows))
            # Outside a filter, Spark does not tell a subquery's null from false.
            if counts.undecided is None and all(each.is_of_one_row for each in step.conditions):
                (counts.undecided,) = totals(below.rows, count_where(condition_of(step).isNull()))

    def _sample(self, step: Step, rows: Callable[[], DataFrame]) -> Sample:
        def read(ids: Sequence[str]) -> Sample:
            return [each.asDict(True) for each in rows_of(rows().select(*ids).limit(SAMPLED))]

        shown, used = self._probes[step].shown, self._pipeline.used[step]
        for ids in dict.fromkeys([tuple(shown), tuple(id for id in shown if id in used)]):
            if ids and not isinstance(sample := attempt(lambda: read(ids)), Failed):  # noqa: B023
                return sample
        return []


def _matches_of_keys(join: Step) -> Matches:
    """From each key's number of rows on each side, so that no pair is made."""
    keys, sizes = join.join_keys, [new_column(), new_column()]
    names = [[new_column() for _ in keys] for _ in sizes]
    left, right = (
        each.rows.groupBy(
            *(
                key.sides[side].column.alias(name)
                for key, name in zip(keys, names[side], strict=True)
            )
        ).agg(F.count("*").alias(sizes[side]))
        for side, each in enumerate(join.inputs)
    )
    equal = [
        F.col(one) == F.col(other)
        if key.condition.form is Form.EQUAL
        else F.col(one).eqNullSafe(F.col(other))
        for key, one, other in zip(keys, *names, strict=True)
    ]
    one, other = map(F.col, sizes)
    sums = (
        F.sum(F.when(other.isNull(), one)),
        F.sum(F.when(one.isNull(), other)),
        F.sum(one * other),
    )
    return Matches(*(each or 0 for each in totals(left.join(right, all_of(equal), "full"), *sums)))


def _matches_of_rows(join: Step) -> Matches:
    left, right = (each.rows for each in join.inputs)
    pairs = left.join(right, condition_of(join))
    return Matches(
        unmatched(join, 0, left).count(), unmatched(join, 1, right).count(), pairs.count()
    )
