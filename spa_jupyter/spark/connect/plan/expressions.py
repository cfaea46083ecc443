"""Takes the expressions of a Connect relation apart, and computes them on local rows."""

import pickle
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property, partial, reduce
from typing import Any, NamedTuple

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, Row
from pyspark.sql.connect import functions as F
from pyspark.sql.types import LongType, StructField, StructType

from spa_jupyter.spark.connect.plan.expression_text import shown
from spa_jupyter.spark.connect.plan.functions import GENERATOR
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, call, from_text
from spa_jupyter.spark.connect.plan.tries import caught
from spa_jupyter.spark.plan.expressions import Evaluator, Level, Output, Part, PythonCall
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.row_values import local_frame
from spa_jupyter.spark.sql.operands import operands, unbracketed
from spa_jupyter.spark.sql.text import quoted

_WRAPPERS = ("alias", "sort_order", "named_argument_expression")
_CONSTANTS = ("NULL", "TRUE", "FALSE")


class _Scope(NamedTuple):
    """The relations that a column has passed through, and the alias that it goes by."""

    ids: frozenset[int]
    alias: str | None = None


class ConnectEvaluator(Evaluator):
    def __init__(self, relation: Relation) -> None:
        self._relation = relation

    @cached_property
    def outputs(self) -> list[Output]:
        relation = self._relation
        named = (_named(each) for each in relation.expressions if not each.is_star)
        wholes = relation.aliases if relation.kind == "with_columns" else named
        outputs = [Output(self._part(value), name) for value, name in wholes]
        is_sort = relation.kind == "sort"
        return [each for each in outputs if each.name or is_sort or not each.value.column]

    def _part(self, value: Expression) -> Part:
        while value.kind in _WRAPPERS:
            value = value.children[0]
        function, given, udf = value.function, value.children, None
        sql, is_constant = unbracketed(value.sql), value.kind == "literal"
        if sql:
            function, pieces = operands(sql)
            given, value = [from_text(each.text) for each in pieces], from_text(sql.text)
            is_constant = sql.is_plain and (not sql.name or sql.words[0] in _CONSTANTS)
        elif value.kind == "window":
            given = given[0].children
        elif value.is_udf and value.udf.HasField("python_udf"):
            udf = _python_call(value)
        kept = (each for each in given if each.kind != "lambda_function" and not each.is_star)
        parts, column = tuple(map(self._part, kept)), None
        if value.kind == "unresolved_attribute" or (sql and sql.is_plain and not is_constant):
            column = shown(value).rpartition(".")[2].strip("`")
        level = self._level(value, function, parts) if not (column or is_constant) else Level.ROW
        return Part(shown(value), function, value, parts, level, is_constant, column, udf)

    def _level(self, value: Expression, function: str, parts: tuple[Part, ...]) -> Level:
        levels = {part.level for part in parts}
        is_window = value.kind == "window" or "OVER" in value.sql.words
        if GENERATOR.fullmatch(function) or is_window or Level.NEITHER in levels:
            return Level.NEITHER
        if self._relation.kind != "aggregate":
            return Level.ROW
        with suppress(AnalysisException):  # only the server knows which functions aggregate
            if (
                Level.GROUP not in levels
                and self._relation.input.frame.select("*", value.column).columns
            ):
                return Level.ROW
        return Level.GROUP

    def holding(self, rows: Sequence[Row], reader: Evaluator | None = None) -> DataFrame:
        """Columns that go by different aliases or DataFrames are held apart, and joined again."""
        schema = self._schema
        wanted = reader._plan_ids if isinstance(reader, ConnectEvaluator) else frozenset()
        wanted &= {each.id for each in self._relation.walk()}
        counts, groups = Counter(name.lower() for name in schema.names), defaultdict(list)
        for place, (name, scope) in enumerate(zip(schema.names, self._scopes, strict=True)):
            ids = wanted & scope.ids if counts[name.lower()] > 1 else wanted
            groups[_Scope(ids, scope.alias)].append(place)
        if len(groups) < 2:
            return _in_scope(self._local(rows, list(schema)), next(iter(groups), _Scope(wanted)))
        number, pieces, columns = StructField(new_column(), LongType()), [], {}
        for scope, places in groups.items():
            values = [(*(row[at] for at in places), index) for index, row in enumerate(rows)]
            local = self._local(values, [*(schema[at] for at in places), number])
            # Named from above its alias, a column keeps that.
            pieces.append(piece := _in_scope(local, scope).filter(F.lit(True)))
            columns.update({at: piece[quoted(schema[at].name)] for at in places})
        joined = reduce(lambda left, right: left.join(right, number.name), pieces)
        return joined.orderBy(number.name).select([columns[at] for at in sorted(columns)])

    def _local(self, rows: Sequence[Sequence[object]], fields: list[StructField]) -> DataFrame:
        schema = StructType([StructField(each.name, each.dataType) for each in fields])
        return local_frame(self._relation.session, rows, schema)

    @cached_property
    def _schema(self) -> StructType:
        return self._relation.frame.schema

    @cached_property
    def _scopes(self) -> list[_Scope]:
        return [scope for _, scope in _scopes_of(self._relation, self._schema.names)]

    @cached_property
    def _plan_ids(self) -> frozenset[int]:
        """Of the DataFrames that its columns name, as `orders.price` does."""
        named = [value for value, _ in self._relation.aliases] + self._relation.expressions
        columns = (part.message.unresolved_attribute for each in named for part in each.walk())
        return frozenset(each.plan_id for each in columns if each.HasField("plan_id"))

    def computed(self, given: DataFrame, parts: Sequence[Part], caught: bool) -> DataFrame:
        values = [_boxed(part.handle) if caught else part.handle.column for part in parts]
        columns = [value.alias(new_column()) for value in values]
        if parts[0].level is Level.ROW:
            return self._with_own_aliases(given).select("*", *columns)
        return given.groupBy(*(key.column for key in self._relation.keys)).agg(*columns)

    def _with_own_aliases(self, given: DataFrame) -> DataFrame:
        """An item of a select may name an earlier one, if the input has no column of that name."""
        items = self.outputs if self._relation.kind == "project" else []
        mentioned = {name for each in items for name in each.value.handle.mentions}
        named = [each for each in items if each.name and each.name.lower() in mentioned]
        own = {name.lower() for name in given.columns} if named else set()
        for each in named:
            if each.name and each.name.lower() not in own and each.value.level is Level.ROW:
                given = given.withColumn(each.name, caught(each.value.handle).column)
        return given

    def tolerant(self) -> DataFrame:
        copy = self._relation.copy()
        for own, step in zip(self._relation.walk(), copy.walk(), strict=True):
            for value in _guardable(own, step):
                value.become(caught(value))
        return copy.frame


