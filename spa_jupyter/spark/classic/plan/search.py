"""Searches a classic plan for the rows on which its expressions fail.

`RowSearch.java` runs the query once, with a tester in the place of the expressions that can fail.
Spark's own rules first move the filters to where they run. Rows stay whole: see `WideFiles.java`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NotRequired, TypedDict

from pyspark.sql import DataFrame, Row
from pyspark.sql.types import StructType

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.plan.nodes import Builder, Node
from spa_jupyter.spark.errors import SPARK_ERRORS, is_cancellation, is_from_jvm, read
from spa_jupyter.spark.jvm_values import row_from_internal, schema_from_json, unpickled
from spa_jupyter.spark.plan import causes
from spa_jupyter.spark.plan.probes import MOST_VALUES
from spa_jupyter.spark.plan.protocol import SKIPPING_OPTIONS, Doubt, FailingRow, Site, WantedRows

_OVERFLOW = re.compile(r"ARITHMETIC_OVERFLOW|NUMERIC_VALUE_OUT_OF_RANGE")
_SPARKS_OWN_COLUMN = re.compile(r"_we?\d+")
_SKIPPING = {f"spark.sql.files.{name}": value for name, value in SKIPPING_OPTIONS.items()}


class _Found(TypedDict):
    """The failures of one kind of one expression, as `FailureReport.java` gives them."""

    sql: str
    function: str
    transformer: str | None
    is_total: bool
    schema: int
    inputs: str
    crossed: list[tuple[str, str]] | None
    origins: list[str]
    doubt: str | None
    failed: int
    always_fails: bool
    place: int | None
    subquery: NotRequired[int]
    entries: list[tuple[list[object] | None, str, int, dict[int, object]]]


def settings_of(dataframe: DataFrame) -> Mapping[str, str]:
    """In a few calls, and with no Java to compile, since the user's error waits for it."""
    settings = dataframe._jdf.sparkSession().sessionState().conf().settings()
    jvm: Any = dataframe.sparkSession.sparkContext._jvm
    mapper = jvm.com.fasterxml.jackson.databind.ObjectMapper()
    return dict(json.loads(mapper.writeValueAsString(settings)))


def past_unreadable_files(dataframe: DataFrame) -> DataFrame:
    readers = new_instance(dataframe.sparkSession.sparkContext, "FileReaders")
    java = readers.withSettings(dataframe._jdf, json.dumps(_SKIPPING))
    return DataFrame(java, dataframe.sparkSession)


class Search:
    def __init__(self, dataframe: DataFrame, wanted: WantedRows) -> None:
        self._dataframe, self._wanted = dataframe, wanted

    def failures(self) -> list[FailingRow]:
        """A second, careful scan follows if the first fails, or misses the query's error."""
        try:
            if (found := self._scan(is_careful=False)) or not self._wanted.expects_rows:
                return found
        except SPARK_ERRORS as error:
            if is_cancellation(error) or not is_from_jvm(error):
                raise
        return self._scan(is_careful=True)

    def _scan(self, is_careful: bool) -> list[FailingRow]:
        java = self._new_search()
        queries = self._plan(java, is_careful)
        try:
            self._run(java, queries)
        except SPARK_ERRORS as error:
            if is_cancellation(error) or not is_careful:
                raise
            if found := _Report(java, self._dataframe, self._wanted).rows(Doubt.UNFINISHED):
                return found
            raise
        if java.lacksColumns():
            self._make_rows_whole(java)
        return _Report(java, self._dataframe, self._wanted).rows(None)

    def _make_rows_whole(self, java: Any) -> None:
        """If a column that the query never uses cannot be read, they keep their nulls."""
        try:
            for may_filter in (True, False):
                whole = self._new_search()
                is_filtered = whole.readWholeRowsOf(java, may_filter)
                self._run(whole, self._plan(whole, is_careful=False))
                if java.takeRowsOf(whole) or not is_filtered:
                    return
        except SPARK_ERRORS as error:
            if is_cancellation(error) or not is_from_jvm(error):
                raise

    def _new_search(self) -> Any:
        self._wanted.check_time()
        return new_instance(self._dataframe.sparkSession.sparkContext, "RowSearch")

    def _plan(self, java: Any, is_careful: bool) -> int:
        """Gives the number of its queries."""
        wanted, now = self._wanted, settings_of(self._dataframe)
        own = {**(wanted.settings or now), **(_SKIPPING if wanted.skips_unreadable else {})}
        settings = None if own == now else json.dumps(own)
        overflowed = bool(_OVERFLOW.search(wanted.fault.error_class))
        if wanted.skips_malformed:
            java.skipMalformed()
        return int(java.plan(self._dataframe._jdf, settings, wanted.limit, overflowed, is_careful))

    def _run(self, java: Any, queries: int) -> None:
        for number in range(queries):
            self._wanted.check_time()
            java.run(number)


