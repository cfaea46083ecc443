"""A replay as the JSON that the front end draws. `labextension/src/replay.ts` has its types.

A step sends only `stop`, which is small. It is drawn over two parts that seldom change: `listing`,
the source of the chosen frame, and `scope`, that frame's locals at some earlier stop.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from spa_jupyter.model.failures import Place
from spa_jupyter.model.runs import ReplayData
from spa_jupyter.model.stepping import (
    ActionResult,
    ConsoleEntry,
    GridCell,
    GridData,
    StepperData,
    StopData,
)
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.views import phrases
from spa_jupyter.views.highlighting import highlight, marked_lines
from spa_jupyter.views.phrases import clip, one_line, printable
from spa_jupyter.views.view_model import Json, activity_view, line_views, place_view, value_node

_PARTS = ("replay", "stop", "listing", "scope", "printed", "entries", "grid")
_MOST_ENTRIES = 50
_MOST_PRINTED = 10_000
_LONGEST_CELL = 200
# Past this many characters, changed locals go into a new `scope` instead of with every stop.
_MOST_OVERLAID = 2000


class ReplayView:
    """Remembers what the front end has, so that it is neither built nor sent again."""

    def __init__(self) -> None:
        self._replay: ReplayData | None = None
        self._sources: dict[str, Any] = {}
        self._depth: int | None = None

    def changes(self, replay: ReplayData | None) -> Json:
        if _moment(replay) != _moment(self._replay):
            self._depth = None
        self._replay = replay
        if replay is None or replay.stepper is None:
            self._sources.clear()
            return {**dict.fromkeys(_PARTS), "replay": replay and _replay(replay)}
        data = replay.stepper
        printed = "".join(stop.printed for stop in data.recording[: data.position + 1])
        return {
            "replay": _replay(replay),
            **self._frame(data),
            **self._part("printed", printed[-_MOST_PRINTED:], printable),
            **self._part("entries", data.console[-_MOST_ENTRIES:], entry_views),
            **self._part("grid", replay.grid, grid_view),
        }

    def choose_frame(self, depth: int) -> Json:
        self._depth = max(0, depth)
        return self.changes(self._replay)

    def _part(self, name: str, source: Any, draw: Callable[[Any], object]) -> Json:
        if name in self._sources and self._sources[name] == source:
            return {}
        self._sources[name] = source
        return {name: draw(source)}

    def _frame(self, data: StepperData) -> Json:
        stop = data.stop
        innermost = len(stop.frames) - 1
        depth = innermost if self._depth is None else min(self._depth, innermost)
        frame = stop.frames[depth] if stop.frames else None
        # A built-in has no frame; the console calls what it was given `value`.
        values = frame.locals if frame else {"value": stop.given} if stop.given else {}
        scope: Mapping[str, Preview] = self._sources.get("scope", {})
        overlaid = {name: value for name, value in values.items() if scope.get(name) != value}
        # A small scope is renewed for each new name, or that local would go with every stop.
        has_grown = values.keys() - scope.keys() and _is_light(values)
        if has_grown or not _is_light(overlaid):
            scope, overlaid = values, {}
        drawn = {
            **_stop(data),
            "depth": depth,
            "lines": line_views(marked_lines(frame.place)) if frame else [],
            "names": [one_line(name, 200) for name in values],
            "overlaid": _nodes(overlaid),
            "changed": sorted(one_line(name, 200) for name in frame.changed) if frame else [],
        }
        unmarked = frame and replace(frame.place, line=0, span=None)
        return {
            "stop": drawn,
            **self._part("listing", unmarked, listing_view),
            **self._part("scope", scope, _nodes),
        }


def _moment(replay: ReplayData | None) -> object:
    """The same for as long as the replay stands still, whatever the console does."""
    if replay is None or (data := replay.stepper) is None:
        return None
    return replay.checkpoint, data.stop.index, data.stop.step, data.forgotten + data.position


def _is_light(values: Mapping[str, Preview]) -> bool:
    return sum(map(_weight, values.values())) <= _MOST_OVERLAID


def _weight(value: Preview) -> int:
    return 40 + len(value.text) + sum(_weight(child) for _, child in value.children)


def _replay(replay: ReplayData) -> Json:
    data = replay.stepper
    return {
        "checkpoint": replay.checkpoint,
        "activity": activity_view(replay.activity),
        "divergence": data and data.divergence and clip(data.divergence, 1000),
        "currentCode": bool(data and data.current_code),
        "gridIsStale": replay.grid_is_stale,
        "result": data and data.result and result_view(data.result),
    }


def _stop(data: StepperData) -> Json:
    stack = [place_view(frame.place) for frame in data.stop.frames]
    return {**moment_view(data, data.stop), "canGoBack": data.position > 0, "stack": stack}


def moment_view(data: StepperData, stop: StopData) -> Json:
    """What a stop says, apart from its frames."""
    returned = None if stop.error else stop.returned
    return {
        "kind": stop.kind.value,
        "sentence": phrases.pause(data, stop),
        "index": stop.index,
        "step": stop.step,
        "omittedFrames": stop.omitted_frames,
        "returned": returned and value_node(f"{returned.function}()", returned.value),
        "error": raised_view(stop.error),
        "note": stop.note and clip(stop.note, 1000),
    }


def listing_view(place: Place | None) -> list[Json]:
    return line_views(highlight(place)) if place else []


def _nodes(values: Mapping[str, Preview]) -> list[Json]:
    return [value_node(name, value) for name, value in values.items()]


def raised_view(error: Raised | None) -> Json | None:
    if error is None:
        return None
    return {"errorType": one_line(error.error_type, 80), "message": clip(error.message, 2000)}


def result_view(result: ActionResult) -> Json:
    return {
        "value": value_node(phrases.result_name(result), result.value),
        "scope": phrases.result_scope(result),
        "printed": printable(result.printed),
    }


def entry_views(entries: tuple[ConsoleEntry, ...]) -> list[Json]:
    return [
        {
            "source": clip(entry.source, 2000),
            "result": entry.result and value_node("", entry.result),
            "error": raised_view(entry.error),
            "printed": printable(entry.printed),
        }
        for entry in entries
    ]


def grid_view(grid: GridData | None) -> Json | None:
    if grid is None:
        return None
    rows = [
        {
            "index": row.index,
            "record": one_line(row.record.text, _LONGEST_CELL),
            "cells": [{"fate": cell.fate.value, "text": _cell(cell)} for cell in row.cells],
        }
        for row in grid.rows
    ]
    return {"columns": [phrases.call(column) for column in grid.columns], "rows": rows}


def _cell(cell: GridCell) -> str:
    if cell.error:
        return phrases.error_line(cell.error.error_type, cell.error.message, _LONGEST_CELL)
    text = ", ".join(value.text[: _LONGEST_CELL + 1] for value in cell.values)
    if cell.count > 1:
        text = f"{'over ' if cell.cut else ''}{cell.count:,} values: {text}"
    return one_line(text, _LONGEST_CELL)
