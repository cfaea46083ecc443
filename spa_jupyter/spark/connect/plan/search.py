"""Searches a Connect plan, from the leaves up, for the rows on which an expression fails."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql.connect import functions as F

from spa_jupyter.spark.connect.plan.guards import use_of
from spa_jupyter.spark.connect.plan.plans import (
    UDF,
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
from spa_jupyter.spark.errors import is_cancellation
from spa_jupyter.spark.jvm_errors import JvmFault, describe
from spa_jupyter.spark.plan.probes import (
    MAY_BE_GUARDED,
    MAY_BE_INNOCENT,
    MAY_BE_SPARED,
    MOST_ROWS,
    MOST_TESTED_APART,
    TOO_MANY,
    UNFOLDABLE_NULL,
    Unclear,
    row_of,
)
from spa_jupyter.spark.plan.protocol import FailingRow
from spa_jupyter.spark.rows import sql_text

# Functions whose arguments are computed for each input row, apart from their own result.
_OVER_ROWS = re.compile(
    r"(try_)?(sum|avg)|mean|(min|max)(_by)?|count(_if)?|(first|last|any)(_value)?|collect_\w+|median"
    r"|mode|(approx_)?percentile\w*|approx_count_distinct|std\w*|var(iance|_\w+)|corr|lag|lead"
    r"|(pos)?explode(_outer)?|inline"
)
# Each row's own message takes a request.
_EXPLAINED = 10
_UNEXPLAINED = "These rows fail in more than one way, and only the first were told apart."


class _Test(NamedTuple):
    value: Any
    use: Any = None
    """The later expression that holds the value, and may spare a row."""
    doubt: str | None = None


class Search:
    def __init__(
        self, dataframe: Any, fault: JvmFault, limit: int, check_time: Callable[[], None]
    ) -> None:
        self._check_time = check_time
        self._dataframe = dataframe
        self._spark = dataframe.sparkSession
        self._fault = fault

    def failures(self) -> list[FailingRow]:
        """Rows that may be spared do not end the search, since the cause may lie above them."""
        found: list[FailingRow] = []
        for step in steps_of(self._dataframe):
            try:
                found += self._failures_in(step)
            except PySparkException as error:
                if is_cancellation(error) or not found:
                    raise
                break  # the probe failed on those rows
            if any(failure.doubt not in MAY_BE_INNOCENT for failure in found):
                break
            self._make_safe(step, every_column=bool(found))
        return found

    def _failures_in(self, step: Step) -> list[FailingRow]:
        doubt = MAY_BE_SPARED if step.may_be_spared else None
        for rows, tests, are_conditions in self._trials(step):
            # A probe that does not resolve, such as a key on the other side, tests nothing.
            with suppress(AnalysisException):
                if found := self._tested(rows, tests, are_conditions, doubt):
                    return found
        if kind(step.relation) == "aggregate":
            with suppress(AnalysisException):
                return self._groups(step, doubt)
        return []

    def _make_safe(self, step: Step, every_column: bool) -> None:
        """Later probes select whole rows, and so compute columns that the query does not."""
        if kind(step.relation) == "with_columns":
            aliases = list(step.body.aliases)
        elif kind(step.relation) == "project":
            aliases = [each.alias for each in step.expressions if kind(each) == "alias"]
        else:
            return
        for alias in aliases:
            value, name = alias.expr, alias.name[0].lower()
            is_apart = _changes_rows(value) or any(kind(p) in (UDF, "window") for p in walk(value))
            if is_apart or len(alias.name) > 1 or not _can_fail(value):
                continue
            if every_column or _may_skip(step, name):
                value.CopyFrom(caught(column(value)).to_plan(self._spark.client))

    def _trials(self, step: Step) -> Iterator[tuple[Any, list[_Test], bool]]:
        if kind(step.relation) == "join" and step.body.HasField("join_condition"):
            left, right = frame(step.body.left, self._spark), frame(step.body.right, self._spark)
            conditions = conjuncts(step.body.join_condition)
            keys = [
                each
                for each in conditions
                if each.unresolved_function.function_name in ("==", "<=>")
            ]
            for operand in (operand for key in keys for operand in nested(key)):
                yield from ((side, [_Test(operand)], False) for side in (left, right))
            rest = [_Test(each) for each in conditions if each not in keys]
            yield left.join(right, [column(key) for key in keys] or F.lit(True)), rest, True
        elif hasattr(step.body, "input"):
            rows = frame(step.body.input, self._spark)
            is_filter = kind(step.relation) == "filter"
            for condition in () if is_filter else step.filters:
                rows = rows.filter(caught(column(detached(condition))))
            rows = _with_lateral_aliases(rows, step)
            used = [(value, name) for value, name in step.named if step.uses(name)]
            yield rows, [_Test(each) for value, _ in used for each in _arguments(value)], False
            if is_filter:
                yield rows, [_Test(each) for each in conjuncts(step.body.condition)], True
            elif kind(step.relation) != "aggregate":
                used = [(v.sort_order.child if kind(v) == "sort_order" else v, n) for v, n in used]
                tests = [_test(rows, step, *each) for each in used if not _changes_rows(each[0])]
                yield rows, tests, False

    def _tested(
        self, rows: Any, tests: list[_Test], are_conditions: bool, doubt: str | None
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
                failed = fails(column(value))
                fate = fate.when(failed if use is None else failed & fails(column(use)), number)
            if are_conditions:
                fate = fate.when(~column(value).eqNullSafe(True), -1)
        probe = rows.select("*", fate.alias("_spa_fate")).filter("_spa_fate >= 0")
        found = probe.limit(MOST_ROWS + 1).collect()
        doubt = TOO_MANY if len(found) > MOST_ROWS else doubt
        failures = []
        for number, (value, _, own_doubt) in enumerate(tests):
            own = [
                row_of(row.__fields__[:-1], list(row[:-1]))
                for row in found[:MOST_ROWS]
                if row[-1] == number
            ]
            told = [self._alone(row, rows.schema, value) for row in own[:_EXPLAINED]]
            classes = {fault.error_class for fault in told if fault}
            for place, row in enumerate(own):
                fault = told[place] if place < len(told) else None
                text = f"[{fault.error_class}] {fault.message}" if fault else None
                if not fault and len(classes) == 1:
                    text = f"[{min(classes)}] The expression fails on this row."
                unsure = _UNEXPLAINED if not fault and len(classes) > 1 else None
                function = value.unresolved_function.function_name or None
                unsure = doubt or own_doubt or unsure
                failures.append(FailingRow(row, text, _shown(value), function, unsure))
        return failures

    def _alone(self, row: Any, schema: Any, value: Any) -> JvmFault | None:
        """Spark evaluates an expression over one local row without a job."""
        self._check_time()
        if any(kind(part) in (UDF, "window") for part in walk(value)):
            return None
        try:
            self._spark.createDataFrame([row], schema).select(column(detached(value))).collect()
        except AnalysisException:
            return None
        except PySparkException as error:
            return describe(error)
        return None

    def _groups(self, step: Step, doubt: str | None) -> list[FailingRow]:
        keys = [column(key) for key in step.body.grouping_expressions]
        groups = frame(step.body.input, self._spark).groupBy(*keys)
        failures = []
        for value, _ in map(unaliased, step.body.aggregate_expressions):
            calls = [part for part in walk(value) if _OVER_ROWS.fullmatch(_name(part))]
            shown, failed = [column(call) for call in calls], fails(column(value))
            totals = [call for call in calls if _name(call) in ("sum", "avg")]
            if totals and "OVERFLOW" in self._fault.error_class:
                value = totals[0]
                argument = column(value.unresolved_function.arguments[0])
                shown = [F.count(argument).alias("rows")]
                total = F.call_function(f"try_{_name(value)}", argument)
                failed = total.isNull() & (F.count(argument) > 0)
            elif calls == [value]:
                continue
            probe = groups.agg(*shown, failed.alias("_spa_fate")).filter("_spa_fate")
            for row in probe.drop("_spa_fate").limit(MOST_ROWS).collect():
                failures.append(FailingRow(row, None, _shown(value), _name(value), doubt))
        return failures


def _narrowed(rows: Any, tests: list[_Test]) -> list[_Test]:
    """Of a wide step's tests, those in the batches that fail on some row."""
    tests, size = [test for test in tests if _can_fail(test.value)], MOST_TESTED_APART
    if len(tests) <= size:
        return tests
    batches = [tests[start : start + size] for start in range(0, len(tests), size)]
    together = (F.struct(*(column(test.value) for test in batch)) for batch in batches)
    verdicts = rows.select(*(fails(each).alias(f"_spa_{n}") for n, each in enumerate(together)))
    any_fails = verdicts.agg(*(F.max(f"_spa_{n}") for n in range(len(batches)))).collect()[0]
    return [
        test for batch, failed in zip(batches, any_fails, strict=True) if failed for test in batch
    ]


