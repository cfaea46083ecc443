"""What is known of a run's time, and how its delay is explained. Durations are in seconds."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum

from spa_jupyter.model.row_counts import SourceColumns, StepRows


class Origin(StrEnum):
    """Each sees other things, so only runs of one origin are compared."""

    CLASSIC = "classic"
    CONNECT = "connect"
    EVENT_LOG = "event log"


@dataclass(frozen=True)
class Site:
    """A line of the user's code."""

    label: str
    """Such as "cell 4" or "pricing.py"."""
    line: int
    source: str = ""

    def __str__(self) -> str:
        return f"{self.label} line {self.line}"


@dataclass(frozen=True)
class FunctionTime:
    transformation: str
    """Such as "map", or "udf"."""
    function: str
    site: Site
    checksum: int
    seconds: float
    """Over all of a stage's tasks."""
    busiest: Site | None = None


@dataclass(frozen=True)
class TaskTime:
    partition: int
    start: float
    """From the run's start."""
    seconds: float
    succeeded: bool = True
    rows: int = 0


@dataclass(frozen=True)
class StageTime:
    id: int | None
    """None on Connect, where an action stands for its stages."""
    key: str
    """Equal for the same stage of another run."""
    operation: str
    site: Site | None
    start: float
    seconds: float
    metrics: Mapping[str, float]
    tasks: tuple[TaskTime, ...] = ()
    """A sample, the slowest first."""
    functions: tuple[FunctionTime, ...] = ()

    def __str__(self) -> str:
        call = f"{self.operation} at {self.site}" if self.site else self.operation
        return call if self.id is None else f"stage {self.id} ({call})"


@dataclass(frozen=True)
class RunTime:
    """It holds figures and code, and never a record."""

    name: str
    origin: Origin
    started: float
    """Since the epoch."""
    seconds: float
    metrics: Mapping[str, float]
    stages: tuple[StageTime, ...] = ()
    """The longest, in order of their start."""
    plan: str = ""
    code: str = ""
    """This and `plan` are fingerprints."""
    operators: tuple[str, ...] = ()
    cold: bool = False
    """Whether it ran its Spark session's first job."""
    notes: tuple[str, ...] = ()
    row_counts: tuple[StepRows, ...] = ()
    sources: tuple[SourceColumns, ...] = ()


@dataclass(frozen=True)
class Cause:
    name: str
    seconds: float
    """Its share of the delay; below zero if it saved time."""
    evidence: str
    stage: int | None = None
    where: str = ""
    """The line of code, such as "cell 4 line 7"."""
    source: str = ""
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.name} {self.seconds:+.2f} s: {self.evidence}"


@dataclass(frozen=True)
class PastRun:
    started: float
    seconds: float
    in_baseline: bool


@dataclass(frozen=True)
class ExplanationData:
    run: RunTime
    baseline: float
    anomalous: bool | None
    causes: tuple[Cause, ...]
    history: tuple[PastRun, ...] = ()
    """The earlier runs, oldest first."""
    usual: Mapping[str, float] = field(default_factory=dict)
    """The median of each metric."""
    notes: tuple[str, ...] = ()

    @property
    def delay(self) -> float:
        return self.run.seconds - self.baseline

    @property
    def compared(self) -> int:
        return sum(past.in_baseline for past in self.history)