class _Report:
    def __init__(self, java: Any, dataframe: DataFrame, wanted: WantedRows) -> None:
        self._java, self._dataframe, self._fault = java, dataframe, wanted.fault
        schemas, found = unpickled(java.report(MOST_VALUES))
        self._schemas = [schema_from_json(each) for each in schemas]
        self._found: list[_Found] = found
        self._rows: dict[int, Row] = {}

    def rows(self, doubt: Doubt | None) -> list[FailingRow]:
        return [row for found in self._found for row in self._rows_of(found, doubt)]

    def _rows_of(self, found: _Found, doubt: Doubt | None) -> Iterator[FailingRow]:
        seen = self._fault.error_class
        error_class = read(found["entries"][0][1], seen)[0]
        is_never_evaluated = found["always_fails"] or "Cannot evaluate" in found["entries"][0][1]
        if error_class == "INTERNAL_ERROR" != seen and is_never_evaluated:
            return  # Spark runs this expression only as generated code, or once it is optimized
        schema, inputs = self._schemas[found["schema"]], schema_from_json(found["inputs"]).fields
        blamed = {place for *_, bad in found["entries"] for place in bad}
        names = [inputs[place].name for place in sorted(blamed)]
        mistake = _mistake(found, error_class, names)
        site = self._site(found["place"], schema)
        subquery = self._subquery(found["subquery"]) if "subquery" in found else None
        # Spark has several errors for a total, and the search has only seen that it is null.
        is_as_seen = found["is_total"] and _OVERFLOW.search(seen)
        # PySpark gives an error that has no condition the name of a class of its own.
        may_be_renamed = error_class != seen and not seen.isupper()
        is_renamed = may_be_renamed and any(
            self._fault.message.startswith(read(text, seen)[1]) for _, text, *_ in found["entries"]
        )
        for values, text, count, bad in found["entries"]:
            if is_renamed:
                text = text.replace(f".{error_class}: ", f".{seen}: ")
            places = [] if any(map(_SPARKS_OWN_COLUMN.fullmatch, names)) else sorted(bad)
            yield FailingRow(
                None if values is None else self._whole_row(schema, values),
                None if is_as_seen else _from_cause(text, seen),
                found["sql"],
                found["function"],
                doubt or (Doubt[found["doubt"]] if found["doubt"] else None),
                count,
                row_from_internal([inputs[each] for each in places], [bad[each] for each in places])
                or None,
                site,
                mistake or _cause(found, error_class, names),
                is_codes_fault=mistake is not None,
                origins=tuple(found["origins"]),
                subquery=subquery,
            )

    def _whole_row(self, schema: StructType, values: list[object]) -> Row:
        if id(values) not in self._rows:
            self._rows[id(values)] = row_from_internal(schema.fields, values)
        return self._rows[id(values)]

    def _site(self, place: int | None, schema: StructType) -> Site | None:
        if place is None:
            return None
        return Site(self._places.part("get", place), self._places.part("get", place + 1), schema)

    def _subquery(self, place: int) -> DataFrame | None:
        plan = self._places.part("get", place)
        with suppress(*SPARK_ERRORS):  # it may name a CTE of the outer query
            return plan.build.frame(plan.children[0] if plan.kind == "Project" else plan)
        return None

    @cached_property
    def _places(self) -> Node:
        return Builder(self._dataframe).held(self._java.places())


def _from_cause(text: str, seen: str) -> str:
    """Generated code may raise, bare, what the same expression wraps when it is interpreted."""
    cause = re.search(rf"^Caused by: [\w.]+\.{re.escape(seen)}: ", text, re.MULTILINE)
    return text[cause.start() :] if cause else text


def _mistake(found: _Found, error_class: str, columns: list[str]) -> str | None:
    count, always_fails = found["failed"], found["always_fails"]
    if found["crossed"] and (always_fails or count >= causes.FEWEST_TO_BLAME_CODE):
        return causes.crossed_union(found["crossed"])
    if error_class == causes.SUBQUERY_ROWS:
        return None if columns else causes.subquery_rows(columns)
    if always_fails and not found["is_total"]:
        return causes.failing_always(found["function"], count, columns)
    return None


def _cause(found: _Found, error_class: str, columns: list[str]) -> str | None:
    if error_class == causes.SUBQUERY_ROWS:
        return causes.subquery_rows(columns)
    return causes.refused_by(found["transformer"], columns) if found["transformer"] else None
