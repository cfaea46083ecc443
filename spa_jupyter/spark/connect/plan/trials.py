"""What there is to test in a step of a Connect plan: each expression, and the rows it meets."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import reduce

from pyspark.sql.types import DataType, StringType

from spa_jupyter.spark.connect.plan.expression_text import shown
from spa_jupyter.spark.connect.plan.functions import OF_NUMBERS
from spa_jupyter.spark.connect.plan.guards import is_computed_apart, may_be_guarded, use_of
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, call, from_text
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step
from spa_jupyter.spark.connect.plan.parts import Part, inlined, rewritten
from spa_jupyter.spark.connect.plan.tries import uncaught
from spa_jupyter.spark.plan.causes import crossed_union
from spa_jupyter.spark.plan.operators import PREFIX
from spa_jupyter.spark.plan.probes import Unclear
from spa_jupyter.spark.plan.protocol import Doubt
from spa_jupyter.spark.sql.text import Sql, quoted

GROUP_SIZE = f"{PREFIX}rows"
_LEFT, _RIGHT, _KEYS, _BOTH = range(4)
_KEPT_SIDES = {
    "LEFT_OUTER": (_LEFT,),
    "LEFT_ANTI": (_LEFT,),
    "RIGHT_OUTER": (_RIGHT,),
    "FULL_OUTER": (_LEFT, _RIGHT),
}
_COUNTED = 1 << 40
"""Added to a subquery's id, it is the id of the count of its rows."""


class Over(Enum):
    ROWS = auto()
    WINDOWS = auto()
    """Rows with their windows' results, which the other rows decide."""
    PAIRS = auto()
    GROUPS = auto()


@dataclass(frozen=True, eq=False)
class Test:
    part: Part | None
    """None for a cast that Spark adds, and that has no place in the plan."""
    value: Expression
    """Over the trial's rows."""
    name: str | None = None
    """Of the column that it makes."""
    after: tuple[Expression, ...] = ()
    """Spark evaluates it only where these hold."""
    use: Expression | None = None
    """The later expression that holds the value, and may spare a row."""
    doubt: Doubt | None = None
    cast: str = ""
    """The type that Spark casts the part to."""


@dataclass(frozen=True, eq=False)
class Trial:
    step: Step
    place: Relation
    """The relation of the plan that gives the rows."""
    rows: Relation
    """The same rows, as a query that stands alone."""
    tests: list[Test]
    over: Over = Over.ROWS
    filters: tuple[Expression, ...] = ()
    """Later conditions that Spark applies first."""
    references: tuple[Relation, ...] = ()

    def then(self, rows: Relation, kind: str, **fields: object) -> Relation:
        """A step whose expressions may name its subqueries."""
        step = rows.new(kind, None, input=rows, **fields)
        references = list(self.references)
        return rows.new("with_relations", root=step, references=references) if references else step


def trials_of(step: Step) -> Iterator[Trial]:
    """In the order that Spark computes them. Each reads the plan as the last has left it."""
    relation = step.relation
    if step.kind == "join":
        trials = _of_join(step)
    elif step.kind == "set_op":
        trials = _of_union(step)
    elif step.kind == "filter":
        trials = _of_filter(step)
    elif hasattr(relation.body, "input"):
        trials = _of_values(step)
    else:
        return
    for trial in trials:
        if tests := [each for each in trial.tests if can_fail(each.value)]:
            yield replace(trial, tests=tests)


def can_fail(value: Expression) -> bool:
    part = Part(value)
    if value.sql:
        return not (value.sql.is_plain or value.is_star or part.is_apart)
    return not (value.is_star or part.is_apart or value.kind in ("literal", "unresolved_attribute"))


def _trial(step: Step, place: Relation, tests: list[Test]) -> Trial:
    return Trial(step, place, standing_alone(place), tests, references=step.references)


