"""A recorded replay as the JSON that a saved view holds. `labextension/src/saved/` reads it.

Most of a stop is as it was at the stop before, so its parts are stored once and named by number.
"""

import json
from dataclasses import replace

from spa_jupyter.model.failures import Place
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import ReplayData
from spa_jupyter.model.stepping import StepperData, StopData
from spa_jupyter.views.content.replays import EntryView, GridView, ResultView, StepperView, StopView
from spa_jupyter.views.content.source import PlaceView, listing
from spa_jupyter.views.content.values import ValueView
from spa_jupyter.views.content.view import Json, to_json
from spa_jupyter.views.phrases import printable
from spa_jupyter.views.saved.detail_levels import Detail


class _Pool:
    def __init__(self) -> None:
        self.items: list[object] = []
        self._numbers: dict[str, int] = {}

    def number(self, view: object) -> int:
        item = to_json(view)
        number = self._numbers.setdefault(json.dumps(item), len(self.items))
        if number == len(self.items):
            self.items.append(item)
        return number


class _Pools:
    def __init__(self, detail: Detail) -> None:
        self._detail = detail
        self.listings, self.places, self.values, self.moments = _Pool(), _Pool(), _Pool(), _Pool()
        self._known_places: dict[Place, int] = {}

    def stop(self, data: StepperData, stop: StopData) -> list[object]:
        """Its moment, then for each frame the place, the locals and those of them that changed."""
        stop = self._detail.stop(stop)
        view = StopView(data, stop)
        given = None if stop.frames else to_json(view.given)
        moment = {**view.json(), "printed": printable(view.printed), "given": given}
        frames = []
        for frame in stop.frames:
            values = {k: self.values.number(ValueView(k, v)) for k, v in frame.locals.items()}
            changed = [number for name, number in values.items() if name in frame.changed]
            frames.append([self._place(frame.place), list(values.values()), changed])
        return [
            self.moments.number({k: v for k, v in moment.items() if v not in (None, "")}),
            frames,
        ]

    def _place(self, place: Place) -> int:
        if place not in self._known_places:
            view = PlaceView(place)
            unmarked = self.listings.number(listing(replace(place, line=0, span=None)))
            lines = {"listing": unmarked, "lines": to_json(view.marked_lines())}
            self._known_places[place] = self.places.number({**view.json(), **lines})
        return self._known_places[place]


def recording_view(replay: ReplayData, detail: Detail, most_stops: int) -> Json:
    """Of a longer recording, the middle is left out."""
    data = replay.stepper
    assert data is not None
    view, pools, stops = StepperView(data), _Pools(detail), data.recording
    if (left_out := len(stops) - most_stops) > 0:
        half = most_stops // 2
        note = f"{counted(left_out, 'step')} before this one did not fit here."
        after = replace(stops[half + left_out], note=note)
        stops = (*stops[:half], after, *stops[half + left_out + 1 :])
    entries = tuple(
        replace(
            entry,
            source=detail.text(entry.source),
            result=entry.result and detail.preview(entry.result),
            printed=detail.text(entry.printed),
        )
        for entry in data.console[-detail.items :]
    )
    result = data.result and replace(
        data.result,
        value=detail.preview(data.result.value),
        printed=detail.text(data.result.printed),
    )
    grid = replay.grid
    grid_fits = grid and len(grid.rows) <= 2 * detail.neighbours + 1
    return {
        "checkpoint": replay.checkpoint,
        "title": view.title,
        "divergence": view.divergence,
        "stops": [pools.stop(data, stop) for stop in stops],
        "moments": pools.moments.items,
        "places": pools.places.items,
        "listings": pools.listings.items,
        "values": pools.values.items,
        "entries": [EntryView(entry).json() for entry in entries],
        "result": result and ResultView(result).json(),
        "grid": GridView(grid).json() if grid and grid_fits else None,
    }
