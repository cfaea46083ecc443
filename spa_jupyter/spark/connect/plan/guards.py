"""Which later expression decides whether Spark computes a column of a Connect plan for a row.

Spark puts a column that is used once in the place where it is used, so a guard there spares it.
"""

from spa_jupyter.spark.connect.plan.nodes import Expression, attribute, call
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.sql_text import quoted

_COMPUTING_ALL = ("aggregate", "sort", "repartition", "repartition_by_expression")


def use_of(name: str, step: Step) -> Expression | None:
    """The expression that a step's column ends up in, over the step's input.

    None if it is computed for every row. Raises `Unclear` if that cannot be tested.
    """
    use = _use(name, step.later)
    if use.bare_name:
        return None
    use = _inlined(use, step)
    if is_computed_apart(use):
        raise Unclear
    return use


def is_computed_apart(value: Expression) -> bool:
    """Whether Spark computes some of it in another operator, where no guard or `try` reaches."""
    return any(part.is_udf or part.kind == "window" for part in value.walk())


def _use(name: str, later: tuple[Step, ...]) -> Expression:
    """Over the input of the first of the `later` steps."""
    own = attribute(quoted(name))
    if not later or later[0].kind in _COMPUTING_ALL:
        return own
    step, rest = later[0], later[1:]
    if step.kind == "filter":
        test = next((each for each in step.relation.conditions if name in each.mentions), None)
        if test is None:
            return _use(name, rest)
        if _is_given_to_udf(test, name) or _is_always_evaluated(test, name):
            return own
        # Spark moves the filter beneath the column, with a copy of its expression.
        (condition,) = step.relation.expressions
        return call("when", condition, _use(name, rest) if step.uses(name) else condition)
    users = list(step.users.get(name, ())) if step.kind in PROJECTIONS else []
    users += [(own, name)] * step.passes(name)
    if not users:  # renamed, or out of sight in SQL text
        raise Unclear
    value, alias = users[0]
    if len(users) > 1 or _is_given_to_udf(value, name):
        return own
    if alias and not (onward := _use(alias, rest)).bare_name:
        return _inlined(onward, step) if step.kind in PROJECTIONS else onward
    return own if _is_always_evaluated(value, name) else value


def _is_given_to_udf(value: Expression, name: str) -> bool:
    calls = (part for part in value.walk() if part.is_udf)
    return any(argument.bare_name == name for each in calls for argument in each.children)


def _is_always_evaluated(value: Expression, name: str) -> bool:
    """As it is in an expression that has no other column to depend on."""
    may_skip = any(each.startswith(("try_", "rand")) for each in value.functions)
    return set(value.mentions) == {name} and not may_skip


def _inlined(expression: Expression, step: Step) -> Expression:
    """With the step's definitions in place of the names that it defines."""
    copy = expression.detached()
    for part in [each for each in copy.walk() if not each.children]:
        if (name := part.bare_name) and name in step.definitions:
            part.become(step.definitions[name].detached())
        elif part.names & step.definitions.keys():
            raise Unclear
    return copy