def standing_alone(relation: Relation) -> Relation:
    """In a subquery, without the conditions on the outer row. Spark too applies those last."""
    if relation.schema is not None:
        return relation
    copy = relation.copy()
    for each in copy.inputs if copy.kind != "with_relations" else copy.inputs[:1]:
        each.become(standing_alone(each).copy())
    if copy.kind == "filter":
        own = [e for e in copy.conditions if type_of(e, copy.input)] or [from_text("true")]
        copy.expressions[0].become(call("array_min", call("array", *own)) if own[1:] else own[0])
    return copy


def type_of(value: Expression, rows: Relation) -> DataType | None:
    """None unless it resolves over these rows."""
    schema = rows.then("project", expressions=[value]).schema
    return schema[0].dataType if schema else None


# Values.


def _of_values(step: Step) -> Iterator[Trial]:
    relation = step.relation
    if step.kind == "with_columns" and step.references:
        yield from _of_subqueries(step)
    yield from _of_inputs(step)
    is_grouped = step.kind == "aggregate" or any(
        part.is_aggregate for whole, _ in _wholes(step) for part in whole.walk()
    )
    if is_grouped and step.kind in ("aggregate", "project"):
        keys = [Part(each).unaliased() for each in relation.keys]
        yield _over_input(step, [Test(each, each.value) for each in keys])
        yield from _of_groups(step)
        return
    for has_window in (False, True):
        wholes = [each for each in _wholes(step) if _has_window(each[0]) == has_window]
        tests = [_test(step, part, name) for part, name in wholes if can_fail(part.value)]
        if tests:
            trial = _over_input(step, _with_lateral_aliases(step, tests))
            yield replace(trial, over=Over.WINDOWS if has_window else Over.ROWS)


def _over_input(step: Step, tests: list[Test]) -> Trial:
    place = step.relation.input
    if not any(can_fail(each.value) for each in tests):
        return Trial(step, place, place, [])
    if step.kind == "sort" and place.kind == "project":  # it may name a column that was left out
        place = place if all(type_of(each.value, place) for each in tests) else place.input
    return replace(_trial(step, place, tests), filters=step.filters)


def _wholes(step: Step) -> list[tuple[Part, str | None]]:
    """Its expressions that are used, each with the name of its column."""
    named: list[tuple[Part, str | None]]
    if step.kind == "with_columns":
        named = [(Part(value), name.lower()) for value, name in step.relation.aliases]
    else:
        expressions = step.relation.expressions
        named = [(Part(each).unaliased(), each.unaliased()[1]) for each in expressions]
    keys = len(step.relation.keys) if step.kind in (*PROJECTIONS, "aggregate") else len(named)
    read = {name for part, alias in named for name in part.value.names if name != alias}
    return [
        (part.unaliased() if step.kind == "with_columns" else part, name)
        for at, (part, name) in enumerate(named)
        if at < keys or step.uses(name) or name in read or part.is_generator
    ]


def _has_window(part: Part) -> bool:
    return any(each.is_window for each in part.walk())


def _depth(part: Part) -> int:
    """How many operators beneath it compute its parts."""
    return part.is_apart + max(map(_depth, part.children), default=0)


def _inputs(step: Step) -> list[Test]:
    """The parts that are computed for every row, whatever guards the whole."""
    calls = ((e, name) for whole, name in _wholes(step) for e in whole.walk() if e.is_apart)
    return [
        Test(
            part,
            part.value,
            name,
            after=tuple(from_text(each.text) for each in _filter_of(apart)),
            cast="DOUBLE" * bool(OF_NUMBERS.fullmatch(_function_of(apart)) and not at),
        )
        for apart, name in calls
        for at, part in enumerate(each.unaliased() for each in apart.inputs)
    ]


def _function_of(apart: Part) -> str:
    return apart.function or (apart.arguments[0].function if apart.is_window else "")


def _filter_of(aggregate: Part) -> list[Sql]:
    condition = aggregate.sql.after("FILTER").inside[1:]
    return [condition] if condition else []


