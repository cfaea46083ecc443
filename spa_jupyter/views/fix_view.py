"""A fix as the JSON that the front end draws. `labextension/src/fix.ts` has its types."""

from dataclasses import dataclass

from spa_jupyter.model.failures import GroupData, Place
from spa_jupyter.model.fixing import Change, FixData, TrialData, Tried
from spa_jupyter.model.runs import Activity, RunData
from spa_jupyter.model.values import Preview
from spa_jupyter.views import phrases
from spa_jupyter.views.diffs import diff_lines
from spa_jupyter.views.phrases import clip, one_line
from spa_jupyter.views.view_model import Json, activity_view, value_node

_MOST_CHANGES = 30
_MOST_TRIED = 20
_MOST_OUTCOMES = 10
_LONGEST_VALUE = 300


@dataclass(frozen=True)
class PanelEdit:
    """A function that was edited in the panel. Its unmasked source is kept elsewhere."""

    place: Place
    in_cell: bool = False
    written: bool = False
    """Whether its cell holds the latest version."""


@dataclass(frozen=True)
class FixWork:
    """What a panel has done towards a fix, which the run itself does not record."""

    activity: Activity | None = None
    resuming: bool = False
    edits: tuple[PanelEdit, ...] = ()
    result: tuple[str, Preview] | None = None
    """The variable that holds a resumed action's value, if no cell waited for it."""


def fix_parts(run: RunData, work: FixWork) -> Json:
    return {
        "fix": run.fix and _fix(run, run.fix),
        "outcomes": [
            {"sentence": clip(outcome.sentence, 1000), "changes": _changes(outcome.changes)}
            for outcome in run.outcomes[-_MOST_OUTCOMES:]
        ],
        "work": {
            "activity": activity_view(work.activity),
            "resuming": work.resuming,
            "edits": [
                {
                    "function": one_line(edit.place.function, 60),
                    "home": one_line(edit.place.label, 120),
                    "inCell": edit.in_cell,
                    "written": edit.written,
                }
                for edit in work.edits
            ],
            "result": work.result and value_node(*work.result),
        },
    }


def _fix(run: RunData, fix: FixData) -> Json:
    groups = (*run.groups, *run.hits, *run.ignored.groups)
    overridden = {**dict.fromkeys(sorted(fix.skipped)), **dict(fix.substituted)}
    members = (member for group in groups for member in group.members) if overridden else ()
    positions = {member.id: phrases.position(member) for member in members}
    return {
        "standing": phrases.fix_standing(run.action, fix),
        "paused": fix.paused,
        "ignorable": not (run.groups and all(map(_is_jvms, run.groups))),
        "changes": _changes(fix.changes),
        "unlistedChanges": max(0, len(fix.changes) - _MOST_CHANGES),
        "notes": [clip(note, 1000) for note in fix.notes],
        "trial": fix.trial and _trial(fix.trial),
        "overrides": [
            {
                "checkpoint": id,
                "position": positions.get(id, "the record of an earlier failure"),
                "replacement": preview and one_line(preview.text, _LONGEST_VALUE),
            }
            for id, preview in overridden.items()
        ],
    }


def _is_jvms(group: GroupData) -> bool:
    return bool(group.expression) or any(member.is_alone for member in group.members)


def _changes(changes: tuple[Change, ...]) -> list[Json]:
    return [
        {"name": one_line(change.name, 120), "lines": list(map(list, diff_lines(change)))}
        for change in changes[:_MOST_CHANGES]
    ]


def _trial(trial: TrialData) -> Json:
    return {
        "sentence": phrases.trial_count(trial),
        "offer": trial.offer,
        "notes": [clip(note, 1000) for note in trial.notes],
        "cured": _tried(trial.cured),
        "stillFailing": _tried(trial.still_failing),
        "changed": _tried(trial.changed),
    }


def _tried(records: tuple[Tried, ...]) -> Json:
    rows = [
        {
            "position": f"partition {tried.partition}, record {tried.index}",
            "record": one_line(tried.record.text, _LONGEST_VALUE),
            "before": phrases.result_line(tried.before, _LONGEST_VALUE),
            "after": phrases.result_line(tried.after, _LONGEST_VALUE),
            "fails": not isinstance(tried.after, Preview),
        }
        for tried in records[:_MOST_TRIED]
    ]
    return {"count": len(records), "rows": rows}
