"""Reads an error of the JVM from its text, which is alike on classic Spark and on Connect."""

import re
from dataclasses import dataclass

from pyspark.sql import functions

MALFORMED = "MALFORMED_RECORD_IN_PARSING"
_CLASS = re.compile(r"(?:^|(?:Exception|Error): |\) )\[([A-Z][A-Z0-9_.]+)\] *", re.MULTILINE)
# The rest of the line or, if that is blank, all the lines before the stack.
_JAVA_CAUSE = re.compile(
    r"^(?:Caused by|): [\w.]+\.(\w+(?:Exception|Error)): +(\S.*|(?s:.*?)(?=\n\tat |\Z))",
    re.MULTILINE,
)
_END = re.compile(r" SQLSTATE: \w+|\n== |\n\tat |\n\nJVM stacktrace|\nCaused by")
_SQL_CONTEXT = re.compile(r"^== SQL.*==\n((?:.*\n *\^+\n?)+)", re.MULTILINE)
_CALL_SITE = re.compile(r'^== DataFrame ==\n"(\w+)" was called from\s(.*)', re.MULTILINE)
_OPERATORS = {
    "__truediv__": "/",
    "__rtruediv__": "/",
    "__mod__": "%",
    "__add__": "+",
    "__radd__": "+",
    "__sub__": "-",
    "__mul__": "*",
    "__rmul__": "*",
    "__getitem__": "[]",
}
_TRY_FORMS = {
    "/": "try_divide",
    "%": "try_mod",
    "remainder": "try_mod",
    "+": "try_add",
    "-": "try_subtract",
    "*": "try_multiply",
    "[]": "get",
    "getitem": "get",
    "getarrayitem": "get",
    "unix_timestamp": "try_to_timestamp",
}
_TRY_FORMS_BY_CLASS = {
    "DIVIDE_BY_ZERO": "try_divide",
    "REMAINDER_BY_ZERO": "try_mod",
    "CANNOT_PARSE_TIMESTAMP": "try_to_timestamp",
    "INVALID_ARRAY_INDEX": "get",
    "INVALID_ARRAY_INDEX_IN_ELEMENT_AT": "try_element_at",
}


@dataclass(frozen=True)
class JvmFault:
    """What the error itself says. `where` is the file and line that built the expression."""

    error_class: str
    message: str
    expression: str | None = None
    where: tuple[str, int] | None = None
    hint: str | None = None


def describe(error: BaseException) -> JvmFault:
    """What the error says of itself. Runs no job."""
    # PySpark keeps the JVM's causes here, and leaves them out of str() by default.
    causes = (vars(error).get(name) for name in ("_stackTrace", "stackTrace", "_stacktrace"))
    text = "\n".join([str(error), *(cause for cause in causes if isinstance(cause, str))])
    error_class, message = read(text, type(error).__name__)
    expression = function = where = None
    if sql := _SQL_CONTEXT.search(text):
        expression = _underlined(sql[1])
        function = _function_in(expression)
    elif call := _CALL_SITE.search(text):
        expression = function = _OPERATORS.get(call[1], call[1])
        file, _, line = call[2].strip().rpartition(":")
        if line.isdigit():
            where = file, int(line)
    return JvmFault(error_class, message, expression, where, hint(error_class, message, function))


def read(text: str, otherwise: str) -> tuple[str, str]:
    """The innermost error class and its message. A malformed record's own cause says less."""
    matches = list(_CLASS.finditer(text))
    if not matches:
        causes = _JAVA_CAUSE.findall(text)
        error_class, message = causes[-1] if causes else (otherwise, _END.split(text.strip())[0])
        return error_class, message.strip()
    match = next((each for each in matches if each[1].startswith(MALFORMED)), matches[-1])
    error_class = MALFORMED if match[1].startswith(MALFORMED) else match[1]
    return error_class, _END.split(text[match.end() :])[0].strip()


def _function_in(sql: str) -> str | None:
    call = re.fullmatch(r"(\w+)\(.*\)", sql, re.DOTALL)
    return call[1] if call else None


def hint(error_class: str, message: str, function: str | None) -> str | None:
    if error_class == MALFORMED:
        return (
            'Read with mode="PERMISSIVE" and a _corrupt_record column to keep malformed records, '
            'or with mode="DROPMALFORMED" to drop them.'
        )
    function = (function or "").lower()
    if error_class == "USER_RAISED_EXCEPTION" or function in ("raise_error", "assert_true"):
        return "The query's own check raised this. Correct these rows, or filter them out first."
    suggested = re.search(r"`(try_\w+)`|'(try_\w+)'", message)
    for name in (
        _TRY_FORMS.get(function, f"try_{function}"),
        suggested and (suggested[1] or suggested[2]),
        _TRY_FORMS_BY_CLASS.get(error_class),
    ):
        # PySpark lists the functions that its version of Spark has.
        if name and hasattr(functions, name):
            return f"Use {name} to get null for such rows, or correct them first."
    if error_class.startswith(("CAST_", "NUMERIC_VALUE_OUT_OF_RANGE")):
        return "Use try_cast to get null for such rows, or correct them first."
    if re.search("OVERFLOW|BY_ZERO|DATETIME", error_class):
        return "Guard the expression with when(), or filter such rows out first."
    return None


def _underlined(context: str) -> str:
    lines = context.splitlines()
    pairs = zip(lines[::2], lines[1::2], strict=False)
    return " ".join(text[marks.index("^") : len(marks)].strip() for text, marks in pairs)
