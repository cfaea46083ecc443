"""Makes any text fit to show, and words the few phrases that are needed outside a view too."""

import re

from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.masking import Masker

# Controls drive a terminal, direction marks reorder what is read, and JSON rejects surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Escape all control characters but newline and tab."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def clip(text: str, width: int) -> str:
    """Printable text of at most `width` characters."""
    shown = printable(text[: width + 1])
    return shown if len(shown) <= width else shown[: width - 1] + "…"


def one_line(text: str, width: int) -> str:
    return clip(text[: width + 1].replace("\n", r"\n").replace("\t", r"\t"), width)


def capitalised(text: str) -> str:
    return text[:1].upper() + text[1:]


def duration(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s"


def location(record: InputRecord) -> str:
    within = f"position {record.position}" if record.line is None else f"line {record.line}"
    return f"{one_line(record.file or record.source, 300)}, {within}"


def error_line(error_type: str, message: str, width: int) -> str:
    first_line = message.strip().partition("\n")[0]
    return one_line(error_type, 80) + (f": {one_line(first_line, width)}" if first_line else "")


def failure_of_command(error: Exception, masker: Masker, subject: str = "That") -> str:
    message = masker.text(str(error))
    if isinstance(error, SpaError):
        return message
    return f"{subject} failed. {error_line(type(error).__name__, message, 300)}"