def _of_inputs(step: Step) -> Iterator[Trial]:
    def of_rows() -> list[Test]:
        return [
            e for e in _inputs(step) if e.part and not any(p.is_aggregate for p in e.part.walk())
        ]

    for depth in sorted({_depth(each.part) for each in of_rows() if each.part}):
        tests = [each for each in of_rows() if each.part and _depth(each.part) == depth]
        trial = _over_input(step, _with_lateral_aliases(step, _with_casts(step, tests)))
        has_window = any(each.part and _has_window(each.part) for each in tests)
        yield replace(trial, over=Over.WINDOWS if has_window else Over.ROWS)


def _with_casts(step: Step, tests: list[Test]) -> list[Test]:
    """Only text is cast where an aggregate wants a number."""
    cast = [each for each in tests if each.cast]
    values = [each.value.alias(f"_{n}") for n, each in enumerate(cast)]
    schema = step.relation.input.then("project", expressions=values).schema if cast else None
    texts = [e for e, f in zip(cast, schema or (), strict=False) if f.dataType == StringType()]
    return [_cast(each, each.cast) if each in texts else replace(each, cast="") for each in tests]


def _cast(test: Test, kind: str) -> Test:
    return replace(test, value=cast_to(test.value, kind), cast=kind)


def cast_to(value: Expression, kind: str) -> Expression:
    if value.sql:
        return from_text(f"CAST({value.sql.text} AS {kind})")
    return Expression.new("cast", expr=value, type_str=kind)


def _test(step: Step, part: Part, name: str | None) -> Test:
    test = Test(part, part.value, name)
    if name is None or step.kind not in PROJECTIONS or not step.uses(name):
        return test
    with suppress(Unclear):
        use = use_of(name, step)
        if use is None or type_of(use, step.relation.input):
            return replace(test, use=use)
    return replace(test, doubt=Doubt.GUARDED if may_be_guarded(name, step) else None)


def _with_lateral_aliases(step: Step, tests: list[Test]) -> list[Test]:
    """An item of a select may name an earlier one, if the input has no column of that name."""
    read = {name for test in tests for name in test.value.names} if step.kind == "project" else ()
    if not (names := step.definitions.keys() & read) or not (schema := step.relation.input.schema):
        return tests
    lateral: dict[str, Expression] = {}
    with suppress(Unclear):
        for name, value in step.definitions.items():
            if name not in map(str.lower, schema.names) and names:
                lateral[name] = inlined(value, lateral)
        return [
            replace(e, value=inlined(e.value, lateral)) if e.value.names & lateral.keys() else e
            for e in tests
        ]
    return tests


def _of_subqueries(step: Step) -> Iterator[Trial]:
    """A scalar subquery fails where it has two rows, so what is tested is its count."""
    tests, counts = [], []
    for value, name in step.relation.aliases:
        given = value.message.subquery_expression
        query = next((each for each in step.references if each.id == given.plan_id), None)
        if query and given.subquery_type == given.SUBQUERY_TYPE_SCALAR and not _is_total(query):
            count = from_text("count(1)")
            total = query.new(
                "aggregate",
                input=query,
                group_type="GROUP_TYPE_GROUPBY",
                aggregate_expressions=[count],
            )
            counts.append(total.with_id(query.id + _COUNTED))
            counted = value.copy()
            counted.message.subquery_expression.plan_id += _COUNTED
            is_one = call("<=", counted, from_text("1"))
            tests.append(Test(None, call("assert_true", is_one), name.lower()))
    yield replace(_over_input(step, tests), references=tuple(counts))


def _is_total(query: Relation) -> bool:
    return query.kind == "aggregate" and not query.keys


def subquery_of(test: Test, step: Step) -> Relation | None:
    """The scalar subquery whose rows a test counts."""
    ids = {each.message.subquery_expression.plan_id - _COUNTED for each in test.value.walk()}
    return next((each for each in step.references if each.id in ids), None)


