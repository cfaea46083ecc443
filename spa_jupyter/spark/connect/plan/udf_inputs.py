"""Finds where a Connect plan calls a UDF, and the rows that reach it."""

from collections.abc import Iterator
from contextlib import suppress

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame

from spa_jupyter.spark.connect.client import Message
from spa_jupyter.spark.connect.plan.functions import GENERATOR, VARYING
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, from_text
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step, steps_of
from spa_jupyter.spark.connect.plan.tries import caught
from spa_jupyter.spark.plan.probes import MOST_GATHERED, gathered, in_small_groups, is_aggregate
from spa_jupyter.spark.plan.protocol import UdfInput, WantedUdf

_NAMED = "named_argument_expression"

_Call = tuple[list[Expression], int]
"""Its arguments and its eval type."""


class Finder:
    def __init__(self, wanted: WantedUdf) -> None:
        self._wanted = wanted

    def inputs(self, root: Relation) -> Iterator[UdfInput]:
        for step in steps_of(root):
            sides = step.relation.inputs
            calls = [call for each in _computed(step) for call in self._calls_in(each)]
            if step.kind == "lateral_join":
                right = sides.pop()
                calls += self._table_calls(right.input if right.kind == "subquery_alias" else right)
            if not calls or any(self._is_in(each) for side in sides for each in side.walk()):
                continue
            for arguments, eval_type in calls:
                values = [each.children[0] if each.kind == _NAMED else each for each in arguments]
                if any(_varies(each) or self._calls_in(each) for each in values):
                    continue
                if is_aggregate(eval_type):
                    yield from self._groups(step, values, eval_type)
                else:
                    for rows in self._rows(step, sides, values):
                        yield UdfInput(rows, len(values), eval_type, step.may_be_spared)

    def _is_it(self, call: Message, command: bytes) -> bool:
        is_udf, is_named = self._wanted.is_udf, call.function_name == self._wanted.name
        return bool(command) and (is_udf(command) if is_udf else is_named)

    def _calls_in(self, expression: Expression) -> list[_Call]:
        calls, wanted = [], self._wanted.name.lower()
        for part in expression.walk():
            if self._is_it(part.udf, part.udf.python_udf.command):
                calls.append((part.children, part.udf.python_udf.eval_type))
            calls += [(each, 0) for name, each in part.calls_in_text if name == wanted]
        return calls

    def _table_calls(self, relation: Relation) -> list[_Call]:
        table = relation.message.common_inline_user_defined_table_function
        return [(relation.expressions, 0)] if self._is_it(table, table.python_udtf.command) else []

    def _is_in(self, relation: Relation) -> bool:
        expressions = [*relation.expressions, from_text(relation.message.sql.query)]
        return bool(self._table_calls(relation)) or any(map(self._calls_in, expressions))

    def _rows(self, step: Step, sides: list[Relation], values: list[Expression]) -> list[DataFrame]:
        """The first input that has the arguments' columns, with the arguments."""
        own = [each for each in step.relation.conditions if not self._calls_in(each)]
        filters = [each for each in step.filters if not self._calls_in(each)]
        inputs = [each.frame for each in sides]
        if step.kind == "join":  # last, the pairs that meet the rest of its condition
            left, right = inputs
            on = [each.column for each in own]
            inputs.append(left.join(right, on) if on else left.crossJoin(right))
        found = []
        for rows in inputs:
            for condition in filters if step.kind == "join" else [*own, *filters]:
                rows = rows.filter(caught(condition.detached()).column)
            rows = rows.select("*", *(v.column.alias(f"_spa_{n}") for n, v in enumerate(values)))
            with suppress(AnalysisException):  # the arguments belong to a join's other side
                found += [rows] if rows.columns else []
            if found and step.kind == "join":
                break
        return found

    def _groups(self, step: Step, values: list[Expression], eval_type: int) -> list[UdfInput]:
        aggregate, keys = step.relation, step.relation.keys
        if not keys or any(map(_varies, keys)):
            return []
        rows = aggregate.input.frame
        if aggregate.body.group_type == aggregate.body.GROUP_TYPE_GROUPBY:
            by = [key.unaliased()[0].column for key in keys]
            rows = in_small_groups(rows, by, self._wanted.largest_group)
        elif rows.limit(MOST_GATHERED + 1).count() > MOST_GATHERED:  # a rollup's total holds all
            return []
        arguments = aggregate.expression_of(gathered([each.column for each in values]))
        groups = aggregate.over(rows, aggregate_expressions=[arguments])
        is_filtered = any(later.kind == "filter" for later in step.later)
        return [UdfInput(groups, 1, eval_type, step.may_be_spared or is_filtered)]


def _computed(step: Step) -> list[Expression]:
    """Its expressions, less the columns that no later step uses."""
    if step.kind not in (*PROJECTIONS, "aggregate"):
        return step.relation.expressions
    computed: list[Expression] = []
    names: set[str] = set()
    keys = len(step.relation.keys)  # they come first
    for place, (value, name) in reversed(list(enumerate(step.named))):
        is_used = place < keys or step.uses(name) or name in names  # a later item may name it
        # A generator multiplies rows, so Spark calls it even if its column is not used.
        if is_used or any(map(GENERATOR.fullmatch, value.functions)):
            computed.append(value)
            names |= value.names
    return computed[::-1]


def _varies(expression: Expression) -> bool:
    is_random = any(part.is_udf and not part.udf.deterministic for part in expression.walk())
    return is_random or bool(VARYING & expression.functions)
