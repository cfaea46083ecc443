"""Searches a Connect plan, from the leaves up, for the rows on which an expression fails."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Column, DataFrame, Row
from pyspark.sql.connect import functions as F

from spa_jupyter.spark.connect.plan.guards import is_computed_apart, use_of
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation
from spa_jupyter.spark.connect.plan.optimizer import PROJECTIONS, Step, steps_of
from spa_jupyter.spark.errors import JvmFault, describe, is_cancellation
from spa_jupyter.spark.plan.probes import MOST_ROWS, MOST_TESTED_APART, UNFOLDABLE_NULL, Unclear
from spa_jupyter.spark.plan.protocol import Doubt, FailingRow, WantedRows, row_of

# Functions whose arguments are computed for each input row, apart from their own result.
_OVER_ROWS = re.compile(
    r"(try_)?(sum|avg)|mean|(min|max)(_by)?|count(_if)?|(first|last|any)(_value)?|collect_\w+|median"
    r"|mode|(approx_)?percentile\w*|approx_count_distinct|std\w*|var(iance|_\w+)|corr|lag|lead"
    r"|(pos)?explode(_outer)?|inline"
)
# Each row's own message takes a request.
_EXPLAINED = 10


class _Test(NamedTuple):
    value: Expression
    use: Expression | None = None
    """The later expression that holds the value, and may spare a row."""
    doubt: Doubt | None = None


class Search:
    def __init__(self, wanted: WantedRows) -> None:
        self._fault, self._check_time = wanted.fault, wanted.check_time

    def failing_rows(self, root: Relation) -> list[FailingRow]:
        """Rows that may be spared do not end the search, since the cause may lie above them."""
        found: list[FailingRow] = []
        for step in steps_of(root.copy()):
            try:
                found += self._failing_in(step)
            except PySparkException as error:
                if is_cancellation(error) or not found:
                    raise
                break  # the probe failed on those rows
            if any(not each.may_be_innocent for each in found):
                break
            _make_safe(step, every_column=bool(found))
        return found

    def _failing_in(self, step: Step) -> list[FailingRow]:
        doubt = Doubt.SPARED if step.may_be_spared else None
        for rows, tests, are_conditions in _trials(step):
            # A probe that does not resolve, such as a key on the other side, tests nothing.
            with suppress(AnalysisException):
                if found := self._tested(rows, tests, are_conditions, doubt):
                    return found
        if step.kind == "aggregate":
            with suppress(AnalysisException):
                return self._groups(step.relation, doubt)
        return []

    def _tested(
        self, rows: DataFrame, tests: list[_Test], are_conditions: bool, doubt: Doubt | None
    ) -> list[FailingRow]:
        self._check_time()
        if not are_conditions:
            tests = _narrowed(rows, tests)
            self._check_time()
        if not any(_can_fail(test.value) for test in tests):
            return []
        fate = F.when(F.lit(False), -1)
        for number, (value, use, _) in enumerate(tests):
            if _can_fail(value):
                failed = _fails(value.column)
                fate = fate.when(failed & _fails(use.column) if use else failed, number)
            if are_conditions:
                fate = fate.when(~value.column.eqNullSafe(True), -1)
        probe = rows.select("*", fate.alias("_spa_fate")).filter("_spa_fate >= 0")
        found = probe.limit(MOST_ROWS + 1).collect()
        doubt = Doubt.TOO_MANY if len(found) > MOST_ROWS else doubt
        failing = []
        for number, (value, _, own_doubt) in enumerate(tests):
            own = [
                row_of(row.__fields__[:-1], list(row[:-1]))
                for row in found[:MOST_ROWS]
                if row[-1] == number
            ]
            told = [self._alone(row, rows, value) for row in own[:_EXPLAINED]]
            classes = {fault.error_class for fault in told if fault}
            shown = _shown(value) if own else None
            for place, row in enumerate(own):
                fault = told[place] if place < len(told) else None
                text = f"[{fault.error_class}] {fault.message}" if fault else None
                if not fault and len(classes) == 1:
                    text = f"[{min(classes)}] The expression fails on this row."
                unsure = Doubt.UNEXPLAINED if not fault and len(classes) > 1 else None
                unsure = doubt or own_doubt or unsure
                failing.append(FailingRow(row, text, shown, value.function or None, unsure))
        return failing

    def _alone(self, row: Row, rows: DataFrame, value: Expression) -> JvmFault | None:
        """Spark evaluates an expression over one local row without a job."""
        self._check_time()
        if is_computed_apart(value):
            return None
        schema = rows.schema
        try:
            alone = rows.sparkSession.createDataFrame([row], schema)
            alone.select(value.detached().column).collect()
        except PySparkException as error:
            return None if isinstance(error, AnalysisException) else describe(error)
        return None

    def _groups(self, aggregate: Relation, doubt: Doubt | None) -> list[FailingRow]:
        groups = aggregate.input.frame.groupBy(*(key.column for key in aggregate.keys))
        failing = []
        for value, _ in (each.unaliased() for each in aggregate.outputs):
            calls = [part for part in value.walk() if _OVER_ROWS.fullmatch(part.function)]
            shown, failed = [each.column for each in calls], _fails(value.column)
            totals = [each for each in calls if each.function in ("sum", "avg")]
            if totals and "OVERFLOW" in self._fault.error_class:
                value = totals[0]
                argument = value.children[0].column
                shown = [F.count(argument).alias("rows")]
                total = F.call_function(f"try_{value.function}", argument)
                failed = total.isNull() & (F.count(argument) > 0)
            elif calls == [value]:
                continue
            probe = groups.agg(*shown, failed.alias("_spa_fate")).filter("_spa_fate")
            for row in probe.drop("_spa_fate").limit(MOST_ROWS).collect():
                failing.append(FailingRow(row, None, _shown(value), value.function, doubt))
        return failing


def _make_safe(step: Step, every_column: bool) -> None:
    """Later probes select whole rows, and so compute columns that the query does not."""
    for value, name in step.relation.aliases if step.kind in PROJECTIONS else ():
        can_be_caught = _can_fail(value) and not (_changes_rows(value) or is_computed_apart(value))
        if can_be_caught and (every_column or _may_skip(step, name.lower())):
            value.become(step.relation.expression_of(caught(value)))


def _trials(step: Step) -> Iterator[tuple[DataFrame, list[_Test], bool]]:
    """Some rows, what to try on them, and whether those are conditions that run in turn."""
    relation, conditions = step.relation, step.relation.conditions
    if step.kind == "join" and conditions:
        left, right = (each.frame for each in relation.inputs)
        keys = [each for each in conditions if each.function in ("==", "<=>")]
        for operand in (operand for key in keys for operand in key.children):
            yield from ((side, [_Test(operand)], False) for side in (left, right))
        rest = [_Test(each) for each in conditions if each not in keys]
        yield left.join(right, [key.column for key in keys] or F.lit(True)), rest, True
    elif hasattr(relation.body, "input"):
        rows = relation.input.frame
        for condition in () if conditions else step.filters:
            rows = rows.filter(caught(condition.detached()))
        rows = _with_lateral_aliases(rows, step)
        used = [(value, name) for value, name in step.named if step.uses(name)]
        yield rows, [_Test(each) for value, _ in used for each in _arguments(value)], False
        if conditions:
            yield rows, [_Test(each) for each in conditions], True
        elif step.kind != "aggregate":
            used = [(v.children[0] if v.kind == "sort_order" else v, name) for v, name in used]
            tests = [_test(rows, step, *each) for each in used if not _changes_rows(each[0])]
            yield rows, tests, False


def _narrowed(rows: DataFrame, tests: list[_Test]) -> list[_Test]:
    """Of a wide step's tests, those in the batches that fail on some row."""
    tests, size = [test for test in tests if _can_fail(test.value)], MOST_TESTED_APART
    if len(tests) <= size:
        return tests
    batches = [tests[start : start + size] for start in range(0, len(tests), size)]
    together = (F.struct(*(test.value.column for test in batch)) for batch in batches)
    verdicts = rows.select(*(_fails(each).alias(f"_spa_{n}") for n, each in enumerate(together)))
    any_fails = verdicts.agg(*(F.max(f"_spa_{n}") for n in range(len(batches)))).collect()[0]
    return [
        test for batch, failed in zip(batches, any_fails, strict=True) if failed for test in batch
    ]


