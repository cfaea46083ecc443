"""Results that are wrong without an error: `flow`, `why_not` and `why_null`."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from typing import cast

from pyspark.sql import Column, DataFrame

from spa_jupyter.api.reports import display_live
from spa_jupyter.debugging.session import Session
from spa_jupyter.flow import why_not as missing_rows
from spa_jupyter.flow import why_null as null_values
from spa_jupyter.flow.browsing import FlowBrowser
from spa_jupyter.flow.describing import describe
from spa_jupyter.flow.findings import examine
from spa_jupyter.flow.pipeline import Pipeline
from spa_jupyter.flow.queries import Answer, Failed, Found
from spa_jupyter.model.errors import BadOption, Refused, not_on_a_stream
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.flow import FindingData, FlowData, FlowStep, Matches, StepData
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, only_code, quoting_only_code, shareable
from spa_jupyter.model.streams import WITHOUT_STATE
from spa_jupyter.spark import errors
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.datasets import context_of, is_dataframe
from spa_jupyter.spark.own_queries import unobserved
from spa_jupyter.spark.plan.steps import Counts, Step
from spa_jupyter.spark.session import require_running
from spa_jupyter.spark.tagged_jobs import TaggedJobs
from spa_jupyter.views.reports.flow import flow_bundle, flow_text


class _Displayed:
    _browser: FlowBrowser

    @property
    def _data(self) -> FlowData:
        return self._browser.data

    def _ipython_display_(self) -> None:
        display_live(lambda: self._browser)

    def __repr__(self) -> str:
        return flow_text(self._data)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return flow_bundle(self._data)


class _Findings(_Displayed, list[Finding]):
    """A list that displays itself."""

    def __init__(self, browser: FlowBrowser, found: Sequence[Found]) -> None:
        pairs = zip(browser.data.findings, found, strict=True)
        super().__init__(_Finding.of(shown, list(each.records.rows)) for shown, each in pairs)
        self._browser = browser.without_steps()


@dataclass(frozen=True, repr=False)
class _Finding(Finding):
    data: FindingData | None = None

    @classmethod
    def of(cls, data: FindingData, records: list[object]) -> "_Finding":
        shown = shareable(data)
        return cls(data.kind, shown.message, shown.where, records, shown.previews, data.count, data)

    def __repr__(self) -> str:
        """Under the privacy settings of now."""
        shown = self.of(self.data, []) if self.data else self
        return repr(Finding(shown.kind, shown.message, shown.where, count=shown.count))

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return flow_bundle(FlowData(findings=(self.data,) if self.data else ()))


class Flow(_Displayed):
    """The rows at every step of a query. Only a click on its rows needs Spark again."""

    def __init__(self, browser: FlowBrowser, found: Sequence[Found]) -> None:
        self._browser, self._found = browser, found

    @property
    def steps(self) -> list[FlowStep]:
        """Sources first, and the result last."""
        return [_step(*each) for each in enumerate(self._data.steps)]

    @property
    def findings(self) -> list[Finding]:
        """Likely mistakes, worst first. Their records are not masked."""
        return _Findings(self._browser, self._found)


def _step(number: int, data: StepData) -> FlowStep:
    shown, parents = shareable(data), tuple(each.step for each in data.inputs)
    matches = None
    if data.matched is not None:
        matches = Matches(data.inputs[0].lost, data.inputs[1].lost, data.matched)
    nulls = {each.expression: each.count for each in data.nulls}
    facts = data.rows, nulls, matches, shown.prose or None
    return FlowStep(number, data.name, shown.expression, shown.where, parents, *facts)


def flow(dataframe: DataFrame) -> Flow:
    """Count the rows at every step of a DataFrame, and look for mistakes that raise no error.

    This runs the query again, with its UDFs, and writes nothing.
    """
    return _flow(dataframe, Masker())


def flow_of_run(session: Session, finding: Finding | None = None) -> Flow:
    """Of a finding's query, or else the latest. The run keeps it, to show and to save."""
    dataframe = session.row_counts.query_of(finding) if finding else session.latest_query
    if dataframe is None:
        lack = "no longer has that query" if finding else "has had no action on a DataFrame"
        raise Refused(f"This run {lack}. Give the DataFrame to spa.flow().", slug="no-query")
    found = _flow(cast(DataFrame, dataframe), session.decoder.masker, session)
    session.flow_browser = found._browser
    session.keep_flow(found._data)
    return found


