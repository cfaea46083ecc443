"""Records on the driver that a grid pages through.

They are sorted and searched as they are. Only a page is described and masked, which costs far more.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from pyspark.sql.types import StructType

from spa_jupyter.executor.by_value.cells import cell_of, cells_of, holds, sort_key
from spa_jupyter.executor.capture.cutting import Cutter
from spa_jupyter.executor.capture.previews import Sketch, Sketcher, TimeBudget
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.masking import MASK, Masker
from spa_jupyter.model.privacy import SETTINGS
from spa_jupyter.model.tables import ColumnTypes, PageRequest, RowQuery, TableData, TableRow
from spa_jupyter.model.values import Preview, Value

MOST_HELD = 10_000
"""Of a query's rows, in the order that is asked for. If it has more, Spark sorts and searches."""
MOST_NODES = 1000
_MOST_NODES_OF_WHOLE = 20_000
_LONGEST_WHOLE = 100_000
_SAMPLE = 20


@dataclass(frozen=True)
class HeldRow:
    """It is not masked."""

    value: object
    label: str
    where: str = ""
    message: str = ""
    checkpoint: str | None = None
    names: tuple[str, ...] = ()
    """What its cells are called in the user's data, if the record calls them otherwise."""
    origin: object = None
    """What it was made from, for its maker."""


def types_of(schema: StructType) -> ColumnTypes:
    return tuple((each.name, each.dataType.simpleString()) for each in schema.fields)


class HeldRows:
    def __init__(
        self,
        rows: Sequence[HeldRow],
        masker: Masker,
        total: int | None = None,
        at_fault: tuple[str, ...] = (),
        note_secrets: Callable[[Masker, Sketch], None] = Masker.learn,
        types: ColumnTypes = (),
    ) -> None:
        """`total` counts those that are not held too."""
        self._types = types
        self._rows, self._masker, self._at_fault = rows, masker, at_fault
        self._left_out = max((total or 0) - len(rows), 0)
        self._note_secrets, self._time_budget = note_secrets, TimeBudget()
        self._ordered: tuple[RowQuery, list[int]] | None = None

    def page(self, request: PageRequest) -> TableData:
        order = self._order(request.query)
        wanted = order[request.start : request.start + request.count]
        previews = self._previews([self._rows[at] for at in wanted], request.whole)
        rows = tuple(map(self._row, wanted, previews))
        # Nothing is known of what the others hold, so a search does not count them.
        total = len(order) + (0 if request.query.search else self._left_out)
        return TableData(rows, total, self._at_fault, self._sample, len(order), self._types)

    def row(self, index: int) -> HeldRow:
        """The one that a page gave this index."""
        if type(index) is not int or not 0 <= index < len(self._rows):
            raise BadOption("There is no such row.")
        return self._rows[index]

    @cached_property
    def _sample(self) -> tuple[Preview, ...]:
        return tuple(self._previews(self._rows[:_SAMPLE]))

    def _row(self, at: int, preview: Preview) -> TableRow:
        row, mask = self._rows[at], self._masker
        where, message = mask.name(row.where), mask.text(row.message)
        return TableRow(at, Value(preview), row.label, where, message, row.checkpoint)

    def _order(self, query: RowQuery) -> list[int]:
        if not SETTINGS.data and (query.search or query.sorted_by != "label"):
            raise BadOption("Values are withheld, so the rows cannot be sorted or searched.")
        if self._ordered is None or self._ordered[0] != query:
            found, text = list(range(len(self._rows))), query.search.lower()
            if text:
                seen: dict[tuple[str, str], bool] = {}
                found = [at for at in found if self._shows(self._rows[at], text, seen)]
            found.sort(key=lambda at: self._key(query, at), reverse=query.descending)
            self._ordered = query, found
        return self._ordered[1]

    def _key(self, query: RowQuery, at: int) -> Any:
        row = self._rows[at]
        match query.sorted_by:
            case "label":
                return at
            case "place":
                file, _, line = row.where.rpartition(" ")
                return file, len(line), line
            case "message":
                return row.message
            case "record":
                return sort_key(row.value)
            case place:
                return sort_key(cell_of(place, row.value))

    def _shows(self, row: HeldRow, text: str, seen: dict[tuple[str, str], bool]) -> bool:
        """A search finds nothing in what masking hides."""
        if text in row.label.lower() or text in row.where.lower():
            return True
        cells = cells_of(row.value) or [row.value]
        found = [place for place, cell in enumerate(cells) if holds(text, cell)]
        names = row.names or getattr(row.value, "__fields__", ())
        if found and len(names) == len(cells) and "_c0" not in names:
            # The rest of a wide row would take far longer to mask, and columns repeat themselves.
            for place in found:
                if (key := (names[place], str(cells[place]))) not in seen:
                    sketch = self._sketch(cells[place], whole=True)
                    seen[key] = _is_in(text, self._masker.preview(sketch, names[place]))
                if seen[key]:
                    return True
        elif found:
            (shown,) = self._previews([row], whole=True)
            parts = [part for _, part in shown.children]
            if any(_is_in(text, parts[at] if at < len(parts) else shown) for at in found):
                return True
        if text not in row.message.lower():
            return False
        if (key := ("", row.message)) not in seen:
            self._previews([row])  # for the secrets that its message may quote
            seen[key] = text in self._masker.text(row.message).lower()
        return seen[key]

    def _previews(self, rows: Sequence[HeldRow], whole: bool = False) -> list[Preview]:
        own = [self._sketch(row.value, whole) for row in rows]
        sketches = [_named(sketch, row.names) for sketch, row in zip(own, rows, strict=True)]
        for sketch in sketches:
            self._note_secrets(self._masker, sketch)
        self._masker.learn_lines(sketches)
        previews = list(map(self._masker.preview, sketches))
        for number, (row, sketch) in enumerate(zip(rows, own, strict=True)):
            if row.names:
                pairs = zip(sketch[3], previews[number].children, strict=False)
                children = tuple((label, child) for (label, _), (_, child) in pairs)
                previews[number] = replace(previews[number], children=children)
        return previews

    def _sketch(self, value: object, whole: bool) -> Sketch:
        most = _MOST_NODES_OF_WHOLE if whole else MOST_NODES
        sketch = Sketcher(Cutter(most), self._time_budget).sketch(value, most)
        return _uncut(sketch, value) if whole else sketch


def _is_in(text: str, shown: Preview) -> bool:
    """Given that the real value holds it."""
    if shown.children:
        hides = any(not _is_in("\0", part) for _, part in shown.children)
        return text in shown.text.lower() or not hides
    return MASK not in shown.text or text in shown.text.lower()


def _named(sketch: Sketch, names: tuple[str, ...]) -> Sketch:
    if not names:
        return sketch
    children = tuple(zip(names, (child for _, child in sketch[3]), strict=False))
    return (*sketch[:3], children, sketch[4])


def _uncut(sketch: Sketch, value: object) -> Sketch:
    kind, name, text, children, size = sketch
    if type(value) is str:
        text = value[:_LONGEST_WHOLE]
    elif isinstance(value, dict | list | tuple):
        pairs = zip(children, cells_of(value), strict=False)
        children = tuple((label, _uncut(child, cell)) for (label, child), cell in pairs)
    return kind, name, text, children, size
