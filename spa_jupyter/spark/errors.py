"""Reads the errors that Spark raises on the driver, and takes seals and secrets out of them."""

import re
from collections.abc import Callable
from typing import Any

from py4j.protocol import Py4JError, Py4JJavaError
from pyspark.errors.exceptions.captured import CapturedException

from spa_jupyter.executor.chains import linked_errors
from spa_jupyter.executor.sealing import OPENING

_TEXT_ATTRIBUTES = ("_desc", "_stackTrace", "desc", "stackTrace")
_SEALED = re.compile(r"^[A-Za-z0-9+/=]*\]?")
_ERROR_CLASS = re.compile(r"\[([A-Z][A-Z0-9_.]+)\] *")


def is_from_jvm(error: BaseException) -> bool:
    return isinstance(error, (CapturedException, Py4JJavaError))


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


def jvm_cause(error: Any) -> tuple[str, str]:
    """Spark's innermost error class, or else the innermost exception's name; and its message."""
    link = error.java_exception if isinstance(error, Py4JJavaError) else error._origin
    if link is None:
        return type(error).__name__, str(error)
    named = None
    for _ in range(20):
        message = link.getMessage() or ""
        if match := _ERROR_CLASS.match(message):
            named = match[1], message[match.end() :]
        if (cause := link.getCause()) is None:
            break
        link = cause
    return named or (link.getClass().getSimpleName(), message)


def is_task_failure(error: Any) -> bool:
    """Whether a worker's Python raised, as opposed to the JVM."""
    return "api.python.PythonException" in full_text(error) or "Traceback (most" in full_text(error)


def without_seals(text: str) -> str:
    first, *rest = text.split(OPENING)
    return (
        first.rstrip(" |\n") + "".join(_SEALED.sub("", part, 1) for part in rest) if rest else text
    )


def clean(error: BaseException, mask: Callable[[str], str], brief: str) -> None:
    """Change the error in place. Its type stays one that the same `except` clauses catch.

    `brief` is what a notebook shows, and saves, if the error ends a cell.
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
        text = brief  # the kernel reads `str(error)` next, for the saved notebook
        first, *rest = brief.splitlines()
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
