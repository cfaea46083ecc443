"""Gathers checkpoints into groups, counting each record once however often Spark meets it."""

from collections.abc import Callable, Hashable, Iterable

from spa_jupyter.debugging.failures.captured import Captured, where
from spa_jupyter.executor.wire import WireCheckpoint
from spa_jupyter.model.failures import GroupData, GroupKind
from spa_jupyter.spark.backend import Job

MOST_MEMBERS = 100

Hinter = Callable[[WireCheckpoint], str | None]
Key = tuple[Hashable, ...]
"""One evaluation of one partition. It starts with the place of the code that was evaluated."""
HITS_PER_TASK = 10


class Group:
    def __init__(self, outline: Captured, kind: GroupKind) -> None:
        self.outline, self.kind = outline, kind
        self.signature: str = outline.wire["signature"]
        self.exact = False
        self.advice: str | None = None
        self._most_members = MOST_MEMBERS
        self._caption: tuple[str, str | None] | None = None
        """For hits, the message and the place of definition."""
        self.counts: dict[Key, int] = {}
        self.members: list[Captured] = []
        self._data: GroupData | None = None

    @property
    def count(self) -> int:
        return sum(self.counts.values())

    @property
    def hint(self) -> str | None:
        """The advice, and then what its checkpoints had no room for."""
        cuts = (self.members or [self.outline])[0].wire.get("cuts", ())
        return " ".join(filter(None, (self.advice, *cuts))) or None

    def advise(self, advice: str | None) -> None:
        self.advice = advice

    def set_exact(self, exact: bool) -> None:
        self.exact = exact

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

    def admit(self, members: Iterable[Captured]) -> None:
        known = {member.id: member for member in (*members, *self.members)}
        self.members = sorted(known.values(), key=lambda member: member.rank)[: self._most_members]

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
        )


def _places(key: Key) -> set[str]:
    """Several UDFs that one worker evaluates share a key."""
    return set(str(key[0]).split("+"))


def _identity(data: GroupData) -> tuple[object, ...]:
    return data.count, data.exact, data.hint, tuple(map(id, data.members))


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
        members = (member for group in self.by_signature.values() for member in group.members)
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
