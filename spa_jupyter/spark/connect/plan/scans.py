"""Runs a trial: one scan for the rows that fail in any way, which are then told apart locally.

Spark evaluates expressions over local rows with no job and no compiling, so a step with hundreds
of expressions costs one `try` for each row that it reads.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import Row
from pyspark.sql.pandas.types import to_arrow_schema
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.executor.udf.row_filter import CANNOT_HOLD
from spa_jupyter.spark.connect.client import part as connect_part
from spa_jupyter.spark.connect.plan.expression_text import shown
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, call, from_text
from spa_jupyter.spark.connect.plan.parts import Part, rewritten
from spa_jupyter.spark.connect.plan.trials import Test, Trial
from spa_jupyter.spark.connect.plan.tries import Tries, any_of, uncaught
from spa_jupyter.spark.errors import JvmFault, describe, is_cancellation
from spa_jupyter.spark.plan.causes import SUBQUERY_ROWS
from spa_jupyter.spark.plan.operators import PREFIX, new_column
from spa_jupyter.spark.plan.probes import MOST_ROWS
from spa_jupyter.spark.plan.protocol import Doubt
from spa_jupyter.spark.row_values import from_numbers, numbered, row_of

# Each bad value's own message takes a request.
EXPLAINED = 10
# The rows go back to the server in one request.
_MOST_VALUES = 1_000_000


def flag_of(test: Test, tries: Tries) -> Expression:
    """True, and never null, where the query would fail on it."""
    failed = tries.fails(test.value)
    if test.use:
        failed = call("and", failed, tries.fails(test.use))
    if test.after:
        holds = call("<=>", tries.caught(_in_turn(test.after)), from_text("true"))
        failed = call("and", failed, holds)
    return failed


def fails_any(tests: Sequence[Test], filters: Sequence[Expression], tries: Tries) -> Expression:
    plain = [each.value for each in tests if not (each.use or each.after)]
    flags = [flag_of(each, tries) for each in tests if each.use or each.after]
    if plain:
        together = (each.alias(f"_{number}") for number, each in enumerate(plain))
        flags.append(tries.fails(call("struct", *together)))
    return call("and", any_of(flags), passes(filters, tries)) if filters else any_of(flags)


def passes(filters: Sequence[Expression], tries: Tries) -> Expression:
    """A row on which a filter itself fails is not spared."""
    return call("coalesce", tries.caught(_in_turn(filters)), from_text("true"))


def _in_turn(conditions: Sequence[Expression]) -> Expression:
    """True or false. Unlike AND, it stops at a null."""
    no = from_text("false")
    return reduce(lambda rest, e: call("if", e, rest, no), reversed(conditions), from_text("true"))


class Scan:
    """A trial whose expressions read only columns with plain names, which local rows can have."""

    def __init__(self, trial: Trial, schema: StructType, tries: Tries) -> None:
        self.trial, self.schema, self.tries = trial, schema, tries
        names = [each.lower() for each in schema.names]
        self._names = {*names, "_metadata"}
        self._distinct = {name for name in names if names.count(name) == 1}
        self._added: dict[bytes, tuple[str, Expression]] = {}
        self.tests = {
            each: replace(
                each,
                value=self.over_columns(each.value),
                after=tuple(map(self.over_columns, each.after)),
                use=each.use and self.over_columns(each.use),
            )
            for each in trial.tests
        }
        self._filters = [self.over_columns(each.detached()) for each in trial.filters]

    @property
    def added(self) -> list[str]:
        return [name for name, _ in self._added.values()]

    def over_columns(self, value: Expression) -> Expression:
        return rewritten(value, self._column_for)

    def _column_for(self, part: Part) -> Expression | None:
        path = part.path
        if len(path) == 1 and path[0] in self._distinct:
            return None if part.sql else part.value.detached()
        is_column = path and (not part.sql or self._names.intersection(path))
        if not (is_column or part.is_apart):
            return None
        key = part.spelling.encode() if part.sql else _identity(part.value)
        return from_text(self._added.setdefault(key, (new_column(), part.value.copy()))[0])

    def name_of(self, column: str) -> str:
        """The user's own for one of its columns."""
        added = next((value for name, value in self._added.values() if name == column), None)
        if added is None:
            return column.strip() if column.endswith(") ") else column  # a total may be padded
        path = (
            [each.value for each in from_text(shown(added)).sql.split(".")]
            if Part(added).path
            else []
        )
        is_qualified = len(path) > 1 and path[0].lower() not in self._names
        return ".".join(path[is_qualified:]) or as_written(added)

    @property
    def rows(self) -> Relation:
        """With the added columns last."""
        if not self._added:
            return self.trial.rows
        added = (value.alias(name) for name, value in self._added.values())
        return self.trial.then(self.trial.rows, "project", expressions=[from_text("*"), *added])

    def failing(self, tests: Sequence[Test]) -> Relation:
        rows = self.rows
        condition = fails_any([self.tests[each] for each in tests], self._filters, self.tries)
        return rows.new("filter", input=rows, condition=condition)

    def sample(self, tests: Sequence[Test]) -> "Sample":
        most = max(min(MOST_ROWS, _MOST_VALUES // (len(self.schema) + 1)), 100)
        failing = self.failing(tests)
        table, schema = failing.frame.limit(most + 1)._to_table()  # type: ignore[operator]
        return Sample(self, table.slice(0, most), schema, table.num_rows <= most)


def _identity(value: Expression) -> bytes:
    bare = value.copy()
    for each in bare.walk():
        each.message.ClearField("common")
    return bytes(bare.message.SerializeToString())


def as_written(value: Expression) -> str:
    """A total or a subquery stands in a column that is named by its text."""
    sql = from_text(shown(uncaught(value))).sql
    names = (each for each in sql.paths() if len(each) == 1 and each.value.strip().endswith(")"))
    return sql.replaced((each, each.value.strip()) for each in names)


@dataclass(frozen=True, eq=False)
class Sample:
    scan: Scan
    table: Any
    """Arrow's, which keeps each value exactly."""
    schema: StructType
    is_whole: bool

    def __len__(self) -> int:
        return int(self.table.num_rows)

    @cached_property
    def _values(self) -> list[Row]:
        convert = connect_part("dataframe", "ArrowTableToRowsConversion").convert
        with suppress(*CANNOT_HOLD):
            return list(convert(self.table, self.schema))
        schema = numbered(self.schema)
        table = self.table.rename_columns(schema.names).cast(to_arrow_schema(schema))
        return [from_numbers(row, self.schema) for row in convert(table, schema)]

    @cached_property
    def own(self) -> list[int]:
        """The places of the user's columns."""
        return [n for n, name in enumerate(self.scan.schema.names) if not name.startswith(PREFIX)]

    def row(self, number: int) -> Row:
        return self.values(number, self.own, [self.schema.names[at] for at in self.own])

    def values(self, number: int, places: list[int], names: list[str]) -> Row:
        return row_of(names, [self._values[number][at] for at in places])

    def read_by(self, *values: Expression) -> list[int]:
        """The places of the columns that these read."""
        names = {name for each in values for name in each.names}
        listed = enumerate(each.lower() for each in self.schema.names)
        return [at for at, name in listed if name in names or "*" in names]

    def local(
        self,
        numbers: Sequence[int],
        places: list[int],
        texts: Mapping[str, list[str]] | None = None,
    ) -> Relation:
        """These rows and columns as local data, and then any columns of `texts`."""
        fields = [self.schema[at] for at in places]
        table = self.table.select(places).take(list(numbers))
        for name, values in (texts or {}).items():
            fields.append(StructField(name, StringType()))
            table = table.append_column(name, [values])
        apart = [StructField(f"_{n}", e.dataType, True, e.metadata) for n, e in enumerate(fields)]
        table = table.rename_columns([each.name for each in apart])
        data = connect_part("plan", "LocalRelation")(table, StructType(apart).json())
        rows = self.scan.trial.rows
        rows = replace(rows, message=data.plan(rows.session.client))
        return rows.new("to_df", input=rows, column_names=[each.name for each in fields])

    def where(
        self, flags: Sequence[Callable[[Tries], Expression]], reads: list[Expression]
    ) -> list[list[int]]:
        """For each flag, the rows in which it is true."""
        tries = self.scan.tries.for_local_rows()
        together = call("array", *(each(tries) for each in flags))
        rows = self.local(range(len(self)), self.read_by(*reads) or [0])
        found = rows.new("project", input=rows, expressions=[together]).frame.collect()
        return [[n for n, row in enumerate(found) if row[0][at]] for at in range(len(flags))]

    def failing(self, tests: Sequence[Test]) -> dict[Test, list[int]]:
        """The tests that some of its rows fail, with those rows."""
        own = [self.scan.tests[each] for each in tests]
        reads = [value for e in own for value in (e.value, e.use or e.value, *e.after)]
        found = self.where([partial(flag_of, each) for each in own], reads) if len(self) else []
        return {test: rows for test, rows in zip(tests, found, strict=False) if rows}

    def errors_of(self, value: Expression, numbers: list[int], most: int) -> dict[int, JvmFault]:
        """Of the rows that give it one of the first few distinct inputs."""
        places, told, errors = self.read_by(value), dict[str, JvmFault | None](), {}
        for number in numbers:
            given = repr([self._values[number][at] for at in places])
            if given not in told and len(told) < most:
                told[given] = self._error_of(value, number)
            if fault := told.get(given):
                errors[number] = fault
        return errors

    def _error_of(self, value: Expression, number: int) -> JvmFault | None:
        if (
            self.scan.trial.references != self.scan.trial.step.references
            and value.function == "assert_true"
        ):
            return JvmFault(SUBQUERY_ROWS, "The subquery gives more than one row.")
        rows = self.local([number], self.read_by(value) or [0])
        try:
            rows.new("project", input=rows, expressions=[value]).frame.collect()
        except PySparkException as error:
            if is_cancellation(error):
                raise
            return describe(error)
        return None


def scan_of(trial: Trial, tries: Tries) -> Scan | None:
    """Without the tests that do not resolve over its rows, such as those of an outer query's."""
    if (schema := trial.rows.schema) is None:
        return None
    scan = Scan(trial, schema, tries)
    if scan.failing(trial.tests).schema is not None:
        return scan
    if len(trial.tests) == 1:
        if not trial.filters:
            return None
        doubted = [replace(trial.tests[0], doubt=trial.tests[0].doubt or Doubt.SPARED)]
        return scan_of(replace(trial, tests=doubted, filters=()), tries)
    half = len(trial.tests) // 2
    halves = (replace(trial, tests=each) for each in (trial.tests[:half], trial.tests[half:]))
    if not (kept := [e.trial for each in halves if (e := scan_of(each, tries))]):
        return None
    filters = min((each.filters for each in kept), key=len)
    tests = [test for each in kept for test in each.tests]
    return Scan(replace(trial, tests=tests, filters=filters), schema, tries)


def leave_out(scan: Scan, tests: Sequence[Test]) -> None:
    """Puts a filter in the plan, which drops the rows that fail these tests."""
    if tests:
        trial = scan.trial
        filters = [each.detached() for each in trial.filters]
        is_good = call("not", fails_any(tests, filters, scan.tries))
        trial.place.become(trial.then(trial.place, "filter", condition=is_good))


def text_of(fault: JvmFault) -> str:
    """As `errors.read` reads it."""
    if fault.error_class.isupper():
        return f"[{fault.error_class}] {fault.message}"
    return f"Caused by: java.{fault.error_class}: {fault.message}"
