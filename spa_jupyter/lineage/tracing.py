"""Moves a selection through the graph."""

import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

from spa_jupyter.lineage.frame_selections import FrameNode, Rows
from spa_jupyter.lineage.graph import graph_of
from spa_jupyter.lineage.nodes import Found, Node, Selection, Source, leading_to
from spa_jupyter.lineage.rdd_selections import RddNode
from spa_jupyter.model.errors import BadOption, Refused, SpaWarning
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, quoting_only_code
from spa_jupyter.spark import errors
from spa_jupyter.spark.backend import backend_of
from spa_jupyter.spark.classic.probing import counting_nothing
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.hooks import routed

Selections = Mapping[Node, Selection]


@contextmanager
def replaying(dataset: Any = None, masker: Masker | None = None) -> Iterator[None]:
    """For Spa's own jobs over the dataset's pipeline, which no armed run or accumulator may see.

    `masker` knows a run's secrets.
    """
    mask = (masker or Masker()).text
    may_count = dataset is not None and backend_of(dataset).supports_rdds
    try:
        with (
            routed(None),
            counting_nothing(context_of(dataset), dataset) if may_count else nullcontext(),
        ):
            yield
    except Exception as error:
        if not errors.is_from_jvm(error):
            raise
        # A traceback prints the cause, which has all that the message hides.
        whole = f"{error}\n{errors.full_text(error)}"
        cause = error if SETTINGS.data and mask(whole) == whole else None
        reason = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
        if errors.is_misuse(error):
            reason = re.sub(r"`__spa_\d+`(, )?", "", reason)[:500]
            shown = mask(reason if SETTINGS.data else quoting_only_code(reason))
            raise BadOption(f"Spark refused the trace's query. {shown}") from cause
        kind, reason = type(error).__name__, reason[:500]
        if errors.is_task_failure(error):
            kind, message = errors.python_cause(errors.full_text(error))
            reason = f"{kind}: {message}"[:500]
        shown = mask(reason) if SETTINGS.data else f"{kind}: {WITHHELD}"
        raise Refused(
            "The trace runs your condition and parts of the pipeline again, and that failed: "
            + shown,
            slug="trace-failed",
        ) from cause


class Pipeline:
    def __init__(self, root: Node) -> None:
        self.root, self.nodes = root, leading_to(root)
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for parent in node.parents:
                self.readers[parent].append(node)
        self._changes: dict[Node, list[str]] = {}
        self._warned: set[str] = set()

    def title(self, node: Node) -> str:
        return f"Step {self.nodes.index(node)} ({', '.join(filter(None, (node.name, node.where)))})"

    def check_files(self) -> None:
        self._changes = {n: n.changed_files() for n in self.nodes if isinstance(n, Source)}

    def notes(self, nodes: list[Node]) -> list[str]:
        notes = []
        for node in nodes:
            if node.caveat:
                effect = "makes the trace a superset" if node.parents else "ends the trace"
                notes.append(f"{self.title(node)} {effect}: {node.caveat}.")
            doubts = list(node.doubts)
            if changed := self._changes.get(node):
                more = f" and {len(changed) - 1:,} more" if changed[1:] else ""
                doubts.append(f"reads {changed[0]}{more}, changed since the step was defined")
            notes += [
                f"{self.title(node)} {why}. The trace may differ from the job." for why in doubts
            ]
        return [Masker().text(note) for note in notes]

    def warn(self, nodes: list[Node], stacklevel: int) -> None:
        for note in self.notes(nodes):
            if note not in self._warned:
                self._warned.add(note)
                warnings.warn(note, SpaWarning, stacklevel=stacklevel)

    def backward(self, start: Selections) -> Selections:
        selections = dict(start)
        for node in reversed(self.nodes):
            for branch, parent in enumerate(node.parents if node in selections else ()):
                _add(selections, parent, node.backward(selections[node], branch))
        return selections

    def forward(self, start: Selections, to: Node) -> Selections:
        selections = dict(start)
        for node in leading_to(to):
            for branch, parent in enumerate(node.parents):
                if parent in selections:
                    _add(selections, node, node.forward(selections[parent], branch))
        return selections


def _add(selections: dict[Node, Selection], node: Node, more: Selection | None) -> None:
    if more is not None:
        selections[node] = selections[node].merged(more) if node in selections else more


