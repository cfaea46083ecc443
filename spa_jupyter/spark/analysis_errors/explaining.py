"""Reads an analysis error, and finds the place in the user's code or SQL that it is about."""

import linecache
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches

from pyspark.sql import DataFrame

from spa_jupyter.spark.analysis_errors import columns
from spa_jupyter.spark.analysis_errors.ctes import cte_without
from spa_jupyter.spark.analysis_errors.pipeline import Pipeline
from spa_jupyter.spark.analysis_errors.unions import differing_sides
from spa_jupyter.spark.call_sites import CallSite, Step
from spa_jupyter.spark.errors import SPARK_ERRORS, is_misuse, read, unlogged
from spa_jupyter.spark.expression_sites import (
    Clue,
    column_site,
    expression_site,
    positions_in,
    site_in_sql,
    sql_texts,
)
from spa_jupyter.spark.sql.text import quoted, unquoted

_PART = r"`(?:[^`]|``)*`"
_NAME = re.compile(rf'({_PART}(?:\.{_PART})*)|"([^"]+)"|(?:^Column |attribute \')(.+?)(?:#\d|\'$)')
_IN_SQL = re.compile(r"\bline (\d+),? pos (\d+)")
_WORD = re.compile(rf"(?:{_PART}|[\w.])+|\S")
_AFTER_MESSAGE = re.compile(r"; line \d+ pos|;\n|\(line \d+, pos \d+\)\n|\n\n")
_AMBIGUOUS = re.compile(r"AMBIGUOUS_(REFERENCE$|COLUMN)|COLUMN_ALREADY_EXISTS|Column .* are ambig")
_MISSING = re.compile(
    r"UNRESOLVED_(COLUMN|USING)|MISSING_ATTRIBUTES|CANNOT_RESOLVE_DATAFRAME_COLUMN"
    r"|ATTRIBUTE_NOT_SUPPORTED|Cannot resolve column name|.DataFrame. object has no"
)
_OF_SIDES = ("NUM_COLUMNS_MISMATCH", "INCOMPATIBLE_COLUMN_TYPE")


@dataclass(frozen=True)
class Explanation:
    error_class: str
    message: str
    """Spark's, without the plan."""
    site: CallSite
    hint: str | None


def explain_analysis_error(error: BaseException) -> Explanation | None:
    """None for any other error. It may ask Spark for schemas, and runs no job."""
    is_attribute = isinstance(error, AttributeError)
    if not is_misuse(error) or not (pipeline := Pipeline.behind(error)):
        return None
    text = str(error).partition("\n\nJVM stacktrace")[0]
    error_class, message = read(text, type(error).__name__)
    message = _AFTER_MESSAGE.split(message)[0].strip()
    with unlogged():
        refused = pipeline.refused_step(message[:60])
        if is_attribute and not _asks_for_a_column(refused):
            return None
        names = [_parts_of(each) for each in _NAME.finditer(message)]
        hint = _hint(pipeline, refused, error_class, message, text, names)
    site = _site_of(refused, error, text, names[0] if names else [])
    if site.in_sql and site.positions == refused.site.positions:
        place = "It is at line {}, column {} of the SQL text.".format(*site.in_sql)
        hint = f"{hint} {place}" if hint else place
    return Explanation(error_class, message, site, hint)


def _asks_for_a_column(step: Step) -> bool:
    """As `df.price` does, and a misspelt method does not."""
    if not (step.name == "__getattr__" and step.parents and step.texts):
        return False
    return not get_close_matches(step.texts[0], dir(DataFrame), n=1, cutoff=0.85)


def _parts_of(name: re.Match[str]) -> list[str]:
    parts = [unquoted(part) for part in re.findall(_PART, name[1] or "")]
    return parts or [name[2] or name[3]]


