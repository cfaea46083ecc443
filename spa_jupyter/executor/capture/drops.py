"""Counts, groups and samples the records that a task drops."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from ..wire import SHOWN_REJECTS, Packed, Reject, Tally, WireCheckpoint, WireGroup, WireSite
from . import packing
from .blame import Blame
from .checkpoints import Capture, CapturingTask, error_signature
from .chunks import Chunks
from .exception_chains import calls_of, causes
from .previews import TimeBudget

_MOST_CHECKPOINTS = 500
"""For each task, beyond the first of each group."""
_MOST_ROUTES = 10_000
"""Code that is compiled for each record, as by `eval`, fails by a new route each time."""

Route = tuple[Any, ...]
QuickCount = Callable[[BaseException, int], bool]
_Counters = tuple[Tally, WireGroup, list[int]]
"""The list holds the index of the group's latest record."""


def _route(error: BaseException | None) -> Route:
    """A cheap stand-in for a signature: the error's types, and the instructions that it left by."""
    route: list[object] = []
    while error is not None and len(route) < 5000:
        route.append(type(error))
        entry = error.__traceback__
        while entry is not None:
            route.append(id(entry.tb_frame.f_code))
            route.append(entry.tb_lasti)
            entry = entry.tb_next
        error = error.__cause__
    return tuple(route)


