"""Which later expression decides whether Spark computes a column of a classic plan for a row.

Spark puts a column that is used once in the place where it is used, so a guard there spares it.
"""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property, partial

from spa_jupyter.spark.classic.plan.nodes import APART, Node
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.plan.protocol import Doubt

# Each takes calls into the JVM for every part of an expression, and may double its size.
_MOST_INLININGS = 6


@dataclass(frozen=True)
class Later:
    """A later step with no shuffle before it. `values` holds its used columns, by id."""

    values: dict[int, Node]
    drops_rows: bool = False

    @cached_property
    def users(self) -> dict[int, list[tuple[int, Node]]]:
        """The values that read each input column."""
        users = defaultdict(list)
        for id_, value in self.values.items():
            for reference in value.references:
                users[reference].append((id_, value))
        return users


@dataclass(frozen=True)
class Above:
    """What the steps above a node make of its rows."""

    needed: set[int] | None
    """The columns that the query uses; with None, Spark computes them all."""
    doubt: Doubt | None
    later: list[Later]

    def uses(self, id_: int) -> bool:
        return self.needed is None or id_ in self.needed


def later_than(child: Node, node: Node, above: Above) -> list[Later]:
    """The steps after one of a node's children."""
    needed, later = above.needed, above.later
    if needed is None:
        return []
    if node.kind == "Project":
        columns = node.parts("projectList")
        return [Later({each.id: each.unaliased for each in columns if each.id in needed}), *later]
    if node.kind == "Union":
        pairs = zip(node.output, child.output, strict=True)
        return [Later({own.id: column for own, column in pairs if own.id in needed}), *later]
    if node.kind in ("Filter", "Generate") and child.kind == "Project":
        passed = needed - node.references
        return [Later({each.id: each for each in child.output if each.id in passed}, True)]
    return []


def use_of(id_: int, values: Mapping[int, Node], later: list[Later]) -> Node | None:
    """The expression that one of a step's `values` ends up in, over the step's input.

    None if it is computed for every row. Raises `Unclear` if that cannot be tested.
    """
    uses, levels = [], [values]
    for step in later:
        users = step.users.get(id_, [])
        if len(users) != 1 or not _takes_on_need(users[0][1], id_):
            break
        if step.drops_rows:
            raise Unclear
        id_, value = users[0]
        if len(value.references) > 1 or value.kinds & {*APART, "TryEval"}:
            uses.append((value, levels))
        levels = [step.values, *levels]
    if len(uses) > _MOST_INLININGS:
        raise Unclear
    return _inlined(*uses[-1]) if uses else None


def _inlined(value: Node, levels: list[Mapping[int, Node]]) -> Node:
    inlinings = 0
    for level in levels:
        definitions = [(id_, level[id_]) for id_ in value.references if id_ in level]
        if any(each.kind != "AttributeReference" or each.id != id_ for id_, each in definitions):
            inlinings += 1
            value = value.replaced(partial(_definition, level))
        if inlinings > _MOST_INLININGS or value.kinds & {*APART, "OuterReference"}:
            raise Unclear
    return value


def _takes_on_need(value: Node, id_: int) -> bool:
    def is_it(part: Node) -> bool:
        return part.kind == "AttributeReference" and part.id == id_

    parts = list(value.walk())
    arguments = (each for part in parts if part.kind == "PythonUDF" for each in part.children)
    return sum(map(is_it, parts)) == 1 and not any(map(is_it, arguments))


def _definition(level: Mapping[int, Node], part: Node) -> Node | None:
    return level.get(part.id, part) if part.kind == "AttributeReference" else None
