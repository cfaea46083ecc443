"""What a run learns, with no job, from the counts that Spark kept of its DataFrame actions."""

from collections import deque
from collections.abc import Sized
from typing import NamedTuple

from spa_jupyter.model.failures import Finding
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.row_counts import RowTotals, SourceColumns, StepRows
from spa_jupyter.model.source import where
from spa_jupyter.spark.call_sites import CallSite
from spa_jupyter.spark.calls import Call
from spa_jupyter.spark.metrics import CrossedUnion, FanOut, QueryMetrics, RowCounts, crossed_columns

_MOST_STEPS = 200
_MOST_SOURCES = 50
_MOST_CROSSED = 6
_MOST_QUERIES = 10
"""Of those with findings, and of the others. Spark keeps the shuffle files of each."""
_GIVING_ROWS = ("collect", "take", "head", "tail", "toPandas", "toArrow")


class _Query(NamedTuple):
    dataframe: object
    remarks: list[tuple[str, str]]
    """The place, and the start of the message, of each finding that may be about it."""


class RunCounts:
    def __init__(self, keeps_steps: bool) -> None:
        """Steps and sources are for the history, which only a named run has."""
        self._keeps_steps = keeps_steps
        self.totals: RowTotals | None = None
        self.steps: list[StepRows] = []
        self.sources: dict[str, SourceColumns] = {}
        self._told: set[tuple[str, str]] = set()
        self._flagged: list[_Query] = []
        self._latest: deque[_Query] = deque(maxlen=_MOST_QUERIES)

    def query_of(self, finding: Finding) -> object:
        """The DataFrame that it is about, if that is still kept."""
        for dataframe, remarks in (*self._flagged, *self._latest):
            if any(finding.where == at and finding.message.startswith(e) for at, e in remarks):
                return dataframe
        return None

    def add(
        self, metrics: QueryMetrics, call: Call, dataframe: object, value: object, masker: Masker
    ) -> list[Finding]:
        """Returns what is news. A loop that repeats a mistake is told of it once."""
        counts = RowCounts(metrics)
        totals = RowTotals(counts.rows_in, _rows_out(counts, call, value))
        self.totals = self.totals + totals if self.totals else totals
        if self._keeps_steps:
            known = len(self.steps)
            self._keep(metrics, counts, totals, call.name, masker)
            if steps := [(each.action, f"{each} (") for each in self.steps[known:]]:
                self._latest.append(_Query(dataframe, steps))

        def place_of(site: CallSite | None) -> str:
            return str(site or f"{call.name}, {where(call.file, call.line)}")

        found = [
            ("join_fanout", _fan_out(each), place_of(each.join.site), each.pairs)
            for each in counts.fan_outs()
        ]
        found += [
            ("union_by_position", _crossed(each), place_of(each.site), 0)
            for each in metrics.crossed_unions()
        ]
        news = []
        for kind, message, place, count in found:
            if (message, place) not in self._told:
                self._told.add((message, place))
                news.append(Finding(kind, masker.text(message), place, count=count))
        if news and len(self._flagged) < _MOST_QUERIES:
            self._flagged.append(_Query(dataframe, [(each.where, each.message) for each in news]))
        return news

    def _keep(
        self,
        metrics: QueryMetrics,
        counts: RowCounts,
        totals: RowTotals,
        action: str,
        masker: Masker,
    ) -> None:
        if len(self.steps) >= _MOST_STEPS:
            return
        self.steps += [StepRows(action, masker.text(step), *rows) for step, *rows in counts.steps()]
        if totals.rows_in is not None and totals.rows_out is not None:
            self.steps.append(StepRows(action, "", totals.rows_in, totals.rows_out))
        for each in metrics.sources()[: _MOST_SOURCES - len(self.sources)]:
            name = masker.text(each.source)
            columns = tuple((masker.text(column), kind) for column, kind in each.columns)
            self.sources[name] = SourceColumns(name, columns)


def _rows_out(counts: RowCounts, call: Call, value: object) -> int | None:
    if call.name == "count" and isinstance(value, int):
        return value
    if call.name in ("first", "head") and not isinstance(value, list):
        return int(value is not None)
    if call.name in _GIVING_ROWS and isinstance(value, Sized):
        return len(value)
    return counts.rows_out


def _fan_out(found: FanOut) -> str:
    on = f" on {found.join.keys}" if found.join.keys else ""
    made = f"matched {counted(found.pairs, 'pair')}"
    if found.join.type != "Inner":
        made = f"gave {counted(found.rows, 'row')}, of at least {counted(found.pairs, 'pair')},"
    left, right = found.sides
    return (
        f"The join{on} {made} from {left:,} and {right:,} rows, so some keys repeat on "
        "both sides. If one side should have each key once, remove its duplicates or join on more "
        "columns."
    )


def _crossed(union: CrossedUnion) -> str:
    moves = [f"{name} goes under {own}" for name, own in crossed_columns(union.first, union.other)]
    more = f", and {len(moves) - _MOST_CROSSED:,} more" if moves[_MOST_CROSSED:] else ""
    return (
        "This union pairs columns by position, and its sides have the same names in another order: "
        f"{', '.join(moves[:_MOST_CROSSED])}{more}. Use unionByName, or select them in one order."
    )
