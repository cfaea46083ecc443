"""All that a run has ignored, over all its actions."""

import heapq
import pickle
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice
from operator import itemgetter
from typing import Any, Protocol

from spa_jupyter.debugging.failures.captured import Captured, JobContext
from spa_jupyter.debugging.failures.groups import MOST_MEMBERS, Group, Groups, Key
from spa_jupyter.debugging.ignoring.counts import Counts, Entry, RejectBudget
from spa_jupyter.debugging.ignoring.whole_rows import WholeRows
from spa_jupyter.executor.capture.chunks import rejects_in
from spa_jupyter.executor.capture.packing import TOO_LARGE
from spa_jupyter.executor.wire import SHOWN_REJECTS, Reject, WireCheckpoint
from spa_jupyter.model.failures import GroupKind
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.streams import Batch
from spa_jupyter.model.values import Preview, Value

MOST_BATCHES = 200
"""Of those that dropped rows, how many keep them."""
_LATEST_LOSSES = 10
_SAMPLES_PER_GROUP = 20


class RejectSink(Protocol):
    def __call__(self, counts: Counts, job_context: JobContext) -> None: ...
    def begin(self, batch: Batch) -> None:
        """It may have been run before, and not committed."""


@dataclass(frozen=True)
class Ignored:
    """One dropped record."""

    partition: int
    reject: Reject
    outline: Captured
    row: bytes | None = None
    """The pickle of the whole row, if a UDF's was dropped. Empty if there was no room for it."""
    schema: bytes | None = None
    """The row's, as JSON."""

    @property
    def is_whole(self) -> bool:
        return self.reject[3][2] != TOO_LARGE and self.row != b""

    @property
    def where(self) -> str:
        return where_of(self.outline)

    def live(self) -> Any:
        packed = pickled, sketch, missing = self.reject[3]
        if pickled is not None and sketch is None and not missing:
            return pickle.loads(pickled)  # built-in data
        # With no preview, which would teach the run's masker the secrets of every reject.
        _, kind, _, _, _ = sketch or ("", "", "", (), None)
        if pickled is not None and not missing:
            return self.outline.live(Value(Preview(kind, f"<{kind}>"), pickled, None))
        return self.outline.live(self.outline.decoder.values([("", packed)])[0])


def where_of(outline: Captured) -> str:
    summary = Group(outline, GroupKind.IGNORED).summary()
    return summary.where or summary.expression or ""


