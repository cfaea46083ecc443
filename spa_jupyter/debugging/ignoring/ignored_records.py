"""All that a run has ignored, over all its actions."""

import heapq
import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from operator import itemgetter
from typing import Any

from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.groups import Group, Groups, Key
from spa_jupyter.debugging.ignoring.counts import Counts, Entry, RejectBudget
from spa_jupyter.executor.capture.chunks import items_in
from spa_jupyter.executor.capture.packing import TOO_LARGE
from spa_jupyter.executor.udf.row_filter import OUT_OF_ROOM
from spa_jupyter.executor.wire import SHOWN_REJECTS, Reject, WireCheckpoint
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.values import Preview, Value

_SAMPLES_PER_GROUP = 20


@dataclass(frozen=True)
class Ignored:
    """One dropped record."""

    partition: int
    reject: Reject
    outline: Captured
    row: bytes | None = None
    """The pickle of the whole row, if a UDF's was dropped. Empty if there was no room for it."""

    @property
    def is_whole(self) -> bool:
        return self.reject[3][2] != TOO_LARGE and self.row != b""

    @property
    def where(self) -> str:
        return Group(self.outline, GroupKind.IGNORED).summary().where

    def live(self) -> Any:
        packed = pickled, sketch, missing = self.reject[3]
        if pickled is not None and sketch is None and not missing:
            return pickle.loads(pickled)  # built-in data
        # With no preview, which would teach the run's masker the secrets of every reject.
        _, kind, _, _, _ = sketch or ("", "", "", (), None)
        if pickled is not None and not missing:
            return self.outline.live(Value(Preview(kind, f"<{kind}>"), pickled, None))
        return self.outline.live(self.outline.decoder.values([("", packed)])[0])


class IgnoredRecords:
    def __init__(self) -> None:
        self.groups = Groups()
        self.losses: list[Loss] = []
        self.counts: dict[Key, int] = {}
        self.records: dict[Key, int] = {}
        """How many rejects those rows make. A group is one."""
        self.job_contexts: dict[Key, JobContext] = {}
        """The first action that dropped the most under each key."""
        self._inputs: dict[Key, int] = {}
        self._kept: dict[Key, list[Ignored]] = {}
        self._entries: dict[Key, tuple[Entry, dict[str, Group]]] = {}
        self._budget = RejectBudget()
        self._exact = True

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    @property
    def rejects(self) -> int:
        return sum(self.records.values())

    @property
    def total(self) -> int:
        return sum(self._inputs.values())

    @property
    def kept(self) -> list[Ignored]:
        """The first, by action and then in the order of the input."""
        actions = self._action_numbers()
        ranked = [
            ((actions[self.job_contexts[key]], ignored.partition, ignored.reject[0]), ignored)
            for key, found in self._kept.items()
            for ignored in found
        ]
        return [ignored for _, ignored in sorted(ranked, key=itemgetter(0))[:SHOWN_REJECTS]]

    def everything(self) -> Iterator[Ignored]:
        """All that there was room for, in the same order."""
        actions = self._action_numbers()

        def place(key: Key) -> tuple[int, Any]:
            return actions[self.job_contexts[key]], key[1]

        for _, keys in groupby(sorted(self._entries, key=place), place):
            found = (ignored_in(*self._entries[key]) for key in keys)
            yield from heapq.merge(*found, key=lambda ignored: ignored.reject[0])

    def add(self, counts: Counts, job_context: JobContext, losses: list[Loss]) -> None:
        self.losses += losses
        self._exact &= counts.exact
        for key, read in counts.inputs().items():
            self._inputs[key] = max(read, self._inputs.get(key, 0))
        new = [e for e in counts.entries.values() if e.count > self.counts.get(e.key, 0)]
        for entry in sorted(new, key=lambda entry: entry.partition):
            self.counts[entry.key], self.job_contexts[entry.key] = entry.count, job_context
            self.records[entry.key] = entry.records
            self._keep(entry, job_context)
        for group in self.groups.by_signature.values():
            group.set_exact(self._exact)

    def data(self) -> IgnoredData:
        groups = tuple(group.data() for group in self.groups.ranked())
        return IgnoredData(self.count, self.total, self._exact, groups, tuple(self.losses))

    def _action_numbers(self) -> dict[JobContext, int]:
        return {each: n for n, each in enumerate(dict.fromkeys(self.job_contexts.values()))}

    def _keep(self, entry: Entry, job_context: JobContext) -> None:
        found = gather(self.groups, entry, job_context, GroupKind.IGNORED)
        if self._budget.take((*entry.rejects, *(entry.rows or ()))):
            self._entries[entry.key] = entry, found
        earlier = (
            kept
            for key, kept in self._kept.items()
            if key[1] != entry.partition or self.job_contexts[key] is not job_context
        )
        if sum(map(len, earlier)) >= SHOWN_REJECTS:
            return
        self._kept[entry.key] = kept = list(islice(ignored_in(entry, found), SHOWN_REJECTS))
        if job_context.config.checkpoints:
            return
        samples: Counter[str] = Counter()
        for ignored in kept:
            signature = ignored.reject[1]
            samples[signature] += 1
            if samples[signature] <= _SAMPLES_PER_GROUP:
                found[signature].admit([_sample(ignored, job_context)])


def gather(
    groups: Groups, entry: Entry, job_context: JobContext, kind: GroupKind
) -> dict[str, Group]:
    """Add an entry's failures to their groups, and return those."""
    found = {}
    for signature, wire in entry.groups.items():
        outline = job_context.captured(wire["outline"], has_locals=False)
        group = found[signature] = groups.of(outline, kind)
        count = wire["count"] if kind is GroupKind.IGNORED else wire["records"]
        group.add(entry.key, count, map(job_context.captured, wire["checkpoints"]))
    return found


def ignored_in(entry: Entry, groups: dict[str, Group]) -> Iterator[Ignored]:
    rows = dict(items_in(entry.rows or ()))
    # Otherwise a later filter, which Spark moved up, took the row out before it could be kept.
    absent = b"" if OUT_OF_ROOM in rows.items() else None
    for reject in items_in(entry.rejects):
        if reject[1] in entry.groups:
            row = rows.get(reject[0], absent)
            yield Ignored(entry.partition, reject, groups[reject[1]].outline, row)


def _sample(ignored: Ignored, job_context: JobContext) -> Captured:
    """A member that has its record, and nothing more."""
    index, _, message, record = ignored.reject
    wire: WireCheckpoint = {
        **ignored.outline.wire,
        "message": message,
        "partition": ignored.partition,
        "index": index,
        "window_start": index,
        "window": [record],
    }
    return job_context.captured(wire, has_locals=False)
