"""Gives each moment of a run to the first of several activities that was going on."""

from collections import Counter
from itertools import pairwise

ACTIVITIES = ("execution", "awaiting_executors", "queuing", "compilation")
_MOST_SPANS = 20_000


class Clock:
    def __init__(self) -> None:
        self._spans: list[tuple[float, float, str]] = []
        self._seconds = dict.fromkeys(ACTIVITIES, 0.0)
        self._settled = 0.0

    def add(self, activity: str, start: float, end: float) -> None:
        if end > start:
            self._spans.append((start, end, activity))

    def rest(self, start: float, now: float) -> None:
        """Nothing is going on. An endless application must not fill the memory."""
        if len(self._spans) > _MOST_SPANS:
            self.split(start, now)

    def split(self, start: float, end: float) -> dict[str, float]:
        """Seconds for each activity and for "idle", which add up to the whole."""
        self._settled = max(self._settled, start)
        self._settle(end)
        return {**self._seconds, "idle": max(end - start - sum(self._seconds.values()), 0.0)}

    def _settle(self, until: float) -> None:
        edges = sorted(
            (min(max(at, self._settled), until), step, activity)
            for start, end, activity in self._spans
            for at, step in ((start, 1), (end, -1))
        )
        going: Counter[str] = Counter()
        for (at, step, activity), (following, _, _) in pairwise(edges):
            going[activity] += step
            if first := next((each for each in ACTIVITIES if going[each] > 0), None):
                self._seconds[first] += following - at
        self._spans, self._settled = [], until