def _test(rows: Any, step: Step, value: Any, name: str | None) -> _Test:
    if name is None or not _can_fail(value):
        return _Test(value)
    with suppress(Unclear, AnalysisException):
        use = use_of(name, step)
        if use is None or (not _changes_rows(use) and rows.select(column(use)).columns):
            return _Test(value, use)
    return _Test(value, doubt=MAY_BE_GUARDED)


def _may_skip(step: Step, name: str) -> bool:
    """Whether the query may leave a column uncomputed for some rows."""
    try:
        return not step.uses(name) or use_of(name, step) is not None
    except Unclear:
        return True


def _with_lateral_aliases(rows: Any, step: Step) -> Any:
    """An item of a select may name an earlier one, if the input has no column of that name."""
    named = step.named if kind(step.relation) == "project" else []
    last_use = {name: place for place, (each, _) in enumerate(named) for name in names_in([each])}
    for place, (value, name) in enumerate(named):
        if name is None or last_use.get(name, -1) <= place or _changes_rows(value):
            continue
        with suppress(AnalysisException):
            if name not in map(str.lower, rows.columns):
                rows = rows.withColumn(name, caught(column(value)))
    return rows


def fails(value: Any) -> Any:
    # try_to_binary catches whatever its argument raises, which no other try_ function promises.
    attempt = F.try_to_binary(F.size(F.array(value)).cast("string"), F.lit("utf-8"))
    return F.coalesce(F.expr(UNFOLDABLE_NULL), attempt).isNull()