def _test(rows: DataFrame, step: Step, value: Expression, name: str | None) -> _Test:
    if name is None or not _can_fail(value):
        return _Test(value)
    with suppress(Unclear, AnalysisException):
        use = use_of(name, step)
        if use is None or (not _changes_rows(use) and rows.select(use.column).columns):
            return _Test(value, use)
    return _Test(value, doubt=Doubt.GUARDED)


def _may_skip(step: Step, name: str) -> bool:
    """Whether the query may leave a column uncomputed for some rows."""
    try:
        return not step.uses(name) or use_of(name, step) is not None
    except Unclear:
        return True


def _with_lateral_aliases(rows: DataFrame, step: Step) -> DataFrame:
    """An item of a select may name an earlier one, if the input has no column of that name."""
    named = step.named if step.kind == "project" else []
    last_use = {name: place for place, (each, _) in enumerate(named) for name in each.mentions}
    for place, (value, name) in enumerate(named):
        if name is None or last_use.get(name, -1) <= place or _changes_rows(value):
            continue
        with suppress(AnalysisException):
            if name not in map(str.lower, rows.columns):
                rows = rows.withColumn(name, caught(value))
    return rows


def _fails(value: Column) -> Column:
    # try_to_binary catches whatever its argument raises, which no other try_ function promises.
    attempt = F.try_to_binary(F.size(F.array(value)).cast("string"), F.lit("utf-8"))
    return F.coalesce(F.expr(UNFOLDABLE_NULL), attempt).isNull()