class Drops:
    def __init__(self, task: CapturingTask) -> None:
        self.fetched: tuple[int, list[Packed]] | None = None
        self._task = task
        self._config = task.config
        self._time_budget = TimeBudget()
        self._packer = packing.reject_packer(task.config, task.partition, self._time_budget)
        self._tallies: dict[str, Tally] = {}
        self._known: dict[tuple[int, Route], _Counters] = {}
        self._only_counted: dict[int, dict[Route, _Counters]] = defaultdict(dict)
        self._last_index: dict[tuple[str, str], list[int]] = {}
        self._code: list[Any] = []
        self._rejects: dict[str, Chunks] = defaultdict(lambda: Chunks(task.chunk_file))
        self._rejects_left = task.config.rejects
        self._checkpoints_left = _MOST_CHECKPOINTS
        # Several UDFs in one worker see the same rows, and a row counts once.
        self._rows: set[int] | None = None if task.source else set()
        self._latest_group = range(0)

    def add(
        self,
        error: BaseException,
        site: WireSite,
        index: int,
        record: Callable[[], Any],
        blame: Callable[[], Blame],
        waiting: list[object] | None = None,
        rows: range | None = None,
    ) -> None:
        """Count one failure, and keep of it what the driver still has room for.

        If the record is a group, `rows` are the positions of the rows in it.
        """
        key = _route(error)
        tally, group, last_index = counters = self._meet(key, error, site)
        rows = rows or range(index, index + 1)
        new_rows = self._newly_dropped(rows)
        group["count"] += len(rows)
        tally["count"] += new_rows
        tally["records"] += bool(new_rows)
        if last_index[0] != index:
            last_index[0] = index
            group["records"] += 1
            kept = group["checkpoints"]
            if len(kept) < self._config.checkpoints and (self._checkpoints_left > 0 or not kept):
                self._checkpoints_left -= 1
                with self._task.contained():
                    kept.append(self._checkpoint(error, blame(), waiting))
            if self._config.wanted == (site["function"], 0, index):
                self._fetch(blame())
        if self._rejects_left and new_rows:
            self._keep(error, counters, index, record)
        full = len(group["checkpoints"]) >= self._config.checkpoints or self._checkpoints_left <= 0
        if full and not self._config.wanted:
            self._only_counted[id(site)][key] = counters

    def quick_count(
        self, site: WireSite, record: Callable[[], object], names: list[str] | None = None
    ) -> QuickCount:
        """A function that counts and keeps a failure that needs no more, and says if it did.

        With `names`, `record` gives a tuple of the arguments that have them.
        """
        known, rows = self._only_counted[id(site)].get, self._rows

        def count(error: BaseException, index: int) -> bool:
            found = known(_route(error))
            if found is None or (rows is not None and index in rows):
                return False
            tally, group, last_index = found
            group["count"] += 1
            if last_index[0] != index:
                last_index[0] = index
                group["records"] += 1
            tally["count"] += 1
            tally["records"] += 1
            if rows is not None:
                rows.add(index)
            if self._rejects_left:
                self._keep(error, found, index, record, names)
            return True

        return count

    def has_dropped(self, row: int) -> bool:
        return self._rows is not None and row in self._rows

    @property
    def fingerprint(self) -> int:
        return hash(frozenset(self._rows or ()))

    def tallies(self) -> list[Tally]:
        for place, tally in self._tallies.items():
            tally["rejects"] = self._rejects[place].finished()
        return list(self._tallies.values())

    def _keep(
        self,
        error: BaseException,
        counters: _Counters,
        index: int,
        record: Callable[[], Any],
        names: list[str] | None = None,
    ) -> None:
        tally, group, _ = counters
        self._rejects_left -= 1
        signature, packer = group["outline"]["signature"], self._packer
        try:
            message = packer.text(error if error.__cause__ is None else causes(error)[-1])
            if packer.takes_as_it_is(value := record()):
                self._rejects[tally["place"]].add((index, signature, message, names, value))
                return
            value = value if names is None else dict(zip(names, value, strict=True))
            reject: Reject = index, signature, message, packer.record(value)
        except Exception:
            with self._task.contained():  # only now, since it costs more than all the rest
                raise
            return
        self._rejects[tally["place"]].add(reject)
        sent = self._config.rejects - self._rejects_left
        # Beyond those that are shown, a placeholder is of no use.
        if reject[3][2] == packing.TOO_LARGE and sent >= SHOWN_REJECTS:
            self._rejects_left = 0

    def _newly_dropped(self, rows: range) -> int:
        if self._rows is None:
            return len(rows)
        # All the functions have a group, or a window's partition, before any has the next.
        if rows.start in self._latest_group:
            return 0
        new = len(rows) - len(self._rows.intersection(rows))
        self._rows.add(rows.start)
        if len(rows) > 1:
            self._latest_group = rows
        return new

    def _meet(self, key: Route, error: BaseException, site: WireSite) -> _Counters:
        if known := self._known.get((id(site), key)):
            return known
        if len(self._known) >= _MOST_ROUTES:
            for routes in self._only_counted.values():
                routes.clear()
            self._known, self._code = {}, []
        # Holding the code keeps the ids in `key` from being used again.
        self._code += [call.frame.f_code for link in causes(error) for call in calls_of(link)]
        place = site["place"] if self._rows is None else "+".join(self._task.functions)
        tally = self._tallies.setdefault(
            place, Tally(place=place, count=0, records=0, groups={}, rejects=[])
        )
        signature = error_signature(error, site)
        if signature not in tally["groups"]:
            # With locals, from which the driver learns the secrets that messages may quote.
            outline = self._capture(None).of_error(error, site)
            group = WireGroup(count=0, records=0, outline=outline, checkpoints=[])
            tally["groups"][signature] = group
        last_index = self._last_index.setdefault((place, signature), [-1])
        known = self._known[id(site), key] = (tally, tally["groups"][signature], last_index)
        return known

    def _capture(self, blame: Blame | None) -> Capture:
        return Capture(self._config, self._task.partition, blame, self._time_budget)

    def _checkpoint(
        self, error: BaseException, blame: Blame, waiting: list[object] | None
    ) -> WireCheckpoint:
        capture = self._capture(blame)
        checkpoint = capture.of_error(error, blame.site)
        capture.complete_window(checkpoint, waiting)
        return checkpoint

    def _fetch(self, blame: Blame) -> None:
        earlier = blame.earlier()
        window = list(earlier)
        blame.later(window)
        start = blame.index - len(earlier) + 1
        self.fetched = packing.fetched_window(window, start, blame.index, self._config.window)