@dataclass(frozen=True)
class Position:
    """A trace at one step."""

    pipeline: Pipeline
    selection: Selection
    wrong: object = None
    """The condition by which the pipeline's wrong outputs were chosen, if they were."""
    way_back: tuple[Node, ...] = ()
    """The steps that it came back through, the latest last."""
    other_uses: tuple[Selection, ...] = ()
    """The same records elsewhere: a plan holds a DataFrame once for each use of it."""

    @property
    def node(self) -> Node:
        return self.selection.node

    @property
    def start(self) -> Selections:
        return {each.node: each for each in (self.selection, *self.other_uses)}

    @cached_property
    def related(self) -> list[Node]:
        """The steps before this one and after it."""
        nodes = set(self.start)
        for node in self.pipeline.nodes:
            if nodes.intersection(node.parents):
                nodes.add(node)
        nodes.update(leading_to(self.node))
        return [node for node in self.pipeline.nodes if node in nodes]

    @cached_property
    def noted(self) -> list[Node]:
        """The steps whose notes concern it. Traced inputs may also be behind a stop elsewhere."""
        from_inputs, related = self.wrong is None, set(self.related)
        return [
            node
            for node in self.pipeline.nodes
            if node in related or (from_inputs and not (node.caveat and node.parents))
        ]

    @cached_property
    def upstream(self) -> Selections:
        return self.pipeline.backward({self.node: self.selection})

    @cached_property
    def downstream(self) -> Selections:
        return self.pipeline.forward(self.start, self.pipeline.root)

    def where(self, condition: object) -> "Position":
        other_uses = tuple(use.where(condition) for use in self.other_uses)
        return replace(self, selection=self.selection.where(condition), other_uses=other_uses)

    def backward(self, steps: int, branch: int) -> "Position":
        node = self.node
        path: list[tuple[Node, int]] = []
        while node.parents and len(path) < steps:
            side = branch if node.parents[1:] else 0
            if side >= len(node.parents):
                count = len(node.parents)
                raise BadOption(f"{self.pipeline.title(node)} has branches 0 to {count - 1}.")
            path.append((node, side))
            node = node.parents[side]
        if steps and not path:
            why = node.caveat or "it is a source, and inputs() lists its records"
            raise Refused(
                f"The trace cannot go back from {self.pipeline.title(node)}: {why}.",
                slug="end-of-trace",
            )
        if branch and not any(side for _, side in path):
            raise BadOption(
                f"There is no join or union within {steps} steps, so no branch to pick."
            )
        selection: Selection | None = self.selection
        for crossed, side in path:
            selection = selection and crossed.backward(selection, side)
        way_back = (*self.way_back, *(crossed for crossed, _ in path))
        return Position(self.pipeline, selection or node.nothing(), self.wrong, way_back)

    def forward(self, steps: int) -> "Position":
        node, way_back, readers = self.node, list(self.way_back), self.pipeline.readers
        if steps and not readers[node]:
            raise Refused(
                "The trace is at the last step. outputs() lists its records.", slug="end-of-trace"
            )
        for _ in range(steps):
            if readers[node]:
                node = way_back.pop() if way_back else readers[node][0]
        selection = self.pipeline.forward(self.start, node).get(node) or node.nothing()
        behind = leading_to(node)
        other_uses = tuple(use for use in self.other_uses if use.node not in behind)
        return Position(self.pipeline, selection, self.wrong, tuple(way_back), other_uses)

    def inputs(self, limit: int | None) -> list[Found]:
        """Where there are more than the limit, each source gets an even share of it."""
        by_source: dict[Any, dict[Any, Found]] = defaultdict(dict)
        for node in self.pipeline.nodes:
            if isinstance(node, Source) and node in self.upstream:
                found = node.found(self.upstream[node], limit)
                by_source[node.identity].update((each.key, each) for each in found)
        lists = [sorted(found.values(), key=_place) for found in by_source.values()]
        in_turns = [each for turn in zip_longest(*lists) for each in turn if each]
        kept = set(in_turns[:limit])
        return [each for found in lists for each in found if each in kept]


def _place(found: Found) -> tuple[str, int]:
    return found.record.file or "", found.record.position


def from_outputs(dataset: Any, condition: object) -> Position:
    root = graph_of(dataset)
    selection = root.select(condition)
    if isinstance(root, FrameNode) and root.order_dependent:
        replayed = selection.data().count()
        if replayed != (original := dataset.filter(condition).count()):
            root.doubts.append(
                f"has {original:,} such rows, and {replayed:,} in a replay. "
                "Some step depends on the order of its rows"
            )
    return Position(Pipeline(root), selection, condition)


def from_inputs(dataset: Any, condition: object, to: Any) -> Position:
    pipeline = Pipeline(graph_of(to))
    starts: list[Selection] = []
    inside: set[Node] = set()
    for node in reversed(pipeline.nodes):
        if isinstance(node, RddNode) and node.rdd is dataset:
            starts.append(node.select(condition))
        elif isinstance(node, FrameNode) and node not in inside and node.operator.computes(dataset):
            starts.append(Rows(node, node.tagged, known_as=dataset).where(condition))
            inside.update(leading_to(node))
    if not starts:
        stops = pipeline.notes([node for node in pipeline.nodes if not node.parents])
        raise BadOption(" ".join(["`to` is not computed from the dataset to be traced.", *stops]))
    return Position(pipeline, starts[-1], other_uses=tuple(starts[:-1]))
