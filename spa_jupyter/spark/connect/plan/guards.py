"""Which later expression decides whether Spark computes a column of a Connect plan for a row.

Spark puts a column that is used once in the place where it is used, so a guard there spares it.
"""

from spa_jupyter.spark.connect.plan.functions import CONDITIONAL
from spa_jupyter.spark.connect.plan.nodes import Expression, attribute, call
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step
from spa_jupyter.spark.connect.plan.parts import Part, inlined
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.sql.text import quoted

_COMPUTING_ALL = ("aggregate", "sort", "repartition", "repartition_by_expression")


def use_of(name: str, step: Step) -> Expression | None:
    """The expression that a step's column ends up in, over the step's input.

    None if it is computed for every row. Raises `Unclear` if that cannot be tested.
    """
    use = _use(name, step.later)
    if use.bare_name:
        return None
    use = inlined(use, step.definitions)
    if is_computed_apart(use):
        raise Unclear
    return use


def is_computed_apart(value: Expression) -> bool:
    """Whether Spark computes some of it in another operator, where no guard or `try` reaches."""
    return any(part.is_apart for part in Part(value).walk())


def may_be_guarded(name: str, step: Step) -> bool:
    """Whether a later expression may read the column, by any name, in a branch of a condition."""
    names = {name}
    for later in step.later:
        if later.kind in _COMPUTING_ALL[1:]:
            return False
        if later.kind in ("to_df", "set_op"):
            names.add("*")
        names |= {new for new, old in later.renames.items() if old in names}
        conditions = [(each, None) for each in later.relation.conditions]
        for value, alias in conditions or later.named:
            if "*" in names or value.names & {"*", *names}:
                words = (
                    word.lower() for e in value.walk() for at in e.sql.levels() for word in at.words
                )
                if any(map(CONDITIONAL.fullmatch, {*value.functions, *words})):
                    return True
                names.add(alias or name)
        if later.kind == "aggregate":
            return False
    return False


def _use(name: str, later: tuple[Step, ...]) -> Expression:
    """Over the input of the first of the `later` steps."""
    own = attribute(quoted(name))
    if not later or later[0].kind in _COMPUTING_ALL:
        return own
    step, rest = later[0], later[1:]
    if name in step.renames.values():
        raise Unclear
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
        return inlined(onward, step.definitions) if step.kind in PROJECTIONS else onward
    return own if _is_always_evaluated(value, name) else value


def _is_given_to_udf(value: Expression, name: str) -> bool:
    calls = (part for part in value.walk() if part.is_udf)
    return any(argument.bare_name == name for each in calls for argument in each.children)


def _is_always_evaluated(value: Expression, name: str) -> bool:
    """As it is in an expression that has no other column to depend on."""
    may_skip = any(each.startswith(("try_", "rand")) for each in value.functions)
    return set(value.mentions) == {name} and not may_skip