def _flow(dataframe: DataFrame, masker: Masker, session: Session | None = None) -> Flow:
    with _running_again("flow", dataframe, session):
        pipeline = Pipeline(dataframe)
        counts, answer = examine(pipeline)
    batches = (each.failed_batch for each in session.streams.data) if session else ()
    answer.notes += [WITHOUT_STATE for each in batches if each and each.lacks_state]
    return Flow(*_browsed(dataframe, pipeline, answer, counts, masker, session))


def _browsed(
    dataframe: DataFrame,
    pipeline: Pipeline,
    answer: Answer,
    counts: Mapping[Step, Counts],
    masker: Masker,
    session: Session | None = None,
) -> tuple[FlowBrowser, list[Found]]:
    def keep(data: FlowData) -> None:
        if session and session.flow_browser is browser:
            session.keep_flow(data)

    data, found, tables = describe(pipeline, answer, counts, masker)
    running = partial(_running_again, "flow", dataframe, session)
    browser = FlowBrowser(pipeline, data, tables, masker, running, keep)
    return browser, found


def why_not(dataframe: DataFrame, condition: str | Column) -> list[Finding]:
    """Find the steps that lost the rows which meet a condition, as SQL text or a Column.

    This runs parts of the query again, with their UDFs.
    """
    is_text = isinstance(condition, str) and condition.strip()
    if not is_text and type(condition).__name__ != "Column":
        raise BadOption("""The condition is SQL text or a Column, such as "customer = 'C17'".""")
    with _running_again("why_not", dataframe):
        try:
            asked = dataframe.filter(condition)
            _ = asked.schema  # Connect resolves nothing until it is asked
        except errors.SPARK_ERRORS as error:
            if not errors.is_misuse(error):
                raise
            reason = str(error).strip().partition("\n")[0][:500]
            reason = Masker().text(reason if SETTINGS.data else quoting_only_code(reason))
            raise BadOption(f"Spark refused the condition. {reason}") from None
        pipeline = Pipeline(asked)
        if not any(each.reads for each in missing_rows.question(pipeline).conditions):
            raise BadOption("The condition names no column. spa.flow shows what every step lost.")
        answer = missing_rows.why_not(pipeline)
    return _Findings(*_browsed(dataframe, pipeline, answer, {}, Masker()))


def why_null(dataframe: DataFrame, column: str) -> list[Finding]:
    """Split a column's nulls by where they arose. The findings' counts add up to them all.

    This runs the query again, with its UDFs.
    """
    with _running_again("why_null", dataframe):
        place = _place_of(column, dataframe.columns)
        pipeline = Pipeline(dataframe)
        answer = null_values.why_null(pipeline, pipeline.last.fields[place].id)
    if isinstance(answer, Failed):
        raise Refused(
            f"spa.why_null runs the query again, and that failed with {answer.reason}. "
            "Run the query under spa.debug to see the record.",
            slug="query-failed",
        )
    return _Findings(*_browsed(dataframe, pipeline, answer, {}, Masker()))


def _place_of(column: object, names: list[str]) -> int:
    if not isinstance(column, str):
        raise BadOption(f"The column is given by its name, not as {type(column).__name__}.")
    places = [n for n, name in enumerate(names) if name == column]
    places = places or [
        n for n, name in enumerate(names) if name.lower() == column.strip("`").lower()
    ]
    if len(places) != 1:
        known = ", ".join(names[:30]) + ", …" * (len(names) > 30)
        problem = "several columns" if places else "no column"
        known = known if SETTINGS.data else only_code(known)
        raise BadOption(f"The DataFrame has {problem} named {column[:100]!r}. It has: {known}.")
    return places[0]


@contextmanager
def _running_again(
    function: str, dataframe: DataFrame, session: Session | None = None
) -> Iterator[None]:
    """The session's Stop ends these jobs."""
    if not is_dataframe(dataframe):
        raise BadOption(
            f"spa.{function} takes a Spark DataFrame, not {type(dataframe).__name__}. "
            "Give it the DataFrame from before the action."
        )
    if dataframe.isStreaming:
        raise not_on_a_stream(function)
    context = context_of(dataframe)
    if backend_of(dataframe).supports_rdds:
        require_running(context)
    require(features.FLOW, context)
    jobs = TaggedJobs(context)
    stoppable = session.actions.also_cancelling(jobs.stop) if session else nullcontext()
    with unobserved(dataframe), jobs.running(), stoppable:
        yield
