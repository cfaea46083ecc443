"""Joins that multiply rows, or lose them for a key that is nearly right."""

import re
from collections.abc import Mapping, Sequence

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import (
    Found,
    Value,
    all_of,
    any_of,
    attempt,
    code,
    condition_of,
    count_where,
    first_records,
    passes,
    totals,
)
from spa_jupyter.model.quantities import counted, listed
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import Counts, Expr, Form, Is, Key, Role, Step, Test

SIDES = ("left", "right")
_FEW = 0.1
"""The share of a side's keys that may repeat, for it to seem meant to be unique."""
_ONE_TO_MANY = 3
"""With so many partners for each row, that is plainly meant, and no job need look at the keys."""
_WHOLE_NUMBERS = re.compile(r"(tiny|small|big)?int|byte|short|integer|long")
_SPACES = r"[\s\u00a0\u200b\ufeff]+"
_LEADING_ZEROS = r"(?<![0-9.])0+(?=[0-9])"
_TYPED_ENDING = r"\.0+$| 0:0:0$"


def has_keys(step: Step) -> bool:
    return step.role is Role.JOIN and step.how != "cross" and bool(step.join_keys)


def keys_of(join: Step, side: int) -> list[Expr]:
    return [key.sides[side] for key in join.join_keys]


def key_names(join: Step, side: int) -> str:
    return listed([code(each.text) for each in keys_of(join, side)])


def key_value(join: Step, values: Sequence[object]) -> list[str | Value]:
    """What nearly equals a secret is one too, so each value is of both sides' columns."""
    pairs = zip(join.join_keys, values, strict=True)
    parts = [part for key, value in pairs for part in (", ", Value(value, key.condition.reads))][1:]
    return ["(", *parts, ")"] if len(values) > 1 else parts


def fanout(pipeline: Pipeline, join: Step, counts: Mapping[Step, Counts]) -> Found | None:
    if not (join.makes_pairs and (matches := counts[join].matches) and matches.matched):
        return None
    partnered = [(counts[each].rows or 0) - matches[n] for n, each in enumerate(join.inputs)]
    # How many of this side's rows each row of the other meets.
    meets = [matches.matched / partnered[1 - side] for side in (0, 1)]
    is_many_to_many = min(meets) > 1
    side = int(meets[1] <= meets[0]) if is_many_to_many else int(join.how != "right outer")
    if not (is_many_to_many or 1 < meets[side] < _ONE_TO_MANY):
        return None
    times, keys = new_column(), F.struct(*(each.column for each in keys_of(join, side)))
    repeated = _repeated(join, side, times)
    rows, distinct, most, worst = totals(
        repeated, F.count("*"), F.count_distinct(keys), F.max(times), F.max_by(keys, times)
    )
    all_keys = partnered[side] - rows + distinct
    is_few = distinct <= _FEW * all_keys
    if not rows or not (is_few or is_many_to_many or _are_copies(pipeline, join, side, repeated)):
        return None
    names, other = key_names(join, side), partnered[1 - side]
    extent = (
        f"is unique on the {SIDES[side]} side but for {counted(distinct, 'value')}"
        if is_few
        else f"repeats on both sides: on the {SIDES[side]}, in {distinct:,} of {all_keys:,} values"
        if is_many_to_many
        else f"has copies of whole rows on the {SIDES[side]} side, in {counted(distinct, 'value')}"
    )
    remedy = "Remove the repeats before the join, with dropDuplicates or an aggregate"
    prose = (
        f"The join turned {counted(other, 'row')} into {matches.matched:,}. Its key, {names}, "
        f"{extent}, which {counted(rows, 'row')} share. "
        f"{remedy}, or add the column that the key lacks."
    )
    records = first_records(pipeline, join.inputs[side], repeated.orderBy(F.desc(times), keys))
    example = ["The key ", *key_value(join, worst), f" is there {most:,} times."]
    added = matches.matched - other
    return Found("join_fanout", join, rows, prose, records, example, added)


def _are_copies(pipeline: Pipeline, join: Step, side: int, repeated: DataFrame) -> bool:
    """Whether the rows of each key are alike in all else too, as in a table loaded twice."""
    keys = keys_of(join, side)
    others = set(pipeline.readable(join.inputs[side])).difference(*(each.reads for each in keys))
    if not others:
        return False
    row = F.to_json(F.struct(*sorted(others)))
    differs = repeated.groupBy(*(each.column for each in keys)).agg(
        (F.min(row) != F.max(row)).alias(name := new_column())
    )
    return attempt(differs.filter(name).isEmpty) is True


def _repeated(join: Step, side: int, times: str) -> DataFrame:
    """This side's rows that share a partner, each with how many do."""
    own, other = join.inputs[side].rows, join.inputs[1 - side].rows
    if len(join.join_keys) == len(join.conditions):
        same = Window.partitionBy(*(each.column for each in keys_of(join, side)))
        rows = own.join(other, condition_of(join), "left_semi")
        return rows.withColumn(times, F.count("*").over(same)).filter(F.col(times) > 1)
    # Rows of one key may be told apart by the rest of the condition, as versions are by dates.
    mine, theirs, number = new_column(), new_column(), F.monotonically_increasing_id()
    pairs = own.withColumn(mine, number).join(other.withColumn(theirs, number), condition_of(join))
    pairs = pairs.withColumn(times, F.count("*").over(Window.partitionBy(theirs)))
    return pairs.filter(F.col(times) > 1).dropDuplicates([mine])