def _of_groups(step: Step) -> Iterator[Trial]:
    """Its rows are the groups: their keys, and each aggregate under its own text."""
    relation, keys = step.relation, [Part(each).unaliased() for each in step.relation.keys]
    totals: dict[str, Expression] = {}
    of_keys = {each.spelling: _name_of(each) for each in keys if not each.path}

    def column(part: Part) -> Expression | None:
        if part.is_aggregate:
            totals[_name_of(part)] = part.value.copy()
            return from_text(quoted(_name_of(part)))
        name = of_keys.get(part.spelling) if of_keys and not part.path else None
        return from_text(quoted(name)) if name else None

    over_totals = (
        e for e in _inputs(step) if e.part and any(p.is_aggregate for p in e.part.walk())
    )
    wholes = (Test(part, part.value, name) for part, name in _wholes(step)[len(keys) :])
    tests = [each for each in (*over_totals, *wholes) if can_fail(each.value)]
    tests = [replace(each, value=rewritten(each.value, column), cast="") for each in tests]
    if not any(can_fail(each.value) for each in tests):
        return
    rows = standing_alone(relation.input)
    groups = relation.copy() if step.kind == "aggregate" else rows.new("aggregate", input=rows)
    groups.input.become(rows.copy())
    groups.body.group_type = groups.body.group_type or groups.body.GROUP_TYPE_GROUPBY
    for key, part in zip(groups.keys, keys, strict=True):
        key.become(part.value.copy() if part.path else part.value.alias(_name_of(part)))
    outputs = [value.alias(name) for name, value in totals.items()]
    del groups.body.aggregate_expressions[:]
    for each in (*outputs, from_text("count(1)").alias(GROUP_SIZE)):
        groups.body.aggregate_expressions.append(each.message)
    yield Trial(step, relation, groups, tests, Over.GROUPS)


def _name_of(part: Part) -> str:
    return shown(uncaught(part.value))


# Conditions.


def _of_filter(step: Step) -> Iterator[Trial]:
    """Spark applies a condition on one side of a join before it joins."""
    yield from _of_inputs(replace(step, filters=()))

    conditions, rows = Part(step.relation.expressions[0]).conjuncts(), step.relation.input
    if not any(can_fail(each.value) for each in conditions):
        return
    places: dict[tuple[int, ...], list[int]] = {}
    for number, each in enumerate(conditions):
        places.setdefault(_way_down(each.value, rows), []).append(number)
    for way, own in sorted(places.items(), key=lambda each: -len(each[0])):
        place = reduce(lambda relation, side: relation.inputs[side], way, rows)
        conditions = Part(step.relation.expressions[0]).conjuncts()
        trial, after, tests = _trial(step, place, []), list[Expression](), []
        is_correlated = not step.references and step.relation.schema is None
        for each in (conditions[n] for n in own):
            if is_correlated and not type_of(each.value, trial.rows):
                tests += [Test(side, side.value) for side in each.sides()]
            else:
                tests.append(Test(each, each.value, after=tuple(after)))
                after.append(each.value.copy())
        yield replace(trial, tests=tests)


def _way_down(condition: Expression, rows: Relation) -> tuple[int, ...]:
    """The side that it moves to at each join."""
    if rows.kind == "join" and not is_computed_apart(condition):
        kind = rows.join_type
        for number, other in enumerate(("RIGHT_OUTER", "LEFT_OUTER")):
            side = rows.inputs[number]
            if not (other in kind or "FULL" in kind) and type_of(condition, side):
                return number, *_way_down(condition, side)
    return ()


