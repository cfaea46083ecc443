"""Reads true row counts from the metrics of a query that has run. This starts no job.

Spark counts a row each time that an operator makes it. A sort samples its input first, a cross
join reads one side many times, and a limit stops early.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from spa_jupyter.model.row_counts import SourceColumns
from spa_jupyter.spark.call_sites import CallSite

_KEEPING_ROWS = re.compile(
    "Project|Sort|Window|Coalesce|Union|CollectMetrics|(Arrow|Batch)EvalPython|ArrowWindowPython"
    "|WindowInPandas|WholeStageCodegen|InputAdapter|AdaptiveSparkPlan|.*QueryStage|AQEShuffleRead"
    "|ReusedExchange|WriteFiles|AppendData|Overwrite.*"
)
_LIMITS = re.compile("(Collect|Local|Global)Limit")
JOINS_ON_KEYS = re.compile("(?:BroadcastHash|ShuffledHash|SortMerge)Join")
_CONSTANT = re.compile(r"(cast\()?(null|true|false|-?[\d.]*)( as .*\))?")
_STEPS = {"Filter": "filter", "Generate": "explode"}
_KEPT_SIDES = {"Inner": (), "LeftOuter": (0,), "RightOuter": (1,), "FullOuter": (0, 1)}
"""Those whose rows a join gives even if they have no partner."""


class PhysicalNode(NamedTuple):
    name: str
    """The first word of its name in `explain`."""
    children: Sequence[int]
    rows: int | None = None
    """As Spark counted them."""
    stored: int | None = None
    """The rows that an exchange or a cache holds. It ends a stage."""
    rereads: bool = False
    """Whether it may run its children more than once."""
    limit: int | None = None
    columns: str = ""
    """Those that it filters, groups or joins on."""


class JoinOnKeys(NamedTuple):
    type: str
    """Catalyst's name, such as "LeftOuter"."""
    keys: str
    site: CallSite | None


class CrossedUnion(NamedTuple):
    """Its sides have the same names in another order."""

    first: Sequence[str]
    other: Sequence[str]
    site: CallSite | None


class QueryMetrics(Protocol):
    """Of the last query of an action that has succeeded."""

    nodes: list[PhysicalNode]
    """Each after its children, and the root last. Empty if Spark has no counts of this run."""

    def join(self, number: int) -> JoinOnKeys | None: ...
    def crossed_unions(self) -> list[CrossedUnion]: ...
    def sources(self) -> list[SourceColumns]: ...


@dataclass(frozen=True)
class FanOut:
    join: JoinOnKeys
    sides: tuple[int, int]
    rows: int
    pairs: int
    """For an outer join, the fewest that it can have matched."""