def caught(value: Any) -> Any:
    return F.when(~fails(value), value)


def _name(expression: Any) -> str:
    return str(expression.unresolved_function.function_name.lower())


def _arguments(value: Any) -> Iterator[Any]:
    """The parts that are computed for every row, whatever guards the whole."""
    for part in walk(value):
        if kind(part) == UDF or _OVER_ROWS.fullmatch(_name(part)):
            yield from (each for each in nested(part) if not _changes_rows(each))
        elif kind(part) == "window":
            yield from part.window.partition_spec
            yield from (order.child for order in part.window.order_spec)
        text = part.expression_string.expression
        for word, start, end in sql_text.bracketed(text):
            if _OVER_ROWS.fullmatch(word):
                inside = re.sub(r"^\s*DISTINCT\b", "", text[start:end], flags=re.I)
                yield from map(from_text, sql_text.split(inside))


def _changes_rows(value: Any) -> bool:
    """Whether it holds an aggregate or a generator, and so has no value for one row."""
    if kind(value) == "window":
        return False
    text = value.expression_string.expression
    words = [_name(value), *(word for word, _, _ in sql_text.bracketed(text))]
    is_one = any(map(_OVER_ROWS.fullmatch, words)) and "over" not in sql_text.names_in(text)
    return is_one or any(map(_changes_rows, nested(value)))


def _can_fail(value: Any) -> bool:
    if kind(value) == "expression_string":
        return not re.fullmatch(r"[\w.`]*\*?", value.expression_string.expression)
    return kind(value) not in (
        "literal",
        "unresolved_attribute",
        "unresolved_star",
        "unresolved_regex",
        UDF,
    )


def _shown(value: Any) -> str:
    parts, name = [_shown(each) for each in nested(value)], _name(value)
    body = getattr(value, kind(value))
    match kind(value):
        case "expression_string":
            return str(body.expression)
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
    return f"{getattr(body, 'function_name', kind(value))}({', '.join(parts)})"