def _of_join(step: Step) -> Iterator[Trial]:
    """Each side's conditions and then its keys, and last the conditions on both."""
    join = step.relation
    for number in range(2):
        if tests := [each for each in _of_side(join, number) if can_fail(each.value)]:
            yield _trial(step, join.inputs[number], tests)
    kinds = _kinds_of(join) if join.expressions else []
    if any(kind == _BOTH and can_fail(part.value) for part, kind in kinds):
        pairs = join.copy()
        pairs.body.join_type = pairs.body.JOIN_TYPE_INNER
        pairs.expressions[0].become(from_text("true"))
        rest = [part for part, kind in kinds if kind == _BOTH]
        for part, kind in kinds:
            if kind != _BOTH:
                pairs.expressions[0].become(call("and", pairs.expressions[0], part.value))
        after = [each.value.copy() for each in rest]
        tests = [Test(each, each.value, after=tuple(after[:n])) for n, each in enumerate(rest)]
        yield Trial(step, join, pairs, tests, Over.PAIRS)


def _kinds_of(join: Relation) -> list[tuple[Part, int]]:
    """Each condition, and which rows it is about."""

    def side_of(part: Part) -> int:
        sides = (n for n, rows in enumerate(join.inputs) if type_of(part.value, rows))
        return next(sides, _BOTH)

    # A condition on a side whose rows stay without a partner is tested only on pairs.
    kinds, kept = [], _KEPT_SIDES.get(join.join_type, ())
    for each in Part(join.expressions[0]).conjuncts():
        sides = set(map(side_of, each.sides()))
        kind = _KEYS if sides == {_LEFT, _RIGHT} else side_of(each)
        kinds.append((each, _BOTH if kind in kept else kind))
    return kinds


def _of_side(join: Relation, number: int) -> Iterator[Test]:
    rows, other = join.inputs[number], join.inputs[1 - number]
    kinds = _kinds_of(join) if join.expressions else []
    after: list[Expression] = []
    for part, _ in (each for each in kinds if each[1] == number):
        yield Test(part, part.value, after=tuple(after))
        after.append(part.value.copy())
    keys = [(Test(None, e), e) for e in (attribute(quoted(n)) for n in join.body.using_columns)]
    for part, _ in (each for each in kinds if each[1] == _KEYS):
        own, partner = sorted(part.sides(), key=lambda each: not type_of(each.value, rows))
        keys.append((Test(own, own.value, after=tuple(after)), partner.value))
    for test, partners in keys:
        is_text = type_of(test.value, rows) == StringType()
        kind = _cast_of_text(type_of(partners, other), rows) if is_text else None
        yield _cast(test, kind) if kind else test


def _cast_of_text(other: DataType | None, rows: Relation) -> str | None:
    """The type that Spark makes of text that meets a value of another type."""
    if other is None or isinstance(other, StringType):
        return None
    kind = type_of(from_text(f"coalesce(CAST(NULL AS {other.simpleString()}), '')"), rows)
    return None if kind is None or isinstance(kind, StringType) else kind.simpleString().upper()


def _of_union(step: Step) -> Iterator[Trial]:
    if (whole := step.relation.schema) is None:
        return
    by_name = {each.name.lower(): each for each in whole}
    for side in step.relation.inputs:
        tests = []
        for at, own in enumerate(side.schema or ()):
            made = by_name[own.name.lower()] if step.relation.body.by_name else whole[at]
            if own.dataType == StringType() and not isinstance(made.dataType, StringType):
                column = Test(None, attribute(quoted(own.name)), made.name.lower())
                tests.append(_cast(column, made.dataType.simpleString().upper()))
        yield Trial(step, side, side, [each for each in tests if step.uses(each.name)])


def crossed_union_cause(union: Relation) -> str | None:
    """If its sides have the same names in another order, and so types that differ."""
    if union.kind != "set_op" or union.body.by_name:
        return None
    left, right = (each.schema for each in union.inputs)
    if not (left and right) or sorted(map(str.lower, left.names)) != sorted(
        map(str.lower, right.names)
    ):
        return None
    crossed = [
        (one.name, other.name)
        for one, other in zip(left, right, strict=True)
        if one.name.lower() != other.name.lower() and one.dataType != other.dataType
    ]
    return crossed_union(crossed) if crossed else None
