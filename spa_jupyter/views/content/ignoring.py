"""What is said of the records that a run dropped, and of the limits on them."""

from collections import Counter, defaultdict

from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.options import NO_LIMIT
from spa_jupyter.model.quantities import counted
from spa_jupyter.views.content.failures import GroupList
from spa_jupyter.views.content.view import View
from spa_jupyter.views.phrases import capitalised, one_line

_MOST_SENTENCES = 1000
# On a scale of 100%, a limit of 1% could not be seen, so a bar ends a little past its limit.
_HEADROOM = 1.25


class IgnoredView:
    def __init__(self, ignored: IgnoredData) -> None:
        self._losses = ignored.losses
        self.groups = GroupList("ignored", ignored.groups)
        self.count = "no records ignored"
        if ignored.count:
            count = f"{ignored.count:,} of {counted(ignored.total, 'record')} ignored"
            self.count = count if ignored.exact else f"about {count}"
        self.headline = capitalised(self.count)

    def __bool__(self) -> bool:
        return bool(self._losses or self.groups)

    @property
    def sentences(self) -> list[str]:
        """What each action dropped, those over their limit first. A loop's repeats are counted."""
        said = list(Counter(sorted(self._losses, key=lambda loss: not loss.over)).items())
        sentences = []
        for loss, times in said[:_MOST_SENTENCES]:
            notes = (one_line(loss.where, 120), f"{times:,} times" if times > 1 else "")
            label = ", ".join(filter(None, notes))
            sentence = one_line(loss.sentence, 600)
            sentence += f" That is {verdict(loss)}." if loss.over else ""
            sentences.append(f"{label}: {sentence}" if label else sentence)
        if rest := said[_MOST_SENTENCES:]:
            actions = counted(sum(times for _, times in rest), "more action")
            records = counted(sum(loss.count * times for loss, times in rest), "record")
            sentences.append(f"{actions} ignored {records} between them.")
        return sentences

    @property
    def bars(self) -> list["LossBar"]:
        """One for each place that called an action; those over their limit first."""
        places: dict[tuple[str, str, float], list[Loss]] = defaultdict(list)
        for loss in self._losses:
            places[loss.action, loss.where, loss.threshold].append(loss)
        return sorted(map(LossBar, places.values()), key=lambda bar: not bar.over)


class LossBar(View):
    """Where a loop called the action, the figures are those of the worst call."""

    def __init__(self, calls: list[Loss]) -> None:
        worst = max(calls, key=lambda loss: loss.percent)
        self.action, self.where = one_line(worst.action, 60), one_line(worst.where, 120)
        self.calls, self.over, self.exact = len(calls), worst.over, worst.exact
        self.figures = one_line(f"{worst.figures} ({worst.share})", 200)
        self.verdict = verdict(worst)
        scale = min(NO_LIMIT, _HEADROOM * max(worst.percent, worst.threshold)) or NO_LIMIT
        self.filled = min(1.0, worst.percent / scale)
        """From 0 to 1, as is `limit`."""
        self.limit = worst.threshold / scale if worst.threshold < NO_LIMIT else None


def verdict(loss: Loss) -> str:
    if loss.threshold >= NO_LIMIT:
        return "no limit"
    return f"{'over' if loss.over else 'within'} the limit of {loss.threshold:.12g}%"
