"""Prepares a traced input for the stepper: along a DataFrame's steps, or in a Python function."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

from spa_jupyter.executor.rdd.pipeline import Shape, Step, take_apart
from spa_jupyter.lineage.failing_steps import FailingStep
from spa_jupyter.lineage.frame_routes import Walk, ended
from spa_jupyter.lineage.frame_selections import FrameNode, Rows
from spa_jupyter.lineage.nodes import Found, Node
from spa_jupyter.lineage.rdd_steps import ByKey, PipelinedStep, RddSource
from spa_jupyter.lineage.tracing import Pipeline
from spa_jupyter.model.errors import no_record
from spa_jupyter.model.failures import Place
from spa_jupyter.model.masking import Masker
from spa_jupyter.spark import errors
from spa_jupyter.spark.classic.rdds.definitions import own_function
from spa_jupyter.spark.datasets import is_dataframe, operator_sites
from spa_jupyter.spark.own_queries import unobserved
from spa_jupyter.spark.plan.operators import Operator
from spa_jupyter.spark.row_values import rows_of
from spa_jupyter.spark.unpickling import as_in_task
from spa_jupyter.stepping.frames.route import FrameReplayable, Route, Visit
from spa_jupyter.stepping.replayable import Replayable, as_defined_now

_MOST_RECORDS = 20
_BLOCKED = "Spa cannot follow the row further, as the query fails from here on."


def replayable(
    pipeline: Pipeline, found: Found, dataset: Any, masker: Masker, failing: FailingStep | None
) -> Replayable | FrameReplayable:
    """It starts in the first Python function that the input reaches, or else at its first step.

    `failing` is the step after the pipeline's last, for the trace of a failure.
    """
    node, python = _first_function(pipeline, found)
    python = python and replace(python, masker=masker)
    if python and not isinstance(node, FrameNode):
        return python
    with errors.unlogged():
        visits = _visits(pipeline, found)
    if not visits:
        raise no_record(
            "This input reaches no Python function, so there is no code to step through."
        )
    if failing and visits[-1].operator is None:
        with unobserved(dataset):
            visits[-1] = failing.visit or visits[-1]
    operators, start = [each.operator for each in visits], 1
    if isinstance(node, FrameNode) and node.operator in operators:
        start = operators.index(node.operator)
    return replace(
        along(dataset, Route(visits, min(start, len(visits) - 1)), masker), inside=python
    )


def along(dataset: Any, route: Route, masker: Masker) -> FrameReplayable:
    sites = operator_sites(dataset) if is_dataframe(dataset) else None

    def place_of(operator: Operator) -> Place | None:
        site = sites and sites(operator)
        return site.place(masker) if site else None

    return FrameReplayable(route, place_of, masker, partial(unobserved, dataset))


def _visits(pipeline: Pipeline, found: Found) -> list[Visit]:
    start, walk = {found.source: found.source.only(found)}, Walk(pipeline.readers)
    node: Node | None = found.source
    while node and not isinstance(node, FrameNode):
        node = next(iter(pipeline.readers[node]), None)
    selection = node and pipeline.forward(start, node).get(node)  # type: ignore[arg-type]
    if not isinstance(selection, Rows) or not (sample := walk.sample(selection)).rows:
        return []
    visits = [walk.source(selection.node, sample)]
    try:
        for visit in walk.ahead(selection, sample):
            visits.append(visit)
    except errors.SPARK_ERRORS as error:
        if (
            not errors.is_from_jvm(error)
            or errors.is_cancellation(error)
            or errors.is_misuse(error)
        ):
            raise
        return [*visits[:-1], replace(visits[-1], note=_BLOCKED)]
    return ended(visits)


def _first_function(pipeline: Pipeline, found: Found) -> tuple[Node | None, Replayable | None]:
    start = {found.source: found.source.only(found)}
    for node in pipeline.nodes:
        if not node.parents or not _has_code(node):
            continue
        parent = node.parents[0]
        selection = pipeline.forward(start, parent).get(parent)  # type: ignore[arg-type]
        if selection is None:
            continue
        if isinstance(node, FrameNode):
            steps, records, keywords = _udf(node, selection)
        else:
            is_source = isinstance(parent, RddSource)
            records = [found.record.value] if is_source else selection.take(_MOST_RECORDS)
            steps, keywords = _stage(pipeline, node), frozenset()
        if records:
            return node, Replayable(
                load_steps=partial(_steps, steps),
                load_records=partial(copy.deepcopy, records),
                window_start=found.record.position,
                index=found.record.position,
                failing_step=0,
                context=partial(as_in_task, 0),
                keywords=keywords,
            )
    return None, None


def _has_code(node: Node) -> bool:
    if isinstance(node, FrameNode):
        return any(call.by_row for call in node.operator.udf_calls())
    return isinstance(node, PipelinedStep) and node.step.from_user


def _stage(pipeline: Pipeline, node: Node) -> list[tuple[Step, Step]]:
    """Each step up to the next shuffle: as the job ran it, and as the notebook holds it."""
    steps: list[tuple[Step, Step]] = []
    reader: Node | None = node
    while isinstance(reader, PipelinedStep):
        steps.append((reader.step, take_apart(own_function(reader.rdd))[0]))
        reader = next(iter(pipeline.readers[reader]), None)
    if isinstance(reader, ByKey) and reader.name.endswith("ByKey"):
        combine = reader.definition.closures[0]
        steps.append((take_apart(reader.code.as_run(combine))[0], take_apart(combine)[0]))
    return steps


def _udf(node: FrameNode, given: Any) -> tuple[list[tuple[Step, Step]], list[Any], frozenset[str]]:
    call = next(call for call in node.operator.udf_calls() if call.by_row)
    names = [keyword or f"args[{n}]" for n, keyword in enumerate(call.keywords)]
    rows = rows_of(call.arguments(names, given.data()).limit(_MOST_RECORDS))
    records = [dict(zip(names, row[len(row) - len(names) :], strict=True)) for row in rows]
    step = Step("udf", Shape.UDF, call.function(), from_user=True)
    return [(step, step)], records, frozenset(filter(None, call.keywords))


def _steps(steps: list[tuple[Step, Step]], current: bool) -> list[Step]:
    return [as_defined_now(held) if current else ran for ran, held in steps]
