"""Puts what a plan's steps dropped in the JVM into the terms that workers report in."""

import pickle
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from spa_jupyter.debugging.failures.captured import JobContext, frames_at, signature_of
from spa_jupyter.executor.wire import Override, Reject, WireCheckpoint, WireGroup
from spa_jupyter.model.errors import contained
from spa_jupyter.spark.call_sites import command_being_run, step_of, steps_to
from spa_jupyter.spark.expression_sites import Clue, expression_site
from spa_jupyter.spark.previews import LONGEST_MESSAGE
from spa_jupyter.spark.rejected_rows import Dropped, Rejected, StepCount

IN_JVM = "jvm"
"""The place of a skipped row on which an expression failed."""


@dataclass(frozen=True)
class JvmDrops:
    """All that one expression dropped in one action."""

    step: str
    by_partition: dict[int, Dropped]

    @property
    def rejected(self) -> Rejected:
        return next(iter(self.by_partition.values())).rejected

    @property
    def count(self) -> int:
        return sum(each.count for each in self.by_partition.values())

    @property
    def is_whole(self) -> bool:
        return all(each.kept == each.count for each in self.by_partition.values())

    @property
    def sources(self) -> dict[Rejected, list[int]]:
        """There are several if the query reads the same DataFrame twice, or reads a cache."""
        found = defaultdict(list)
        for partition, each in sorted(self.by_partition.items()):
            found[each.rejected].append(partition)
        return found

    @cached_property
    def group(self) -> WireGroup:
        partition, expression = min(self.by_partition), self.rejected.expression
        first = next(self.by_partition[partition].rejected.rows(partition))
        signature = signature_of(f"{first.error_class} {expression}")
        outline = WireCheckpoint(
            action=str(self.rejected.identity),
            signature=signature,
            error_type=first.error_class,
            message=first.message[:LONGEST_MESSAGE],
            frames=[],
            chain=[],
            partition=None,
            site=None,
            index=None,
            window_start=0,
            window=[],
            window_is_whole=True,
            arguments=[],
            in_jvm=True,
            expression=expression,
        )
        return WireGroup(count=self.count, records=self.count, outline=outline, checkpoints=[])

    def outline(self, job_context: JobContext) -> WireCheckpoint:
        """The group's, with the place where the user wrote the expression."""
        outline, is_command = self.group["outline"], job_context.action == "sql"
        if not outline["frames"]:
            clue = next(iter(self.by_partition.values())).clue
            with contained("find the line of a failing expression"):
                step = command_being_run() if is_command else step_of(job_context.receiver)
                site = expression_site(steps_to(step), clue or Clue.of("", outline["expression"]))
                outline["frames"] = frames_at(site)
        return outline

    def rejects(self) -> Iterator[tuple[int, Reject]]:
        """Those that were kept, each with its partition."""
        signature = self.group["outline"]["signature"]
        for partition, each in sorted(self.by_partition.items()):
            for row in each.rejected.rows(partition):
                packed = pickle.dumps(row.record), None, None
                yield partition, (row.index, signature, row.message[:LONGEST_MESSAGE], packed)


def drops_in(steps: Iterable[StepCount]) -> dict[Hashable, JvmDrops]:
    """By identity. The two sides of a self-join have the same partitions, and so count once."""
    found: dict[Hashable, JvmDrops] = {}
    for step in steps:
        for dropped in step.dropped:
            parts = found.setdefault(
                dropped.rejected.identity, JvmDrops(step.step, {})
            ).by_partition
            known = parts.get(step.partition, dropped)
            parts[step.partition] = max(known, dropped, key=lambda each: each.count)
    return found


def skipping(row: object) -> Override:
    return Override(IN_JVM, 0, None, pickle.dumps(row), None)


def skipped_rows(overrides: Iterable[Override]) -> Iterator[bytes]:
    return (each.record for each in overrides if each.place == IN_JVM and each.record)
