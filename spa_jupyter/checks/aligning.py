"""Follows a sample through the stages of one pipeline, or of two."""

import math
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

from spa_jupyter.checks import saved
from spa_jupyter.checks.comparing import Comparison, compare
from spa_jupyter.checks.lookalikes import Lookalike, Side, lookalikes
from spa_jupyter.checks.recipe import Recipe, checked_recipe
from spa_jupyter.checks.sampling import Drawn, Sampler, sampler_for
from spa_jupyter.executor.by_value.ids import SLOTS
from spa_jupyter.model.errors import BadOption, Refused


@dataclass(frozen=True, repr=False)
class Stage:
    name: str
    drawn: Drawn
    reference: Drawn | None
    """None for the first stage of a lone pipeline."""
    comparison: Comparison
    lookalikes: list[Lookalike]


@dataclass(frozen=True, repr=False)
class Aligned:
    recipe: Recipe
    stages: list[Stage]
    against: str | None
    """What the stages were compared with, unless it was each other."""

    @property
    def unseen(self) -> str | None:
        """A stage before any divergence that lines up only because the sample holds no id."""
        for stage in () if self.recipe.takes_all else self.stages:
            if stage.comparison.diverges:
                break
            is_compared = stage.reference is not None or len(self.stages) == 1
            if is_compared and not stage.drawn.rows:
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
    usual = (file.percent, file.salt, file.hash) if file else (1, "", "md5")
    given = zip((percent, salt, hash), usual, strict=True)
    recipe = checked_recipe(key, *(other if value is None else value for value, other in given))
    while (aligned := _aligned(stages, recipe, float(tolerance), against, file)).unseen:
        if file or percent is not None:
            way = "Save the sample again with" if file else "Leave `percent` out, or give"
            raise Refused(
                f"The {recipe.percent:g}% sample holds no id of stage {aligned.unseen!r}, so "
                f"nothing could be compared. {way} a higher percent, such as 100.",
                slug="empty-sample",
            )
        recipe = replace(recipe, slots=min(recipe.slots * 10, SLOTS))
    return aligned


def _aligned(
    stages: Any, recipe: Recipe, tolerance: float, against: Any, file: saved.Saved | None
) -> Aligned:
    samplers, others, title = _samplers(stages, recipe), {}, None
    if file:
        _require_same_sample(recipe, file)
        _require_namesakes(samplers, file.stages)
        title = "the saved sample" + (f" {file.label!r}" if file.label else "")
    elif against is not None:
        others, title = _samplers(against, recipe), "the other pipeline"
        _require_namesakes(samplers, others)

    aligned: list[Stage] = []
    before = None
    for name, sampler in samplers.items():
        after = _side(name, sampler, recipe)
        if file:
            before = Side(saved.recognised(file.stages[name], after.drawn), None)
        elif others:
            before = _side(name, others[name], recipe)
        if before:
            comparison = compare(before.drawn, after.drawn, tolerance)
            twins = lookalikes(comparison, before, after)
            aligned.append(Stage(name, after.drawn, before.drawn, comparison, twins))
        else:
            aligned.append(Stage(name, after.drawn, None, Comparison(), []))
        before = after
    return Aligned(recipe, aligned, title)


def _samplers(stages: Any, recipe: Recipe) -> dict[str, Sampler]:
    if not (isinstance(stages, Mapping) and stages and all(isinstance(n, str) for n in stages)):
        raise BadOption('Give the stages by name, in order: {"raw": raw, "cleaned": cleaned}.')
    samplers = {}
    for name, dataset in stages.items():
        with _in_stage(name):
            samplers[name] = sampler_for(dataset, recipe)
    return samplers


def _side(name: str, sampler: Sampler, recipe: Recipe) -> Side:
    with _in_stage(name):
        return Side(sampler.draw(), None if recipe.takes_all else sampler)


@contextmanager
def _in_stage(name: str) -> Iterator[None]:
    try:
        yield
    except BadOption as error:
        raise BadOption(f"Stage {name!r}: {error}", slug=error.slug) from None


def _require_namesakes(stages: Mapping[str, object], others: Mapping[str, object]) -> None:
    if alone := [name for name in stages if name not in others]:
        raise BadOption(
            f"Stage {alone[0]!r} has no namesake in `against`, whose stages are "
            f"{', '.join(map(repr, others))}. Rename it or leave it out."
        )


def _require_same_sample(recipe: Recipe, file: saved.Saved) -> None:
    named = ("key",) if file.key and not callable(recipe.key) else ()
    for name in (*named, "percent", "salt", "hash"):
        then, now = getattr(file, name), getattr(recipe, name)
        if then != now:
            raise BadOption(
                f"The sample was saved with {name}={then!r}, and {now!r} would pick other ids. "
                "Use the same, or save the sample again."
            )