class RowCounts:
    def __init__(self, metrics: QueryMetrics) -> None:
        self._metrics, self._nodes = metrics, metrics.nodes
        self._raw = self._as_counted()
        self._rows: list[int | None] = [None] * len(self._nodes)
        self._cut_short: set[int] = set()
        self._correct()

    def _as_counted(self) -> list[int | None]:
        """For each node, what its own stage counted."""
        raw: list[int | None] = []
        for node in self._nodes:
            own = node.rows if node.rows is not None else self._passed_on(node, raw)
            raw.append(own if node.stored is None else None)
        return raw

    @staticmethod
    def _passed_on(node: PhysicalNode, counts: Sequence[int | None]) -> int | None:
        given = [counts[child] for child in node.children]
        if not given or None in given:
            return None
        total = sum(filter(None, given))
        if node.limit is not None:
            return total if total < node.limit else None
        return total if _KEEPING_ROWS.fullmatch(node.name) else None

    def _correct(self) -> None:
        # How often each node's stage ran it; 0 if that is not known.
        times = [1] * len(self._nodes)
        for number, node in reversed(list(enumerate(self._nodes))):
            stops = node.stored is None and number in self._cut_short
            stops |= bool(_LIMITS.fullmatch(node.name)) and self._raw[number] is None
            for child in node.children:
                times[child] = 0 if node.rereads else times[number]
                if node.stored is not None:
                    times[child] = _times_run(self._raw[child], node)
                if stops:
                    self._cut_short.add(child)
        for number, node in enumerate(self._nodes):
            if node.stored is not None:
                self._rows[number] = node.stored
            elif node.rows is None:
                self._rows[number] = self._passed_on(node, self._rows)
            elif times[number] and node.rows % times[number] == 0:
                self._rows[number] = node.rows // times[number]

    @property
    def rows_in(self) -> int | None:
        """Those that its scans gave, after whatever the files' own statistics let them skip."""
        leaves = [
            self._rows[number]
            for number, node in enumerate(self._nodes)
            if not node.children and node.name != "ReusedExchange"
        ]
        return None if not leaves or None in leaves else sum(filter(None, leaves))

    @property
    def rows_out(self) -> int | None:
        return self._rows[-1] if self._rows else None

    def _whole(self, number: int) -> int | None:
        """None also where a limit may have stopped it early."""
        node = self._nodes[number]
        if node.rows is None and node.stored is None and len(node.children) == 1:
            return None if self._rows[number] is None else self._whole(node.children[0])
        return None if number in self._cut_short and node.stored is None else self._rows[number]

    def fan_outs(self) -> Iterator[FanOut]:
        """The joins on keys that gave more rows than they could, were either side's key unique."""
        for number, node in enumerate(self._nodes):
            if not JOINS_ON_KEYS.fullmatch(node.name):
                continue
            rows, (left, right) = self._rows[number], map(self._whole, node.children)
            if rows is None or left is None or right is None or rows <= max(left, right):
                continue
            if (join := self._metrics.join(number)) and join.type in _KEPT_SIDES:
                kept = _KEPT_SIDES[join.type]
                # One row of a side that is kept has a partner, or the join would not have grown.
                pairs = rows - sum((left, right)[side] - 1 for side in kept)
                # With a unique key on one side, there is at most a pair for each row of the other.
                if not kept or rows >= left + right + (len(kept) == 2):
                    yield FanOut(join, (left, right), rows, pairs)

    def steps(self) -> Iterator[tuple[str, int, int]]:
        """Each one that can change the number of rows, with its rows in and out."""
        partial: set[int] = set()
        for number, node in reversed(list(enumerate(self._nodes))):
            name, inputs = _STEPS.get(node.name), node.children
            if node.name.endswith("Join"):
                name = "join"
            elif node.name.endswith("Aggregate") and number not in partial:
                phases = self._phases_of(number)
                partial.update(phases)
                name, inputs = "aggregate", self._nodes[phases[-1]].children
            given, rows = list(map(self._whole, inputs)), self._whole(number)
            if name and rows is not None and given and None not in given:
                label = f"{name} on {node.columns}" if node.columns else name
                yield label, max(each or 0 for each in given), rows

    def _phases_of(self, aggregate: int) -> list[int]:
        """Spark aggregates once before the shuffle and once after."""
        phases, node = [aggregate], self._nodes[aggregate]
        while len(node.children) == 1 and len(phases) < 2:
            node = self._nodes[number := node.children[0]]
            if node.name.endswith("Aggregate"):
                phases.append(number)
            elif node.rows is not None:
                break
        return phases


def _times_run(counted: int | None, exchange: PhysicalNode) -> int:
    """What a stage counted at its end is a multiple of what it stored."""
    if counted and exchange.stored:
        return 0 if counted % exchange.stored else counted // exchange.stored
    return int(not exchange.rereads)


def crossed_columns(first: Sequence[str], other: Sequence[str]) -> list[tuple[str, str]]:
    """Each of a union's columns that goes under another's name, though both sides have both.

    A constant that fills a gap is no such column, nor is one that is in its own place too.
    """
    pairs = list(zip(other, first, strict=True))
    shared = {name.lower() for name in first} & {name.lower() for name in other}
    shared -= {name.lower() for name, under in pairs if name.lower() == under.lower()}
    astray = {name for name in shared if not _CONSTANT.fullmatch(name)}
    return [(name, under) for name, under in pairs if {name.lower(), under.lower()} <= astray]
