"""Where classic Spark and Spark Connect meet: what each can do, and one action's `Job` on either.

`classic/job.py` and `connect/job.py` implement it, and `datasets.new_job` picks one.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from spa_jupyter.executor.wire import Report, TaskConfig
from spa_jupyter.model.fixing import OldWork
from spa_jupyter.model.runs import StageProgress
from spa_jupyter.spark.calls import Call, Submission
from spa_jupyter.spark.graph import Graph
from spa_jupyter.spark.inputs import Inputs
from spa_jupyter.spark.metrics import QueryMetrics
from spa_jupyter.spark.plan.edits import ExpressionEdit
from spa_jupyter.spark.rejected_rows import RowDrops
from spa_jupyter.spark.session import ThreadProperties, is_connect
from spa_jupyter.spark.streams import Streaming
from spa_jupyter.spark.writes import Destination


@dataclass(frozen=True)
class Backend:
    """What a back end can do by design. What it can see of a query, its `Plan` says."""

    supports_rdds: bool = True
    """RDDs and accumulators. Without them, `foreach` runs as a UDF."""
    supports_outputs: bool = True
    """Holding a result on disk, and keeping or removing finished shuffles and caches."""
    supports_sql_commands: bool = True
    """Seeing the query of a SQL command, and the Python in the views that it names."""
    supports_task_events: bool = True
    """Hearing of each task as it ends or fails, and not only with the action's result."""
    supports_task_profiles: bool = True
    """Timing the user's functions in the tasks of a named run."""
    supports_partial_hits: bool = True
    """Gathering the breakpoints' hits of an action that reads only part of its input."""


CLASSIC = Backend()
CONNECT = Backend(
    supports_rdds=False,
    supports_outputs=False,
    supports_sql_commands=False,
    supports_task_events=False,
    supports_task_profiles=False,
    supports_partial_hits=False,
)


def backend_of(spark: object) -> Backend:
    """Of a session, a context, a dataset or a writer."""
    return CONNECT if is_connect(spark) else CLASSIC


class Uncounted(NamedTuple):
    """A part of a DataFrame's plan whose Python workers could not be counted as it stands.

    Spark kills a worker that it has stopped reading, so that worker never reports. And under
    `coalesce`, several workers give the same partition's number.
    """

    dataset: object
    compute_first: bool
    """Whether it must be computed before the action. If not, the action may read only part."""


class Results(NamedTuple):
    """An action's last RDD in the JVM, and the view of it that keeps each task's result."""

    root: Any
    kept: Any

    def free(self) -> None:
        self.kept.unpersist(False)


class InputFiles(Protocol):
    """A failed action's input files."""

    def changed(self) -> dict[int, str]:
        """A changed file of each such source, by its vertex. Refuses if one cannot be read anew."""

    def list_again(self, changed: dict[int, str]) -> None: ...


class Outputs(Protocol):
    """A job's cached blocks and shuffle files: all, or those from the first `remember` on."""

    def remember(self) -> None: ...
    def forget(self, functions: Iterable[str]) -> None:
        """Remove those that passed through any of these functions."""

    def outlive_action(self, functions: Iterable[str]) -> bool:
        """Whether anything that passed through these functions is kept for later actions."""

    def in_dataframe_cache(self, functions: Iterable[str]) -> bool: ...
    def cached_after(self, functions: Iterable[str]) -> list[object]:
        """The cached datasets that these functions feed."""

    def holding(self, datasets: Iterable[object]) -> AbstractContextManager[None]:
        """Keep what is computed of these on disk, so that a second pass runs no user code."""

    def holding_result(self) -> AbstractContextManager[None]:
        """Compute onto disk all that the action is about to read."""

    def compute(self, datasets: Iterable[object], *, all_columns: bool = False) -> None: ...
    def forget_for_resume(self, changed_sources: set[int]) -> None:
        """Remove those that follow these vertices, and those of unfinished barrier stages."""

    def forget_since_last_cache(self) -> None: ...
    def forget_unreported(self, results: Results, reports: list[Report]) -> None:
        """A task that ends just after the failure keeps its result, but loses its accumulators."""

    def ends_in_barrier(self) -> bool: ...
    def finished_tasks(self, results: Results | None) -> int: ...
    def finished_results(self, results: Results) -> int: ...
    def work_through(self, functions: Iterable[str], results: Results | None) -> OldWork: ...
    def parallelized_with(self, names: Iterable[str], by_value: bool = False) -> set[int]:
        """The sources whose records may name these modules or, `by_value`, hold these classes."""


