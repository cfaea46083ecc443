"""Boils an alignment down to what is shown of it."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from spa_jupyter.checks.alignment.aligning import Aligned, Stage
from spa_jupyter.checks.alignment.sampling import Row
from spa_jupyter.checks.alignment.secret_keys import secret_name_of
from spa_jupyter.model.alignment import AlignmentData, Difference, Example, StageData
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, is_in_code, shape_of
from spa_jupyter.spark.previews import Previewer

_MOST_EXAMPLES = 5
_MOST_COLUMNS = 3


def summary(aligned: Aligned) -> AlignmentData:
    key = secret_name_of(aligned.spec.key, (stage.sample for stage in aligned.stages))
    stages: list[StageData] = []
    for stage in aligned.stages:
        reference = aligned.against or (repr(stages[-1].name) if stages else None)
        stages.append(_stage(stage, key, reference))
    return AlignmentData(aligned.spec.percent / 100, tuple(stages))


def _stage(stage: Stage, key: str, reference: str | None) -> StageData:
    before, after, comparison = stage.reference, stage.sample, stage.comparison
    if before is None:
        return StageData(stage.name, len(after.rows), None)

    def examples(id: Any) -> Iterator[Example]:
        then, now = before.rows.get(id, []), after.rows.get(id, [])
        changes = list(comparison.changed.get(id, {}).items())[:_MOST_COLUMNS]
        values = ((name, value) for name, pair in changes for value in pair)
        label, old, new, *texts = _shown([(key, id), ("", then[:1]), ("", now[:1]), *values])
        if len(then) != len(now):
            yield Example(label, _rows(then, old), _rows(now, new))
        for number, (name, _) in enumerate(changes):
            yield Example(label, texts[2 * number], texts[2 * number + 1], _column(name))

    differences = [
        Difference(kind, len(ids), tuple(e for id in ids[:_MOST_EXAMPLES] for e in examples(id)))
        for kind in ("missing", "extra", "duplicated", "changed")
        if (ids := list(getattr(comparison, kind)))
    ]
    lookalikes = []
    for reason, count in Counter(each.reason for each in stage.lookalikes).most_common():
        first = next(each for each in stage.lookalikes if each.reason == reason)
        old, new = _shown([(key, first.before), (key, first.after)])
        lookalikes.append((count, Example(old, old, new, reason)))
    return StageData(
        stage.name,
        len(after.rows),
        reference,
        tuple(differences),
        tuple((_column(name), ids) for name, ids in comparison.columns.items()),
        tuple(lookalikes),
        tuple(map(_column, sorted(set(before.columns) ^ set(after.columns)))),
    )


def _column(name: str) -> str:
    return name if SETTINGS.data or is_in_code(name) else WITHHELD


def _rows(rows: list[Row], first: str) -> str:
    """`first` is the text of a list that holds the first row."""
    if not rows:
        return ""
    first = first.removeprefix("[").removesuffix("]")
    return first if len(rows) == 1 else f"{len(rows):,} rows: {first}, …"


def _shown(named: list[tuple[str, object]]) -> list[str]:
    previews = Previewer(Masker()).previews(named)
    return [(each if SETTINGS.data else shape_of(each)).text for each in previews]
