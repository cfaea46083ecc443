"""Carries a condition on the result down the steps, to the rows that could have met it."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import product
from math import prod

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.flow import joins
from spa_jupyter.flow.losses import without_output
from spa_jupyter.flow.pipeline import behind
from spa_jupyter.flow.queries import (
    all_of,
    code,
    condition_of,
    unmatched,
)
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import Expr, Form, Role, Step, read_by

LOSING = (Role.FILTER, Role.JOIN, Role.LIMIT, Role.DISTINCT, Role.EXPLODE, Role.SET)
_MOST_CASES = 8


@dataclass(frozen=True)
class Part:
    """A conjunct of the condition, as it applies to the rows of some step."""

    keep: Callable[[DataFrame], DataFrame]
    reads: frozenset[str]
    written: tuple[Expr, ...] = ()
    """Empty for one of Spa's own, which only narrows the others."""
    needs_partner: bool = False
    """Whether a row meets it together with one of a join's other side."""

    def under(self, values: Mapping[str, Expr | str]) -> "Part":
        """For an earlier step, of whose columns these are computed, or are other names."""
        if not (
            values := {id: each for id, each in values.items() if id in self.reads and each != id}
        ):
            return self

        def keep(rows: DataFrame) -> DataFrame:
            made = {id: F.col(e) if isinstance(e, str) else e.column for id, e in values.items()}
            return self.keep(rows.withColumns(made))

        read = ({each} if isinstance(each, str) else each.reads for each in values.values())
        return replace(self, keep=keep, reads=self.reads.difference(values).union(*read))


@dataclass(frozen=True)
class Wanted:
    """The rows of one step that could have become the missing ones."""

    step: Step
    parts: tuple[Part, ...]

    @property
    def rows(self) -> DataFrame:
        kept = reduce(lambda rows, part: part.keep(rows), self.parts, self.step.rows)
        return kept.select(*self.step.ids)  # a part may have added a column of the other side

    @property
    def written(self) -> list[Expr]:
        return list(dict.fromkeys(each for part in self.parts for each in part.written))

    @property
    def text(self) -> str:
        return code(" AND ".join(each.text for each in self.written))

    @property
    def by_itself(self) -> "Wanted":
        """What is asked of these rows, whatever their partners."""
        return replace(self, parts=tuple(each for each in self.parts if not each.needs_partner))

    def __bool__(self) -> bool:
        return any(each.written and each.reads for each in self.parts)


@dataclass(frozen=True)
class Loss:
    step: Step
    side: int
    given: Wanted


def cases_of(step: Step, conditions: Sequence[Expr]) -> list[Wanted]:
    """An OR that cannot be carried down whole, as over both sides of a join, is taken apart."""

    def wanted(parts: Sequence[Expr]) -> Wanted:
        return Wanted(step, tuple(Part(partial(_where, e), e.reads, (e,)) for e in parts))

    ends = carried_down(wanted(conditions))[1]
    arrived = {each for end in ends if not end.step.inputs for each in end.written}
    choices = [[each] if each in arrived else _disjuncts(each) for each in conditions]
    if prod(map(len, choices)) > _MOST_CASES:
        return [wanted(conditions)]
    return list(map(wanted, product(*choices)))


def _disjuncts(condition: Expr) -> list[Expr]:
    if condition.form is not Form.OR:
        return [condition]
    return [each for child in condition.children for each in _disjuncts(child)]


def _where(condition: Expr, rows: DataFrame) -> DataFrame:
    return rows.filter(condition.column)


def carried_down(last: Wanted) -> tuple[list[Loss], list[Wanted], list[Loss]]:
    """Where rows may be lost; where a part can go no further; and what a join's key leads to."""
    losses, ends, by_key, waiting = list[Loss](), list[Wanted](), list[Loss](), [last]
    while waiting:
        wanted = waiting.pop()
        step = wanted.step
        below = [_of_input(wanted, side) for side in range(len(step.inputs))]
        carried = {part for each in below for part in each.written}
        if not below:
            ends += filter(None, [wanted.by_itself])
        elif not carried.issuperset(wanted.written):
            ends.append(wanted)
        for side, own in enumerate(below):
            if given := _with_partners(wanted, side, own):
                given = _narrowed(step, side, given, below)
                waiting.append(given)
                losses += [Loss(step, side, given)] * _may_lose(step, side, given)
            if not own and step.how in ("inner", "left outer", "right outer"):
                across = _across(step, side, below[1 - side])
                by_key += [Loss(step, side, across)] * bool(across)
    return losses[::-1], ends[::-1], by_key


def losses_by_key(at_join: Loss) -> list[Loss]:
    own = [at_join] * _may_lose(at_join.step, at_join.side, at_join.given)
    return [*carried_down(at_join.given)[0], *own]


