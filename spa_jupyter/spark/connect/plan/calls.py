"""Finds where a Connect plan calls a UDF, and the rows that reach it."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

from pyspark.errors import AnalysisException
from pyspark.sql.connect import proto

from spa_jupyter.spark.connect.plan.plans import (
    Step,
    column,
    conjuncts,
    detached,
    frame,
    from_text,
    kind,
    names_in,
    nested,
    steps_of,
    unaliased,
    walk,
)
from spa_jupyter.spark.connect.plan.search import caught
from spa_jupyter.spark.plan.probes import MOST_GATHERED, gathered, in_small_groups, is_aggregate
from spa_jupyter.spark.plan.protocol import UdfInput
from spa_jupyter.spark.rows import sql_text

_GENERATOR = re.compile(r"((pos)?explode|inline)(_outer)?|stack|json_tuple")
_VARYING = frozenset({"rand", "randn", "random", "uuid", "shuffle", "monotonically_increasing_id"})


def calls_of(
    dataframe: Any, is_udf: Callable[[bytes], bool] | None, name: str, largest_group: int
) -> list[UdfInput]:
    def called(call: Any, python: Any) -> bool:
        return bool(python.command) and (
            is_udf(python.command) if is_udf else call.function_name == name
        )

    def calls_in(expression: Any) -> Iterator[tuple[list[Any], int]]:
        for part in walk(expression):
            udf, text = part.common_inline_user_defined_function, part.expression_string.expression
            if called(udf, udf.python_udf):
                yield list(udf.arguments), udf.python_udf.eval_type
            for word, start, end in sql_text.bracketed(text):
                if word == name.lower():
                    yield [from_text(each) for each in sql_text.split(text[start:end])], 0

    def holds_udf(relation: Any) -> bool:
        table = relation.common_inline_user_defined_table_function
        return (
            called(table, table.python_udtf)
            or any(
                any(calls_in(each))
                for each in [*Step(relation).expressions, from_text(relation.sql.query)]
            )
            or any(map(holds_udf, nested(relation, proto.Relation)))
        )

    spark = dataframe.sparkSession
    found: list[UdfInput] = []
    for step in steps_of(dataframe):
        inputs = list(nested(step.relation, proto.Relation))
        calls = [call for each in _computed(step) for call in calls_in(each)]
        if kind(step.relation) == "lateral_join":
            right = inputs.pop()
            table = (
                right.subquery_alias.input if kind(right) == "subquery_alias" else right
            ).common_inline_user_defined_table_function
            calls += [(list(table.arguments), 0)] if called(table, table.python_udtf) else []
        if not calls or any(map(holds_udf, inputs)):
            continue
        own = conjuncts(step.body.condition) if kind(step.relation) == "filter" else []
        conditions = [each for each in (*own, *step.filters) if not any(calls_in(each))]
        for arguments, eval_type in calls:
            values = [
                each.named_argument_expression.value
                if kind(each) == "named_argument_expression"
                else each
                for each in arguments
            ]
            if any(_varies(each) or any(calls_in(each)) for each in values):
                continue
            if is_aggregate(eval_type):
                found += _groups(step, values, eval_type, spark, largest_group)
                continue
            before = len(found)
            for rows in _inputs(step, inputs, spark, lambda each: not any(calls_in(each))):
                if len(found) > before and kind(step.relation) == "join":
                    break
                for condition in conditions:
                    rows = rows.filter(caught(column(detached(condition))))
                rows = rows.select(
                    "*", *(column(each).alias(f"_spa_{n}") for n, each in enumerate(values))
                )
                with suppress(AnalysisException):  # the arguments belong to a join's other side
                    if rows.columns:
                        found.append(UdfInput(rows, len(values), eval_type, step.may_be_spared))
    return found


def _computed(step: Step) -> list[Any]:
    """Its expressions, less the columns that no later step uses."""
    if kind(step.relation) not in ("project", "with_columns", "aggregate"):
        return step.expressions
    keys = list(step.body.grouping_expressions) if kind(step.relation) == "aggregate" else []
    computed: list[Any] = []
    names: set[str] = set()
    for each in reversed(step.expressions):  # an item may name an earlier one
        name = unaliased(each)[1]
        if each in keys or step.uses(name) or name in names or _generates(each):
            computed.append(each)
            names |= names_in([each])
    return computed[::-1]


def _generates(expression: Any) -> bool:
    """Such a call multiplies rows, so Spark makes it even if its column is not used."""
    return any(map(_GENERATOR.fullmatch, _functions_in(expression)))


def _groups(
    step: Step, values: list[Any], eval_type: int, spark: Any, largest: int
) -> list[UdfInput]:
    keys = step.body.grouping_expressions if kind(step.relation) == "aggregate" else []
    if not keys or any(map(_varies, keys)):
        return []
    relation = proto.Relation(aggregate=step.body)
    rows = frame(step.body.input, spark)
    if step.body.group_type == proto.Aggregate.GROUP_TYPE_GROUPBY:
        small: Any = in_small_groups(rows, [column(unaliased(key)[0]) for key in keys], largest)
        relation.aggregate.input.CopyFrom(small._plan.plan(spark.client))
    elif rows.limit(MOST_GATHERED + 1).count() > MOST_GATHERED:  # a rollup's total holds them all
        return []
    del relation.aggregate.aggregate_expressions[:]
    arguments: Any = gathered([column(each) for each in values])
    relation.aggregate.aggregate_expressions.append(arguments.to_plan(spark.client))
    is_filtered = any(kind(later.relation) == "filter" for later in step.later)
    return [UdfInput(frame(relation, spark), 1, eval_type, step.may_be_spared or is_filtered)]


def _inputs(
    step: Step, relations: list[Any], spark: Any, is_known: Callable[[Any], bool]
) -> Iterator[Any]:
    """Each input alone. For a join's condition, then also the pairs that meet the rest of it."""
    sides = [frame(each, spark) for each in relations]
    yield from sides
    if kind(step.relation) == "join":
        rest = [column(each) for each in conjuncts(step.body.join_condition) if is_known(each)]
        yield sides[0].join(sides[1], rest) if rest else sides[0].crossJoin(sides[1])


def _varies(expression: Any) -> bool:
    if _VARYING.intersection(_functions_in(expression)):
        return True
    udfs = (part.common_inline_user_defined_function for part in walk(expression))
    return any(udf.function_name and not udf.deterministic for udf in udfs)


def _functions_in(expression: Any) -> Iterator[str]:
    """The names that it calls, through the Column API or in SQL text."""
    for part in walk(expression):
        yield part.unresolved_function.function_name
        yield from (word for word, _, _ in sql_text.bracketed(part.expression_string.expression))
