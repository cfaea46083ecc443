"""A recorded replay as the JSON that a saved view holds. `labextension/src/saved/` reads it.

Most of a stop is as it was at the stop before, so its parts are stored once and named by number.
"""

import json
from dataclasses import replace

from spa_jupyter.model.failures import Place
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import ReplayData
from spa_jupyter.model.stepping import StepperData, StopData
from spa_jupyter.model.values import Preview
from spa_jupyter.views import phrases, replay_view
from spa_jupyter.views.highlighting import marked_lines
from spa_jupyter.views.trimming import Detail
from spa_jupyter.views.view_model import Json, line_views, place_view, value_node


class _Pool:
    def __init__(self) -> None:
        self.items: list[object] = []
        self._numbers: dict[str, int] = {}

    def number(self, item: object) -> int:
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
        moment = replay_view.moment_view(data, stop)
        moment["printed"] = phrases.printable(stop.printed)
        moment["given"] = None if stop.frames or not stop.given else value_node("value", stop.given)
        frames = []
        for frame in stop.frames:
            values = {name: self._value(name, value) for name, value in frame.locals.items()}
            changed = [number for name, number in values.items() if name in frame.changed]
            frames.append([self._place(frame.place), list(values.values()), changed])
        return [
            self.moments.number({k: v for k, v in moment.items() if v not in (None, "")}),
            frames,
        ]

    def _value(self, name: str, value: Preview) -> int:
        return self.values.number(value_node(name, value))

    def _place(self, place: Place) -> int:
        if place not in self._known_places:
            listing = replay_view.listing_view(replace(place, line=0, span=None))
            marked = line_views(marked_lines(place))
            view = {**place_view(place), "listing": self.listings.number(listing), "lines": marked}
            self._known_places[place] = self.places.number(view)
        return self._known_places[place]


def recording_view(replay: ReplayData, detail: Detail, most_stops: int) -> Json:
    """Of a longer recording, the middle is left out."""
    data = replay.stepper
    assert data is not None
    pools, stops = _Pools(detail), data.recording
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
    grid = (
        replay.grid if replay.grid and len(replay.grid.rows) <= 2 * detail.neighbours + 1 else None
    )
    return {
        "checkpoint": replay.checkpoint,
        "title": phrases.recording_title(data),
        "divergence": data.divergence and phrases.clip(data.divergence, 1000),
        "stops": [pools.stop(data, stop) for stop in stops],
        "moments": pools.moments.items,
        "places": pools.places.items,
        "listings": pools.listings.items,
        "values": pools.values.items,
        "entries": replay_view.entry_views(entries),
        "result": result and replay_view.result_view(result),
        "grid": replay_view.grid_view(grid),
    }
