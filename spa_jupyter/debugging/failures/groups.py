"""Gathers checkpoints into groups, counting each record once however often Spark meets it."""

import os
from collections.abc import Callable, Hashable, Iterable

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.executor.wire import WireCheckpoint
from spa_jupyter.model.failures import BadValue, CheckpointData, GroupData, GroupKind
from spa_jupyter.model.source import where
from spa_jupyter.model.streams import WITHOUT_STATE
from spa_jupyter.model.tables import ColumnTypes
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.row_values import row_of
from spa_jupyter.spark.rows.search import Offenders

MOST_MEMBERS = 100
_SHOWN_VALUES = 20
_MOST_OPENED = 20

Hinter = Callable[[WireCheckpoint], str | None]
Key = tuple[Hashable, ...]
"""One evaluation of one partition. It starts with the place of the code that was evaluated."""
HITS_PER_TASK = 10


class Group:
    def __init__(
        self, outline: Captured, kind: GroupKind, most_members: int = MOST_MEMBERS
    ) -> None:
        self.outline, self.kind = outline, kind
        self.signature: str = outline.wire["signature"]
        self.exact = False
        self.advice: str | None = None
        self._most_members = most_members
        self._caption: tuple[str, str | None] | None = None
        """For hits, the message and the place of definition."""
        self.counts: dict[Key, int] = {}
        self.members: list[Captured] = []
        self.opened: list[Captured] = []
        """The latest of its other records that the user has opened from a table."""
        self.types: ColumnTypes = ()
        self.offenders: Offenders | None = None
        """What the search found, for an error inside the JVM. Its values are not masked."""
        self._values: tuple[BadValue, ...] = ()
        self._data: GroupData | None = None

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    @property
    def hint(self) -> str | None:
        """The advice, and then what its checkpoints had no room for."""
        first = (self.members or [self.outline])[0]
        cuts = first.wire.get("cuts", ())
        batch = first.job_context.batch if first.batch is not None else None
        caution = WITHOUT_STATE if batch and batch.lacks_state else None
        said = (self.advice, *cuts, self._place_in_stream(), caution)
        return " ".join(filter(None, said)) or None

    @property
    def replacement(self) -> str | None:
        """The tried hint's SQL, not masked."""
        return self.offenders.replacement if self.offenders else None

    def _place_in_stream(self) -> str | None:
        first = (self.members or [self.outline])[0]
        if first.batch is None or first.record is None or self.kind is not GroupKind.FAILURE:
            return None
        said = f"{'The first' if self.members[1:] else 'It'} is in batch {first.batch}"
        batch, place = first.job_context.batch, first.location
        if place and place.file:
            line = f" line {place.line:,}" if place.line else ""
            return f"{said}, at {first.decoder.masker.text(os.path.basename(place.file))}{line}."
        return f"{said}, which reads {batch.reads}." if batch and batch.reads else f"{said}."

    def advise(self, advice: str | None) -> None:
        self.advice = advice

    def set_exact(self, exact: bool) -> None:
        self.exact = exact

    def take_offenders(self, found: Offenders) -> None:
        self.offenders, self.exact = found, found.exact
        masker, values = self.outline.decoder.masker, []
        for value, count in found.values[:_SHOWN_VALUES]:
            sketch = Sketcher().sketch(row_of([found.column], [value]) if found.column else value)
            self.outline.note_secrets(masker, sketch)
            values.append(BadValue(masker.preview(sketch), count))
        self._values = tuple(values)

    def add_hit(
        self, hit: Captured, count: int, caption: tuple[str, str | None], most: int
    ) -> None:
        self._caption, self._most_members = caption, most
        hit.caption(caption[0])
        self.add((hit.place, hit.wire["partition"]), count, [hit])

    def add_failure(self, failure: Captured) -> None:
        """A task stops at its first failure, and each retry of it stops at the same one."""
        key = (failure.place, failure.wire["partition"])
        if not any(known[0] == key[0] for known in self.counts):
            self.exact = False
        if key not in self.counts and not self.exact:
            self.add(key, 1, [failure])

    def take_scan(self, found: "Group", exact: bool) -> None:
        """Put a scan's figures in place of the few failures that the action got to."""
        places = {place for key in found.counts for place in _places(key)}
        partitions = {key[1] for key in found.counts}
        self.counts = {
            key: count
            for key, count in self.counts.items()
            if not (places & _places(key) and (exact or key[1] in partitions))
        }
        self.exact = exact and not self.counts
        self.counts.update(found.counts)
        if exact:  # Spark may have split a DataFrame otherwise, and so numbered its rows otherwise
            again = {member.id for member in found.members}
            self.members = [m for m in self.members if m.place not in places or m.id in again]
        self.admit(found.members)

    def add(self, key: Key, count: int, members: Iterable[Captured]) -> None:
        self.counts[key] = max(count, self.counts.get(key, 0))
        self.admit(members)

    def forget_batch(self, batch: int) -> None:
        self.members = [member for member in self.members if member.batch != batch]

    def admit(self, members: Iterable[Captured]) -> None:
        known = {member.id: member for member in (*members, *self.members)}
        self.members = sorted(known.values(), key=lambda member: member.rank)[: self._most_members]

    def open(self, record: Captured) -> None:
        if all(each.id != record.id for each in (*self.members, *self.opened)):
            self.opened = [*self.opened[1 - _MOST_OPENED :], record]

    def opened_data(self) -> Iterable[CheckpointData]:
        return (each.data(self.data().stack) for each in self.opened)

    def set_types(self, types: ColumnTypes) -> None:
        self.types = types

    def summary(self) -> GroupData:
        """Without its members, which are costly to decode."""
        return self._describe(self.outline, with_members=False)

    def data(self) -> GroupData:
        """The same object for as long as nothing has changed, so that a panel need not redraw."""
        data = self._describe(self.members[0] if self.members else self.outline, with_members=True)
        old = self._data
        if old is None or _identity(old) != _identity(data):
            self._data = old = data
        return old

    def _describe(self, first: Captured, with_members: bool) -> GroupData:
        wire, site = first.wire, first.site
        defined_at = where(*site["defined_at"]) if site and site["defined_at"] else None
        message, defined_at = self._caption or (first.message, defined_at)
        expression, is_watch = wire.get("expression"), first.transformation == "watch"
        return GroupData(
            id=f"{self.kind}-{wire['signature']}",
            error_type=wire["error_type"],
            message=message,
            count=self.count,
            exact=self.exact,
            stack=first.frames,
            members=tuple(member.data(first.frames) for member in self.members if with_members),
            transformation=site["transformation"] if site else None,
            function=site["function_name"] or None if site and not is_watch else None,
            defined_at=defined_at,
            hint=self.hint,
            kind=self.kind,
            expression=expression and first.decoder.masker.text(expression),
            column=self.offenders.column if self.offenders else None,
            values=self._values,
            distinct_values=len(self.offenders.values) if self.offenders else 0,
            replacement=self.replacement and first.decoder.masker.text(self.replacement),
            types=self.types,
        )