def caught(value: Expression) -> Column:
    """Null where it fails."""
    return F.when(~_fails(value.column), value.column)


def _arguments(value: Expression) -> Iterator[Expression]:
    """The parts that are computed for every row, whatever guards the whole."""
    for part in value.walk():
        for name, arguments in [(part.function, part.children), *part.calls_in_text]:
            if part.is_udf or _OVER_ROWS.fullmatch(name):
                yield from (each for each in arguments if not _changes_rows(each))
        yield from map(Expression, part.message.window.partition_spec)
        yield from (Expression(order.child) for order in part.message.window.order_spec)


def _changes_rows(value: Expression) -> bool:
    """Whether it holds an aggregate or a generator, and so has no value for one row."""
    if value.kind == "window" or any("OVER" in each.words for each in value.sql.levels()):
        return False
    names = [value.function, *(name for name, _ in value.sql.calls())]
    return any(map(_OVER_ROWS.fullmatch, names)) or any(map(_changes_rows, value.children))


def _can_fail(value: Expression) -> bool:
    if value.sql:
        return not value.sql.is_plain
    return not (value.is_star or value.is_udf or value.kind in ("literal", "unresolved_attribute"))


def _shown(value: Expression) -> str:
    parts, name = [_shown(each) for each in value.children], value.function
    body = getattr(value.message, value.kind)
    match value.kind:
        case "expression_string":
            return value.sql.text
        case "unresolved_attribute":
            return str(body.unparsed_identifier)
        case "unresolved_named_lambda_variable":
            return ".".join(body.name_parts)
        case "literal":
            literal = getattr(body, body.WhichOneof("literal_type"))
            return repr(literal) if isinstance(literal, (str, int, float)) else "..."
        case "cast":
            return f"CAST({parts[0]} AS {(body.type_str or body.type.WhichOneof('kind')).upper()})"
        case "unresolved_extract_value":
            return f"{parts[0]}[{parts[1]}]"
        case "unresolved_function" if len(parts) == 2 and not name.isidentifier():
            return f"({parts[0]} {name} {parts[1]})"
    return f"{getattr(body, 'function_name', value.kind)}({', '.join(parts)})"