class FinishedStages(Protocol):
    """A failed query's map output. A resume's stage takes it over only if it computes the same."""

    def old_work(self, functions: Iterable[str], expressions: Iterable[object]) -> OldWork:
        """What passed through these functions, or these expressions of the plan."""

    def forget(self, functions: Iterable[str], sources: Iterable[int]) -> None:
        """Drop what passed through these functions, or came from these vertices."""

    def forget_doubtful(self) -> None:
        """Drop what a fresh run may do otherwise: other settings made it, or a database fed it."""

    def accept_old_code(self, functions: Iterable[str], expressions: bool) -> None:
        """Keep the work of these changed functions and, if asked, that of mended expressions."""

    def accept_results(self, are_kept: bool) -> None:
        """Whether to keep the rows that a `collect` has received, whatever code made them."""

    @property
    def kept_results(self) -> bool: ...
    def offered_to(self, tag: str) -> AbstractContextManager[None]: ...
    def kept(self) -> tuple[int, OldWork]:
        """How many tasks the latest job took over, and those of them that the old code ran."""


class JvmPart(Protocol):
    """What a job can do only with the driver's JVM at hand.

    A client plans nothing, and holds nothing in Spark: the server takes each request afresh.
    """

    def add_dataframe(self, receiver: Any) -> bool:
        """Take in a DataFrame before its action starts. False if that is not needed."""

    def add_json_reader(self, call: Call, schema: str) -> None:
        """Take in what a reader would have read, had it been given this schema."""

    def narrow_to_query(self) -> None:
        """Make a SQL command's query the root, in place of all that the command could name."""

    def throwaway(self, dataframe: Any) -> Any:
        """An equal DataFrame. The user's own must not keep stages that lack records."""

    def keep_results(self) -> Results:
        """Have each task's result of an RDD's `collect` kept for a resume."""

    def finished_stages(self, earlier: FinishedStages | None) -> FinishedStages | None:
        """Call it when the action fails. `earlier` are those that were offered to it."""

    def with_table_types(self, submission: Submission) -> Submission:
        """A writer's call, on a plan that ends in the casts which its table would add."""

    def filter_caches(self, functions: Iterable[str], reads_unused: bool) -> None:
        """`drop_rows` once more for the caches: an emptied one has the user's plan again."""

    def unfiltered(self, functions: Iterable[str]) -> frozenset[str]:
        """Those of these UDFs whose rows the plan cannot drop."""

    def broadcast_file(self, id: int) -> Any:
        """The JVM's `PythonBroadcast` that one of the functions uses, or None."""

    def renew(self, receiver: Any) -> bool:
        """Plan afresh. True for a DataFrame that would have answered with this action's error."""

    def replanned(self, submission: Submission) -> Submission:
        """For a resume of `df.rdd`, which would answer with the error of its first shuffle."""

    def registered_types(self) -> dict[str, str]:
        """The return type of each UDF that the plan calls by a name registered for SQL text."""

    def quiet_console(self) -> AbstractContextManager[None]:
        """Keep Spark's account of the job's failure, and its progress bar, off the console."""


