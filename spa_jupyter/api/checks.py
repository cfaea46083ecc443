"""Consistent samples, alignment, and checks for determinism and persistence."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar, cast

from spa_jupyter.api.reports import display_live
from spa_jupyter.checks import checking
from spa_jupyter.checks.alignment import aligning, saved
from spa_jupyter.checks.alignment.aligning import Aligned, Stage, summary
from spa_jupyter.checks.alignment.browsing import AlignmentBrowser
from spa_jupyter.checks.alignment.comparing import Lookalike
from spa_jupyter.checks.alignment.sampling import checked_spec, sampler_for
from spa_jupyter.checks.probes import as_shown
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.model.alignment import AlignmentData, estimate, largest_missed
from spa_jupyter.model.errors import BadOption
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.masking import Masker
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.session import active_context
from spa_jupyter.views.reports import checks

Dataset = TypeVar("Dataset")
Key = str | Sequence[str] | Callable[[Any], Any]


def sample(
    dataset: Dataset, key: Key, percent: float = 1, salt: str = "", hash: str = "md5"
) -> Dataset:
    """The records of `percent` percent of the ids, which are the same ids in every dataset.

    `dataset` is an RDD, a DataFrame or a pandas frame, and so is the result. `key` is a column's
    name, a list of names or, for an RDD, a function. Another `salt` gives an independent sample.
    """
    return cast(Dataset, sampler_for(dataset, checked_spec(key, percent, salt, hash)).sample())


def align(
    stages: Mapping[str, object],
    key: Key,
    percent: float | None = None,
    salt: str | None = None,
    tolerance: float = 1e-9,
    against: Mapping[str, object] | str | os.PathLike[str] | None = None,
    hash: str | None = None,
) -> "Alignment":
    """Find the first stage where sampled ids go missing, appear, repeat or change value.

    Each stage is compared with the one before it or, given `against` (other stages, or the path of
    a saved sample), with its namesake there. `percent`, `salt` and `hash` default to those of the
    saved sample, or else to 1, "" and "md5". `tolerance` is for floats, absolute or relative.
    """
    with DEBUGGER.unarmed():
        return Alignment(aligning.align(stages, key, percent, salt, hash, tolerance, against))


def check(dataset: object) -> list[Finding]:
    """Find what makes an RDD or a DataFrame differ between runs, and mistakes in its caching.

    This computes the dataset, and calls its functions several more times on some of their inputs.
    """
    require(features.CHECKS, active_context())
    caller = sys._getframe(1)
    with DEBUGGER.unarmed():
        return _Findings(*checking.check(dataset, caller.f_code.co_filename, caller.f_lineno))


class _Findings(list[Finding]):
    """A list that displays itself, with what the check could not cover."""

    def __init__(self, findings: Iterable[Finding], notes: Sequence[str]) -> None:
        super().__init__(findings)
        self._notes = notes

    def _shown(self) -> tuple[list[Finding], list[str]]:
        return list(map(as_shown, self)), list(map(Masker().text, self._notes))

    def __repr__(self) -> str:
        return checks.findings_text(*self._shown())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return checks.findings_bundle(*self._shown())


class _Funnel:
    def _data(self) -> AlignmentData:
        raise NotImplementedError

    def _browser(self) -> AlignmentBrowser:
        raise NotImplementedError

    def __repr__(self) -> str:
        return checks.funnel_text(self._data())

    def _ipython_display_(self) -> None:
        display_live(self._browser)

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return checks.funnel_bundle(self._browser().data)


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
        share = self._aligned.spec.percent / 100
        kinds = ("missing", "extra", "duplicated", "changed")
        return {kind: estimate(len(getattr(self, kind)), share) for kind in kinds}

    def _data(self) -> AlignmentData:
        data = summary(self._aligned)
        return replace(data, stages=tuple(s for s in data.stages if s.name == self._stage.name))

    def _browser(self) -> AlignmentBrowser:
        return AlignmentBrowser(self._aligned, self._stage.name)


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
        return largest_missed(self._aligned.spec.percent / 100)

    def save(self, path: str | os.PathLike[str], label: str | None = None) -> None:
        """Write the stages' samples to a file on the driver, for a later `against=path`."""
        if not isinstance(label, (str, type(None))):
            raise BadOption(f"The label is text, not {label!r}.")
        samples = {stage.name: stage.sample for stage in self._aligned.stages}
        saved.save(path, label, self._aligned.spec, samples)

    def _data(self) -> AlignmentData:
        return summary(self._aligned)

    def _browser(self) -> AlignmentBrowser:
        return AlignmentBrowser(self._aligned)
