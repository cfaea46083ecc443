"""Why rows are missing: the condition is carried down the steps, and each is asked what it lost."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial, reduce
from operator import add

from pyspark.sql import Column, DataFrame, Row, Window
from pyspark.sql import functions as F

from spa_jupyter.flow import joins
from spa_jupyter.flow.losses import can_be_negated, without_output
from spa_jupyter.flow.pipeline import Pipeline, behind
from spa_jupyter.flow.queries import (
    MOST_RECORDS,
    Answer,
    Failed,
    Found,
    Records,
    Value,
    all_of,
    attempt,
    code,
    condition_of,
    dropped_by,
    first_records,
    place,
    source_name,
    unmatched,
)
from spa_jupyter.flow.wanted_rows import (
    LOSING,
    Loss,
    Part,
    Wanted,
    carried_down,
    cases_of,
    losses_by_key,
)
from spa_jupyter.model.quantities import counted, listed
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.steps import Expr, Form, Role, Step, steps_up_to

_MOST_TYPOS = 2
_REASONS = {
    "limit": "came after the limit",
    "offset": "came before the offset",
    "tail": "came before the tail",
    "sample": "did not fall in the sample",
    "dropDuplicates": "gave way to another row with the same key",
    "explode": "had nothing to explode: explode_outer keeps such rows",
    "intersect": "had no equal on the other side",
    "except": "had an equal on the other side",
}


def question(pipeline: Pipeline) -> Step:
    """The pipeline ends in a filter by the condition."""
    return next(each for each in reversed(pipeline.steps) if each.role is Role.FILTER)


def why_not(pipeline: Pipeline) -> Answer:
    asked = question(pipeline)
    answer, cases = Answer(), cases_of(asked.inputs[0], asked.conditions)
    losses, ends, by_key = list[Loss](), list[Wanted](), list[Loss]()
    for carried in map(carried_down, cases):
        losses, ends, by_key = losses + carried[0], ends + carried[1], by_key + carried[2]
    for look in (losses, [loss for each in by_key for loss in losses_by_key(each)]):
        for loss, count in _counted(pipeline, look, answer):
            answer.add("read the lost rows", loss.step, partial(_explained, pipeline, loss, count))
        if answer.found:
            return answer
        if look is losses and (there := attempt(lambda: asked.rows.count())):
            if isinstance(there, Failed):
                answer.notes.append(f"Spa could not run the query itself: {there.reason}.")
            else:
                answer.notes.append(
                    f"None was lost, and the result has {counted(there, 'such row')}."
                )
            return answer
    for end in {(each.step.identity, each.text): each for each in ends}.values():
        answer.add("look for the rows", end.step, partial(_absent, end))
    if not answer.found and not answer.notes:
        text = " or ".join(each.text for each in cases)
        prose = f"No step lost a row where {text}. Some rows meet each part, but none all."
        answer.found.append(Found("not_in_source", asked.inputs[0], 0, prose))
    return answer


def _lost(pipeline: Pipeline, loss: Loss) -> DataFrame:
    step, side, rows = loss.step, loss.side, loss.given.rows
    if step.how == "left anti":
        return rows.join(step.inputs[1].rows, condition_of(step), "semi")
    if step.role is Role.JOIN:
        return unmatched(step, side, rows)
    if step.generator:
        return without_output(step, rows)
    if can_be_negated(step):
        return dropped_by(step, rows)
    read = sorted({id for each in loss.given.parts for id in each.reads})
    if step.role in (Role.LIMIT, Role.DISTINCT):
        return _surplus(loss, read, pipeline.repeatable(pipeline.only_used(loss.given.step)))
    # Those whose values do not come out, in the columns that the condition reads.
    own = {id: own for own, id in behind(step, side).items()} if step.places else {}
    name = new_column()
    kept = step.rows.select(
        F.to_json(F.struct(*(F.col(own.get(e, e)).alias(e) for e in read))).alias(name)
    )
    return rows.join(kept, F.to_json(F.struct(*read)) == F.col(name), "left_anti")


def _surplus(loss: Loss, read: Sequence[str], telling: Sequence[str]) -> DataFrame:
    """As many rows as do not come out, and first those that differ from all that do.

    A sum of doubles may differ between two runs, so only the condition's columns decide how many.
    """
    is_kept, has_twin, place, kept = (new_column() for _ in range(4))
    ids = list(dict.fromkeys([*read, *telling]))
    out = replace(loss.given, step=loss.step).rows.select(*ids, F.lit(1).alias(is_kept))
    rows = loss.given.rows.withColumn(is_kept, F.lit(0)).unionByName(out, allowMissingColumns=True)
    alike, same = (Window.partitionBy(F.to_json(F.struct(*each))) for each in (read, ids))
    rows = rows.withColumns({kept: F.sum(is_kept).over(alike), has_twin: F.max(is_kept).over(same)})
    rows = rows.filter(F.col(is_kept) == 0)
    rows = rows.withColumn(place, F.row_number().over(alike.orderBy(F.desc(has_twin))))
    return rows.filter(F.col(place) > F.col(kept))


def _counted(
    pipeline: Pipeline, losses: Sequence[Loss], answer: Answer
) -> Iterator[tuple[Loss, int]]:
    """All in one query or, if that fails, one by one."""

    def count(numbers: Sequence[int]) -> dict[int, int]:
        each = (_lost(pipeline, losses[n]).select(F.lit(n).alias("n")) for n in numbers)
        return dict(
            map(tuple, reduce(lambda a, b: a.union(b), each).groupBy("n").count().collect())
        )

    counts = attempt(lambda: count(range(len(losses)))) if losses else {}
    for number, loss in enumerate(losses):
        own = attempt(partial(count, [number])) if isinstance(counts, Failed) else counts
        if isinstance(own, Failed):
            answer.notes.append(f"Spa could not tell what {place(loss.step)} lost: {own.reason}.")
        elif number in own:
            yield loss, own[number]


def _explained(pipeline: Pipeline, loss: Loss, count: int) -> Found:
    step, rows = loss.step, f"{counted(count, 'row')} where {loss.given.text}"
    lost = _lost(pipeline, loss)
    read = partial(first_records, pipeline, loss.given.step, lost, most=min(count, MOST_RECORDS))
    if step.role is Role.JOIN and step.how != "left anti":
        return _without_partner(pipeline, loss, rows, count, read)
    if step.role is Role.FILTER:
        records = attempt(lambda: read(*_verdicts(step.conditions)))
        records = read() if isinstance(records, Failed) else records
        prose = f"The filter dropped {rows}: {_failed_parts(step, records.extras)}"
    else:
        reason = _REASONS.get("except" if step.how else step.name, "did not come out")
        records, prose = read(), f"The {step.name} dropped {rows}, which {reason}."
    return Found("filtered", step, count, prose, records)


def _verdicts(conditions: Sequence[Expr]) -> Iterator[Column]:
    """Each is evaluated only where Spark would: after no earlier one was false."""
    goes_on = F.lit(True)
    for each in conditions:
        yield F.when(goes_on, each.column).otherwise(True)
        goes_on = goes_on & ~each.column.eqNullSafe(False)


def _failed_parts(step: Step, verdicts: Sequence[Row]) -> str:
    said, has_null = [], False
    for number, each in enumerate(step.conditions, 1):
        seen = {row[number] for row in verdicts if len(row) > number}
        has_null |= None in seen
        words = [word for value, word in ((False, "false"), (None, "null")) if value in seen]
        if words:
            said.append(
                f"{code(each.text)} was {' or '.join(words) if each.is_of_one_row else 'not true'}"
            )
    advice = " A comparison with null is never true: allow for it with isNull or eqNullSafe."
    return f"{listed(said) or code(step.detail) + ' was not true'}.{advice * has_null}"


def _without_partner(
    pipeline: Pipeline, loss: Loss, rows: str, count: int, read: Callable[..., Records]
) -> Found:
    join, side = loss.step, loss.side
    keys = joins.keys_of(join, side)
    records = read(*(each.column for each in keys))
    by = joins.key_names(join, side) or code(join.detail)
    prose = (
        f"The {join.name} dropped {rows}, with no partner on the {joins.SIDES[1 - side]} by {by}."
    )
    example: list[str | Value] = []
    if keys and records.extras:
        key = records.extras[0][1:]
        if None in key:
            prose += " The key is null, which equals nothing."
        else:
            example = ["The key ", *joins.key_value(join, key), " has no partner."]
            more = attempt(lambda: _about_partner(pipeline, join, side, key))
            if not isinstance(more, Failed):
                prose, example = prose + more[0], [*example, *more[1]]
    prose += " A left join would keep such rows." * (side == 0 and join.how == "inner")
    return Found("join_unmatched", join, count, prose, records, example)


def _about_partner(
    pipeline: Pipeline, join: Step, side: int, key: Sequence[object]
) -> tuple[str, list[str | Value]]:
    """What became of the partner that a key should have had."""
    other, theirs = join.inputs[1 - side], joins.keys_of(join, 1 - side)
    is_text = any(isinstance(each, str) for each in key) or any(e.type == "string" for e in theirs)
    if any(each.role in LOSING for each in steps_up_to(other)):
        pairs = zip(theirs, key, strict=True)
        parts = (
            Part(partial(_equal_to, each, value), each.reads, (each,)) for each, value in pairs
        )
        for loss, _ in _counted(pipeline, carried_down(Wanted(other, tuple(parts)))[0], Answer()):
            return f" A row with that key was dropped earlier, by {place(loss.step)}.", []
    may_be_there = is_text or len(join.join_keys) < len(join.conditions)
    nearest = _nearest(other.rows, [each.column for each in theirs], key) if may_be_there else None
    if nearest is None:
        return "", []
    values, is_alike = nearest
    if tuple(values) == tuple(key) and len(join.join_keys) < len(join.conditions):
        rest = [
            code(e.text)
            for e in join.conditions
            if all(e is not k.condition for k in join.join_keys)
        ]
        return f" The other side has that key, but {listed(rest)} did not hold.", []
    ways = f", which differs only in {listed(joins.differences(Row(*key), values))}" * is_alike
    return "", [" The nearest is ", *joins.key_value(join, values), f"{ways}."]


def _equal_to(key: Expr, value: object, rows: DataFrame) -> DataFrame:
    return rows.filter(key.column == F.lit(value))


def _nearest(
    rows: DataFrame, columns: list[Column], key: Sequence[object]
) -> tuple[Row, bool] | None:
    """The most similar key among the rows, if any is, and whether it differs only in spelling."""
    given = [each if isinstance(each, Column) else F.lit(each) for each in key]
    pairs = list(zip(columns, given, strict=True))
    typos = reduce(add, (F.levenshtein(joins.folded(a), joins.folded(b)) for a, b in pairs))
    differs = ~all_of([one.cast("string") == other.cast("string") for one, other in pairs])
    ranked = rows.select(
        typos.alias("typos"), differs.alias("differs"), F.struct(*columns).alias("key")
    )
    near = ranked.filter(F.col("typos") <= _MOST_TYPOS).orderBy(*ranked.columns).limit(1).collect()
    return (near[0].key, near[0].typos == 0) if near else None


def _absent(end: Wanted) -> Found | None:
    step = end.step
    if not end.rows.isEmpty():
        return None
    if step.inputs:
        prose = f"The {step.name} makes no row where {end.text}, and no later step lost one."
        if step.makes_pairs:
            prose += " Nor did an earlier step, unless its partner is missing too."
        elif any(each.role in LOSING for each in steps_up_to(step)):
            prose += (
                " Spa cannot follow these values further back, where rows may have been lost: "
                "ask about a column that they are made from."
            )
        return Found("not_in_source", step, 0, prose)
    prose, example = f"No row where {end.text} is in {source_name(step)}.", list[str | Value]()
    for part in end.parts:
        if [each.form for each in part.written] == [Form.EQUAL] and len(part.reads) == 1:
            column, value = part.written[0].children
            if (
                column.form is Form.COLUMN
                and value.form is Form.LITERAL
                and step.ids[min(part.reads)].type == "string"
            ):
                nearest = _nearest(step.rows, [F.col(min(part.reads))], [value.column])
                if nearest and part.keep(step.rows).isEmpty():
                    example = ["The nearest value is ", Value(nearest[0][0], part.reads), "."]
    return Found("not_in_source", step, 0, prose, example=example)
