"""The failures that a run shows: those that its actions met, and then what scans made of them."""

from collections.abc import Callable, Iterable

from spa_jupyter.debugging.failures.captured import Captured
from spa_jupyter.debugging.failures.groups import Group, Groups
from spa_jupyter.executor.wire import WireCheckpoint
from spa_jupyter.spark.backend import Job

Hinter = Callable[[WireCheckpoint], str | None]


class RunFailures(Groups):
    """Use it under the run's lock."""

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
