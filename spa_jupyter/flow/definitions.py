"""Where a struct or an array was built, and what a scalar subquery reads."""

from collections.abc import Sequence
from typing import NamedTuple

from spa_jupyter.spark.plan.steps import Expr, Form, Role, Step


class Definition(NamedTuple):
    step: Step
    value: Expr | None
    """None if the step is a source, which gave it."""
    between: tuple[Step, ...] = ()
    """The steps whose rows hold it on its way."""


def definition_of(step: Step, value: Expr, between: tuple[Step, ...] = ()) -> Definition | None:
    """Of a value that the step computes from its input, in the rows where that is not null."""
    if value.form is Form.FIELD:
        whole = definition_of(step, value.children[0], between)
        if whole is None or whole.value is None:
            return whole
        member = whole.value.member(value.field)
        return definition_of(whole.step, member, whole.between) if member else None
    if value.form is not Form.COLUMN:
        return Definition(step, value, between)
    id = min(value.reads)
    while below := next((each for each in step.inputs if id in each.ids), None):
        step, between = below, (*between, below)
        if not step.inputs:
            return Definition(step, None, between)
        if step.places or step.role is Role.OTHER:
            return None
        if id in step.values:
            return definition_of(step, step.values[id], between)
        if id in step.generated and step.generator and len(step.generator.children) == 1:
            whole = definition_of(step, step.generator.children[0], between)
            return whole if whole and whole.value is None else None
    return None


class Lookup(NamedTuple):
    """A scalar subquery, as the rows of a step that can run by itself."""

    step: Step
    columns: Sequence[str]
    """Those that its value is made from."""
    conditions: Sequence[Expr] = ()
    """On such a row and the outer one."""


def lookup_of(last: Step) -> Lookup | None:
    id = last.fields[0].id
    if last.stands_alone:
        return Lookup(last, [id])
    if last.role not in (Role.SELECT, Role.AGGREGATE) or last.keys:
        return None
    (picking,) = last.inputs
    if picking.role is not Role.FILTER or not (rows := picking.inputs[0]).stands_alone:
        return None
    reads = last.values[id].reads if id in last.values else {id}
    return Lookup(rows, sorted(reads & rows.ids.keys()), picking.conditions)
