"""Reads the unresolved plan that a Connect client holds, in which columns are only names."""

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql.connect import proto
from pyspark.sql.connect.column import Column
from pyspark.sql.connect.dataframe import DataFrame
from pyspark.sql.connect.expressions import Expression
from pyspark.sql.connect.plan import LogicalPlan

from spa_jupyter.spark.jvm_errors import MALFORMED, describe
from spa_jupyter.spark.plan.probes import NO_SCHEMA
from spa_jupyter.spark.plan.protocol import StrictRead
from spa_jupyter.spark.rows import sql_text

UDF = "common_inline_user_defined_function"
_KEEPING = ("repartition", "repartition_by_expression", "sort", "hint", "subquery_alias", "drop")
_SPARING = ("limit", "join", "sample", "drop_na")
_WIDE = 100
_NAMES = {"unresolved_attribute", "unresolved_star"}
_COMPARISONS = frozenset("== != < <= > >= <=> and or not ! in isnull isnotnull".split())  # noqa: SIM905


class _Relation(LogicalPlan):
    def __init__(self, relation: Any) -> None:
        super().__init__(None)
        self._relation = relation

    def plan(self, session: Any) -> Any:
        return self._relation


class _Expression(Expression):
    def __init__(self, expression: Any) -> None:
        super().__init__()
        self._expression = expression

    def to_plan(self, session: Any) -> Any:
        return self._expression


def frame(relation: Any, spark: Any) -> Any:
    return DataFrame(_Relation(relation), spark)


def column(expression: Any) -> Any:
    return Column(_Expression(expression))


def from_text(text: str) -> Any:
    return proto.Expression(expression_string=proto.Expression.ExpressionString(expression=text))


def kind(message: Any) -> str:
    return str(
        message.WhichOneof("rel_type" if isinstance(message, proto.Relation) else "expr_type")
    )


def nested(message: Any, wanted: Any = proto.Expression) -> Iterator[Any]:
    """The nearest expressions, or relations, inside a message."""
    for field, value in message.ListFields():
        if field.message_type is None or field.message_type.GetOptions().map_entry:
            continue
        for item in [value] if hasattr(value, "ListFields") else value:
            if isinstance(item, wanted):
                yield item
            elif not isinstance(item, proto.Relation):
                yield from nested(item, wanted)


def walk(expression: Any) -> Iterator[Any]:
    for child in nested(expression):
        yield from walk(child)
    yield expression


def names_in(expressions: list[Any]) -> set[str]:
    """Holds "*" if any column may be meant."""
    names = set()
    parts = [part for expression in expressions for part in walk(expression)]
    counts = [part for part in parts if part.unresolved_function.function_name == "count"]
    counted = [each for count in counts for each in nested(count)]
    for part in parts:
        text = part.unresolved_attribute.unparsed_identifier or part.expression_string.expression
        names |= sql_text.names_in(text) | {text.lower()} - {""}
        is_star = kind(part) in ("unresolved_star", "unresolved_regex") and part not in counted
        if is_star or re.search(r"(?i)(?<!count\()\*\s*\)?$", text):
            names.add("*")
    return names


def mentions_in(value: Any) -> list[str]:
    return [name for part in walk(value) if not any(nested(part)) for name in names_in([part])]


def bare_name(expression: Any) -> str | None:
    """The column's name, if the expression is no more than that."""
    text = expression.unresolved_attribute.unparsed_identifier
    match = re.fullmatch(r"`([^`]+)`|([^`.]+)", text) or re.fullmatch(
        r"`([^`]+)`|([A-Za-z_]\w*)", expression.expression_string.expression
    )
    return match and (match[1] or match[2]).lower()


def conjuncts(condition: Any) -> list[Any]:
    if condition.unresolved_function.function_name == "and":
        return [c for each in condition.unresolved_function.arguments for c in conjuncts(each)]
    if text := condition.expression_string.expression:
        return [from_text(part) for part in sql_text.conjuncts(text)]
    return [condition]


def unaliased(expression: Any) -> tuple[Any, str | None]:
    if kind(expression) == "alias":
        return expression.alias.expr, expression.alias.name[0].lower()
    if text := expression.expression_string.expression:
        value, name = sql_text.without_alias(text)
        return from_text(value), name.lower() if name else bare_name(expression)
    return expression, bare_name(expression)


