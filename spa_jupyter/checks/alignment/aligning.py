"""Follows a sample through the stages of one pipeline, or of two, and sums up what it finds."""

import math
import os
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from spa_jupyter.checks.alignment import saved
from spa_jupyter.checks.alignment.comparing import Comparison, Lookalike, Side, compare, lookalikes
from spa_jupyter.checks.alignment.sampling import (
    Row,
    Sample,
    Sampler,
    SampleSpec,
    checked_spec,
    sampler_for,
)
from spa_jupyter.checks.alignment.secret_keys import secret_name_of
from spa_jupyter.executor.by_value.ids import SLOTS
from spa_jupyter.model.alignment import AlignmentData, Difference, Example, StageData
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, is_in_code, shape_of
from spa_jupyter.spark.previews import Previewer

_MOST_EXAMPLES = 5
_MOST_COLUMNS = 3


@dataclass(frozen=True, repr=False)
class Stage:
    name: str
    sample: Sample
    reference: Sample | None
    """None for the first stage of a lone pipeline."""
    comparison: Comparison
    lookalikes: list[Lookalike]


@dataclass(frozen=True, repr=False)
class Aligned:
    spec: SampleSpec
    stages: list[Stage]
    against: str | None
    """What the stages were compared with, unless it was each other."""

    @property
    def unseen(self) -> str | None:
        """A stage before any divergence that lines up only because the sample holds no id."""
        for stage in () if self.spec.takes_all else self.stages:
            if stage.comparison.diverges:
                break
            is_compared = stage.reference is not None or len(self.stages) == 1
            if is_compared and not stage.sample.rows:
                return stage.name
        return None


def align(
    stages: Any, key: Any, percent: Any, salt: Any, hash: Any, tolerance: Any, against: Any
) -> Aligned:
    """Where `percent`, `salt` or `hash` is None, it is the saved sample's or else the default.

    The default percent is widened until the sample holds an id.
    """
    if not isinstance(tolerance, Real) or not 0 <= float(tolerance) < math.inf:
        raise BadOption(f"The tolerance is a number from 0 up, not {tolerance!r}.")
    file = saved.load(against) if isinstance(against, (str, os.PathLike)) else None
    usual = (file.spec.percent, file.spec.salt, file.spec.hash) if file else (1, "", "md5")
    given = zip((percent, salt, hash), usual, strict=True)
    spec = checked_spec(key, *(other if value is None else value for value, other in given))
    while (aligned := _aligned(stages, spec, float(tolerance), against, file)).unseen:
        if file or percent is not None:
            way = "Save the sample again with" if file else "Leave `percent` out, or give"
            raise Refused(
                f"The {spec.percent:g}% sample holds no id of stage {aligned.unseen!r}, so "
                f"nothing could be compared. {way} a higher percent, such as 100.",
                slug="empty-sample",
            )
        spec = replace(spec, slots=min(spec.slots * 10, SLOTS))
    return aligned


def _aligned(
    stages: Any, spec: SampleSpec, tolerance: float, against: Any, file: saved.Saved | None
) -> Aligned:
    samplers, others, title = _samplers(stages, spec), {}, None
    if file:
        _require_same_sample(spec, file.spec)
        _require_same_names(samplers, file.stages)
        title = "the saved sample" + (f" {file.label!r}" if file.label else "")
    elif against is not None:
        others, title = _samplers(against, spec), "the other pipeline"
        _require_same_names(samplers, others)

    aligned: list[Stage] = []
    before = None
    for name, sampler in samplers.items():
        after = _side(name, sampler, spec)
        if file:
            before = Side(saved.recognised(file.stages[name], after.sample), None)
        elif others:
            before = _side(name, others[name], spec)
        if before:
            comparison = compare(before.sample, after.sample, tolerance)
            alike = lookalikes(comparison, before, after)
            aligned.append(Stage(name, after.sample, before.sample, comparison, alike))
        else:
            aligned.append(Stage(name, after.sample, None, Comparison(), []))
        before = after
    return Aligned(spec, aligned, title)


def _samplers(stages: Any, spec: SampleSpec) -> dict[str, Sampler]:
    if not (isinstance(stages, Mapping) and stages and all(isinstance(n, str) for n in stages)):
        raise BadOption('Give the stages by name, in order: {"raw": raw, "cleaned": cleaned}.')
    samplers = {}
    for name, dataset in stages.items():
        with _in_stage(name):
            samplers[name] = sampler_for(dataset, spec)
    return samplers


def _side(name: str, sampler: Sampler, spec: SampleSpec) -> Side:
    with _in_stage(name):
        return Side(sampler.collect(), None if spec.takes_all else sampler)


@contextmanager
def _in_stage(name: str) -> Iterator[None]:
    try:
        yield
    except BadOption as error:
        raise BadOption(f"Stage {name!r}: {error}", slug=error.slug) from None


def _require_same_names(stages: Mapping[str, object], others: Mapping[str, object]) -> None:
    if alone := [name for name in stages if name not in others]:
        raise BadOption(
            f"Stage {alone[0]!r} has no namesake in `against`, whose stages are "
            f"{', '.join(map(repr, others))}. Rename it or leave it out."
        )


def _require_same_sample(spec: SampleSpec, earlier: SampleSpec) -> None:
    named = () if callable(earlier.key) or callable(spec.key) else ("key",)
    for name in (*named, "percent", "salt", "hash"):
        then, now = getattr(earlier, name), getattr(spec, name)
        if then != now:
            raise BadOption(
                f"The sample was saved with {name}={then!r}, and {now!r} would pick other ids. "
                "Use the same, or save the sample again."
            )


def summary(aligned: Aligned) -> AlignmentData:
    key = secret_name_of(aligned.spec.key, (stage.sample for stage in aligned.stages))
    stages: list[StageData] = []
    for stage in aligned.stages:
        reference = aligned.against or (repr(stages[-1].name) if stages else None)
        stages.append(_stage_data(stage, key, reference))
    return AlignmentData(aligned.spec.percent / 100, tuple(stages))


def _stage_data(stage: Stage, key: str, reference: str | None) -> StageData:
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
            yield Example(label, texts[2 * number], texts[2 * number + 1], shown_column(name))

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
        tuple((shown_column(name), ids) for name, ids in comparison.columns.items()),
        tuple(lookalikes),
        tuple(map(shown_column, sorted(set(before.columns) ^ set(after.columns)))),
    )


def shown_column(name: str) -> str:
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