def _boxed(value: Expression) -> Any:
    return caught(call("array", value)).column


def _named(item: Expression) -> tuple[Expression, str | None]:
    if item.kind == "alias":
        return item.children[0], ", ".join(item.message.alias.name)
    value, name = item.sql.unaliased()
    return (from_text(value.text), name) if name else (item, None)


def _python_call(value: Expression) -> PythonCall:
    udf = value.udf
    keywords = tuple(each.named_argument_expression.key or None for each in udf.arguments)
    load = partial(_function_in, udf.python_udf.command)
    return PythonCall(udf.function_name, udf.python_udf.eval_type, keywords, load)


def _function_in(command: bytes) -> Any:
    return pickle.loads(command)[0]  # this process pickled it


def _guardable(own: Relation, step: Relation) -> list[Expression]:
    """The values in `step`, a copy of `own`, that can be made null without renaming a column."""
    if step.kind == "filter":
        return step.expressions
    if step.kind == "project" and not any(each.is_star for each in step.outputs):
        names = own.frame.columns
        for item, name in zip(step.outputs, names, strict=False):
            if len(names) == len(step.outputs) and not (item.kind == "alias" or _is_plain(item)):
                item.become(_named(item)[0].alias(name))
    values = [value for value, _ in step.aliases] if step.kind != "aggregate" else []
    computed = (each for each in values if not _is_plain(each))
    return [each for each in computed if not any(map(GENERATOR.fullmatch, each.functions))]


def _is_plain(value: Expression) -> bool:
    return value.sql.is_plain if value.sql else value.kind in ("literal", "unresolved_attribute")


def _scopes_of(relation: Relation, names: list[str]) -> list[tuple[str, _Scope]]:
    """A column is taken for that of its name beneath, and the second of a name for the second."""
    steps = relation.walk()
    if all(each.kind != "join" for each in steps):
        alias = next((each.body.alias for each in steps if each.kind == "subquery_alias"), None)
        return [(name, _Scope(frozenset(each.id for each in steps), alias)) for name in names]
    below = defaultdict(list)
    for each in relation.inputs:
        for name, scope in _scopes_of(each, each.frame.columns):
            below[name.lower()].append(scope)
    scopes = []
    for name in names:
        ids, alias = below[name.lower()].pop(0) if below[name.lower()] else _Scope(frozenset())
        alias = relation.body.alias if relation.kind == "subquery_alias" else alias
        scopes.append((name, _Scope(ids | {relation.id}, alias)))
    return scopes


def _in_scope(local: DataFrame, scope: _Scope) -> DataFrame:
    rows = Relation.of(local.alias(scope.alias) if scope.alias else local)
    for id in scope.ids:
        rows = rows.then("filter", condition=rows.expression_of(F.lit(True))).with_id(id)
    return rows.frame