def null_key_test(join: Step, side: int) -> Test:
    """Empty where a null key is no sign of a mistake: an outer join is meant to keep such rows."""
    if join.how != "inner" and (join.how, side) != ("left semi", 0):
        return ()
    keys = (key for key in join.join_keys if key.condition.form is Form.EQUAL)
    return tuple(((key.sides[side], Is.NULL),) for key in keys)


def misspelt_keys(pipeline: Pipeline, join: Step, counts: Mapping[Step, Counts]) -> Found | None:
    """Of the two sides, the one with more rows that have no partner through a likely mistake."""
    matches = counts[join].matches
    sides = (0, 1) if join.makes_pairs else (0,)
    found = []
    for side in (each for each in sides if matches and matches[each]):
        test = null_key_test(join, side)
        nulls = counts[join.inputs[side]].tests.get(test, 0)
        if nulls or any(map(_may_be_misspelt, join.join_keys)):
            found.append(_suspects(pipeline, join, side, test))
    return max(filter(None, found), key=lambda each: each.count, default=None)


def _may_be_misspelt(key: Key) -> bool:
    types = {_WHOLE_NUMBERS.sub("int", each.type or "string") for each in key.sides}
    return len(types) > 1 or bool(re.match("string|char|varchar", min(types)))


def _suspects(pipeline: Pipeline, join: Step, side: int, null_key: Test) -> Found | None:
    own, other = join.inputs[side], join.inputs[1 - side]
    equal = all_of([key.condition.column for key in join.join_keys])
    rows, partner = with_lookalikes(join, side, own.rows.join(other.rows, equal, "left_anti"))
    is_null, is_alike = passes(null_key), F.col(partner).isNotNull()
    nulls, alike = totals(rows, count_where(is_null), count_where(~is_null & is_alike))
    if not nulls + alike:
        return None
    key = F.struct(*(each.column for each in keys_of(join, side)))
    suspects = rows.filter(is_null | is_alike).orderBy(is_null)
    records = first_records(pipeline, own, suspects, key, partner)
    signs, remedies, example = [], [], list[str | Value]()
    if alike:
        ways = sorted({way for e in records.extras if e[2] for way in differences(e[1], e[2])})
        signs.append(f"{alike:,} with a partner that differs only in {listed(ways)}")
        remedies.append("Spell the key alike on both sides, as with trim, lower or cast.")
        _, mine, theirs = records.extras[0]
        example = [
            *key_value(join, mine),
            " is there as ",
            *key_value(join, theirs),
            ".",
        ]
    if nulls:
        signs.append(f"{nulls:,} with a null key, which equals nothing")
        remedies.append("To keep the rows with a null key, use a left join or eqNullSafe.")
    prose = (
        f"{counted(nulls + alike, 'row')} of the {SIDES[side]} side found no partner by "
        f"{key_names(join, side)}: {', and '.join(signs)}. {' '.join(remedies)}"
    )
    return Found("join_unmatched", join, nulls + alike, prose, records, example)


def folded(value: Column) -> Column:
    """The same for values that differ only in case, spaces, leading zeros or type."""
    text = F.regexp_replace(F.lower(value.cast("string")), _LEADING_ZEROS, "")
    return F.regexp_replace(F.regexp_replace(text, _TYPED_ENDING, ""), _SPACES, "")


def with_lookalikes(join: Step, side: int, rows: DataFrame) -> tuple[DataFrame, str]:
    """These rows of one side, and the name of a new column: a like key of the other's, or null."""
    theirs = [each.column for each in keys_of(join, 1 - side)]
    partner, names = new_column(), [new_column() for _ in theirs]
    folds = [folded(each).alias(name) for each, name in zip(theirs, names, strict=True)]
    others = join.inputs[1 - side].rows.filter(~any_of([each.isNull() for each in theirs]))
    others = others.groupBy(*folds).agg(F.min(F.struct(*theirs)).alias(partner))
    pairs = zip(keys_of(join, side), names, strict=True)
    alike = all_of([folded(key.column) == F.col(name) for key, name in pairs])
    return rows.join(others, alike, "left"), partner


def differences(one: Row, other: Row) -> list[str]:
    """How two keys differ that fold alike."""
    patterns = {"spaces": _SPACES, "leading zeros": _LEADING_ZEROS}
    ways = []
    for pair in (pair for pair in zip(one, other, strict=True) if pair[0] != pair[1]):
        if not all(isinstance(each, str) for each in pair):
            ways.append("type")
            continue
        for way in ("case", *patterns):
            texts = [each if way == "case" else each.lower() for each in pair]
            for pattern in (pattern for name, pattern in patterns.items() if name != way):
                texts = [re.sub(pattern, "", each) for each in texts]
            ways += [way] * (len({re.sub(_TYPED_ENDING, "", each) for each in texts}) > 1)
    return list(dict.fromkeys(ways)) or ["type"]