class IgnoredRecords:
    def __init__(self) -> None:
        self.sink: RejectSink | None = None
        """It is given every reject, so tasks then keep them all."""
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
        self._batches: dict[str, Batch] = {}
        """The latest of each streaming query."""
        self._batches_kept = 0
        self.lacks_batches = False
        """Whether some batches' rejects were only counted."""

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

    @property
    def in_jvm(self) -> list[tuple[Entry, Captured]]:
        """What each failing expression dropped, with its group's outline."""
        found = (each for each in self._entries.values() if each[0].in_jvm)
        return [(entry, group.outline) for entry, groups in found for group in groups.values()]

    def everything(self, in_jvm: bool = True) -> Iterator[Ignored]:
        """All that there was room for, in the same order."""
        actions = self._action_numbers()

        def place(key: Key) -> tuple[int, Any]:
            return actions[self.job_contexts[key]], key[1]

        wanted = (key for key, (entry, _) in self._entries.items() if in_jvm or not entry.in_jvm)
        for _, keys in groupby(sorted(wanted, key=place), place):
            found = (ignored_in(*self._entries[key]) for key in keys)
            yield from heapq.merge(*found, key=lambda each: (each.partition, each.reject[0]))

    def add(self, counts: Counts, job_context: JobContext, losses: list[Loss]) -> None:
        batch = job_context.batch and replace(job_context.batch, reads="")
        if batch and batch != self._batches.get(batch.query):
            self._settle(self._batches.get(batch.query))
            self._batches[batch.query] = batch
        self.losses += losses
        self._exact &= counts.exact
        # In another batch, the same partition holds other rows.
        suffix = (batch,) if batch else ()
        for key, read in counts.inputs().items():
            self._inputs[*key, *suffix] = max(read, self._inputs.get((*key, *suffix), 0))
        entries = (replace(each, key=(*each.key, *suffix)) for each in counts.entries.values())
        new = [e for e in entries if e.count > self.counts.get(e.key, 0)]
        for entry in sorted(new, key=lambda entry: entry.partition):
            self.counts[entry.key], self.job_contexts[entry.key] = entry.count, job_context
            self.records[entry.key] = entry.records
            self._keep(entry, job_context)
        for group in self.groups.by_signature.values():
            group.set_exact(self._exact)

    def count_in(self, batch: Batch) -> int:
        return sum(count for key, count in self.counts.items() if key[-1] == batch)

    def forget(self, batch: Batch) -> None:
        """It was not committed, and is about to run again."""
        self._take_out(batch, total=None)
        self.losses = [each for each in self.losses if each.batch != batch.id]
        for group in self.groups.by_signature.values():
            group.forget_batch(batch.id)
        self.groups.remove_if(lambda group: not group.counts)

    def _settle(self, batch: Batch | None) -> None:
        """It is over. A stream has no end, so most of its batches leave nothing but a sum."""
        if batch is None:
            return
        total = (batch.query, 0)
        _fold(self._inputs, batch, total)
        if self.count_in(batch):
            self._batches_kept += 1
            if self._batches_kept > MOST_BATCHES:
                self._take_out(batch, total)
                self.lacks_batches = True
        old = [each for each in self.losses if each.batch is not None][:-_LATEST_LOSSES]
        self.losses = [each for each in self.losses if not any(each is loss for loss in old)]

    def _take_out(self, batch: Batch, total: Key | None) -> None:
        in_groups = (group.counts for group in self.groups.by_signature.values())
        for figures in (self.counts, self.records, self._inputs, *in_groups):
            _fold(figures, batch, total)
        for held in (self.job_contexts, self._kept, self._entries):
            for key in [key for key in held if key[-1] == batch]:
                del held[key]

    def data(self) -> IgnoredData:
        groups = tuple(group.data() for group in self.groups.ranked())
        return IgnoredData(self.count, self.total, self._exact, groups, tuple(self.losses))

    def _action_numbers(self) -> dict[JobContext, int]:
        return {each: n for n, each in enumerate(dict.fromkeys(self.job_contexts.values()))}

    def _keep(self, entry: Entry, job_context: JobContext) -> None:
        found = gather(self.groups, entry, job_context, GroupKind.IGNORED)
        if self.sink or self._budget.take((*entry.rejects, *(entry.rows or ()))):
            self._entries[entry.key] = entry, found
        earlier = (
            kept
            for key, kept in self._kept.items()
            if key[1] != entry.partition or self.job_contexts[key] is not job_context
        )
        is_shown, debugs = sum(map(len, earlier)) < SHOWN_REJECTS, job_context.config.checkpoints
        if not (is_shown or entry.in_jvm):
            return
        self._kept[entry.key] = kept = list(islice(ignored_in(entry, found), SHOWN_REJECTS))
        if debugs and not entry.in_jvm:  # workers have sent checkpoints
            return
        samples: Counter[str] = Counter()
        for ignored in kept:
            signature = ignored.reject[1]
            samples[signature] += 1
            if samples[signature] <= (MOST_MEMBERS if debugs else _SAMPLES_PER_GROUP):
                found[signature].admit([bare_member(ignored, job_context)])


def _fold(figures: dict[Key, int], batch: Batch, total: Key | None) -> None:
    """Adds a batch's figures to the one under `total`. With None, they are dropped."""
    own = sum(figures.pop(key) for key in list(figures) if key[-1] == batch)
    if own and total:
        figures[total] = figures.get(total, 0) + own


def gather(
    groups: Groups, entry: Entry, job_context: JobContext, kind: GroupKind
) -> dict[str, Group]:
    """Add an entry's failures to their groups, and return those."""
    found = {}
    for signature, wire in entry.groups.items():
        told = entry.in_jvm.outline(job_context) if entry.in_jvm else wire["outline"]
        outline = job_context.captured(told, has_locals=False)
        group = found[signature] = groups.of(outline, kind)
        count = wire["count"] if kind is GroupKind.IGNORED else wire["records"]
        group.add(entry.key, count, map(job_context.captured, wire["checkpoints"]))
    return found


def ignored_in(entry: Entry, groups: dict[str, Group]) -> Iterator[Ignored]:
    if entry.in_jvm:
        for partition, reject in entry.in_jvm.rejects():
            yield Ignored(partition, reject, groups[reject[1]].outline)
        return
    rows = WholeRows(entry.rows or ())
    for reject in rejects_in(entry.rejects):
        if reject[1] in entry.groups:
            row = rows.row(reject)
            yield Ignored(entry.partition, reject, groups[reject[1]].outline, row, rows.schema)


def bare_member(ignored: Ignored, job_context: JobContext) -> Captured:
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
    sample = job_context.captured(wire, has_locals=False)
    if "expression" in wire and not isinstance(ignored.live(), str):
        sample.found_row(sample.window[0])
    return sample