def _of_input(wanted: Wanted, side: int) -> Wanted:
    step, given = wanted.step, wanted.step.inputs[side]
    values: dict[str, Expr | str] = {}
    if step.places and (step.name != "except" or side == 0):
        values |= behind(step, side)
    for id, value in step.values.items():
        if step.role is Role.JOIN:  # the key of a full join, which each side has
            values[id] = value.children[side]
        elif value.is_of_one_row and value.is_repeatable:
            values[id] = value
    known = values.keys() | (() if step.places else given.ids.keys())
    made = {*step.generated, *step.rolled_up}
    parts = [each.under(values) for each in wanted.parts if each.reads <= known | made]
    own = Wanted(given, tuple(each for each in parts if each.reads <= given.ids.keys()))
    rest = [each for each in parts if each.reads & made and each.reads - made <= given.ids.keys()]
    if not rest:
        return own
    if step.generator:
        barren = partial(without_output, step) if own else None
        part = _if_any(rest, step.exploded, given, step.generator.reads, barren)
    else:
        keys = {id: key for id, key in step.rolled_up.items() if any(id in e.reads for e in rest)}
        part = _if_any(rest, partial(_with_subtotals, keys), given, read_by(keys.values()))
    return replace(own, parts=(*own.parts, part))


def _with_subtotals(keys: Mapping[str, Expr], rows: DataFrame) -> DataFrame:
    for id, key in keys.items():
        rows = rows.withColumn(id, F.explode(F.array(key.column, F.lit(None))))
    return rows


def _with_partners(wanted: Wanted, side: int, own: Wanted) -> Wanted:
    """With the parts that read both sides of a join, the other one as it comes to that."""
    join = wanted.step
    if not join.makes_pairs:
        return own
    mine, theirs = own.step.ids.keys(), (other := join.inputs[1 - side]).ids.keys()
    rest = [e for e in wanted.parts if e.written and e.reads & theirs and e.reads <= mine | theirs]
    if not any(each.reads & mine for each in rest):
        return own
    how = "left" if join.keeps_unmatched(side) else "inner"

    def paired(rows: DataFrame) -> DataFrame:
        return rows.join(other.rows, condition_of(join), how)

    def alone(rows: DataFrame) -> DataFrame:
        # A part that was carried across a key may have added a column of the other side.
        spare = {id: new_column() for id in rows.columns if id in theirs}
        return unmatched(join, side, rows.withColumnsRenamed(spare))

    barren = alone if own and how == "inner" else None
    part = _if_any(rest, paired, own.step, read_by(join.conditions), barren)
    return replace(own, parts=(*own.parts, replace(part, needs_partner=True)))


def _if_any(
    parts: Sequence[Part],
    expanded: Callable[[DataFrame], DataFrame],
    given: Step,
    reads: frozenset[str],
    barren: Callable[[DataFrame], DataFrame] | None = None,
) -> Part:
    """Met by a row if any that is made of it meets all the parts.

    `barren` picks those of which none is made. They stay if other parts say that they are meant.
    """
    needed = sorted(reads.union(*(each.reads for each in parts)) & given.ids.keys())

    def keep(rows: DataFrame) -> DataFrame:
        number, saved = new_column(), {name: new_column() for name in rows.columns}
        copies = (F.col(name).alias(copy) for name, copy in saved.items())
        made = expanded(
            rows.select(*needed, *copies, F.monotonically_increasing_id().alias(number))
        )
        met = reduce(lambda rows, part: part.keep(rows), parts, made).dropDuplicates([number])
        met = met.select(*(F.col(copy).alias(name) for name, copy in saved.items()))
        return met.union(barren(rows)) if barren else met

    written = tuple(each for part in parts for each in part.written)
    return Part(keep, frozenset(needed), written, any(each.needs_partner for each in parts))


def _across(join: Step, side: int, other: Wanted) -> Wanted:
    """What is asked of the other side's key is asked of this side's too."""
    keys = (key.sides for key in join.join_keys if key.sides[1 - side].form is Form.COLUMN)
    values = {min(each[1 - side].reads): each[side] for each in keys}
    parts = (each.under(values) for each in other.parts if each.reads <= values.keys())
    return Wanted(join.inputs[side], tuple(parts))


def _narrowed(step: Step, side: int, given: Wanted, below: Sequence[Wanted]) -> Wanted:
    """Less the rows whose partners all fail what is asked of a join's other side."""
    if not (joins.has_keys(step) and (other := below[1 - side])):
        return given
    if set(other.written) <= set(given.written):
        return given
    mine, names = joins.keys_of(step, side), [new_column() for _ in step.join_keys]

    def keep(rows: DataFrame) -> DataFrame:
        theirs = [
            e.column.alias(n) for e, n in zip(joins.keys_of(step, 1 - side), names, strict=True)
        ]
        ruled_out = other.step.rows.select(*theirs).subtract(other.rows.select(*theirs))
        same = all_of([e.column == F.col(n) for e, n in zip(mine, names, strict=True)])
        return rows.join(ruled_out, same, "left_anti")

    reads = read_by(mine)
    return replace(given, parts=(*given.parts, Part(keep, reads)))


def _may_lose(step: Step, side: int, given: Wanted) -> bool:
    if step.role is Role.JOIN:
        return side == 0 if not step.makes_pairs else not step.keeps_unmatched(side)
    if step.role is Role.DISTINCT:
        keys = {id for each in step.keys for id in each.reads}
        return bool(keys) and not all(each.reads <= keys for each in given.parts)
    return step.role in LOSING
