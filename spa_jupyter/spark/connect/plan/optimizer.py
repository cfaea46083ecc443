"""What Spark's optimizer will make of a Connect plan: which rows and columns reach each step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, from_text
from spa_jupyter.spark.sql_text import Select, Sql

PROJECTIONS = ("project", "with_columns")
_KEEPING = ("repartition", "repartition_by_expression", "sort", "hint", "subquery_alias", "drop")
_SPARING = ("limit", "join", "sample", "drop_na")
_NAMES = {"unresolved_attribute", "unresolved_star"}


@dataclass(frozen=True)
class Step:
    relation: Relation
    needed: frozenset[str] = frozenset("*")
    """The names that later steps use."""
    filters: tuple[Expression, ...] = ()
    """Later conditions that Spark moves beneath this step."""
    may_be_spared: bool = False
    ended: frozenset[str] = frozenset()
    """The names that a later step drops or defines anew, and that "*" does not stand for."""
    later: tuple["Step", ...] = ()

    @property
    def kind(self) -> str:
        return self.relation.kind

    @cached_property
    def named(self) -> list[tuple[Expression, str | None]]:
        """Each of its expressions, with the name of the column that it makes."""
        if self.kind == "with_columns":
            return [(value, name.lower()) for value, name in self.relation.aliases]
        return [each.unaliased() for each in self.relation.expressions]

    @cached_property
    def definitions(self) -> dict[str, Expression]:
        return {name: value for value, name in self.named if name and value.bare_name != name}

    @cached_property
    def users(self) -> dict[str, list[tuple[Expression, str | None]]]:
        """The used columns that mention each name, once for each mention."""
        users = defaultdict(list)
        for value, alias in self.named:
            for name in value.mentions if self.uses(alias) else ():
                users[name].append((value, alias))
        return users

    @cached_property
    def _has_star(self) -> bool:
        return "*" in _names_in(self.relation.expressions)

    def uses(self, name: str | None) -> bool:
        return (
            name is None or name in self.needed or ("*" in self.needed and name not in self.ended)
        )

    def passes(self, name: str) -> bool:
        """Whether an input column goes on to be used, though the step does not name it."""
        if self.kind == "project":
            return self.uses(name) and self._has_star
        defines = self.kind == "with_columns" and any(name == own for _, own in self.named)
        return self.uses(name) and not defines


def steps_of(root: Relation) -> Iterator[Step]:
    """From the leaves up."""
    return _steps(Step(root))


def _steps(step: Step) -> Iterator[Step]:
    relation, kind = step.relation, step.kind
    is_spared = step.filters or step.ended or "*" not in step.needed
    if is_spared and relation.is_cached():  # no filter or pruning crosses a cache
        step = Step(relation)
    if relation.root.kind == "sql":
        yield from _steps_in_text(step)
        return
    if _is_computed_at_once(relation):
        step = Step(relation)
    below = Step(relation, may_be_spared=step.may_be_spared or kind in _SPARING)
    if kind in (*PROJECTIONS, "aggregate"):
        named, defined = step.named, step.definitions.keys()
        moved = tuple(each for each in step.filters if not each.names & defined)
        # Spark moves the other filters too, once it has put each name's value in its place.
        if tested := _names_in(each for each in step.filters if each not in moved):
            below = replace(below, may_be_spared=True)
            others = {value.kind for value, alias in named if alias not in tested}
            step = replace(step, may_be_spared=step.may_be_spared or bool(others - _NAMES))
        step = replace(step, filters=() if kind == "aggregate" else moved)
        used = _names_in([*relation.keys, *(value for value, alias in named if step.uses(alias))])
        if kind == "with_columns":
            below = below if "*" in used else replace(below, ended=step.ended.union(defined))
            used |= step.needed.difference(defined)
        below = replace(below, needed=used, filters=step.filters)
    elif kind == "filter" or kind in _KEEPING:
        filters = () if kind == "subquery_alias" else (*relation.conditions, *step.filters)
        needed, ended = step.needed | _names_in(relation.expressions), step.ended
        if kind == "drop":
            names = (each.bare_name for each in relation.expressions)
            dropped = {*map(str.lower, relation.body.column_names), *filter(None, names)}
            needed, ended = step.needed, ended | dropped
        below = replace(below, needed=needed, filters=filters, ended=ended)
    if step.filters and not below.filters:
        below = replace(below, may_be_spared=True)
    for child in relation.inputs:
        yield from _steps(replace(below, relation=child, later=(step, *step.later)))
    yield step


def _steps_in_text(step: Step) -> Iterator[Step]:
    """The DataFrames that SQL text was given, then each of its SELECTs."""
    for view in step.relation.inputs[1:]:
        yield from _steps(Step(view, may_be_spared=True))
    selects = list(Sql.of(step.relation.root.body.query).selects())
    projections = [_projection(step.relation, each) for each in selects]
    for number, (select, projection) in enumerate(zip(selects, projections, strict=True), 1):
        is_cut = any(each.condition or each.has_join or each.has_limit for each in selects[number:])
        spared = is_cut or select.has_limit or bool(step.filters) or step.may_be_spared
        if select.condition:
            yield Step(projection.input, may_be_spared=spared)
        later = (*map(Step, projections[number:]), step, *step.later)
        yield Step(projection, may_be_spared=spared, later=later)


def _projection(sql: Relation, select: Select) -> Relation:
    """The copy keeps the text's arguments."""
    source = sql.copy()
    source.message.ClearField("common")
    source.root.body.query = select.source
    if select.condition:
        source = source.then("filter", condition=from_text(select.condition))
    return source.then("project", expressions=[from_text(each) for each in select.items])


def _is_computed_at_once(relation: Relation) -> bool:
    """Spark evaluates such steps over local data as they are written, before it optimizes."""
    if relation.kind not in (*PROJECTIONS, "filter", "to_df"):
        return "local_relation" in relation.kind
    return _is_computed_at_once(relation.input) and not any(
        part.is_udf for each in relation.expressions for part in each.walk()
    )


def _names_in(expressions: Iterable[Expression]) -> frozenset[str]:
    return frozenset(name for each in expressions for name in each.names)
