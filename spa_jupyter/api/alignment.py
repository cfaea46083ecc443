"""What `spa.align` returns."""

import os
from dataclasses import replace
from typing import Any

from spa_jupyter.checks import saved
from spa_jupyter.checks.aligning import Aligned, Stage
from spa_jupyter.checks.lookalikes import Lookalike
from spa_jupyter.checks.summary import summary
from spa_jupyter.model.alignment import AlignmentData, estimate, largest_missed
from spa_jupyter.model.errors import BadOption
from spa_jupyter.views.reports.alignment import funnel_bundle, funnel_text


class _Funnel:
    def _data(self) -> AlignmentData:
        raise NotImplementedError

    def __repr__(self) -> str:
        return funnel_text(self._data())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return funnel_bundle(self._data())


class AlignedStage(_Funnel):
    """How one stage differs from what it was compared with. The ids are sorted, and not masked."""

    def __init__(self, aligned: Aligned, stage: Stage) -> None:
        self._aligned, self._stage = aligned, stage

    @property
    def missing(self) -> list[Any]:
        return list(self._stage.comparison.missing)

    @property
    def extra(self) -> list[Any]:
        return list(self._stage.comparison.extra)

    @property
    def duplicated(self) -> list[Any]:
        """The ids that have several rows, and more than they had."""
        return list(self._stage.comparison.duplicated)

    @property
    def changed(self) -> list[Any]:
        """The ids with another value in a column that both sides have, or with fewer rows."""
        return list(self._stage.comparison.changed)

    @property
    def columns(self) -> dict[str, int]:
        """The columns that changed, each with its number of ids."""
        return self._stage.comparison.columns

    @property
    def lookalikes(self) -> list[Lookalike]:
        """`(before, after, reason)` for ids that differ only in case, spaces, zeros or type."""
        return list(self._stage.lookalikes)

    @property
    def estimated(self) -> dict[str, int]:
        """How many ids are "missing", "extra", "duplicated" and "changed" in the whole data."""
        share = self._aligned.recipe.percent / 100
        kinds = ("missing", "extra", "duplicated", "changed")
        return {kind: estimate(len(getattr(self, kind)), share) for kind in kinds}

    def _data(self) -> AlignmentData:
        data = summary(self._aligned)
        return replace(data, stages=tuple(s for s in data.stages if s.name == self._stage.name))


class Alignment(_Funnel):
    """A sample, followed through stages. It holds the sample, and needs Spark no more."""

    def __init__(self, aligned: Aligned) -> None:
        self._aligned = aligned

    @property
    def first_divergence(self) -> str | None:
        """The name of the first stage that does not line up."""
        return next((s.name for s in self._aligned.stages if s.comparison.diverges), None)

    @property
    def stages(self) -> dict[str, AlignedStage]:
        return {stage.name: AlignedStage(self._aligned, stage) for stage in self._aligned.stages}

    @property
    def could_miss(self) -> int:
        """A fault in more ids than this shows in such a sample at least 95 times in 100."""
        return largest_missed(self._aligned.recipe.percent / 100)

    def save(self, path: str | os.PathLike[str], label: str | None = None) -> None:
        """Write the stages' samples to a file on the driver, for a later `against=path`."""
        if not isinstance(label, (str, type(None))):
            raise BadOption(f"The label is text, not {label!r}.")
        samples = {stage.name: stage.drawn for stage in self._aligned.stages}
        saved.save(path, label, self._aligned.recipe, samples)

    def _data(self) -> AlignmentData:
        return summary(self._aligned)
