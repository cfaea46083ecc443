"""The first line that is said of a run or a checkpoint."""

from dataclasses import dataclass
from typing import Literal

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.values import Preview
from spa_jupyter.views.content.parts import View, brief
from spa_jupyter.views.phrases import one_line

_LONGEST_RECORD = 100


@dataclass(frozen=True)
class Headline(View):
    """In three parts, for the drawings that style them."""

    subject: str
    middle: str
    record: str = ""
    tone: Literal["failure", "hit", "success", "plain"] = "plain"

    def __str__(self) -> str:
        return self.subject + self.middle + self.record


def member_headline(
    group: GroupData, member: CheckpointData | None, verb: str = "", joint: str = "on record"
) -> Headline:
    middle = verb + (f" in {one_line(group.where, 120)}" if group.where else "")
    record = member.record if member else None
    return Headline(
        one_line(group.error_type, 80),
        f"{middle}, {joint} " if record else f"{middle}, not tied to a record",
        _record(record.preview, group.columns_at_fault) if record else "",
        "hit" if group.is_hit else "failure",
    )


def _record(record: Preview, at_fault: tuple[str, ...]) -> str:
    """A row that would be cut before the columns at fault starts with them."""
    text = one_line(brief(record), _LONGEST_RECORD)
    cells = [(name in at_fault, f"{name}={cell.text}") for name, cell in record.children]
    if record.type != "Row" or all(cell in text for is_at_fault, cell in cells if is_at_fault):
        return text
    ordered = (cell for _, cell in sorted(cells, key=lambda each: not each[0]))
    return one_line(f"Row({', '.join(ordered)})", _LONGEST_RECORD)
