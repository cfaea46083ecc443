"""Tracing records back to their inputs, and forward to their outputs."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cache
from typing import Any, cast

from spa_jupyter.api.reports import display_live
from spa_jupyter.api.stepper import Stepper
from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.scans import fetch_and_locate
from spa_jupyter.debugging.session import Session
from spa_jupyter.lineage import describing, minimizing, replays, tracing
from spa_jupyter.lineage.browsing import TraceBrowser, tables_of_inputs
from spa_jupyter.lineage.failing_steps import FailingStep
from spa_jupyter.lineage.nodes import Found
from spa_jupyter.model.errors import BadOption, Refused, SpaWarning, no_record, not_on_a_stream
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.lineage import StepRecords, TraceData, TraceStep
from spa_jupyter.model.masking import Masker
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.datasets import context_of, dataframe_under, dataset_behind, is_dataset
from spa_jupyter.spark.held_rows import HeldRows
from spa_jupyter.spark.previews import ShownValue
from spa_jupyter.spark.session import require_running
from spa_jupyter.stepping.frames.route import FrameReplayable
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.views.reports.lineage import trace_bundle, trace_text

_DEFAULT_LIMIT = 1000


class Trace:
    """Some records at one step of a pipeline. Its methods run parts of that pipeline again.

    Its values are the real ones. Only what it displays is masked.
    """

    def __init__(
        self,
        dataset: Any,
        position: tracing.Position,
        seen: dict[int, Found],
        masker: Masker,
        failing: FailingStep | None = None,
    ) -> None:
        """`dataset` is the pipeline's last, unless the trace ends before a `failing` step."""
        self._dataset, self._failing = dataset, failing
        self._position, self._seen, self._masker = position, seen, masker
        self._data = position.selection.data()
        self._counted: tuple[StepRecords, ...] = ()

    @property
    def data(self) -> Any:
        """The traced records at this step, as an ordinary RDD or DataFrame."""
        return self._data

    @property
    def steps(self) -> list[TraceStep]:
        """The pipeline's steps, each after those that it reads."""
        return list(describing.steps_of(self._position))

    @property
    def notes(self) -> list[str]:
        """Where the trace is a superset, stops, or may differ from the job."""
        return self._position.pipeline.notes(self._position.noted)

    @property
    def exact(self) -> bool:
        """Whether there is nothing in `notes`."""
        return not self.notes

    def backward(self, n: int = 1, branch: int = 0) -> "Trace":
        """The trace `n` steps earlier, or at the source. `branch` picks a side at each fork."""
        with self._replaying():
            return self._at(self._position.backward(_whole("n", n), _whole("branch", branch)))

    def forward(self, n: int = 1) -> "Trace":
        """The trace `n` steps later, or at the last step."""
        with self._replaying():
            return self._at(self._position.forward(_whole("n", n)))

    def where(self, condition: Any) -> "Trace":
        """The trace narrowed at this step: by a predicate, or by SQL text or a Column."""
        with self._replaying():
            return self._at(self._position.where(condition))

    def inputs(self, limit: int | None = _DEFAULT_LIMIT) -> list[InputRecord]:
        """The records behind these, from every source. With a limit of None, all of them."""
        with self._replaying():
            found = self._position.inputs(_limit(limit))
            _warn_if_cut(found, limit, "inputs")
            return self._remembered(found)

    def outputs(self, limit: int | None = _DEFAULT_LIMIT) -> list[Any]:
        """The records of the last step that these go into."""
        with self._replaying():
            _limit(limit)
            selection = self._position.downstream.get(self._position.pipeline.root)
            records = selection.take(limit) if selection else []
            _warn_if_cut(records, limit, "outputs")
            return records

    def minimize(self, is_wrong: Any = None) -> list[InputRecord]:
        """A few traced inputs that alone give a wrong output, and of which each is needed.

        `is_wrong` is a condition on the last step's records; by default the trace's own. The
        pipeline's RDD functions run many times, in this process.
        """
        with self._replaying():
            condition = self._position.wrong if is_wrong is None else is_wrong
            return self._remembered(minimizing.minimize(self._position, condition))

    def replay(self, record: InputRecord | None = None) -> Stepper:
        """Step through what happens to an input; by default the first.

        It starts in the first Python function that the input reaches, or else at its first step.
        """
        if record is None and not (record := next(iter(self.inputs(1)), None)):
            raise Refused("The trace has no input to replay.", slug="end-of-trace")
        if id(record) not in self._seen:
            raise BadOption("Pass one of the records that inputs() or minimize() returned.")
        with self._replaying():
            replayable = self._replayable(self._seen[id(record)])
        return Stepper(replayable)

    def _replayable(self, found: Found) -> Replayable | FrameReplayable:
        pipeline = self._position.pipeline
        return replays.replayable(pipeline, found, self._dataset, self._masker, self._failing)

    def _at(self, position: tracing.Position) -> "Trace":
        return Trace(self._dataset, position, self._seen, self._masker, self._failing)

    def _remembered(self, found: list[Found]) -> list[InputRecord]:
        @cache
        def learn_secrets() -> None:
            """Which field of a line is a secret shows only in its header, or at a later step."""
            self._described(counting=True)
            with self._replaying():
                describing.learn_headers(found, self._position, self._masker)

        shown = ShownValue(self._masker, learn_secrets)
        records = [replace(each.record, _shown=shown) for each in found]
        for record, each in zip(records, found, strict=True):
            self._seen[id(record)] = replace(each, record=record)
        return records

    @contextmanager
    def _replaying(self) -> Iterator[None]:
        pipeline = self._position.pipeline
        _require_live(self._data)
        with tracing.replaying(self._dataset, self._masker):
            pipeline.check_files()
            try:
                yield
            finally:
                pipeline.warn(self._position.noted, stacklevel=5)

    def _described(self, counting: bool) -> TraceData:
        if counting and not self._counted:
            with self._replaying():
                self._counted = describing.records_of(self._position, self._masker)
        return TraceData(tuple(self.steps), tuple(self.notes), self._counted)

    def __repr__(self) -> str:
        # Variable inspectors call this, so it runs no job.
        return trace_text(self._described(counting=False))

    def __str__(self) -> str:
        return trace_text(self._described(counting=True))

    def _ipython_display_(self) -> None:
        self._described(counting=True)  # here, where a failure is the user's to see
        display_live(self._browser)

    def _browser(self) -> TraceBrowser:
        found = self._described(counting=True).found
        return TraceBrowser(self._position, found, self._masker, self._replaying, self._replayable)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return trace_bundle(self._described(counting=True))


