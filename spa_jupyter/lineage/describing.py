"""A trace as model data, masked."""

import os
from typing import Any

from spa_jupyter.lineage.nodes import Node, Source
from spa_jupyter.lineage.tracing import Position
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.lineage import StepRecords, TraceStep
from spa_jupyter.model.masking import Masker
from spa_jupyter.stepping.previews import Previewer

_RECORDS_SHOWN = 8
_MOST_COUNTED = 30


def steps_of(position: Position) -> tuple[TraceStep, ...]:
    numbers, mask = {node: n for n, node in enumerate(position.pipeline.nodes)}, Masker().text
    return tuple(
        TraceStep(
            number,
            node.name,
            mask(node.detail),
            node.where,
            tuple(numbers[parent] for parent in node.parents),
            node.caveat,
            node is position.node,
        )
        for node, number in numbers.items()
    )


def records_of(position: Position) -> tuple[StepRecords, ...]:
    """This runs a job or two for each step. Of a long pipeline, it counts the two ends."""
    selections = {**position.downstream, **position.upstream}
    related, half = position.related, _MOST_COUNTED // 2
    ends = {*related[:half], *related[-half:], position.node}
    previewer = Previewer(Masker())

    def counted(number: int, node: Node) -> StepRecords:
        if node not in selections:
            return StepRecords(number, 0, ())
        count, records = selections[node].summary(_RECORDS_SHOWN)
        places: tuple[str, ...] = ()
        if count and isinstance(node, Source):
            found = [each.record for each in node.found(selections[node], _RECORDS_SHOWN)]
            records = [each.value for each in found]
            places = tuple(previewer.masker.text(_place(each)) for each in found)
        shown = [_readable(record) for record in records]
        for record in shown:  # a secret in a later record is hidden in the earlier ones too
            previewer.preview(record)
        return StepRecords(number, count, tuple(map(previewer.preview, shown)), places)

    return tuple(counted(*each) for each in enumerate(position.pipeline.nodes) if each[1] in ends)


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
