"""Casts and parses that turn a value into null."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import Found, Value, code, first_records, passes
from spa_jupyter.model.quantities import counted, listed
from spa_jupyter.spark.plan.steps import Expr, Form, Is, Role, Step, Test

REMEDY = (
    "Correct the format or the type, or try a second one with coalesce. "
    "If these values mean that there is none, turn them into null first."
)
_Claims = tuple[tuple[Expr, Is], ...]


class Conversion(NamedTuple):
    """Those within one column, condition or key of a step."""

    step: Step
    given: Step
    """The input whose rows it converts."""
    column: str | None
    parts: tuple[Expr, ...]
    test: Test


def conversions_in(pipeline: Pipeline, step: Step) -> Iterator[Conversion]:
    """A row counts only if the null comes out, and not if a `coalesce` or a test deals with it."""
    if not step.stands_alone:
        return
    if step.role is Role.JOIN:
        for key in step.join_keys:
            for given, whole in zip(step.inputs, key.sides, strict=True):
                yield from _within(step, given, None, whole)
    if step.role not in (Role.SELECT, Role.FILTER, Role.AGGREGATE):
        return
    used = pipeline.used[step]
    wholes: list[tuple[str | None, Expr]] = [
        (None, each) for each in (*step.conditions, *step.keys)
    ]
    keys = {each.text for each in step.keys if each.form is not Form.COLUMN}
    for id, value in step.values.items():
        if id in used and not (keys and value.text in keys):
            wholes += [(step.ids[id].name, each) for each in row_values(value)]
    for name, whole in wholes:
        yield from _within(step, step.inputs[0], name, whole)


def _within(step: Step, given: Step, name: str | None, whole: Expr) -> Iterator[Conversion]:
    if whole.form is Form.CONTAINER:
        for each in whole.children:
            yield from _within(step, given, name, each)
    elif whole.is_of_one_row and whole.is_repeatable and (found := list(_reached(whole, ()))):
        test = tuple((*guards, *_claims(each, whole)) for each, guards in found)
        yield Conversion(step, given, name, tuple(each for each, _ in found), test)


def called(conversion: Expr) -> str:
    """A cast that the user did not write has no text of its own."""
    if conversion.children and conversion.text == conversion.children[0].text:
        return f"Spark's own cast to {conversion.type}"
    return code(conversion.text)


def row_values(value: Expr) -> list[Expr]:
    """The value itself or, if it aggregates, what it aggregates."""
    aggregates = [each for each in value.walk() if each.form is Form.AGGREGATE]
    return [part for each in aggregates for part in each.children] if aggregates else [value]


def _claims(conversion: Expr, whole: Expr) -> _Claims:
    is_plain = conversion.form is Form.CONVERSION
    takes, gives = (Is.NOT_NULL, Is.NULL) if is_plain else (Is.HOLDS_A_VALUE, Is.EMPTY)
    comes_out = () if conversion is whole else ((whole, Is.NULL),)
    return (conversion.children[0], takes), (conversion, gives), *comes_out


def _reached(value: Expr, guards: _Claims) -> Iterator[tuple[Expr, _Claims]]:
    """Each conversion of a column, with what must hold for Spark to evaluate it."""
    children = value.children
    if value.form in (Form.CONVERSION, Form.RECORD_PARSE) and children and children[0].reads:
        yield value, guards
    for number, child in enumerate(children):
        is_branch = value.form is Form.CASE and number % 2 == 1
        taken = ((children[number - 1], Is.TRUE),) if is_branch else ()
        yield from _reached(child, (*guards, *taken))
        if is_branch:
            guards = (*guards, (children[number - 1], Is.NOT_TRUE))
        elif value.form is Form.COALESCE:
            guards = (*guards, (child, Is.NULL))


def nulled(pipeline: Pipeline, conversion: Conversion, count: int) -> Found:
    step, below, column, parts, test = conversion
    given = parts[0].children[0]
    column = None if re.fullmatch(r"_w\d+", column or "") else column  # a window's argument
    only = [given.column] if len({each.children[0].text for each in parts}) == 1 else []
    records = first_records(pipeline, below, below.rows.filter(passes(test)), *only)
    names = sorted({below.ids[id].name for each in parts for id in each.reads if id in below.ids})
    into = f" in {code(column)}" if column and [column] != names else ""
    into += ", and the filter dropped those rows" if step.role is Role.FILTER else ""
    prose = (
        f"{listed([called(each) for each in parts[:3]])} turned {counted(count, 'value')} of "
        f"{listed(list(map(code, names)))} into null{into}. {REMEDY}"
    )
    values = list({repr(each[1]): each[1] for each in records.extras if only}.values())[:3]
    shown = [part for each in values for part in (", ", Value(each, given.reads))][1:]
    example = ["Such as ", *shown, "."] if values else []
    return Found("nulled", step, count, prose, records, example)
