"""Lays out what actions dropped as bars against their limits."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from spa_jupyter.model.ignoring import Loss
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.views import phrases
from spa_jupyter.views.phrases import one_line

# On a scale of 100%, a limit of 1% could not be seen, so a bar ends a little past its limit.
_HEADROOM = 1.25


@dataclass(frozen=True)
class LossBar:
    action: str
    where: str
    calls: int
    """How often a loop called the action there. The figures are those of the worst call."""
    figures: str
    verdict: str
    over: bool
    exact: bool
    filled: float
    """From 0 to 1, as is `limit`."""
    limit: float | None


def loss_bars(losses: Iterable[Loss]) -> list[LossBar]:
    """One for each place that called an action; those over their limit first."""
    places: dict[tuple[str, str, float], list[Loss]] = defaultdict(list)
    for loss in losses:
        places[loss.action, loss.where, loss.threshold].append(loss)
    return sorted(map(_bar, places.values()), key=lambda bar: not bar.over)


def _bar(calls: list[Loss]) -> LossBar:
    worst = max(calls, key=lambda loss: loss.percent)
    scale = min(NO_LIMIT, _HEADROOM * max(worst.percent, worst.threshold)) or NO_LIMIT
    return LossBar(
        action=one_line(worst.action, 60),
        where=one_line(worst.where, 120),
        calls=len(calls),
        figures=one_line(f"{worst.figures} ({worst.share})", 200),
        verdict=phrases.limit(worst),
        over=worst.over,
        exact=worst.exact,
        filled=min(1.0, worst.percent / scale),
        limit=worst.threshold / scale if worst.threshold < NO_LIMIT else None,
    )
