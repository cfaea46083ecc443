"""Reads the errors that Spark raises on the driver, and takes seals and secrets out of them.

An error of the JVM is read from its text, which is alike on classic Spark and on Connect.
"""

import re
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

from pyspark.errors import AnalysisException, PySparkException
from pyspark.errors.exceptions.captured import CapturedException

from spa_jupyter.executor.capture.exception_chains import linked_errors
from spa_jupyter.executor.capture.sealing import SEAL
from spa_jupyter.executor.paths import is_users_file
from spa_jupyter.spark.classic_names import Py4JError, Py4JJavaError
from spa_jupyter.spark.expression_sites import Clue

SPARK_ERRORS = (Py4JError, PySparkException)
"""What a call into Spark raises when it fails, or when Spark has stopped."""
_TEXT_ATTRIBUTES = ("_desc", "_stackTrace", "desc", "stackTrace", "_message", "_stacktrace")
_SEALED = re.compile(r"[ |\n]*" + SEAL.pattern)
_CANCELLED = re.compile(r"SPARK_JOB_CANCELLED|OPERATION_CANCELED|Job \d+ cancelled")
_UNREADABLE = re.compile(
    r"FAILED_READ_FILE\.(?!FILE_NOT_EXIST)|error while reading file|column cannot be converted"
)
_RAISED = re.compile(r"^ +.*\n(?:\w+\.)*(\w+)(?:: (.*))?$", re.MULTILINE)
_FRAME = re.compile(r'^[ |]*File "(.+)", line (\d+), in (.+)$', re.MULTILINE)
MALFORMED = "MALFORMED_RECORD_IN_PARSING"
_CLASS = re.compile(r"(?:^|(?:Exception|Error): |\) )\[([A-Z][A-Z0-9_.]+)\] *", re.MULTILINE)
# The rest of the line or, if that is blank, all the lines before the stack.
_JAVA_CAUSE = re.compile(
    r"^(?:Caused by|): [\w.]+\.(\w+(?:Exception|Error)): +(\S.*|(?s:.*?)(?=\n\tat |\Z))",
    re.MULTILINE,
)
_END = re.compile(r" SQLSTATE: \w+|\n== |\n\tat |\n\nJVM stacktrace|\nCaused by")
_CONTEXT = re.compile(r"^== (?:SQL.*|DataFrame) ==\n(?:.+\n?)+", re.MULTILINE)
_SETTING = re.compile(r"spark\.sql\.[\w.]+\w")
_OF_ANSI = re.compile(
    r"CAST_(INVALID_INPUT|OVERFLOW)$|(DIVIDE|REMAINDER)_BY_ZERO|(BINARY_)?ARITHMETIC_OVERFLOW"
    r"|INVALID_ARRAY_INDEX|CANNOT_PARSE_TIMESTAMP|DATETIME_FIELD_OUT_OF_BOUNDS"
)
_SETTINGS_BY_CLASS = {
    "CAST_OVERFLOW_IN_TABLE_INSERT": "spark.sql.storeAssignmentPolicy",
    "EXCEED_LIMIT_LENGTH": "spark.sql.legacy.charVarcharAsString",
    "MALFORMED_CHARACTER_CODING": "spark.sql.legacy.codingErrorAction",
}


def is_from_jvm(error: BaseException) -> bool:
    # By name, since importing Connect's errors would need grpc.
    over_connect = any(kind.__name__ == "SparkConnectGrpcException" for kind in type(error).__mro__)
    return over_connect or isinstance(error, (CapturedException, Py4JJavaError))


def is_lost_connection(error: BaseException) -> bool:
    return isinstance(error, Py4JError) and not isinstance(error, Py4JJavaError)


def interrupt_behind(error: BaseException) -> KeyboardInterrupt | None:
    """py4j shuts its connections at an interrupt, and the next call may fail in its place."""
    if not is_lost_connection(error):
        return None
    return next((e for e in linked_errors(error) if isinstance(e, KeyboardInterrupt)), None)


def full_text(error: BaseException) -> str:
    """The error's text with that of its causes in the JVM."""
    held = (vars(error).get(name) for name in _TEXT_ATTRIBUTES)
    return "\n".join(text for text in held if isinstance(text, str)) or str(error)


def with_causes(error: BaseException) -> str:
    """`full_text`, after what `str` gives, which may say more of the error itself."""
    return f"{error}\n{full_text(error)}"


def python_cause(text: str) -> tuple[str, str]:
    """The type and message that end a worker's traceback."""
    found: list[tuple[str, str]] = _RAISED.findall(text.partition("\n\tat ")[0])
    return found[-1] if found else ("PythonException", "")


def python_frames(error: BaseException) -> list[tuple[str, int, str]]:
    """The file, line and function of the user's frames in a worker's traceback, outermost first."""
    found = _FRAME.findall(full_text(error).partition("\n\tat ")[0])
    frames = [(file, int(line), name) for file, line, name in found if is_users_file(file)]
    return list(dict.fromkeys(frames))  # the text may hold the traceback twice


def is_cancellation(error: BaseException) -> bool:
    return bool(_CANCELLED.search(full_text(error).partition("\n")[0] + str(error)[:600]))


@contextmanager
def unlogged() -> Iterator[None]:
    """PySpark prints each error that has a query context, with its stack, even if it is caught."""
    thread = threading.get_ident()

    def is_of_another_thread(record: object) -> bool:
        return threading.get_ident() != thread

    with ExitStack() as stack:
        for log in _error_logs():
            stack.callback(log.removeFilter, is_of_another_thread)
            log.addFilter(is_of_another_thread)
        yield


def _error_logs() -> list[Any]:
    try:
        from pyspark.logger import PySparkLogger
    except ImportError:  # before PySpark had these logs
        return []
    return [PySparkLogger.getLogger(f"{kind}QueryContextLogger") for kind in ("DataFrame", "SQL")]


