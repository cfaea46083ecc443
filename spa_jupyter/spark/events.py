"""What Spark's scheduler tells of a run, whether to a listener or in an event log.

Moments are in seconds since the epoch, and durations in seconds.
"""

from typing import NamedTuple

NO_ACTION = -1


class JobStart(NamedTuple):
    job: int
    at: float
    stages: list[int]
    planned_from: float | None
    """When the job's query began. None for an RDD's job."""
    action: int = NO_ACTION
    """Which of a live run's actions started it."""


class JobEnd(NamedTuple):
    job: int
    at: float


class StageStart(NamedTuple):
    stage: int
    attempt: int
    at: float
    name: str
    operations: list[str]
    """For each RDD, its scope's name: "Exchange", "textFile". With no scope, its class."""
    rdds: list[int]


class StageEnd(NamedTuple):
    stage: int
    attempt: int


class TaskEnd(NamedTuple):
    stage: int
    attempt: int
    partition: int
    outcome: str
    """Such as "Success"; "Resubmitted" says that a finished task's output has been lost."""
    launched: float
    finished: float
    deserializing: float = 0
    running: float = 0
    cpu: float = 0
    """The JVM's alone."""
    gc: float = 0
    sending_result: float = 0
    fetch_wait: float = 0
    shuffle_write: float = 0
    scanning: float = 0
    committing: float = 0
    input_records: int = 0
    input_bytes: int = 0
    output_records: int = 0
    output_bytes: int = 0
    shuffle_read_records: int = 0
    shuffle_local_bytes: int = 0
    shuffle_remote_bytes: int = 0
    shuffle_write_records: int = 0
    shuffle_write_bytes: int = 0
    memory_spilled_bytes: int = 0
    disk_spilled_bytes: int = 0
    result_bytes: int = 0
    peak_memory: int = 0
    operator_rows: int = 0
    """The most rows that any of its SQL operators gave."""


class ExecutorChange(NamedTuple):
    executor: str
    at: float
    cores: int
    """0 once it has gone."""


class Plan(NamedTuple):
    operators: list[tuple[str, str]]
    """Each one's name and, unless it is a source, its description."""
    action: int = NO_ACTION


Event = JobStart | JobEnd | StageStart | StageEnd | TaskEnd | ExecutorChange | Plan
