"""Captured values: what is shown of them, and what stands in for those that could not travel."""

from dataclasses import dataclass, field
from enum import Enum
from typing import Final


class _Absence(Enum):
    NO_RECORD = "NO_RECORD"

    def __repr__(self) -> str:
        return "spa.NO_RECORD"

    __str__ = __repr__


NO_RECORD: Final = _Absence.NO_RECORD


@dataclass(frozen=True)
class Placeholder:
    """Stands in for a value that could not leave the executor."""

    repr: str
    type: str
    reason: str

    def __repr__(self) -> str:
        return f"<{self.repr} ({self.reason})>"


@dataclass(frozen=True)
class Preview:
    """A value as a bounded tree of text, already masked."""

    type: str
    text: str
    """The value in Python's notation. It can be several thousand characters long."""
    children: "tuple[tuple[str, Preview], ...]" = ()
    size: int | None = None
    """`len()` of a collection or string. More than `len(children)` means that it was cut."""
    masker: object = field(default=None, repr=False, compare=False)
    """The `Masker` that made it, which may learn more secrets before it is shown."""
    masked_at: tuple[int, ...] = field(default=(), repr=False, compare=False)
    """That masker's version then."""


@dataclass(frozen=True)
class Value:
    preview: Preview
    pickled: bytes | None = field(default=None, repr=False)
    """Not masked, so never displayed or saved."""
    missing: str | None = None
    """Why `pickled` is None, such as "too large to travel"."""


@dataclass(frozen=True)
class Raised:
    error_type: str
    message: str