def trace(dataset: Any, where: Any = None, to: Any = None) -> Trace:
    """Trace the records of an RDD or DataFrame that meet a condition; by default all of them.

    `where` is a predicate for an RDD, and SQL text or a Column for a DataFrame. To trace forward,
    give as `to` a dataset that is computed from this one.
    """
    for given in (dataset,) if to is None else (dataset, to):
        if not is_dataset(given):
            raise BadOption(
                f"spa.trace takes an RDD or a Spark DataFrame, not {type(given).__name__}. "
                "Give it the dataset from before the action."
            )
        _require_live(given)
        if not isinstance(given, RDD) and given.isStreaming:
            raise not_on_a_stream("trace")
    if where is None:
        where = tracing.everything_in(dataset)
    with tracing.replaying(dataset if to is None else to):
        if to is None:
            return _started(dataset, tracing.from_outputs(dataset, where), Masker())
        return _started(to, tracing.from_inputs(dataset, where, to), Masker())


def trace_checkpoint(session: Session, captured: Captured) -> Trace:
    wire = captured.wire
    site, index = wire["site"], wire["index"]
    if index is None or (site is None and captured.row is None):
        raise no_record(
            "No record is tied to this checkpoint, so there is none to trace. "
            "run.find_all() may name one."
        )
    job_context = captured.job_context
    dataset = dataset_behind(job_context.receiver)
    if dataset is None and not is_dataset(
        dataset := job_context.job.dataframe(job_context.receiver)
    ):
        raise Refused(
            "This action was not called on a dataset. Trace its query with spa.trace().",
            slug="record-not-traceable",
        )
    _require_live(dataset)
    if captured.lacks_records:
        fetch_and_locate.fetch(session, captured)
    record, masker = captured.record and captured.live(captured.record), session.decoder.masker
    with tracing.replaying(dataset, masker):
        if site is None:
            dataset = dataframe_under(dataset) or dataset
            failing = FailingStep(
                dataset, cast(Any, record), wire["error_type"], wire.get("expression")
            )
            return _started(dataset, tracing.from_row(dataset, record), masker, failing)
        place = (wire["partition"] or 0, index)
        position = tracing.from_failure(dataset, job_context.job, site, record, place)
        return _started(dataset, position, masker)


def input_tables(trace: Trace, most: int) -> tuple[list[HeldRows], bool]:
    """A table for each source, and whether there are more inputs than these."""
    with trace._replaying():
        found = trace._position.inputs(most + 1)
        describing.learn_headers(found, trace._position, trace._masker)
        return tables_of_inputs(found[:most], trace._masker), len(found) > most


def _started(
    dataset: Any, position: tracing.Position, masker: Masker, failing: FailingStep | None = None
) -> Trace:
    position.pipeline.check_files()
    position.pipeline.warn(position.noted, stacklevel=4)
    return Trace(dataset, position, {}, masker, failing)


def _require_live(dataset: Any) -> None:
    if backend_of(dataset).supports_rdds:
        require_running(context_of(dataset))
    require(features.LINEAGE, context_of(dataset))


def _whole(name: str, value: Any) -> int:
    if type(value) is not int or value < 0:
        raise BadOption(f"`{name}` is a whole number from 0, not {value!r}.")
    return value


def _limit(limit: Any) -> int | None:
    if limit is not None and (type(limit) is not int or limit < 1):
        raise BadOption(f"The limit is a number of records from 1, or None, not {limit!r}.")
    return limit


def _warn_if_cut(records: list[Any], limit: int | None, what: str) -> None:
    if len(records) == limit == _DEFAULT_LIMIT:
        message = f"These are the first {limit:,} {what}, and there may be more. Raise `limit`."
        warnings.warn(message, SpaWarning, stacklevel=3)
