"""A run as the versioned JSON that the read-only panel draws, and as one page that holds both.

`labextension/src/saved/format.ts` reads it. What does not fit the budget is first shown in less
detail and then left out, and the view says so.
"""

import base64
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import zip_longest
from pathlib import Path

from spa_jupyter.model.failures import CheckpointData, GroupData
from spa_jupyter.model.privacy import gated
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import FixWork, ReplayData, RunData, TracedInputs
from spa_jupyter.views.content.failures import GroupView, MemberView
from spa_jupyter.views.content.runs import RunView, TraceView
from spa_jupyter.views.content.view import Json, to_json
from spa_jupyter.views.phrases import clip
from spa_jupyter.views.saved.detail_levels import ROOMY_TO_TIGHT, Detail
from spa_jupyter.views.saved.recordings import recording_view
from spa_jupyter.views.templating import template

VERSION = 1

_ASSETS = Path(__file__).parent.with_name("assets")
_FILE_BUDGET = 4_000_000
# Once this many groups have not fitted, the rest are not tried.
_MOST_MISFITS = 3
_MOST_STOPS = (2000, 1000, 500, 250, 120, 60, 20)
# The members after each group's first are much alike, so they stop at this share of the budget.
_SHARE_OF_LATER_MEMBERS = 0.4


@gated()
def saved_view(run: RunData, budget: int | None = None) -> Json:
    """`budget` is in bytes, as `size_of` counts them. By default it suits a file of its own."""
    return _Packer(run, budget or _FILE_BUDGET).view()


def saved_page(view: Json) -> str:
    """It needs no network, and its policy lets it reach none."""
    script = (_ASSETS / "page.js").read_text(encoding="utf-8")
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    style = "".join((_ASSETS / name).read_text("utf-8") for name in ("widget.css", "page.css"))
    return template("page.html").render(view=view, script=script, digest=digest, style=style)


def as_text(view: object) -> str:
    return json.dumps(view, ensure_ascii=False, separators=(",", ":"))


def size_of(view: object) -> int:
    """In a notebook, which holds the view as one string: indented, it would be twice the size."""
    return len(json.dumps(as_text(view), ensure_ascii=False).encode(errors="replace"))


class _Packer:
    def __init__(self, run: RunData, budget: int) -> None:
        self._run, self._budget = run, budget
        self._left = budget - 1000  # for the keys and the remark
        self._shortened = False

    def view(self) -> Json:
        run = self._run
        summary = self._fit(map(self._summary, ROOMY_TO_TIGHT), 0.3) or _bare(run)
        listed = {group["id"] for group in summary["groups"]}  # type: ignore[attr-defined]
        groups = [g for g in run.all_groups if g.id in listed]
        packed = [self._group(group, 0.45) for group in groups[:1]]
        # The latest replay is the likeliest to be the one that the author means to show.
        replays = [replay for replay in reversed(run.recordings) if replay.stepper]
        share = 0.7 if len(replays) == 1 else 0.4
        recordings = [self._fit(_recordings(replay), share) for replay in replays]
        traces = [self._fit(_traces(trace), 0.25) for trace in run.traces]
        for number, group in enumerate(groups[1:], 1):
            if packed.count(None) < _MOST_MISFITS:
                packed.append(self._group(group, 1 / min(4, len(groups) - number)))
        kept = [each for each in packed if each]
        self._add_later_members(kept)
        left_out = {
            "group": len(groups) - len(kept),
            "replay": recordings.count(None),
            "trace": traces.count(None),
        }
        return {
            "format": "spa-view",
            "version": VERSION,
            **summary,
            "details": [each.view for each in kept],
            "members": [member for each in kept for member in each.members],
            "recordings": [each for each in reversed(recordings) if each],
            "traces": [each for each in traces if each],
            "remark": self._remark(left_out),
        }

    def _remark(self, left_out: dict[str, int]) -> str | None:
        lacking = " and ".join(counted(count, noun) for noun, count in left_out.items() if count)
        parts = ["long values were shortened"] if self._shortened else []
        parts += [f"the details of {lacking} were left out"] if lacking else []
        return f"To keep it small, {', and '.join(parts)}." if parts else None

    def _fit(self, candidates: Iterable[Json], share: float) -> Json | None:
        """The first that takes no more than this share of the room that is left."""
        for number, candidate in enumerate(candidates):
            if (size := size_of(candidate)) <= share * self._left:
                self._left -= size
                self._shortened |= number > 0
                return candidate
        return None

    def _summary(self, detail: Detail) -> Json:
        run = replace(self._run, gutter=(), next_mode=None, stages=(), can_find_all=False)
        parts = RunView(run, most_groups=detail.items).parts(FixWork())
        if detail is ROOMY_TO_TIGHT[0]:
            return parts
        return {key: part if key == "groups" else _cut(part, detail) for key, part in parts.items()}

    def _group(self, group: GroupData, share: float) -> "_Packed | None":
        for detail in ROOMY_TO_TIGHT:
            if self._left >= 1000 and not detail.outgrows(group, share * self._left):
                packed = _Packed(group, detail)
                if self._fit([{"view": packed.view, "members": packed.members}], share):
                    self._shortened |= detail is not ROOMY_TO_TIGHT[0]
                    return packed
        return None

    def _add_later_members(self, groups: Sequence["_Packed"]) -> None:
        """Every group's second member, then every group's third, and so on."""
        floor = (1 - _SHARE_OF_LATER_MEMBERS) * self._budget
        neighbours = 500 if self._budget >= _FILE_BUDGET else 2
        for members in zip_longest(*(each.group.members[1:] for each in groups)):
            for packed, member in zip(groups, members, strict=True):
                if member and self._left > floor:
                    self._left -= packed.add(member, neighbours, self._left)
            if self._left <= floor:
                break
        for packed in groups:
            packed.finish()


