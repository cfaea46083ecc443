"""Counts a pipeline's steps, and looks closer wherever the counts suggest a mistake."""

from collections import defaultdict
from collections.abc import Mapping
from functools import partial

from spa_jupyter.flow import joins
from spa_jupyter.flow.conversions import conversions_in, nulled
from spa_jupyter.flow.counting import count_steps
from spa_jupyter.flow.malformed import malformed
from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import Answer, Found, code
from spa_jupyter.model.quantities import counted, listed
from spa_jupyter.spark.metrics import crossed_columns
from spa_jupyter.spark.plan.steps import Counts, Role, Step, Test

_MOST_LOOKED_AT = 20
"""Of the columns with values that became null. Each takes a job."""


def examine(pipeline: Pipeline) -> tuple[dict[Step, Counts], Answer]:
    conversions = [each for step in pipeline.steps for each in conversions_in(pipeline, step)]
    keyed = [step for step in pipeline.steps if joins.has_keys(step)]
    tests: dict[Step, list[Test]] = defaultdict(list)
    for each in conversions:
        tests[each.given].append(each.test)
    for join in keyed:
        for side, below in enumerate(join.inputs):
            tests[below] += filter(None, [joins.null_key_test(join, side)])
    counts, answer = count_steps(pipeline, tests), Answer()

    for source in {each.identity: each for each in pipeline.steps if each.reader}.values():
        answer.add("look for malformed lines", source, partial(malformed, pipeline, source))
    for join in keyed:
        for look in (joins.fanout, joins.misspelt_keys):
            answer.add("look at the keys", join, partial(look, pipeline, join, counts))
    losses = [(counts[e.given].tests.get(e.test, 0), e) for e in conversions]
    losses = sorted((each for each in losses if each[0]), key=lambda each: -each[0])
    for count, each in losses[:_MOST_LOOKED_AT]:
        answer.add(
            "read the values that became null", each.step, partial(nulled, pipeline, each, count)
        )
    if more := losses[_MOST_LOOKED_AT:]:
        answer.notes.append(f"Values became null in {counted(len(more), 'more column')}.")
    answer.found += filter(None, (_crossed(each, counts) for each in pipeline.steps))
    answer.found.sort(key=lambda each: -max(each.count, each.weight))
    return counts, answer


def _crossed(union: Step, counts: Mapping[Step, Counts]) -> Found | None:
    if union.role is not Role.UNION:
        return None
    names, crossed, rows = [each.name for each in union.fields], dict[tuple[str, str], None](), 0
    for side, places in zip(union.inputs, union.places, strict=True):
        given = [side.ids[id].name if id else name for id, name in zip(places, names, strict=True)]
        pairs = crossed_columns(names, given)
        crossed |= dict.fromkeys(pairs)
        rows += (counts[side].rows or 0) if pairs else 0
    if not crossed:
        return None
    moves = listed([f"{code(name)} under {code(under)}" for name, under in list(crossed)[:6]])
    prose = (
        f"A union pairs columns by position, so it put {moves}, in {counted(rows, 'row')}. "
        "Use unionByName, or select the columns in the same order on each side."
    )
    return Found("union_by_position", union, rows, prose)