@dataclass(frozen=True)
class Step:
    relation: Any
    needed: frozenset[str] = frozenset("*")
    """The names that later steps use."""
    filters: tuple[Any, ...] = ()
    """Later conditions that Spark moves beneath this step."""
    may_be_spared: bool = False
    ended: frozenset[str] = frozenset()
    """The names that a later step drops or defines anew, and that "*" does not stand for."""
    later: tuple["Step", ...] = ()

    @property
    def body(self) -> Any:
        return getattr(self.relation, kind(self.relation))

    @property
    def expressions(self) -> list[Any]:
        if kind(self.relation) == "with_columns":
            return [proto.Expression(alias=alias) for alias in self.body.aliases]
        return list(nested(self.relation))

    @cached_property
    def named(self) -> list[tuple[Any, str | None]]:
        return [unaliased(each) for each in self.expressions]

    @cached_property
    def definitions(self) -> dict[str, Any]:
        return {name: value for value, name in self.named if name and bare_name(value) != name}

    @cached_property
    def users(self) -> dict[str, list[tuple[Any, str | None]]]:
        """The used columns that mention each name, once for each mention."""
        users = defaultdict(list)
        for value, alias in self.named:
            for name in mentions_in(value) if self.uses(alias) else ():
                users[name].append((value, alias))
        return users

    @cached_property
    def _has_star(self) -> bool:
        return "*" in names_in(self.expressions)

    def uses(self, name: str | None) -> bool:
        return (
            name is None or name in self.needed or ("*" in self.needed and name not in self.ended)
        )

    def passes(self, name: str) -> bool:
        """Whether an input column goes on to be used, though the step does not name it."""
        if kind(self.relation) == "project":
            return self.uses(name) and self._has_star
        defines = kind(self.relation) == "with_columns" and any(name == n for _, n in self.named)
        return self.uses(name) and not defines


def sources_if_wide(dataframe: Any) -> list[Any]:
    """What it reads, each as a DataFrame, if some step has very many expressions. Else nothing."""
    spark = dataframe.sparkSession
    sources, is_wide, waiting = [], False, [dataframe._plan.plan(spark.client)]
    for relation in waiting:
        is_wide |= len(list(nested(relation))) > _WIDE
        # SQL text names its references, and does not stand without them.
        inputs = (
            [] if kind(relation) == "with_relations" else list(nested(relation, proto.Relation))
        )
        waiting += inputs
        sources += [] if inputs else [relation]
    return [frame(each, spark) for each in sources] if is_wide else []


def steps_of(dataframe: Any) -> Iterator[Step]:
    """From the leaves up. They are parts of one copy of the plan."""
    root = proto.Relation()
    root.CopyFrom(dataframe._plan.plan(dataframe.sparkSession.client))
    return _steps(Step(root), dataframe.sparkSession)


def _steps(step: Step, spark: Any) -> Iterator[Step]:
    name, expressions = kind(step.relation), step.expressions
    is_spared = step.filters or step.ended or "*" not in step.needed
    if is_spared and _is_cached(step.relation, spark):  # no filter or pruning crosses a cache
        step = Step(step.relation)
    if name == "sql" or (name == "with_relations" and kind(step.body.root) == "sql"):
        yield from _steps_in_text(step, spark)
        return
    if _is_computed_at_once(step.relation):
        step = Step(step.relation)
    below = Step(None, may_be_spared=step.may_be_spared or name in _SPARING)
    if name in ("project", "with_columns", "aggregate"):
        named = step.named
        defined = {alias for value, alias in named if alias and alias != bare_name(value)}
        moved = tuple(each for each in step.filters if not names_in([each]) & defined)
        # Spark moves the other filters too, once it has put each name's value in its place.
        tested = names_in([each for each in step.filters if each not in moved])
        if tested:
            below = replace(below, may_be_spared=True)
            others = {kind(value) for value, alias in named if alias not in tested}
            step = replace(step, may_be_spared=step.may_be_spared or bool(others - _NAMES))
        step = replace(step, filters=() if name == "aggregate" else moved)
        keys = list(step.body.grouping_expressions) if name == "aggregate" else []
        used = names_in([*keys, *(value for value, alias in named if step.uses(alias))])
        ended: frozenset[str] = frozenset()
        if name == "with_columns":
            ended = ended if "*" in used else step.ended | defined
            used |= step.needed - defined
        below = replace(below, needed=frozenset(used), filters=step.filters, ended=ended)
    elif name == "filter" or name in _KEEPING:
        own = conjuncts(step.body.condition) if name == "filter" else []
        filters = () if name == "subquery_alias" else (*own, *step.filters)
        needed, ended = step.needed | names_in(expressions), step.ended
        if name == "drop":
            dropped = {*map(str.lower, step.body.column_names), *map(bare_name, expressions)}
            needed, ended = step.needed, ended.union(filter(None, dropped))
        below = replace(below, needed=needed, filters=filters, ended=ended)
    if step.filters and not below.filters:
        below = replace(below, may_be_spared=True)
    for child in nested(step.relation, proto.Relation):
        yield from _steps(replace(below, relation=child, later=(step, *step.later)), spark)
    yield step