class _Packed:
    """A group, and those of its members that are saved."""

    def __init__(self, group: GroupData, detail: Detail) -> None:
        self.group, self._detail = group, detail
        self._kept: list[GroupData] = []
        self.members: list[Json] = []
        if group.members:
            self.add(group.members[0], detail.neighbours, None)
        self.finish()

    def add(self, member: CheckpointData, neighbours: int, room: int | None) -> int:
        """Returns the bytes that it takes; none if there is no room."""
        detail = replace(self._detail, neighbours=min(neighbours, self._detail.neighbours))
        alone = detail.member(self.group, member)
        view = MemberView(alone, alone.members[0]).json()
        listing = GroupView(alone)
        size = size_of(to_json([view, listing.members, listing.table]))
        if room is not None and size > room:
            return 0
        self._kept.append(alone)
        self.members.append(view)
        return size

    def finish(self) -> None:
        if not self._kept:
            self.view = GroupView(replace(self.group, stack=())).json()
            return
        first = self._kept[0]
        members = tuple(_against(first, each) for each in self._kept)
        self.view = GroupView(replace(first, members=members)).json()


def _against(first: GroupData, other: GroupData) -> CheckpointData:
    """The other's one member, with the locals in which it differs from the first's."""
    changes = tuple(
        {name: value for name, value in frame.locals.items() if base.locals.get(name) != value}
        for base, frame in zip(first.stack, other.stack, strict=True)
    )
    return replace(other.members[0], changed_locals=changes)


def _bare(run: RunData) -> Json:
    view = RunView(replace(run, findings=(), gutter=(), stages=()), most_groups=1)
    return {**view.parts(FixWork()), "fix": None, "outcomes": []}


def _cut(part: object, detail: Detail) -> object:
    if isinstance(part, dict):
        return {key: _cut(value, detail) for key, value in part.items()}
    if isinstance(part, list):
        return [_cut(item, detail) for item in part[: 4 * detail.items]]
    return clip(part, 2 * detail.width) if isinstance(part, str) else part


def _recordings(replay: ReplayData) -> Iterator[Json]:
    """Steps count for more than the detail of each, up to a point."""
    assert replay.stepper is not None
    count = len(replay.stepper.recording)
    for detail in ROOMY_TO_TIGHT[: 3 if count <= _MOST_STOPS[3] else 1]:
        yield recording_view(replay, detail, count)
    for most in dict.fromkeys(min(most, count) for most in _MOST_STOPS):
        yield recording_view(replay, ROOMY_TO_TIGHT[3], most)
    yield recording_view(replay, ROOMY_TO_TIGHT[-1], _MOST_STOPS[-1])


def _traces(trace: TracedInputs) -> Iterator[Json]:
    for detail in ROOMY_TO_TIGHT:
        kept = trace.inputs[: 4 * detail.items]
        inputs = tuple(replace(each, value=detail.preview(each.value)) for each in kept)
        cut = trace.cut or len(kept) < len(trace.inputs)
        yield TraceView(replace(trace, inputs=inputs, cut=cut)).json()
