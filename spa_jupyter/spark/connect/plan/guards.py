"""Which later expression decides whether Spark computes a column of a Connect plan for a row.

Spark puts a column that is used once in the place where it is used, so a guard there spares it.
"""

import re
from typing import Any

from pyspark.sql.connect import proto

from spa_jupyter.spark.connect.plan.plans import (
    UDF,
    Step,
    bare_name,
    conjuncts,
    detached,
    kind,
    mentions_in,
    names_in,
    nested,
    walk,
)
from spa_jupyter.spark.identifiers import quoted
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.rows import sql_text

_COMPUTING_ALL = ("aggregate", "sort", "repartition", "repartition_by_expression")


def use_of(name: str, step: Step) -> Any:
    """The expression that a step's column ends up in, over the step's input.

    None if it is computed for every row. Raises `Unclear` if that cannot be tested.
    """
    use = _use(name, step.later)
    if bare_name(use):
        return None
    use = _inlined(use, step)
    if any(kind(part) in (UDF, "window") for part in walk(use)):
        raise Unclear
    return use


def _use(name: str, later: tuple[Step, ...]) -> Any:
    """Over the input of the first of the `later` steps."""
    own = proto.Expression()
    own.unresolved_attribute.unparsed_identifier = quoted(name)
    if not later or kind(later[0].relation) in _COMPUTING_ALL:
        return own
    step, rest = later[0], later[1:]
    if kind(step.relation) == "filter":
        return _use_in_filter(name, own, step, rest)
    is_projection = kind(step.relation) in ("project", "with_columns")
    users = list(step.users.get(name, ())) if is_projection else []
    users += [(own, name)] * step.passes(name)
    if not users:  # renamed, or out of sight in SQL text
        raise Unclear
    value, alias = users[0]
    if len(users) > 1 or _is_given_to_udf(value, name):
        return own
    onward = _use(alias, rest) if alias else None
    if onward is not None and not bare_name(onward):
        return _inlined(onward, step) if is_projection else onward
    return own if _is_always_evaluated(value, name) else value


def _use_in_filter(name: str, own: Any, step: Step, rest: tuple[Step, ...]) -> Any:
    """Spark moves the filter beneath the column, with a copy of its expression."""
    condition = step.body.condition
    tests = [each for each in conjuncts(condition) if name in mentions_in(each)]
    if not tests:
        return _use(name, rest)
    if _is_given_to_udf(tests[0], name) or _is_always_evaluated(tests[0], name):
        return own
    use = proto.Expression()
    use.unresolved_function.function_name = "when"
    use.unresolved_function.arguments.extend(
        [condition, _use(name, rest) if step.uses(name) else condition]
    )
    return use


def _is_given_to_udf(value: Any, name: str) -> bool:
    calls = (part for part in walk(value) if kind(part) == UDF)
    return any(bare_name(argument) == name for call in calls for argument in nested(call))


def _is_always_evaluated(value: Any, name: str) -> bool:
    """As it is in an expression that has no other column to depend on."""
    columns, functions = set(), set()
    for part in walk(value):
        text = re.sub(r"(?i)\bAS\s+\w+", "", part.expression_string.expression)
        called = {word for word, _, _ in sql_text.bracketed(text)}
        columns |= sql_text.names_in(part.unresolved_attribute.unparsed_identifier or text) - called
        functions |= {part.unresolved_function.function_name, *called}
    return columns == {name} and not any(re.match("try_|rand", each) for each in functions)


def _inlined(expression: Any, step: Step) -> Any:
    """With the step's definitions in place of the names that it defines."""
    definitions = step.definitions
    copy = detached(expression)
    for part in [each for each in walk(copy) if not any(nested(each))]:
        if (name := bare_name(part)) in definitions:
            part.CopyFrom(detached(definitions[name]))
        elif names_in([part]) & definitions.keys():
            raise Unclear
    return copy
