"""Prepares a traced input for the stepper, at the first Python function that it reaches."""

import copy
import sys
from dataclasses import replace
from functools import partial
from types import FunctionType
from typing import Any

from spa_jupyter.executor.rdd.pipeline import Shape, Step, take_apart
from spa_jupyter.lineage.frame_selections import FrameNode
from spa_jupyter.lineage.nodes import Found, Node
from spa_jupyter.lineage.rdd_steps import ByKey, PipelinedStep, RddSource
from spa_jupyter.lineage.tracing import Pipeline
from spa_jupyter.model.errors import no_record
from spa_jupyter.spark.classic.rdds.definitions import own_function
from spa_jupyter.spark.unpickling import as_in_task
from spa_jupyter.stepping.replayable import Replayable

_MOST_RECORDS = 20


def replayable(pipeline: Pipeline, found: Found) -> Replayable:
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
            return Replayable(
                load_steps=partial(_steps, steps),
                load_records=partial(copy.deepcopy, records),
                window_start=found.record.position,
                index=found.record.position,
                failing_step=0,
                context=partial(as_in_task, 0),
                keywords=keywords,
            )
    raise no_record("This input reaches no Python function, so there is no code to step through.")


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
    rows = call.arguments(names, given.data()).take(_MOST_RECORDS)
    records = [dict(zip(names, row[len(row) - len(names) :], strict=True)) for row in rows]
    step = Step("udf", Shape.UDF, call.function(), from_user=True)
    return [(step, step)], records, frozenset(filter(None, call.keywords))


def _steps(steps: list[tuple[Step, Step]], current: bool) -> list[Step]:
    return [_as_defined_now(held) if current else ran for ran, held in steps]


def _as_defined_now(step: Step) -> Step:
    old = step.function
    if not isinstance(old, FunctionType) or old.__qualname__ != old.__name__:
        return step
    module = sys.modules.get(old.__module__)
    new = getattr(module, old.__name__, None)
    return replace(step, function=new) if isinstance(new, FunctionType) else step
