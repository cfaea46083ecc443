"""A trace as model data, masked."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from spa_jupyter.lineage.frame_selections import FrameNode
from spa_jupyter.lineage.nodes import Found, Node, Selection, Source
from spa_jupyter.lineage.tracing import Position
from spa_jupyter.model.lineage import StepRecords, TraceStep
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.masking.columns import header_in
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.model.tables import ColumnTypes, place_of
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.held_rows import MOST_NODES, types_of
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.spark.secret_inputs import first_line

_RECORDS_SHOWN = 20
_MOST_HEADERS = 50
_MOST_COUNTED = 30


@dataclass(frozen=True)
class Counted:
    """`StepRecords` before it is masked."""

    step: int
    count: int
    records: Sequence[Any]
    places: Sequence[str]
    types: ColumnTypes = ()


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


def records_of(
    position: Position, masker: Masker, nodes: Sequence[Node] = ()
) -> tuple[StepRecords, ...]:
    """This runs a job or two for each of `nodes`: by default all, or a long pipeline's two ends."""
    selections = {**position.downstream, **position.upstream}
    related, half = position.related, _MOST_COUNTED // 2
    wanted = set(nodes) or {*related[:half], *related[-half:], position.node}

    def counted(number: int, node: Node) -> Counted:
        if node not in selections:
            return Counted(number, 0, [], [])
        count, records = selections[node].summary(_RECORDS_SHOWN)
        types = types_at(selections[node])
        if count and isinstance(node, Source):
            found = node.found(selections[node], _RECORDS_SHOWN)
            learn_headers(found, position, masker)
            inputs = [each.record for each in found]
            places = list(map(place_of, inputs))
            return Counted(number, count, [each.value for each in inputs], places, types)
        return Counted(number, count, records, [], types)

    numbered = enumerate(position.pipeline.nodes)
    return masked([counted(number, node) for number, node in numbered if node in wanted], masker)


def types_at(selection: Selection) -> ColumnTypes:
    return types_of(selection.data().schema) if isinstance(selection.node, FrameNode) else ()


def learn_headers(found: Sequence[Found], position: Position, masker: Masker) -> None:
    """A file's first line may say which fields of its other lines are secrets."""
    files = {each.record.file: each.source for each in found if each.record.line}
    for file, source in islice(files.items(), _MOST_HEADERS):
        with suppress(*SPARK_ERRORS):  # it may be gone by now
            context = context_of(position.selection.data())
            masker.learn_header(header_in(first_line(context, file or "", source.reader)))


def masked(steps: Sequence[Counted], masker: Masker | None = None) -> tuple[StepRecords, ...]:
    """A secret that gets its name at a later step is hidden in the lines that it came from too."""
    previewer = Previewer(masker or Masker(), MOST_NODES)
    masker = previewer.masker
    sketches = [[previewer.sketch(readable(record)) for record in each.records] for each in steps]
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
            each.types,
        )
        for each, sketched in zip(steps, sketches, strict=True)
    )


def readable(value: Any) -> Any:
    """A group's values print as an address."""
    if type(value).__name__ == "ResultIterable":
        return list(value)
    return tuple(map(readable, value)) if type(value) is tuple else value
