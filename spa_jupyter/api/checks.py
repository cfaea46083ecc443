"""Consistent samples, alignment, and checks for determinism and persistence."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, TypeVar, cast

from spa_jupyter.api.alignment import Alignment
from spa_jupyter.checks import aligning, checking
from spa_jupyter.checks.probes import as_shown
from spa_jupyter.checks.recipe import checked_recipe
from spa_jupyter.checks.sampling import sampler_for
from spa_jupyter.debugging.debugger import DEBUGGER
from spa_jupyter.model.failures import Finding
from spa_jupyter.model.masking import Masker
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.compat.probes import require
from spa_jupyter.spark.session import active_context
from spa_jupyter.views.reports.findings import findings_bundle, findings_text

__all__ = ["Alignment", "align", "check", "sample"]

Dataset = TypeVar("Dataset")
Key = str | Sequence[str] | Callable[[Any], Any]


def sample(
    dataset: Dataset, key: Key, percent: float = 1, salt: str = "", hash: str = "md5"
) -> Dataset:
    """The records of `percent` percent of the ids, which are the same ids in every dataset.

    `dataset` is an RDD, a DataFrame or a pandas frame, and so is the result. `key` is a column's
    name, a list of names or, for an RDD, a function. Another `salt` gives an independent sample.
    """
    return cast(Dataset, sampler_for(dataset, checked_recipe(key, percent, salt, hash)).sample())


def align(
    stages: Mapping[str, object],
    key: Key,
    percent: float | None = None,
    salt: str | None = None,
    tolerance: float = 1e-9,
    against: Mapping[str, object] | str | os.PathLike[str] | None = None,
    hash: str | None = None,
) -> Alignment:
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
        return findings_text(*self._shown())

    def _repr_mimebundle_(self, **_: object) -> dict[str, object]:
        return findings_bundle(*self._shown())