def _places(key: Key) -> set[str]:
    """Several UDFs that one worker evaluates share a key."""
    return set(str(key[0]).split("+"))


def _identity(data: GroupData) -> tuple[object, ...]:
    return data.count, data.exact, data.hint, data.types, tuple(map(id, data.members))


class Groups:
    def __init__(self) -> None:
        self.by_signature: dict[str, Group] = {}

    def of(self, outline: Captured, kind: GroupKind) -> Group:
        signature = outline.wire["signature"]
        if signature not in self.by_signature:
            self.by_signature[signature] = Group(outline, kind)
        return self.by_signature[signature]

    def add_failure(self, failure: Captured) -> Group:
        group = self.of(failure, GroupKind.FAILURE)
        group.add_failure(failure)
        return group

    def put(self, groups: Iterable[Group]) -> None:
        self.by_signature |= {group.signature: group for group in groups}

    def remove_if(self, test: Callable[[Group], bool]) -> None:
        self.by_signature = {name: g for name, g in self.by_signature.items() if not test(g)}

    def ranked(self) -> list[Group]:
        """Largest first, then in the order of the input."""
        return sorted(
            self.by_signature.values(),
            key=lambda group: (-group.count, group.members[0].rank if group.members else ()),
        )

    def find(self, checkpoint: str) -> Captured | None:
        groups = self.by_signature.values()
        members = (member for group in groups for member in (*group.members, *group.opened))
        return next((member for member in members if member.id == checkpoint), None)


class RunFailures(Groups):
    """Those that a run's actions met, and what scans made of them. Use it under the run's lock."""

    def __init__(self) -> None:
        super().__init__()
        self.raised: tuple[BaseException, Captured] | None = None
        """The latest error of a task, as the user's code got it, and its checkpoint."""
        self.scanned: int | None = None
        """How many records the latest failed action has, once a scan has read them all."""
        self.resumed: frozenset[str] = frozenset()
        """They stay on show after a resume, but must not be mistaken for the next bug."""

    def record(self, failures: Groups, hint: Hinter) -> None:
        """Those of an action that has just failed."""
        self.remove_if(lambda group: group.signature in self.resumed)
        self.resumed, self.scanned = frozenset(), None
        for found in failures.ranked():
            for member in found.members:
                self.add_failure(member).advise(hint(member.wire))
                _ = member.frames  # now, while the source is as it ran

    def blame(self, cause: Captured, error: BaseException) -> Group:
        self.raised = error, cause
        return self.by_signature[cause.wire["signature"]]

    def cause_of(self, error: BaseException) -> Captured | None:
        return self.raised[1] if self.raised and self.raised[0] is error else None

    def mark_resumed(self) -> None:
        self.resumed = frozenset(self.by_signature)

    def scanned_all(self, records: int) -> None:
        self.scanned = records

    def retire_unnamed(self, job: Job, named: Iterable[Group]) -> None:
        """A failure that named no record gives way to the same one with its records."""
        kinds = {group.outline.wire["error_type"] for group in named}

        def gives_way(group: Group) -> bool:
            wire = group.outline.wire
            if group.outline.job is not job or any(each.record for each in group.members):
                return False
            return wire["error_type"] in kinds or ("suspects" in wire and not wire["frames"])

        if kinds:
            self.remove_if(gives_way)
