"""Names the rows on which each expression of a Connect plan fails, and the part at fault."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pyspark.errors import AnalysisException, PySparkException
from pyspark.sql import Row, SparkSession
from pyspark.sql.connect import functions as F
from pyspark.sql.types import StructType

from spa_jupyter.spark.connect.plan import transformers
from spa_jupyter.spark.connect.plan.failures import Failure, Walk
from spa_jupyter.spark.connect.plan.functions import CONDITIONAL
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, attribute, call, from_text
from spa_jupyter.spark.connect.plan.optimizer import Step
from spa_jupyter.spark.connect.plan.parts import Part
from spa_jupyter.spark.connect.plan.scans import EXPLAINED, Sample, as_written, leave_out, text_of
from spa_jupyter.spark.connect.plan.settings import skip_unreadable_files
from spa_jupyter.spark.connect.plan.strict_reads import StrictReader, is_strict
from spa_jupyter.spark.connect.plan.trials import (
    can_fail,
    crossed_union_cause,
    subquery_of,
    type_of,
)
from spa_jupyter.spark.connect.plan.tries import Tries, any_of, applied, uncaught
from spa_jupyter.spark.errors import JvmFault, is_cancellation, is_unreadable_file
from spa_jupyter.spark.plan import causes
from spa_jupyter.spark.plan.probes import MOST_ROWS
from spa_jupyter.spark.plan.protocol import Doubt, FailingRow, Site, WantedRows
from spa_jupyter.spark.row_values import row_of, rows_of
from spa_jupyter.spark.sql.text import quoted

_ALIKE = "The expression fails on this row."
_DIVISIONS = ("/", "%", "DIV")


class Search:
    def __init__(self, wanted: WantedRows, session: SparkSession) -> None:
        """What it finds belongs to `session`, though it may search in a copy of that."""
        self._wanted, self._fault, self._session = wanted, wanted.fault, session
        self._nulled: set[str] = set()
        """The columns that have a null where an earlier step failed."""
        self._lacks_rows, self._reads_unused = False, True

    def failing_rows(self, root: Relation) -> list[FailingRow]:
        """Rows are whole, unless a file has another type in a column that the query never reads."""
        try:
            return self._search(root)
        except PySparkException as error:
            if not is_unreadable_file(error):
                raise
        self._nulled, self._lacks_rows, self._reads_unused = set(), False, False
        return self._search(root)

    def _search(self, root: Relation) -> list[FailingRow]:
        probed = root.copy()
        if self._wanted.skips_unreadable:
            skip_unreadable_files(probed)
        self._walk = Walk(probed, self._wanted.check_time)
        self._written = {each.id: self._own(each) for each in root.walk()}
        found: list[FailingRow] = []
        try:
            for step in self._walk.steps():
                if "CAST" in self._fault.error_class and (
                    cause := crossed_union_cause(step.relation)
                ):
                    return [
                        *found,
                        FailingRow(None, None, "union", cause=cause, is_codes_fault=True),
                    ]
                found += self._failing_in(step)
        except PySparkException as error:
            is_retried = self._reads_unused and is_unreadable_file(error)
            if is_cancellation(error) or is_retried or not found:
                raise
            found = [replace(each, doubt=Doubt.UNFINISHED) for each in found]
        # Compiled code may raise Java's own error where local rows get one of Spark's conditions.
        name = self._fault.error_class
        is_renamed = not (name.isupper() or any(name in (each.text or "") for each in found))
        if is_renamed and len({each.expression for each in found}) == 1:
            return [replace(each, text=None) for each in found]
        return found

    def _own(self, relation: Relation) -> Relation:
        return replace(relation, session=self._session)

    def _failing_in(self, step: Step) -> Iterator[FailingRow]:
        if self._wanted.skips_malformed and is_strict(step.relation):
            step.relation.become(StrictReader(step).for_probes("DROPMALFORMED"))
        elif step.kind == "read" and not self._reads_unused:
            _blank_unused_columns(step)
        if step.kind == "ml_relation":
            yield from self._refused_by_transformer(step.relation)
        made: set[str] = set()
        for scan, failures in self._walk.failures(step):
            for sample in dict.fromkeys(each.sample for each in failures):
                yield from self._explained(sample, [e for e in failures if e.sample is sample])
            tests = [each.test for each in failures]
            self._walk.make_safe(scan.trial, tests)
            leave_out(scan, [each for each in tests if each.part is None])  # none can be made null
            made |= {each.name for each in tests if each.name}
            self._lacks_rows |= any(each.name is None or each.part is None for each in tests) and (
                step.kind not in ("project", "sort")
            )
        if step.kind == "aggregate" and "OVERFLOW" in self._fault.error_class:
            yield from self._overflowing(step)
        fed = (name for value, name in step.named if name and value.names & self._nulled)
        renamed = (new for new, old in step.renames.items() if old in self._nulled)
        self._nulled |= {*made, *fed, *renamed} if self._nulled else made

    def _explained(self, sample: Sample, failures: list[Failure]) -> Iterator[FailingRow]:
        scan, seen = sample.scan, set[tuple[str, int]]()
        for failure, part, numbers in _innermost(sample, failures):
            test, step, text = failure.test, scan.trial.step, as_written(part.value)
            query = subquery_of(test, step)
            if query and query.schema is not None:
                cause = causes.subquery_rows([])
                rows = self._own(query.input if query.kind == "project" else query).frame
                name = _name_of_subquery(test.name, step)
                yield FailingRow(None, None, name, cause=cause, is_codes_fault=True, subquery=rows)
                continue
            value = scan.over_columns(part.value)
            places = sample.read_by(*_outer_columns(query)) if query else sample.read_by(value)
            inputs = _inputs(sample, numbers, places)
            if part.value.names & self._nulled:  # the search itself may have put that null there
                numbers = [each for each in numbers if None not in tuple(inputs[each])]
            numbers = [each for each in numbers if (text, each) not in seen]
            seen.update((text, each) for each in numbers)
            texts = self._texts(sample, value, numbers, len(failures))
            if texts and all("BY_ZERO" in (each or "") for each, _ in texts.values()):
                divisor = sample.read_by(scan.over_columns(_divisor(part)))
                inputs = _inputs(sample, numbers, divisor or places)
            elif cast := _cast_among(sample, places, texts):
                inputs = _inputs(sample, numbers, cast)
            row = FailingRow(None, None, text, part.function or None, self._doubt(failure))
            if query:
                keys = [scan.name_of(sample.schema.names[at]) for at in places]
                cause = causes.subquery_rows(keys)
                row = replace(
                    row, expression=_name_of_subquery(test.name, step), function=None, cause=cause
                )
            elif test.part:
                schema = StructType([sample.schema[at] for at in sample.own])
                made_by = self._walk.merged.get((step.relation.id, test.name or ""))
                written = self._written.get(made_by or step.relation.id, self._own(step.relation))
                own = test.part.value if part.value is test.value else part.value
                row = replace(row, site=Site(written, uncaught(own), schema))
            if numbers and not query and (always := _failing_always(sample, part, len(numbers))):
                row = replace(row, cause=always, is_codes_fault=True)
            for place, number in enumerate(numbers):
                message, unsure = texts[number]
                yield replace(
                    row,
                    row=sample.row(number) if place < self._wanted.limit else None,
                    text=message,
                    inputs=inputs[number] or None,
                    doubt=row.doubt or unsure,
                )

    def _doubt(self, failure: Failure) -> Doubt | None:
        if not failure.sample.is_whole:
            return Doubt.TOO_MANY
        if failure.sample.scan.trial.step.may_be_spared:
            return Doubt.SPARED
        follows = self._lacks_rows or failure.test.value.names & self._nulled
        return failure.test.doubt or (Doubt.KNOCK_ON if follows else None)

    def _texts(
        self, sample: Sample, value: Expression, numbers: list[int], groups: int
    ) -> dict[int, tuple[str | None, Doubt | None]]:
        """Each row's error. Past the first few values, only its class is known."""
        self._wanted.check_time()
        told = sample.errors_of(value, numbers, max(EXPLAINED // groups, 1))
        classes = {each.error_class for each in told.values()}
        alike = text_of(JvmFault(min(classes), _ALIKE)) if classes else None
        rest = (None, Doubt.UNEXPLAINED) if len(classes) > 1 else (alike, None)
        return {n: (text_of(told[n]), None) if n in told else rest for n in numbers}

    def _overflowing(self, step: Step) -> Iterator[FailingRow]:
        aggregate, doubt = step.relation, Doubt.SPARED if step.may_be_spared else None
        groups = aggregate.input.frame.groupBy(*(key.column for key in aggregate.keys))
        parts = (part for each in aggregate.outputs for part in Part(each).unaliased().walk())
        for total in [e for e in parts if e.is_aggregate and e.function in ("sum", "avg")]:
            argument = total.arguments[0].value
            tried = applied(f"try_{total.function}", argument)
            failed = tried.column.isNull() & (F.count(argument.column) > 0)
            probe = groups.agg(F.count(argument.column).alias("rows"), failed.alias("_spa_fate"))
            with suppress(AnalysisException):
                for row in probe.filter("_spa_fate").drop("_spa_fate").limit(MOST_ROWS).collect():
                    yield FailingRow(row, None, as_written(total.value), total.function, doubt)

    def _refused_by_transformer(self, step: Relation) -> Iterator[FailingRow]:
        if (refused := transformers.refused_by(step)) is None:
            return
        rows, columns = rows_of(refused.frame.limit(MOST_ROWS + 1)), transformers.columns_of(step)
        for row in rows[:MOST_ROWS]:
            names = [e for e in columns if row[e] is None or row[e] != row[e]] or columns
            yield FailingRow(
                row,
                None,
                transformers.name_of(step),
                doubt=Doubt.TOO_MANY if len(rows) > MOST_ROWS else None,
                inputs=row_of(names, [row[each] for each in names]),
                cause=causes.refused_by(transformers.name_of(step).partition("(")[0], names),
            )
        if rows and (lenient := transformers.skipping(step)):
            step.become(lenient)
            self._lacks_rows = True


def _blank_unused_columns(step: Step) -> None:
    read = step.relation.copy()
    unused = [each.name for each in read.schema or () if not step.uses(each.name.lower())]
    nulls = [from_text(f"if(false, {quoted(e)}, NULL)").alias(e).message.alias for e in unused]
    if nulls:
        step.relation.become(read.new("with_columns", input=read, aliases=nulls))


def _cast_among(
    sample: Sample, places: list[int], texts: Mapping[int, tuple[str | None, object]]
) -> list[int]:
    """The columns with the values that a cast refused, which may be one that Spark added."""
    told = {n: text for n, (text, _) in texts.items() if text and "cannot be cast to" in text}

    def holds(at: int, number: int) -> bool:
        return causes.is_refused_by_cast(told[number], sample.values(number, [at], [""])[0])

    return [at for at in places if told and all(holds(at, number) for number in told)]


def _failing_always(sample: Sample, part: Part, count: int) -> str | None:
    """The cause, if no row that has its inputs gives it a value."""
    scan, value = sample.scan, sample.scan.over_columns(part.value)
    columns = [sample.schema.names[at] for at in sample.read_by(value)]
    cause = causes.failing_always(part.function, count, [*map(scan.name_of, columns)])
    if cause is None or not columns:
        return cause
    given = (call("isnull", attribute(quoted(each))) for each in columns)
    is_fine = call("not", any_of([*given, scan.tries.fails(value)]))
    return None if scan.rows.frame.filter(is_fine.column).select(F.lit(1)).take(1) else cause


def _innermost(
    sample: Sample, failures: list[Failure]
) -> Iterator[tuple[Failure, Part, list[int]]]:
    """Each part that fails though its own parts do not, with its rows."""
    wholes = [Part(each.test.value) for each in failures]
    parts = [part for whole in wholes for part in _fallible_parts(whole)]
    failing: dict[Part, set[int]] = {}
    with suppress(AnalysisException):
        values = [sample.scan.over_columns(each.value) for each in parts]
        flags = [partial(Tries.fails, value=each) for each in values]
        failing = dict(
            zip(parts, map(set, sample.where(flags, values) if parts else ()), strict=True)
        )

    def culprits(part: Part, number: int) -> list[Part]:
        inner = [each for each in part.operands if number in failing.get(each, ())]
        may_choose = CONDITIONAL.fullmatch(part.function) or {"CASE", "OR", "AND"} & {
            *part.sql.words
        }
        if not inner or (may_choose and (len(inner) > 1 or not inner[0].value.names)):
            return [part]
        return [culprit for each in inner for culprit in culprits(each, number)]

    for failure, whole in zip(failures, wholes, strict=True):
        rows = defaultdict(list)
        for number in failure.numbers:
            for part in culprits(whole, number):
                rows[part].append(number)
        yield from ((failure, part, numbers) for part, numbers in rows.items())


def _fallible_parts(whole: Part) -> Iterator[Part]:
    """Those within it that can be computed from its row alone."""
    if whole.function.startswith("try_") or "_spa_" in whole.sql[1:].inside[:2].text:
        return
    for part in whole.operands:
        if can_fail(part.value) and part.holder.kind != "lambda_function":
            yield part
            yield from _fallible_parts(part)


def _inputs(sample: Sample, numbers: list[int], places: list[int]) -> dict[int, Row]:
    names = [sample.scan.name_of(sample.schema.names[at]) for at in places]
    return {each: sample.values(each, places, names) for each in numbers}


def _divisor(part: Part) -> Expression:
    if not part.sql:
        return (
            part.arguments[-1].value
            if part.function in ("/", "%", "div", "pmod", "mod")
            else part.value
        )
    pieces = part.sql.split(*_DIVISIONS)
    return (
        from_text(pieces[1].split("+", "-", "*", ">", "<", "=")[0].text)
        if len(pieces) == 2
        else part.value
    )


def _outer_columns(query: Relation) -> list[Expression]:
    """Those of the outer row that a subquery's conditions read."""
    return [
        part.value
        for each in query.walk()
        for condition in (each.conditions if each.kind == "filter" else ())
        for part in Part(condition).walk()
        if part.path and not type_of(part.value, each.input)
    ]


def _name_of_subquery(name: str | None, step: Step) -> str | None:
    return next((own for _, own in step.relation.aliases if own.lower() == name), name)
