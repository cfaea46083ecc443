"""Streaming queries, and their micro-batches."""

from dataclasses import dataclass
from enum import StrEnum

WITHOUT_STATE = (
    "Spa reads the batch without the stream's state. After an aggregate, dropDuplicates, a limit "
    "or a join of two streams, its rows and counts may not be the stream's."
)


@dataclass(frozen=True)
class Batch:
    query: str
    """The query's id, which it keeps across restarts."""
    id: int
    reads: str = ""
    """Its files or offsets, once it has failed."""
    lacks_state: bool = False
    """Whether its rows, read again, pass a step that would also use those of earlier batches."""


@dataclass(frozen=True)
class BatchProgress:
    id: int
    read: int
    seconds: float
    ignored: int = 0


class StreamState(StrEnum):
    RUNNING = "running"
    STOPPED = "stopped"
    FAILED = "failed"


@dataclass(frozen=True)
class StreamData:
    id: str
    name: str
    """The query's own, or else the place where it was started."""
    state: StreamState = StreamState.RUNNING
    batches: int = 0
    read: int = 0
    ignored: int = 0
    latest: tuple[BatchProgress, ...] = ()
    failed_batch: Batch | None = None
    on_restart: str = ""
    """What its sink may see twice."""
