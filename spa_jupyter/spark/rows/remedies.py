"""Tries remedies for a failing expression on its captured rows, and tells of those that work.

A trial is a query over literals, which Spark answers on the driver with no job.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

from pyspark.sql import Row, SparkSession
from pyspark.sql import types as T

from spa_jupyter.model.quantities import counted
from spa_jupyter.spark.errors import SPARK_ERRORS, governing_setting, is_cancellation
from spa_jupyter.spark.plan.causes import is_refused_by_cast
from spa_jupyter.spark.row_values import number_of, sql_of_number
from spa_jupyter.spark.session_copies import copy_of_session
from spa_jupyter.spark.sql.text import quoted, unquoted

_QUOTED = r"""`(?:[^`]|``)*`|'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_NAME = r"(?:`(?:[^`]|``)*`|[A-Za-z_]\w*)"
_COLUMN = rf"((?>{_NAME}(?:\.{_NAME})*))(?!\s*\()|\w+|{_QUOTED}"
TYPE_FUNCTIONS = "(?:tiny|small|big)?int|float|double|decimal|boolean|date|timestamp"
"""SQL's casts that look like calls."""
WRITTEN_CAST = re.compile(rf"(?i)(?:cast|astype)\s*\(|::|\b({TYPE_FUNCTIONS}|to_\w+)\(")
_TRY_OPERATORS = (
    {"+": "try_add", "-": "try_subtract"},
    {"*": "try_multiply", "/": "try_divide", "%": "try_mod"},
)
"""Those that bind least come first."""
_OTHER_FORMS = {
    "to_date": ["to_date(try_to_timestamp({}))"],
    "unix_timestamp": ["unix_timestamp(try_to_timestamp({}))"],
    "to_unix_timestamp": ["unix_timestamp(try_to_timestamp({}))"],
}
_CAST = re.compile(r'of the type "([^"]+)" cannot be cast to "([^"]+)"')
ADDED_CAST = "Spark adds this cast by itself, to make the types agree."
_MOST_CASTS_TRIED = 3
_SETTINGS = {
    "spark.sql.mapKeyDedupPolicy": ("LAST_WIN", "each key keeps only its last value"),
    "spark.sql.legacy.timeParserPolicy": ("LEGACY", "the old parser ignores text after a date"),
    "spark.sql.legacy.codingErrorAction": ("true", "what cannot be coded is replaced"),
}
"""A value that may cure the error, and what it costs."""


@dataclass(frozen=True)
class BadRows:
    expression: str
    schema: T.StructType
    rows: Sequence[Row]
    count: int
    """Of all that fail, captured or not."""


@dataclass(frozen=True)
class Remedy:
    advice: str
    replacement: str | None = None
    """SQL text for the failing expression's place. None if the remedy is a setting."""


def tried_remedy(
    spark: SparkSession, bad: BadRows, error_class: str, message: str
) -> Remedy | None:
    """The first that cures every captured row."""
    try:
        table, names = _table_of(bad)
    except _NoLiteral:
        return None
    added = list(_with_casts_written(bad, names, message))
    for replacement in dict.fromkeys([*added, *replacements_for(bad.expression)]):
        if (nulls := _nulls(spark, _unqualified(replacement, names), table)) is not None:
            cost = _cost(nulls, bad.count) or "what does not fit becomes null"
            why = f"{ADDED_CAST} " * (replacement in added)
            return Remedy(f"{why}Use {replacement}: {cost}.", replacement)
    setting = governing_setting(error_class, message)
    if setting in _SETTINGS:
        value, price = _SETTINGS[setting]
        with copy_of_session(spark, {setting: value}) as other:
            nulls = _nulls(other, _unqualified(bad.expression, names), table) if other else None
        if nulls:
            cost = _cost(nulls, bad.count) or f"no value becomes null, but {price}"
            return Remedy(f"Set {setting} to {value}: {cost}.")
    return None


def _with_casts_written(bad: BadRows, columns: Sequence[str], message: str) -> Iterator[str]:
    """With a `try_cast` around a column that Spark may have cast.

    A Connect client has only the user's own text, which lacks the casts that Spark adds.
    """
    types, outline = _CAST.search(message), _outline(bad.expression.strip())
    if types is None or WRITTEN_CAST.fullmatch(outline.rstrip(") ")) or "::" in outline:
        return
    read = [(at, e.name.lower()) for at, e in enumerate(bad.schema) if e.name in columns]
    quoted_in = (
        name for at, name in read if any(is_refused_by_cast(message, e[at]) for e in bad.rows)
    )

    def written(name: str) -> str:
        def wrapped(match: re.Match[str]) -> str:
            last = re.findall(_NAME, match[1])[-1] if match[1] else ""
            is_cast = unquoted(last).lower() == name
            return f"try_cast({match[1]} AS {types[2]})" if is_cast else match[0]

        return re.sub(_COLUMN, wrapped, bad.expression)

    yield from (written(name) for name in islice(quoted_in, _MOST_CASTS_TRIED))


def _cost(nulls: list[bool], count: int) -> str | None:
    if all(nulls):
        return f"{counted(count, 'value')} become{'s' * (count == 1)} null"
    return f"some of the {count:,} values become null" if any(nulls) else None


def replacements_for(expression: str) -> Iterator[str]:
    """Forms that may give null where this fails. Spark may lack them, or fail in them too."""
    text = expression.strip()
    while (outline := _outline(text)).startswith("(") and outline.index(")") == len(text) - 1:
        text = text[1:-1].strip()
    if call := re.fullmatch(r"(\w+)\s*\( *\)", outline):
        name, arguments = call[1].lower(), text[outline.index("(") + 1 : -1]
        is_cast = re.fullmatch(TYPE_FUNCTIONS, name)
        yield f"try_cast({arguments} AS {name})" if is_cast else f"try_{name}({arguments})"
        yield from (form.format(arguments) for form in _OTHER_FORMS.get(name, ()))
    for names in _TRY_OPERATORS:
        # A sign has no operand before it.
        signs = list(re.finditer(rf"(?<=[\w)\]`'\"])\s*([{re.escape(''.join(names))}])", outline))
        if signs:
            left, right = text[: signs[-1].start()], text[signs[-1].end() :].strip()
            yield f"{names[signs[-1][1]]}({left}, {right})"
            if signs[-1][1] == "%":
                yield f"{left} % nullif({right}, 0)"
            break
    if division := re.search(r"(?i)\sdiv\s", outline):
        yield f"{text[: division.end()]}nullif({text[division.end() :]}, 0)"
    if outline.endswith("]"):
        start = outline.rindex("[")
        yield f"get({text[:start]}, {text[start + 1 : -1]})"
    if "::" in outline:
        start = outline.rindex("::")
        yield f"try_cast({text[:start]} AS {text[start + 2 :]})"
    within = re.sub(rf"(?i){_QUOTED}|\b(cast)\s*\(", lambda m: "try_cast(" if m[1] else m[0], text)
    if within != text:
        yield within


def _outline(text: str) -> str:
    """With blanks for all that is within quotes or brackets."""
    plain = re.sub(_QUOTED, lambda m: m[0][0] + " " * (len(m[0]) - 2) + m[0][0], text)
    depth, kept = 0, []
    for character in plain:
        depth -= character in ")]"
        kept.append(" " if depth else character)
        depth += character in "(["
    return "".join(kept)


def _unqualified(sql: str, columns: Sequence[str]) -> str:
    """Without the names of tables, which the trial's table lacks."""
    known = {name.lower() for name in columns}

    def shortened(match: re.Match[str]) -> str:
        parts = re.findall(_NAME, match[1] or "")
        names = [unquoted(part) for part in parts]
        first = next((at for at, name in enumerate(names) if name.lower() in known), None)
        return match[0] if first is None else ".".join(parts[first:])

    return re.sub(rf"({_NAME}(?:\.{_NAME})+)|{_QUOTED}", shortened, sql)


def _nulls(spark: SparkSession, sql: str, table: str) -> list[bool] | None:
    """Whether each row's result is null. None if any fails."""
    try:
        # The array keeps Spark from skipping an expression that it knows is never null.
        tried = spark.sql(
            f"SELECT array_contains(transform(array({sql}), v -> v IS NULL), true) {table}"
        )
        return [bool(row[0]) for row in tried.collect()]
    except SPARK_ERRORS as error:
        if is_cancellation(error):
            raise
        return None


def _table_of(bad: BadRows) -> tuple[str, list[str]]:
    """The distinct values of the columns that the expression may read."""
    text = bad.expression.lower().replace("``", "`")
    read = [
        (at, field)
        for at, field in enumerate(bad.schema)
        if re.search(rf"(?<!\w){re.escape(field.name.lower())}(?!\w)", text)
    ]
    if not bad.rows or any(len(row) != len(bad.schema) for row in bad.rows):
        raise _NoLiteral
    if not read:
        return "", []
    rows = (", ".join(_literal(row[at], field.dataType) for at, field in read) for row in bad.rows)
    values, names = "), (".join(dict.fromkeys(rows)), [field.name for _, field in read]
    return f"FROM VALUES ({values}) AS tried({', '.join(map(quoted, names))})", names


class _NoLiteral(Exception):
    """SQL text cannot spell this value."""


def _literal(value: Any, kind: T.DataType) -> str:
    return f"CAST({'NULL' if value is None else _spelled(value, kind)} AS {_type_name(kind)})"


def _spelled(value: Any, kind: T.DataType) -> str:
    def listed(function: str, parts: Iterator[str]) -> str:
        return f"{function}({', '.join(parts)})"

    if isinstance(kind, T.ArrayType):
        return listed("array", (_literal(each, kind.elementType) for each in value))
    if isinstance(kind, T.MapType):
        types = kind.keyType, kind.valueType
        return listed(
            "map", (each for pair in value.items() for each in map(_literal, pair, types))
        )
    if isinstance(kind, T.StructType):
        return listed("struct", map(_literal, value, (field.dataType for field in kind)))
    if isinstance(kind, (T.DateType, T.TimestampType, T.YearMonthIntervalType)):
        return sql_of_number(str(number_of(value, kind)), kind)
    if isinstance(kind, T.DayTimeIntervalType):
        return f"make_dt_interval({value.days}, 0, 0, {value.seconds}.{value.microseconds:06})"
    if kind.typeName() == "variant":
        return f"parse_json({_literal(value.toJson(), T.StringType())})"
    # In hexadecimal, so that no value is read as SQL or as a ${variable}.
    raw = value if isinstance(value, (bytes, bytearray)) else str(value).encode(errors="replace")
    return f"CAST(X'{raw.hex()}' AS STRING)"


def _type_name(kind: T.DataType) -> str:
    if isinstance(kind, T.ArrayType):
        return f"array<{_type_name(kind.elementType)}>"
    if isinstance(kind, T.MapType):
        return f"map<{_type_name(kind.keyType)}, {_type_name(kind.valueType)}>"
    if isinstance(kind, T.StructType):
        return f"struct<{', '.join(f'{quoted(f.name)}: {_type_name(f.dataType)}' for f in kind)}>"
    if isinstance(kind, T.UserDefinedType):
        raise _NoLiteral
    return kind.simpleString()
