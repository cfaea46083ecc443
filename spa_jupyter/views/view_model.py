"""Model data as the JSON that the front end draws. `labextension/src/view.ts` has its types.

A run comes in four parts, from the one that changes most often to the largest, so that a tick of
progress does not send a window again.
"""

import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict

from spa_jupyter.model.failures import (
    CheckpointData,
    Finding,
    GroupData,
    GroupKind,
    LinkedError,
    Place,
)
from spa_jupyter.model.masking import MASK
from spa_jupyter.model.quantities import counted
from spa_jupyter.model.runs import Activity, RunData, TracedInputs
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views import phrases
from spa_jupyter.views.distinctions import distinctions
from spa_jupyter.views.highlighting import Line, highlight
from spa_jupyter.views.loss_bars import loss_bars
from spa_jupyter.views.phrases import clip, one_line, printable
from spa_jupyter.views.tables import brief
from spa_jupyter.views.windows import member_table, window_table

Json = dict[str, object]

_MOST_GROUPS = 200
_MOST_FINDINGS = 50
_MOST_BARS = 5
_LONGEST_MESSAGE = 5000
_LONGEST_CELL = 300


def run_marker(run: RunData) -> str:
    """The class by which a live panel finds, and hides, the saved copy of its run."""
    return "spa-run-" + re.sub(r"[^A-Za-z0-9-]", "_", run.id[:64])


def run_view(run: RunData, activity: Activity | None, most_groups: int = _MOST_GROUPS) -> Json:
    bars, mode = loss_bars(run.ignored.losses), run.next_mode
    return {
        "marker": run_marker(run),
        "status": run.status.value,
        "headline": phrases.run_headline(run)._asdict(),
        "tally": phrases.run_count(run),
        "hitTally": phrases.hit_count(run.hits),
        "ignoredTally": phrases.ignored_count(run.ignored),
        "losses": [asdict(bar) for bar in bars[:_MOST_BARS]],
        "unlistedLosses": sum(bar.calls for bar in bars[_MOST_BARS:]),
        "unlistedGroups": {
            name: max(0, len(groups) - most_groups) for name, groups in _lists(run).items()
        },
        "gutter": [
            {
                "file": printable(point.file),
                "line": point.line,
                "where": f"{one_line(point.label, 120)} line {point.line}",
                "when": point.when and printable(point.when),
            }
            for point in run.gutter
        ],
        "nextMode": mode and {"mode": mode.mode.value, "threshold": mode.threshold},
        "canFindAll": run.can_find_all,
        "repeatsSideEffects": run.repeats_side_effects,
        "stages": [{**asdict(stage), "name": one_line(stage.name, 120)} for stage in run.stages],
        "findings": _findings(run.findings),
        "activity": activity_view(activity),
    }


def _findings(findings: tuple[Finding, ...]) -> list[Json]:
    listed = findings[:_MOST_FINDINGS]
    if more := len(findings) - len(listed):
        rest = f"{counted(more, 'more finding')}: see run.findings."
        listed += (Finding("", rest, ""),)
    return [_finding(finding) for finding in listed]


def _finding(finding: Finding) -> Json:
    return {
        "message": clip(finding.message, 1000),
        "where": one_line(finding.where, 120),
        "records": [value_node(str(number), each) for number, each in enumerate(finding.previews)],
    }


def trace_view(trace: TracedInputs) -> Json:
    return {
        "checkpoint": trace.checkpoint,
        "note": phrases.trace_count(trace),
        "notes": [clip(note, 1000) for note in trace.notes],
        "inputs": [value_node(each.where, each.value) for each in trace.inputs],
    }


def activity_view(activity: Activity | None) -> Json | None:
    return {**asdict(activity), "text": clip(activity.text, 1000)} if activity else None


def _lists(run: RunData) -> dict[str, tuple[GroupData, ...]]:
    return {"failures": run.groups, "hits": run.hits, "ignored": run.ignored.groups}


def group_list(run: RunData, most_groups: int = _MOST_GROUPS) -> list[Json]:
    lists = {name: groups[:most_groups] for name, groups in _lists(run).items()}
    apart = {name: distinctions(groups) for name, groups in lists.items()}
    return [
        {
            "id": group.id,
            "list": name,
            "errorType": one_line(group.error_type, 80),
            "message": one_line(phrases.condition(group) if name == "hits" else group.message, 160),
            "where": one_line(group.where, 120),
            "distinction": apart[name].get(group.id),
            "count": phrases.group_count(group),
        }
        for name, groups in lists.items()
        for group in groups
    ]