def _hint(
    pipeline: Pipeline,
    refused: Step,
    error_class: str,
    message: str,
    text: str,
    names: list[list[str]],
) -> str | None:
    def is_of(kind: re.Pattern[str]) -> bool:
        return bool(names and (kind.match(error_class) or kind.match(message)))

    inputs = list(refused.parents)
    if error_class in _OF_SIDES or (refused.name == "unionByName" and is_of(_MISSING)):
        return differing_sides(pipeline, refused, text)
    if is_of(_AMBIGUOUS):
        choices = [".".join(parts) for parts in names[1:] if len(parts) > 1]
        choices = choices if error_class == "AMBIGUOUS_REFERENCE" else []
        return columns.ambiguous(pipeline, refused, names[0][-1], choices)
    if is_of(_MISSING):
        if (side := re.search(r"on the (left|right) side", message)) and len(inputs) == 2:
            inputs = [inputs[side[1] == "right"]] if refused.name != "sql" else inputs
        if refused.name == "sql" and (said := _lost_in_cte(pipeline, refused, text, names[0])):
            return said
        return columns.missing(pipeline, refused, inputs, names[0])
    if error_class in ("INVALID_EXTRACT_BASE_FIELD_TYPE", "FIELD_NOT_FOUND"):
        written = " ".join([*refused.texts, *(t for c in refused.column_calls() for t in c[3])])
        own = (name for step in inputs for name in pipeline.columns(step) if "." in name)
        return next((columns.dotted(name) for name in own if name in written), None)
    return None


def _lost_in_cte(pipeline: Pipeline, refused: Step, text: str, parts: list[str]) -> str | None:
    texts, place, name = list(sql_texts(refused)), _IN_SQL.search(text), parts[-1]
    if len(texts) != 1 or not place or columns.renamed_in_text(refused, name):
        return None
    sql, in_tables = texts[0][0], any(pipeline.count(each, name) for each in refused.parents)
    word = _word_at(sql, int(place[1]), int(place[2]))
    if word and (cte := cte_without(sql, word.start(), parts, in_tables)):
        return f"{quoted(name)} is left out by the CTE {quoted(cte)}. Add it to that one's SELECT."
    return None


def _site_of(refused: Step, error: BaseException, text: str, parts: list[str]) -> CallSite:
    name = ".".join(parts)
    if place := _IN_SQL.search(text):
        found = [
            (parts[-1:] != [] and parts[-1].lower() in word[0].lower(), call, sql, word.span())
            for sql, call in sql_texts(refused)
            if (word := _word_at(sql, int(place[1]), int(place[2])))
        ]
        found = [each for each in found if each[0]] or found
        if len(found) == 1:
            return site_in_sql(found[0][1], found[0][2], *found[0][3])
    whole_word = re.compile(rf"(?i)(?<!\w){re.escape(name)}(?!\w)")
    uses = [(call, sql, m) for sql, call in sql_texts(refused) for m in whole_word.finditer(sql)]
    if name and len(uses) == 1:
        return site_in_sql(uses[0][0], uses[0][1], *uses[0][2].span())
    calls = {column_site(refused, call) for call in refused.column_calls() if name in call[3]}
    if len(calls) == 1:
        return calls.pop()
    if name and refused.name != "__getattr__" and (site := _literal_in(refused, name)):
        return site
    with suppress(AttributeError, *SPARK_ERRORS):  # PySpark 3.5 has no contexts
        for context in error.getQueryContext():  # type: ignore[attr-defined]
            site = expression_site([refused], Clue.of(context.summary()))
            if site and site.positions[2] is not None:
                return site
    return refused.site


def _word_at(sql: str, line: int, column: int) -> re.Match[str] | None:
    lines = sql.split("\n")
    if line > len(lines) or column > len(lines[line - 1]):
        return None
    start = sum(len(each) + 1 for each in lines[: line - 1]) + column
    # A query that ends too soon fails after its last word.
    return _WORD.match(sql, start) or re.compile(r"\S+(?=\s*$)").search(sql[:start])


def _literal_in(step: Step, name: str) -> CallSite | None:
    """The first string among the call's arguments that is this name, or among its `groupBy`'s."""
    call, lines = step.site, linecache.getlines(step.file)
    first, last, column, _ = call.positions
    source = "".join(lines[: last or first])
    start = len("".join(lines[: call.line - 1])) + (column or 0)
    literal = re.compile(rf"""(["']){re.escape(name)}\1""")
    match = literal.search(source, start)
    if not match and (keys := re.search(r"(?i)groupby\([^()]*\)[\s.\\]*$", source[:start])):
        match = literal.search(source, keys.start())
    return match and replace(call, positions=positions_in(source, *match.span()))
