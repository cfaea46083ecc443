"""What passes between the driver and a worker. All of it is built-in types."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict

ACTION_PROPERTY = "mdc.spa"
"""The Spark local property that names the armed action. Its prefix also labels the task's logs."""

BATCH_PROPERTY = "streaming.sql.batchId"

WATCH = "_spa_watch"
"""The attribute in which a watchpoint's filter carries its `Watch`."""

Watch = tuple[str, Callable[[Any], object] | None, int]
"""Id, predicate and limit."""


class Override(NamedTuple):
    """A record to skip or replace. It is known by its index, by its value, or by both."""

    place: str
    partition: int
    at: int | None
    record: bytes | None
    replacement: bytes | None


class TaskConfig(NamedTuple):
    """What the guards do during one action. It travels in the task, which Spark does not log."""

    action: str
    key: bytes
    channel: int
    """The accumulator id under which a finished task reports."""
    window: int
    dropping: frozenset[str] = frozenset()
    """Ids of the functions in which a failing record is dropped."""
    nulling: frozenset[str] = frozenset()
    """The UDFs that may leave a null for such a record. Others need a plan that drops its row."""
    drop_in_libraries: bool = False
    checkpoints: int = 0
    """How many dropped records get a checkpoint, for each group and task."""
    rejects: int = 0
    """How many dropped records each task sends."""
    reject_folder: tuple[str, bytes] | None = None
    """Where they may go instead, when all are wanted, and the key for that."""
    draining: frozenset[str] = frozenset()
    """Functions that must read all their input, or the worker that feeds them never reports."""
    scanning: bool = False
    """Spa's own job: it must not add to the user's accumulators."""
    probe: str | None = None
    """The function that yields nothing and only reads its records."""
    wanted: tuple[str, int, int | None] | None = None
    """Function, first step and index of a window to send whole. With no index, only a count."""
    hits: int = 0
    """How many checkpoints each breakpoint leaves in each task. At 0, watchpoints rest too."""
    breakpoints: bytes | None = None
    overrides: tuple[tuple[Any, ...], ...] = ()
    """Each is an `Override`."""
    overridden_batch: int | None = None
    """In a stream, the only batch that they hold for."""
    modules: tuple[tuple[str, str], ...] = ()
    """The name and source of each reloaded module."""
    guarding: bool = True
    """If not, the shell only brings the modules."""
    isolation: float = 0.0
    """Seconds that a task may spend running user code again, to tell which record is at fault."""
    isolating: bool = False
    """Whether RDD steps that see a whole partition, and Spark's own checks, drop records too."""
    merge_check: tuple[str, bytes, bytes] | None = None
    """For a failure on the driver: "sort" or "merge", its function, and a value that it took."""
    record_timeout: float | None = None
    trying_in_fork: bool = False
    """Whether each call is first tried in a forked process, since one may kill the worker."""
    confined: bool = False
    """Whether the whole task is cut off from the outside, since its records have had their turn."""
    may_repeat_effects: bool = False
    """Whether the user has agreed to a search that is not confined."""
    may_be_repeated: bool = False
    """Whether Spa may run this action's records again, to ignore or count them."""
    undoes: tuple[str, ...] = ()
    """The earlier attempts at this action, whose changes to the user's modules are taken back."""
    profile_channel: int = 0
    """If set, the accumulator id under which a task says where its time went."""

    def overrides_at(self, places: set[str]) -> list[Override]:
        return [Override(*each) for each in self.overrides if each[0] in places]


Packed = tuple[bytes | None, Any, str | None]
"""A value's pickle, its sketch (None if the driver can make it from the pickle), what is amiss."""

NOT_KEPT = object()
"""Stands in a window for a neighbour that was too large for the worker to hold on to."""

Positions = tuple[int | None, int | None, int | None, int | None]


class WireFrame(NamedTuple):
    function: str
    file: str
    first_line: int
    positions: Positions
    library: bool
    locals: dict[str, Packed]


class WireSite(TypedDict):
    """The guarded call in which something happened."""

    function: str
    place: str
    first_step: int
    step: int
    transformation: str
    function_name: str
    defined_at: tuple[str, int] | None
    from_user: bool
    keywords: tuple[str, ...]
    """Which of a UDF's arguments were passed by name."""
    form: NotRequired[bytes]
    """For a function over batches or groups, the pickle of what a replay needs to call it."""
    has_no_code: NotRequired[bool]
    """It failed in Spark's own code, and no function of the user's led there."""
    merges_partials: NotRequired[bool]
    """Its values are a combiner's partial results, from the map tasks of a shuffle."""


