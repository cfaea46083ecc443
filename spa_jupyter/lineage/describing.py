"""A trace as model data, masked."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

from spa_jupyter.lineage.frame_selections import FrameNode
from spa_jupyter.lineage.nodes import Node, Source
from spa_jupyter.lineage.tracing import Position
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.lineage import StepRecords, TraceStep
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.masking.columns import header_in
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.secret_inputs import first_line
from spa_jupyter.stepping.python.previews import replay_previewer

_RECORDS_SHOWN = 8
_MOST_COUNTED = 30


@dataclass(frozen=True)
class Counted:
    """`StepRecords` before it is masked."""

    step: int
    count: int
    records: Sequence[Any]
    places: Sequence[str]


def steps_of(position: Position) -> tuple[TraceStep, ...]:
    numbers, mask = {node: n for n, node in enumerate(position.pipeline.nodes)}, Masker().text
    return tuple(
        TraceStep(
            number,
            node.name,
            mask(_detail(node)),
            node.where,
            tuple(numbers[parent] for parent in node.parents),
            node.caveat,
            node is position.node,
        )
        for node, number in numbers.items()
    )


def _detail(node: Node) -> str:
    """A plan's expressions hold its literals, which can be data, as those of `isin(ids)` are."""
    is_expression = isinstance(node, FrameNode) and bool(node.parents)
    return "" if is_expression and not SETTINGS.data else node.detail


def records_of(position: Position, masker: Masker) -> tuple[StepRecords, ...]:
    """This runs a job or two for each step. Of a long pipeline, it counts the two ends."""
    selections = {**position.downstream, **position.upstream}
    related, half = position.related, _MOST_COUNTED // 2
    ends = {*related[:half], *related[-half:], position.node}

    context = context_of(position.selection.data())

    def counted(number: int, node: Node) -> Counted:
        if node not in selections:
            return Counted(number, 0, [], [])
        count, records = selections[node].summary(_RECORDS_SHOWN)
        if count and isinstance(node, Source):
            found = [each.record for each in node.found(selections[node], _RECORDS_SHOWN)]
            for file in {each.file for each in found if each.file and each.line}:
                with suppress(*SPARK_ERRORS):  # it may be gone by now
                    masker.learn_header(header_in(first_line(context, file, node.reader)))
            return Counted(number, count, [each.value for each in found], list(map(_place, found)))
        return Counted(number, count, records, [])

    nodes = enumerate(position.pipeline.nodes)
    return masked([counted(number, node) for number, node in nodes if node in ends], masker)


def masked(steps: Sequence[Counted], masker: Masker | None = None) -> tuple[StepRecords, ...]:
    """A secret that gets its name at a later step is hidden in the lines that it came from too."""
    previewer = replay_previewer(masker or Masker())
    masker = previewer.masker
    sketches = [[previewer.sketch(_readable(record)) for record in each.records] for each in steps]
    for sketch in chain.from_iterable(sketches):
        masker.learn(sketch)
    for sketched in sketches:
        masker.learn_lines(sketched)
    return tuple(
        StepRecords(
            each.step,
            each.count,
            tuple(map(masker.preview, sketched)),
            tuple(map(masker.text, each.places)),
        )
        for each, sketched in zip(steps, sketches, strict=True)
    )


def _readable(value: Any) -> Any:
    """A group's values print as an address."""
    if type(value).__name__ == "ResultIterable":
        return list(value)
    return tuple(map(_readable, value)) if type(value) is tuple else value


def _place(record: InputRecord) -> str:
    if record.file is None:
        return f"position {record.position:,}"
    within = f"line {record.line:,}" if record.line else f"row {record.position:,}"
    return f"{os.path.basename(record.file)}, {within}"