class Job(Protocol):
    """One attempt at an action. From its making until `leave`, this thread's Spark jobs are its."""

    backend: Backend
    context: Any
    """The SparkContext, or the Connect session."""
    tag: str
    roots: list[int]
    """The vertices of `graph` that the action reads."""
    retries_tasks: bool

    @property
    def jvm(self) -> JvmPart | None: ...
    @property
    def row_drops(self) -> RowDrops | None:
        """None if errors in the JVM cannot be ignored."""

    @property
    def streaming(self) -> Streaming: ...
    @property
    def graph(self) -> Graph: ...
    @property
    def is_live(self) -> bool: ...
    @property
    def reads_dataframe(self) -> bool: ...
    @property
    def hides_query(self) -> bool:
        """Whether it is a command whose query has not been found, or cannot be."""

    # Taking the action in.

    def perform(self, call: Call, receiver: Any, submit: Callable[[Submission], Any]) -> Any:
        """Make the user's call, with all that it would hand to Spark going to `submit`."""

    def add(self, submission: Submission) -> bool:
        """Take in the datasets that a submission names. False if there is nothing to arm."""

    def dataframe(self, receiver: Any) -> Any:
        """The DataFrame that the action read, or None."""

    def reads(self, receiver: Any, dataset: Any) -> bool: ...
    def uncounted(self, method: str) -> list[Uncounted]: ...
    def may_spoil_table(self) -> bool:
        """Whether it is a SQL command that may call Python, and writes before it ends."""

    def destination(self, submission: Submission) -> Destination: ...
    def outputs(self) -> Outputs | None:
        """None without `supports_outputs`, where an armed plan equals none that is cached."""

    # Arming and running it.

    def with_edits(self, submission: Submission, edits: Sequence[ExpressionEdit]) -> Submission:
        """The call that was just added, on a plan with these expressions replaced."""

    def drop_rows(
        self, submission: Submission, functions: frozenset[str], reads_unused: bool
    ) -> Submission:
        """The same call, on a plan that can drop the rows on which these UDFs fail.

        With `reads_unused`, their rejects get the columns that the query does not read.
        """

    def spare_caches(self) -> None:
        """Leave unarmed what is beneath a cache, if arming it would miss the cache."""

    def arm(self, config: TaskConfig) -> int:
        """Put a shell around each Python function until `release`, and count them."""

    def send(self, submission: Submission) -> Any: ...
    def enter(self) -> None: ...
    def leave(self) -> bool:
        """Whether any Spark job has started since `enter`."""

    def release(self) -> None: ...
    def status(self) -> tuple[tuple[StageProgress, ...], list[str]]:
        """The stages, and the errors of tasks that have failed since the last call."""

    def wait_for_reports(self) -> bool:
        """False if some attempt at a task failed or was killed, and so made no report."""

    def cancel(self) -> None: ...
    def wait_for_tasks(self) -> None:
        """After a failure, the other tasks take a moment to die, and may still fill a cache."""

    def metrics(self, receiver: Any) -> QueryMetrics | None:
        """After it has succeeded. None if it ran no query."""

    # Running it again.

    def adopt_thread(self, properties: ThreadProperties) -> None:
        """Make a thread of Spa's own run queries as the action's did."""

    def drain(self, config: TaskConfig, action: str, parts: Sequence[Uncounted] = ()) -> None:
        """Compute the whole input, or these parts, without the step that collects or writes it."""

    def probe(self, config: TaskConfig, function: str, partitions: list[int]) -> None:
        """Run a function on at least these partitions of its input, and keep nothing."""

    def query_of_command(self) -> Any:
        """The DataFrame that a failed INSERT or CREATE TABLE AS states, uncast; or None.

        If the job had no query, this is its query from then on.
        """

    def inputs(self, call: Call) -> Inputs: ...
    def original_bytes(self, function: str) -> bytes:
        """The function as PySpark pickled it."""

    def replace(self, function: str, command: object) -> Callable[[], str]:
        """Pickle other code for a function. What is returned applies it, and gives its new id."""

    def input_files(self, started: float) -> InputFiles:
        """Call it when the action fails. `started` is when it began, by the monotonic clock."""
