"""A trace that is followed by clicking: the rows at each step, narrowed, and then minimized."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spa_jupyter.lineage import describing, minimizing, picking
from spa_jupyter.lineage.nodes import Found, Node, Selection, Source
from spa_jupyter.lineage.picking import Condition
from spa_jupyter.lineage.tracing import Position, Selections, picks_everything
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.lineage import Minimal, StepRecords, TraceData
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.tables import FIRST_PAGE, PageRequest, RowQuery, TableData, place_of
from spa_jupyter.spark.datasets import context_of
from spa_jupyter.spark.held_rows import MOST_HELD, HeldRow, HeldRows
from spa_jupyter.spark.tagged_jobs import TaggedJobs
from spa_jupyter.stepping.frames.route import FrameReplayable
from spa_jupyter.stepping.replayable import Replayable


@dataclass(frozen=True)
class _Narrowed(Position):
    """The branches that do not pass its step keep their rows, or a join would lose one side."""

    beside: Selections = field(default_factory=dict)

    @cached_property
    def upstream(self) -> Selections:
        return {**self.beside, **self.pipeline.backward({self.node: self.selection})}

    @cached_property
    def related(self) -> list[Node]:
        own = set(Position(self.pipeline, self.selection).related)
        return [node for node in self.pipeline.nodes if node in own or node in self.beside]


@dataclass(frozen=True)
class _State:
    position: Position
    counted: tuple[StepRecords, ...]
    narrowed: tuple[str, ...] = ()
    minimal: Minimal | None = None
    needed: tuple[Found, ...] = ()

    @cached_property
    def selections(self) -> Selections:
        return {**self.position.downstream, **self.position.upstream}


class TraceBrowser:
    """One thread at a time may use it. Most of its methods run Spark jobs."""

    def __init__(
        self,
        position: Position,
        counted: tuple[StepRecords, ...],
        masker: Masker,
        replaying: Callable[[], AbstractContextManager[None]],
        replayable_of: Callable[[Found], Replayable | FrameReplayable],
    ) -> None:
        self.masker, self._replaying, self._replayable_of = masker, replaying, replayable_of
        self._states = [_State(position, counted)]
        self._held: tuple[object, HeldRows, int] | None = None
        self._jobs: TaggedJobs | None = None

    @property
    def data(self) -> TraceData:
        state = self._states[-1]
        position, steps = state.position, describing.steps_of(state.position)
        notes = tuple(position.pipeline.notes(position.noted))
        return TraceData(steps, notes, state.counted, state.narrowed, state.minimal)

    def count(self, step: int) -> None:
        """One in the middle of a long pipeline, which was not counted at first."""
        state = self._states[-1]
        if all(each.step != step for each in state.counted):
            with self._stoppable():
                more = describing.records_of(state.position, self.masker, [self._node(step)])
            self._states[-1] = replace(state, counted=(*state.counted, *more))

    def page(self, table: str, request: PageRequest) -> TableData:
        """`table` is a step's number, or "minimal" and the number of one of its tables."""
        if table.startswith("minimal"):
            return self._by_source(self._states[-1].needed)[int(table.split()[1])].page(request)
        self.count(step := int(table))
        count = next(each.count for each in self._states[-1].counted if each.step == step)
        query = request.query if count > MOST_HELD else RowQuery()
        if self._held is None or self._held[0] != (step, query):
            with self._replaying():
                rows, total = self._first_rows(self._selection(step), query, count)
                types = describing.types_at(self._selection(step))
            held = HeldRows(rows, self.masker, total, types=types)
            self._held = (step, query), held, total - len(rows)
        _, held, left_out = self._held
        if request.query.sorted_by in ("label", "place") and request.query.descending and left_out:
            raise BadOption(f"Sort by a column to reach beyond the first {MOST_HELD:,} rows.")
        page = held.page(request)
        return replace(page, total=(page.reachable or 0) + left_out)

    def narrow(self, step: int, condition: Condition) -> None:
        state, node = self._states[-1], self._node(step)
        old = state.position
        with self._stoppable():
            selection, test = picking.narrowed(self._selection(step), condition)
            wrong = old.wrong
            if node is old.pipeline.root and test is not None:
                is_first = wrong is None or picks_everything(wrong)
                wrong = test if is_first else picking.both(wrong, test)
            passing = set(Position(old.pipeline, selection).related)
            beside = {each: rows for each, rows in state.selections.items() if each not in passing}
            position = _Narrowed(old.pipeline, selection, wrong, beside=beside)
            counted = describing.records_of(position, self.masker)
        said = f"step {step}: {condition.said(self.masker)}"
        self._states.append(_State(position, counted, (*state.narrowed, said)))
        self._held = None

    def undo(self) -> None:
        del self._states[max(len(self._states) - 1, 1) :]
        self._held = None

    def minimize(self) -> None:
        state, started = self._states[-1], time.monotonic()
        position = state.position
        if position.wrong is None or picks_everything(position.wrong):
            raise Refused(
                "Say first which results are wrong: narrow the rows of the last step.",
                slug="cannot-minimize",
            )
        with self._stoppable():
            needed = minimizing.minimize(position, position.wrong, self._go_on)
            describing.learn_headers(needed, position, self.masker)
        tables = tuple(each.page(FIRST_PAGE) for each in self._by_source(needed))
        is_finished = time.monotonic() - started < minimizing.MOST_SECONDS
        minimal = Minimal(tables, is_finished)
        self._states[-1] = replace(state, minimal=minimal, needed=tuple(needed))

    def replayable(self, index: int) -> Replayable | FrameReplayable:
        """Of one of the inputs that `minimize` left."""
        with self._replaying():
            return self._replayable_of(self._states[-1].needed[index])

    def stop(self) -> None:
        """Any thread may call this. What is under way raises `KeyboardInterrupt`."""
        if jobs := self._jobs:
            self._jobs = None
            jobs.stop()

    @contextmanager
    def _stoppable(self) -> Iterator[None]:
        with self._replaying():
            self._jobs = jobs = TaggedJobs(context_of(self._states[-1].position.selection.data()))
            try:
                with jobs.running():
                    yield
            finally:
                self._jobs = None

    def _go_on(self) -> None:
        """An RDD's trials run in this process, with no job to cancel."""
        if self._jobs is None:
            raise KeyboardInterrupt

    def _by_source(self, needed: Sequence[Found]) -> list[HeldRows]:
        return tables_of_inputs(needed, self.masker)

    def _node(self, step: int) -> Node:
        return self._states[-1].position.pipeline.nodes[step]

    def _selection(self, step: int) -> Selection:
        node = self._node(step)
        return self._states[-1].selections.get(node) or node.nothing()

    def _first_rows(
        self, selection: Selection, query: RowQuery, count: int
    ) -> tuple[list[HeldRow], int]:
        """With how many there are in all that the query finds."""
        node, records = selection.node, list[Any]()
        is_plain = not query.search and query.sorted_by in ("label", "place")
        if not is_plain:
            first = picking.first(selection, query, MOST_HELD)
            selection, records, count = first.selection, first.records, first.total or count
            count = count if len(records) == MOST_HELD else len(records)
        if isinstance(node, Source):
            found = node.found(selection, MOST_HELD)
            describing.learn_headers(found, self._states[-1].position, self.masker)
            return _input_rows(found), count
        values = map(describing.readable, selection.take(MOST_HELD) if is_plain else records)
        return [HeldRow(value, f"{at + 1:,}") for at, value in enumerate(values)], count


def tables_of_inputs(found: Sequence[Found], masker: Masker) -> list[HeldRows]:
    """One for each source. A row's id is its place in `found`."""
    places = defaultdict(list)
    for at, each in enumerate(found):
        places[each.source.identity].append(at)
    tables = []
    for own in places.values():
        pairs = zip(own, _input_rows([found[at] for at in own]), strict=True)
        rows = [replace(row, checkpoint=str(at)) for at, row in pairs]
        types = describing.types_at(found[own[0]].source.nothing())
        tables.append(HeldRows(rows, masker, types=types))
    return tables


def _input_rows(found: Sequence[Found]) -> list[HeldRow]:
    records = enumerate((each.record for each in found), 1)
    return [HeldRow(each.value, f"{at:,}", place_of(each)) for at, each in records]