def group_view(group: GroupData) -> Json:
    """What all members of a group share."""
    return {
        "id": group.id,
        "errorType": one_line(group.error_type, 80),
        "kind": group.kind.value,
        "count": group.count,
        "hint": group.hint and clip(group.hint, _LONGEST_MESSAGE),
        "expression": group.expression and clip(group.expression, _LONGEST_MESSAGE),
        "focus": group.focus,
        "stack": [
            {**_place(frame.place), "varying": sorted(map(printable, group.varying_locals(depth)))}
            for depth, frame in enumerate(group.stack)
        ],
        "members": [
            {
                "id": member.id,
                "position": phrases.position(member),
                "record": one_line(brief(member.record.preview), 60) if member.record else None,
            }
            for member in group.members
        ],
        "table": _member_table(group) if group.kind is GroupKind.WATCHPOINT else None,
    }


def _member_table(group: GroupData) -> Json:
    table = member_table(group.members)
    return {
        "columns": [one_line(column, 40) for column in table.columns],
        "rows": [
            {
                "index": row.index,
                "label": phrases.position(group.members[row.index]),
                "cells": [one_line(cell, _LONGEST_CELL) for cell in row.cells],
            }
            for row in table.rows
        ],
    }


def member_view(group: GroupData, member: CheckpointData) -> Json:
    table, row_name = window_table(member), phrases.row_name(group, member)
    return {
        "id": member.id,
        "group": group.id,
        "message": clip(member.message, _LONGEST_MESSAGE),
        "position": phrases.position(member),
        "locals": [_locals(frame.locals) for frame in group.frames_of(member)],
        "arguments": [_value(str(number), value) for number, value in enumerate(member.arguments)],
        "chain": [_linked_error(linked) for linked in member.chain],
        "columns": [one_line(column, 40) for column in table.columns],
        "window": [
            {
                "index": row.index,
                "failing": row.failing,
                "cells": [one_line(cell, _LONGEST_CELL) for cell in row.cells],
                "value": _value(f"record {row.index}", row.value),
            }
            for row in table.rows
        ],
        "verbatim": bool(member.record and _is_verbatim(member.record)),
        "locatable": member.locatable,
        "location": member.location and phrases.location(member.location),
        "incomplete": member.incomplete,
        "replayable": member.replayable,
        "alone": member.is_alone,
        "traceable": member.traceable,
        "row": _value(row_name, member.row) if member.row and row_name else None,
        "remark": phrases.PLAIN_IGNORE if phrases.holds_only_record(group, member) else None,
    }


def _is_verbatim(record: Value) -> bool:
    """Whether its text can start a substitute, which must not inherit a mask or a cut."""
    text = record.preview.text
    return not (record.missing or MASK in text or "…" in text) and printable(text) == text


def place_view(place: Place) -> Json:
    return {
        "function": one_line(place.function, 120),
        "where": one_line(place.where, 120),
        "file": printable(place.file),
        "library": place.library,
    }


def line_views(lines: Iterable[Line]) -> list[Json]:
    return [
        {
            "number": line.number,
            "current": line.current,
            "pieces": [[piece.text, piece.kind, piece.marked] for piece in line.pieces],
        }
        for line in lines
    ]


def _place(place: Place) -> Json:
    return {**place_view(place), "lines": line_views(highlight(place))}


def _linked_error(linked: LinkedError) -> Json:
    return {
        "relation": linked.relation,
        "errorType": one_line(linked.error_type, 80),
        "message": clip(linked.message, _LONGEST_MESSAGE),
        "stack": [{**_place(frame.place), "varying": []} for frame in linked.frames],
        "locals": [_locals(frame.locals) for frame in linked.frames],
    }


def _locals(values: Mapping[str, Value]) -> list[Json]:
    return [_value(name, value) for name, value in values.items()]


def _value(name: str, value: Value) -> Json:
    node = value_node(name, value.preview)
    return {**node, "missing": one_line(value.missing, 200)} if value.missing else node


def value_node(name: str, preview: Preview) -> Json:
    node: Json = {
        "name": one_line(name, 200),
        "type": one_line(preview.type, 80),
        "text": printable(preview.text),
    }
    if preview.size is not None:
        node["size"] = preview.size
    if preview.children:
        node["children"] = [value_node(label, child) for label, child in preview.children]
    return node
