"""Derives DataFrames that carry a watchpoint to every later action."""

from contextlib import suppress

from pyspark.sql import Column, DataFrame

from spa_jupyter.spark.connect.plan.failures import fallible_columns
from spa_jupyter.spark.connect.plan.markers import label_of, marked
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, from_text
from spa_jupyter.spark.connect.plan.optimizer import Step, steps_of
from spa_jupyter.spark.connect.plan.parts import replace_parts
from spa_jupyter.spark.connect.plan.pruning import pruned
from spa_jupyter.spark.connect.plan.scans import passes
from spa_jupyter.spark.connect.plan.sql_relations import Expansion
from spa_jupyter.spark.connect.plan.tries import Tries, applied
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.plan.probes import Unclear

_watchpoints: dict[str, Expression] = {}
"""The call that sees each row, by its watchpoint's id."""


def watched(dataframe: DataFrame, id: str, seeing: Column) -> DataFrame:
    """`seeing` calls a UDF on an array of the row. It joins the plan only in an armed action."""
    _watchpoints[id] = Relation.of(dataframe).expression_of(seeing)
    return marked(dataframe, id)


def add_watchpoints(query: Relation) -> bool:
    """Changes the plan. False if it has none."""
    if not (_watchpoints and any(label_of(each) in _watchpoints for each in query.walk())):
        return False
    expansion, tries = Expansion(query), Tries.of(query)
    for step in steps_of(expansion.root):
        if any(label_of(each.relation) in _watchpoints for each in step.later):
            _keep_spared(step, tries)
    _add_to(expansion.root, tries)
    expansion.restore(expansion.root)
    query.become(expansion.root)
    return True


def _keep_spared(step: Step, tries: Tries) -> None:
    """A watchpoint reads columns and rows that the query would not, and they must not fail it."""
    columns = [part for part, _ in fallible_columns(step)]
    unused = pruned(step, columns)
    changes = [(each, tries.caught(each.value)) for each in unused]
    if step.filters:
        is_read = passes([each.detached() for each in step.filters], tries)
        others = (each for each in columns if each not in unused)
        changes += [(e, applied("if", is_read, e.value, tries.caught(e.value))) for e in others]
    with suppress(Unclear):
        replace_parts(changes)


def _add_to(relation: Relation, tries: Tries) -> None:
    if not any(label_of(each) in _watchpoints for each in relation.walk()) or relation.is_cached():
        return
    for each in relation.inputs:
        _add_to(each, tries)
    if seeing := _watchpoints.get(label_of(relation)):
        seeing, name = seeing.copy(), new_column()
        (row,) = seeing.children
        row.become(tries.caught(row))
        rows = relation.input.then("project", expressions=[from_text("*"), seeing.alias(name)])
        rows = rows.then("filter", condition=attribute(name)).then("drop", column_names=[name])
        relation.become(rows.with_id(relation.id))