def _steps_in_text(step: Step, spark: Any) -> Iterator[Step]:
    """The DataFrames that SQL text was given, then each of its SELECTs."""
    views = list(step.body.references) if kind(step.relation) == "with_relations" else []
    for view in views:
        yield from _steps(Step(view, may_be_spared=True), spark)
    sql = step.body.root.sql if views else step.body
    blocks = list(sql_text.blocks(sql.query))
    selects = [_select(sql, views, prefix, clauses) for prefix, clauses in blocks]
    for number, (_, clauses) in enumerate(blocks):
        outer = [each for _, each in blocks[number + 1 :]]
        words = {word for each in outer for word in each}
        joins = any("join" in sql_text.names_in(each["FROM"]) for each in outer)
        spared = "LIMIT" in clauses or bool({"WHERE", "LIMIT"} & words or joins or step.filters)
        spared |= step.may_be_spared
        if "WHERE" in clauses:
            yield Step(selects[number].project.input, may_be_spared=spared)
        later = (*map(Step, selects[number + 1 :]), step, *step.later)
        yield Step(selects[number], may_be_spared=spared, later=later)


def _select(sql: Any, views: list[Any], prefix: str, clauses: dict[str, str]) -> Any:
    source = proto.Relation(sql=sql)
    source.sql.query = f"{prefix} SELECT * FROM {clauses['FROM']}"
    if views:
        source = proto.Relation(with_relations=proto.WithRelations(root=source, references=views))
    if "WHERE" in clauses:
        source = proto.Relation(
            filter=proto.Filter(input=source, condition=from_text(clauses["WHERE"]))
        )
    items = sql_text.split(re.sub(r"^\s*(DISTINCT|ALL)\b", "", clauses["SELECT"], flags=re.I))
    return proto.Relation(project=proto.Project(input=source, expressions=map(from_text, items)))


def _is_cached(relation: Any, spark: Any) -> bool:
    try:
        level = frame(relation, spark).storageLevel
    except PySparkException:  # it does not stand alone, as the right side of a lateral join
        return False
    return bool(level.useMemory or level.useDisk)


def _is_computed_at_once(relation: Any) -> bool:
    """Spark evaluates such steps over local data as they are written, before it optimizes."""
    if kind(relation) not in ("project", "with_columns", "filter", "to_df"):
        return "local_relation" in kind(relation)
    step = Step(relation)
    parts = [kind(part) for each in step.expressions for part in walk(each)]
    return UDF not in parts and _is_computed_at_once(step.body.input)


def strict_readings(dataframe: Any) -> list[StrictRead]:
    readings = []
    for step in steps_of(dataframe):
        source = step.relation.read.data_source
        options = {name.lower(): value for name, value in source.options.items()}
        if options.get("mode", "").upper() == "FAILFAST":
            schema = _schema_of(frame(step.relation, dataframe.sparkSession))
            used = [name for name in schema.names if step.uses(name.lower())]
            filters = [column(detached(each)) for each in step.filters if _is_comparison(each)]
            filters = [] if schema is NO_SCHEMA else filters
            paths = list(source.paths) or [options["path"]]
            readings.append(
                StrictRead(source.format.lower(), paths, options, schema, used, filters)
            )
    return readings


def _schema_of(reading: Any) -> Any:
    try:
        return reading.schema
    except PySparkException as error:
        if describe(error).error_class != MALFORMED:
            raise
        return NO_SCHEMA


def detached(expression: Any) -> Any:
    """With columns that name no DataFrame, so that it applies to another."""
    copy = proto.Expression()
    copy.CopyFrom(expression)
    for part in walk(copy):
        if kind(part) == "unresolved_attribute":
            part.unresolved_attribute.ClearField("plan_id")
    return copy


def _is_comparison(condition: Any) -> bool:
    return all(
        kind(part) in ("literal", "unresolved_attribute")
        or part.unresolved_function.function_name.lower() in _COMPARISONS
        or re.fullmatch(r"[\w\s.`'<>=!]+", part.expression_string.expression)
        for part in walk(condition)
    )
