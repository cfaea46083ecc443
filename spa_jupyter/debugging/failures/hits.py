"""Breakpoints and watchpoints on the driver: what workers are sent, and what comes back."""

import pickle
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from pyspark import cloudpickle

from spa_jupyter.debugging.failures.captured import Decoder, JobContext
from spa_jupyter.debugging.failures.groups import MOST_MEMBERS, Groups
from spa_jupyter.executor.wire import HitReport
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.failures import Finding, GroupKind
from spa_jupyter.model.options import GutterBreakpoint
from spa_jupyter.stepping.breakpoints import Request, resolve


@dataclass(frozen=True)
class Point:
    """How a breakpoint or watchpoint is shown."""

    condition: str = ""
    defined_at: str | None = None
    limit: int = MOST_MEMBERS


@dataclass(eq=False, repr=False)
class Hits:
    """Breakpoints and watchpoints: what workers are sent, and what comes back."""

    _requests: Sequence[Request]
    _namespace: Mapping[str, object]
    _watches: Mapping[str, Point]
    _decoder: Decoder
    groups: Groups = field(default_factory=Groups)
    _conditions: dict[str, str] = field(default_factory=dict)
    _capped: set[str] = field(default_factory=set)
    _placed: set[str] = field(default_factory=set)
    _troubles: dict[str, Finding] = field(default_factory=dict)

    @property
    def findings(self) -> list[Finding]:
        return list(self._troubles.values())

    def check(self, cell: str | None) -> None:
        """Raise `BadOption` for a breakpoint that names nothing, before any code has run."""
        resolve(self._requests, self._namespace, cell)

    def for_workers(self, gutter: Iterable[GutterBreakpoint], cell: str) -> bytes | None:
        """The breakpoints as they stand at an action, since the cell may have redefined code."""
        requests = [request for request in self._requests if self._resolves(request, cell, True)]
        for point in gutter:
            request = request_for(point)
            versions = (request, *(replace(request, where=place) for place in point.former))
            requests += [each for each in versions if self._resolves(each, cell, False)]
        if not requests:
            return None
        resolved = resolve(requests, self._namespace, cell)
        return pickle.dumps((resolved.patches, cloudpickle.dumps(resolved.values)))

    def receive(self, report: HitReport, job_context: JobContext) -> None:
        self._capped.update(report["capped"])
        repeats: Counter[tuple[str, int | None]] = Counter()
        counts: Counter[tuple[str, str]] = Counter()
        for wire in report["checkpoints"]:
            signature = wire["signature"]
            hit = job_context.captured(wire, repeat=repeats[signature, wire["index"]])
            repeats[signature, wire["index"]] += 1
            counts[signature, hit.place] += 1
            watch = wire["error_type"] == "Watchpoint"
            group = self.groups.of(hit, GroupKind.WATCHPOINT if watch else GroupKind.BREAKPOINT)
            point = self._point(wire["message"])
            caption = self._decoder.masker.source(point.condition), point.defined_at
            group.add_hit(hit, counts[signature, hit.place], caption, point.limit)
        for group in self.groups.by_signature.values():
            group.set_exact(group.outline.wire["message"] not in self._capped)
        for id, error in report["troubles"].items():
            point = self._point(id)
            text = f"The condition {point.condition} raised {error}. It counted as false there."
            self._trouble(id, text, point.defined_at or "")

    def _point(self, id: str) -> Point:
        return self._watches.get(id) or Point(self._conditions.get(id, ""))

    def _resolves(self, request: Request, cell: str, tell: bool) -> bool:
        try:
            cloudpickle.dumps(resolve([request], self._namespace, cell).values)
        except Exception as error:
            reason = (
                error if isinstance(error, BadOption) else f"Its condition cannot travel: {error}"
            )
            if tell and request.id not in self._placed:
                self._trouble(request.id, f"A breakpoint was not set. {reason}", "")
            return False
        if request.id not in self._placed:
            self._placed.add(request.id)
            self._troubles.pop(request.id, None)
        self._conditions[request.id] = request.when or ""
        return True

    def _trouble(self, id: str, message: str, where: str) -> None:
        finding = Finding("breakpoint", self._decoder.masker.text(message), where)
        self._troubles.setdefault(id, finding)


def request_for(breakpoint: GutterBreakpoint) -> Request:
    place = (breakpoint.file, breakpoint.line)
    return Request(f"gutter {breakpoint.label} {breakpoint.line}", place, breakpoint.when)
