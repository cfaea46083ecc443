"""The real values and code of a run, as a `.spa` file holds them. Nothing in here is masked."""

from collections.abc import Mapping
from dataclasses import dataclass

Slot = int | str
"""An index into `LiveData.pickles`, or else why the value is not there."""


@dataclass(frozen=True)
class LiveReplay:
    stage: int
    """The pickle that holds the steps."""
    records: int
    window_start: int
    index: int
    failing_step: int
    partition: int = 0
    action: str | None = None
    expected: tuple[str, str | None, int | None] | None = None
    keywords: frozenset[str] = frozenset()
    arguments: int | None = None
    form: int | None = None
    """For a function over batches or groups, how to call it with one record."""


@dataclass(frozen=True)
class LiveCheckpoint:
    window: tuple[Slot, ...]
    arguments: tuple[Slot, ...]
    frames: tuple[Mapping[str, Slot], ...]
    replay: LiveReplay | str
    """Text says why there is none."""
    row: Slot | None = None


@dataclass(frozen=True)
class SourceFile:
    label: str
    text: str


@dataclass(frozen=True)
class LiveData:
    pickles: tuple[str, ...]
    """In base64."""
    sources: Mapping[str, SourceFile]
    """By the file name that the code was compiled under."""
    checkpoints: Mapping[str, LiveCheckpoint]
    ignored: tuple[Slot, ...] = ()
