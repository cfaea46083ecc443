"""What Spark's optimizer will make of a Connect plan: which rows and columns reach each step."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from spa_jupyter.spark.connect.plan.functions import VARYING
from spa_jupyter.spark.connect.plan.markers import RUN, Scope, label_of, scope_of
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, from_text
from spa_jupyter.spark.connect.plan.parts import Part, inlined, rewritten
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.sql.text import Sql, quoted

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
    references: tuple[Relation, ...] = ()
    """The subqueries that its expressions name."""
    scope: Scope = RUN
    top: Relation | None = None
    """The relation above it, or itself, of which every row and column is computed."""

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

    @property
    def renames(self) -> dict[str, str]:
        """The old name of each column that it renames, by the new."""
        body = self.relation.message.with_columns_renamed
        pairs = [(each.col_name, each.new_col_name) for each in body.renames]
        return {new.lower(): old.lower() for old, new in [*pairs, *body.rename_columns_map.items()]}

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
    return _steps(Step(root, top=root))


def _steps(step: Step) -> Iterator[Step]:
    relation, kind = step.relation, step.kind
    is_spared = step.filters or step.ended or step.may_be_spared or "*" not in step.needed
    # No filter or pruning crosses a cache.
    if scope_of(relation) or _is_computed_at_once(relation) or (is_spared and relation.is_cached()):
        scope = scope_of(relation) or step.scope
        step = Step(relation, references=step.references, scope=scope, top=relation)
    if kind == "with_relations":
        root, *references = relation.inputs
        for each in references:  # subqueries, or the DataFrames of SQL text that stayed whole
            spared = root.kind == "sql"
            yield from _steps(Step(each, may_be_spared=spared, scope=step.scope, top=step.top))
        yield from _steps(replace(step, relation=root, references=tuple(references)))
        return
    below = Step(relation, may_be_spared=step.may_be_spared or kind in _SPARING, top=step.top)
    below = replace(below, scope=step.scope)
    if kind in (*PROJECTIONS, "aggregate"):
        named, defined = step.named, step.definitions.keys()
        moved = tuple(_moved_beneath(step))
        if len(moved) < len(step.filters):
            tested = _names_in(step.filters[len(moved) :])
            below = replace(below, may_be_spared=True)
            others = {value.kind for value, alias in named if alias not in tested}
            step = replace(step, may_be_spared=step.may_be_spared or bool(others - _NAMES))
        step = replace(step, filters=moved)
        used = _names_in([*relation.keys, *(value for value, alias in named if step.uses(alias))])
        if kind == "with_columns":
            below = below if "*" in used else replace(below, ended=step.ended.union(defined))
            used |= step.needed.difference(defined)
        below = replace(below, needed=used, filters=step.filters)
    elif kind == "filter" or kind in _KEEPING:
        own = [] if step.references or label_of(relation) else relation.conditions
        filters = tuple(_unqualified(each, relation) for each in (*own, *step.filters))
        below = replace(below, may_be_spared=below.may_be_spared or bool(step.references))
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


def _moved_beneath(step: Step) -> Iterator[Expression]:
    """Its filters over its input, as far as the first that stays above it or cannot be written."""
    parts = [part for value, _ in step.named for part in Part(value).walk()] if step.filters else []
    if any(each.is_window or each.function in VARYING for each in parts):
        return
    for each in step.filters:
        if step.kind == "aggregate":  # only a condition on its keys moves
            keys = {key.unaliased()[0].bare_name for key in step.relation.keys}
            is_grouped = step.relation.body.group_type == step.relation.body.GROUP_TYPE_GROUPBY
            if not (is_grouped and each.names and each.names <= keys - step.definitions.keys()):
                return
        if each.names & step.definitions.keys():
            try:
                each = inlined(each, step.definitions)
            except Unclear:
                return
            if any(part.is_apart for part in Part(each).walk()):
                return
        yield each


def _unqualified(condition: Expression, alias: Relation) -> Expression:
    name = alias.message.subquery_alias.alias.lower()

    def bare(part: Part) -> Expression | None:
        is_qualified = len(part.path) > 1 and part.path[0] == name
        return from_text(".".join(map(quoted, part.path[1:]))) if is_qualified else None

    return rewritten(condition, bare) if name in condition.names else condition


def _is_computed_at_once(relation: Relation) -> bool:
    """Spark evaluates such steps over local data as they are written, before it optimizes."""
    if relation.kind not in (*PROJECTIONS, "filter", "to_df", "subquery_alias"):
        is_values = Sql.of(relation.message.sql.query).without("SELECT * FROM").words[:1] == [
            "VALUES"
        ]
        return is_values or "local_relation" in relation.kind
    return _is_computed_at_once(relation.input) and not any(
        part.is_udf for each in relation.expressions for part in each.walk()
    )


def _names_in(expressions: Iterable[Expression]) -> frozenset[str]:
    return frozenset(name for each in expressions for name in each.names)