def is_stream_failure(error: BaseException) -> bool:
    """As opposed to a session that has gone."""
    return type(error).__name__ == "StreamingQueryException"


def is_crash(error: BaseException) -> bool:
    return "Python worker exited unexpectedly" in full_text(error)


def is_misuse(error: BaseException) -> bool:
    """Whether Spark refused the query before it read a row."""
    by_name = type(error).__name__ in ("ParseException", "PySparkAttributeError")
    # PySpark 3.5 has no class of its own for `df.absent`.
    by_text = type(error) is AttributeError and str(error).startswith("'DataFrame' object has no")
    return isinstance(error, AnalysisException) or by_name or by_text


def is_task_failure(error: Any) -> bool:
    """Whether a worker's Python raised, as opposed to the JVM."""
    return "api.python.PythonException" in full_text(error) or "Traceback (most" in full_text(error)


def is_unreadable_file(error: BaseException) -> bool:
    """Other than for a malformed line, whose reader is never asked for more columns."""
    text = full_text(error) if is_from_jvm(error) else ""
    return bool(_UNREADABLE.search(text)) and "MALFORMED_RECORD" not in text


def without_seals(text: str) -> str:
    return _SEALED.sub("", text)


def clean(error: BaseException, mask: Callable[[str], str], brief: Callable[[], str]) -> None:
    """Change the error in place. Its type stays one that the same `except` clauses catch.

    `brief` gives what a notebook shows, and saves, if the error ends a cell.
    """

    def scrub(text: Any) -> Any:
        return mask(without_seals(text)) if isinstance(text, str) else text

    stock: Any = type(error)
    text: str | None = None
    link: Any = error
    while link is not None:
        state = vars(link)
        for name in _TEXT_ATTRIBUTES:
            if isinstance(state.get(name), str):
                state[name] = without_seals(state[name])
        link.args = tuple(map(scrub, link.args))
        link = state.get("_cause") or state.get("cause")

    def as_text(self: Any) -> str:
        # Masking two hundred lines takes a while, and a notebook never shows them.
        nonlocal text
        text = scrub(stock.__str__(self)) if text is None else text
        return text

    def render(self: Any) -> list[str]:
        nonlocal text
        text = brief()  # the kernel reads `str(error)` next, for the saved notebook
        first, *rest = text.splitlines()
        name, colon, message = first.partition(":")
        return [f"\x1b[31m{name}\x1b[0m{colon}{message}", *rest]

    def parameters(self: Any) -> Any:
        found = stock.getMessageParameters(self)
        return found and {name: scrub(value) for name, value in found.items()}

    members: dict[str, Any] = {"__str__": as_text, "_render_traceback_": render}
    if hasattr(stock, "getMessageParameters"):
        members["getMessageParameters"] = parameters
    if hasattr(stock, "getMessage"):
        members["getMessage"] = lambda self: scrub(stock.getMessage(self))
    # Spark's exceptions read their text from the JVM, so only a subclass can change it.
    error.__class__ = type(stock.__name__, (stock,), {**members, "__module__": stock.__module__})
    error.__cause__, error.__suppress_context__ = None, True


@dataclass(frozen=True)
class JvmFault:
    """What the error itself says."""

    error_class: str
    message: str
    expression: str | None = None
    hint: str | None = None
    context: str = ""
    """Spark's own lines on where the expression was written."""


def describe(error: BaseException) -> JvmFault:
    """What the error says of itself. Runs no job."""
    # PySpark keeps the JVM's causes here, and leaves them out of str() by default.
    causes = (vars(error).get(name) for name in ("_stackTrace", "stackTrace", "_stacktrace"))
    said, whole = str(error), vars(error).get("_message")
    if isinstance(whole, str) and _CLASS.match(whole) and not _CLASS.search(said):
        said = whole  # a notebook has shown it since, which leaves str() brief
    text = "\n".join([said, *(cause for cause in causes if isinstance(cause, str))])
    error_class, message = read(text, type(error).__name__)
    context = found[0] if (found := _CONTEXT.search(text)) else ""
    clue = Clue.of(context)
    advice = hint(error_class, message, clue.function)
    return JvmFault(error_class, message, clue.fragment or clue.function, advice, context)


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


def governing_setting(error_class: str, message: str) -> str | None:
    """The one that decides whether this is an error."""
    if named := _SETTING.search(message):
        return named[0]
    is_ansi = _OF_ANSI.match(error_class)
    return _SETTINGS_BY_CLASS.get(error_class, "spark.sql.ansi.enabled" if is_ansi else None)


def hint(error_class: str, message: str, function: str | None) -> str | None:
    """What holds without a trial, and so it offers no other expression. `remedies.py` does."""
    if error_class == MALFORMED:
        return (
            'Read with mode="PERMISSIVE" and a _corrupt_record column to keep malformed records, '
            'or with mode="DROPMALFORMED" to drop them.'
        )
    if error_class == "USER_RAISED_EXCEPTION" or function in ("raise_error", "assert_true"):
        return "The query's own check raised this. Correct these rows, or filter them out first."
    if "handleInvalid" in message:
        return 'The parameter handleInvalid governs this error: "skip" drops such rows.'
    said = None
    if error_class.startswith("NUMERIC_VALUE_OUT_OF_RANGE"):
        said = "Use a wider decimal type, or correct such values."
    elif re.search("^CAST_|OVERFLOW|BY_ZERO|DATETIME", error_class) or "`try_" in message:
        said = "Correct such rows, or filter them out first."
    if setting := governing_setting(error_class, message):
        return f"{said or ''} {setting} governs this error.".lstrip()
    return said
