"""A streaming query on either back end: what Spa asks of it, and the errors that users get from it.

`classic/streams.py` and `connect/streams.py` implement `Streaming`.
"""

import functools
import re
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from enum import Enum, auto
from typing import Any, ClassVar, NamedTuple, Protocol

from spa_jupyter.model.errors import Refused, contained
from spa_jupyter.model.streams import Batch, BatchProgress
from spa_jupyter.spark.calls import Submission
from spa_jupyter.spark.errors import full_text, unlogged
from spa_jupyter.spark.monkeypatches import Monkeypatches
from spa_jupyter.spark.plan.edits import ExpressionEdit

_RUN_ID = re.compile(r"runId = ([0-9a-f-]{36})")
_FILE_FORMATS = ("parquet", "orc", "json", "csv", "text", "xml", "avro", "delta")


class Sink(Enum):
    """By when others see a batch's rows."""

    COMMITS = auto()
    """Only once all its tasks have ended, and only once."""
    FOREACH_BATCH = auto()
    SENDS = auto()
    """As its tasks run, for all that Spa knows."""

    @classmethod
    def of(cls, format: str) -> "Sink":
        if format.lower() in (*_FILE_FORMATS, "memory", "console", "noop"):
            return cls.COMMITS
        return cls.FOREACH_BATCH if format.lower() == "foreachbatch" else cls.SENDS


class FailedBatch(NamedTuple):
    batch: Batch | None
    """None if the query failed between two."""
    dataframe: Any = None
    """Its rows through the same steps, with no state or sink. None if they cannot be had."""


class BatchGate(Protocol):
    def serve(self, allows: Callable[[int, bool], bool]) -> None:
        """Waits a moment for a batch to begin, or for its last task to end, and asks which.

        Spark's scheduler stands still meanwhile. After a no, nothing more is committed.
        """


class Streaming(Protocol):
    """What a job adds when its action starts a stream."""

    format: str
    """The sink's."""
    supports_batch_gate: ClassVar[bool]

    @property
    def manager(self) -> Any:
        """The session's `streams`."""

    def check(self, writer: Any) -> None:
        """Before the start. Refuses a query that has no micro-batches."""

    def check_restart(self) -> None: ...
    def add_sink(self, submission: Submission) -> None:
        """Take in a `foreach` function, and the writer's settings, which the user may change."""

    def as_started(self) -> tuple[Any, Callable[[Any], Any]]:
        """A new writer with those settings, and what starts it as this query was started."""

    def checkpoint_conflict(self, written: Any, rewritten: Any) -> str | None:
        """Why the second writer's query could not take the first's place, if it could not."""
        return None

    def moves_totals(self, written: Any, edits: Sequence[Sequence[ExpressionEdit]]) -> bool:
        """Whether these edits, in turn, would have a total read from the place of another."""
        return False

    def restarted(self, submission: Submission, earlier: "Streaming") -> Submission:
        """The same call, from the checkpoint location of the query that failed."""

    def batch_gate(self) -> AbstractContextManager[BatchGate]:
        """Only with `supports_batch_gate`."""
        raise TypeError(f"{type(self).__name__} cannot hold a batch back.")

    def computed(self, rows: Any) -> AbstractContextManager[Any]:
        """The DataFrame that `foreachBatch` is given, held on the executors."""
        return nullcontext(rows)

    def through_foreach(self, batch: int) -> AbstractContextManager[None]:
        """Meanwhile, a scan of the failed batch also calls the sink's function on its rows."""
        return nullcontext()

    def started(self, query: Any) -> None: ...
    def progress(self) -> list[BatchProgress]:
        """The batches that have ended since the last call, whose jobs are now forgotten."""

    def failed_batch(self, inner: Any = None) -> FailedBatch:
        """Its DataFrame becomes the job's root. `inner` is one that `foreachBatch` made of it."""


def continuous_refused() -> Refused:
    return Refused(
        "Spa works on micro-batches, and a continuous trigger has none. Use another trigger, or "
        "start this query outside the debugger.",
        slug="stream-not-supported",
    )


def end_of(query: Any, seconds: float) -> tuple[bool, Exception | None]:
    """Waits, and says whether the query has ended, and with which of Spark's errors."""
    wait = getattr(type(query).awaitTermination, "_spa_stock", type(query).awaitTermination)
    try:
        with unlogged():
            return bool(wait(query, seconds)), None
    except Exception as error:
        return True, error


Explainer = Callable[[str, Exception | None], Exception | None]
"""Takes an ended run's id and any error, and cleans that. It may give another to raise."""

_patches = Monkeypatches()
_patched: set[type] = set()


def explain_errors(query: Any, manager: Any, explain: Explainer) -> None:
    """Each call makes a new error from the JVM's, at any time, so this stays."""
    if type(query) in _patched:
        return
    _patched.add(type(query))
    _patches.on_undo(_patched.clear)

    def explained(error: Exception) -> Exception | None:
        with contained("explain the stream's error"):
            if found := _RUN_ID.search(full_text(error)):
                return explain(found[1], error)
        return None

    def raising(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def wait(*args: Any, **kwargs: Any) -> Any:
            try:
                return stock(*args, **kwargs)
            except Exception as error:
                if replacement := explained(error):
                    raise replacement from None
                raise

        vars(wait)["_spa_stock"] = stock
        return wait

    def ending(stock: Callable[..., Any]) -> Callable[..., Any]:
        wait = raising(stock)

        @functools.wraps(wait)
        def wait_for_end(self: Any, *args: Any, **kwargs: Any) -> Any:
            if (has_ended := wait(self, *args, **kwargs)) is not False:
                with contained("count the stream's last batch"):
                    explain(self.runId, None)
            return has_ended

        return wait_for_end

    def returning(stock: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(stock)
        def exception(self: Any) -> Any:
            if (error := stock(self)) is not None:
                explained(error)
            return error

        return exception

    _patches.wrap(type(query), "awaitTermination", ending)
    _patches.wrap(type(query), "processAllAvailable", raising)
    _patches.wrap(type(manager), "awaitAnyTermination", raising)
    _patches.wrap(type(query), "exception", returning)