def site_of(function: str, transformation: str, name: str = "") -> WireSite:
    return WireSite(
        function=function,
        place=function,
        first_step=0,
        step=0,
        transformation=transformation,
        function_name=name,
        defined_at=None,
        from_user=False,
        keywords=(),
    )


Boundary = Literal["file", "source", "decimal", "target", "result"]
"""An input file, a Python data source, a decimal in Python's rows, a write's table, or a result."""


class WireCheckpoint(TypedDict):
    action: str
    signature: str
    error_type: str
    message: str
    frames: list[tuple[Any, ...]]
    chain: list[tuple[str, str, str, list[tuple[Any, ...]]]]
    partition: int | None
    site: WireSite | None
    index: int | None
    window_start: int
    window: list[Packed]
    window_is_whole: bool
    arguments: list[Packed]
    suspects: NotRequired[tuple[str, ...]]
    """The task's functions, if a record may be at fault and none could be named."""
    hint: NotRequired[str | None]
    outside: NotRequired[str]
    """Why a search, or a confined task, was stopped before it could have a side effect."""
    irreversible: NotRequired[str]
    """Why the function's state could not be put back, to go on without the record."""
    cuts: NotRequired[tuple[str, ...]]
    """A sentence for each part of the stack that was left out."""
    batch: NotRequired[int]
    in_jvm: NotRequired[bool]
    boundary: NotRequired[Boundary]
    """Present if it failed where data enters Spark or leaves it."""
    expression: NotRequired[str | None]
    """Present if an expression or a reader failed in the JVM."""


class WireGroup(TypedDict):
    count: int
    records: int
    """Fewer than `count` if a record is a group, or several values that came from one failed."""
    outline: WireCheckpoint
    checkpoints: list[WireCheckpoint]


SHOWN_REJECTS = 1000
"""How many of a run's rejects are at hand as objects. The others wait compressed, for a file."""

Reject = tuple[int, str, str, Packed]
"""Index, signature, message and record."""


class Tally(TypedDict):
    """What one transformation, or one worker's UDFs together, dropped from one partition."""

    place: str
    count: int
    """In rows, so a group counts as all that it holds."""
    records: int
    """How many rejects there are, whether or not they are sent. A group is one."""
    groups: dict[str, WireGroup]
    rejects: list[bytes]
    """Compressed, so that the driver never holds many at once. `rejects_in` reads them."""


class HitReport(TypedDict):
    checkpoints: list[WireCheckpoint]
    """Each has its breakpoint's id for a message."""
    capped: list[str]
    troubles: dict[str, str]
    """The first error of each condition that raised."""


class Report(TypedDict):
    """What a task that finished has to tell."""

    functions: tuple[str, ...]
    source: str
    """The id of the RDD that was read; empty for UDFs."""
    step: str
    """For UDFs whose plan drops rows, the data beneath that step, a slash and its number."""
    worker: str
    """In such a step, the name of the worker that left the rows out."""
    attempt: int
    rows: list[bytes]
    """Chunks of the rows that the step dropped, each with the index of its reject."""
    stage: int
    partition: int
    read: int
    has_user_code: bool
    fingerprint: int
    """Equal for two evaluations of UDFs that ended on the same row, and dropped the same ones."""
    tallies: list[Tally]
    nulled: list[WireGroup]
    """The results of UDFs that Spark turns into null without a word."""
    fetched: tuple[int, list[Packed]] | None
    hits: HitReport | None
    faults: list[str]


def report_of_rows(worker: bytes, partition: int, rows: list[bytes]) -> Report:
    """From what `RowKeeper.java` sends."""
    return Report(
        functions=(),
        source="",
        step=worker.decode().partition(" ")[0],
        worker=worker.decode(),
        attempt=0,
        rows=rows,
        stage=0,
        partition=partition,
        read=0,
        has_user_code=False,
        fingerprint=0,
        tallies=[],
        nulled=[],
        fetched=None,
        hits=None,
        faults=[],
    )


Sealed = tuple[WireCheckpoint | None, HitReport | None, list[str]]
"""What a task that failed has to tell: its checkpoint, its hits and Spa's own faults."""
