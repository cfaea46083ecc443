"""Times several ways of doing a thing, in turns, so that a busy machine slows all alike."""

import statistics
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass

Timed = Callable[[], float]
Job = Callable[[], object]


@dataclass(frozen=True)
class Result:
    name: str
    target: float | None
    ratio: float
    baseline: str
    quartiles: tuple[float, float] | None = None
    control: float | None = None
    """The baseline against itself: how far from 1 a ratio can be by chance."""
    rounds: int | None = None

    @property
    def row(self) -> str:
        spread = "{:.2f} to {:.2f}".format(*self.quartiles) if self.quartiles else ""
        control = f"{self.control:.2f}" if self.control else ""
        target = "" if self.target is None else f"{self.target:.2f}"
        missed = self.target is not None and round(self.ratio, 2) > self.target
        ratio = f"{self.ratio:.2f}" + " (missed)" * missed
        cells = self.name, ratio, target, spread, control, str(self.rounds or ""), self.baseline
        return f"| {' | '.join(cells)} |"


def compare_all(
    target: float | None,
    baseline: Timed,
    candidates: Mapping[str, Timed],
    rounds: int,
    with_locals: Timed | None = None,
) -> list[Result]:
    """The median of each round's ratio. A round also runs the baseline again, as a control.

    `with_locals` is the baseline under PySpark's `tracebackWithLocals`.
    """
    runs = [baseline, *candidates.values(), baseline, *filter(None, [with_locals])]
    usual, *others = _in_turns(runs, max(rounds, 2))
    ratios = [[new / old for old, new in zip(usual, other, strict=True)] for other in others]
    control, *rival = map(statistics.median, ratios[len(candidates) :])
    typical = statistics.median(usual)
    shown = f"{typical:.2f} s" if typical >= 0.1 else f"{typical * 1000:.1f} ms"
    shown += "".join(f"; {ratio:.2f} with locals" for ratio in rival)
    quartiles = (statistics.quantiles(each, n=4, method="inclusive") for each in ratios)
    return [
        Result(name, target, middle, shown, (low, high), control, len(usual))
        for name, (low, middle, high) in zip(candidates, quartiles, strict=False)
    ]


def compare(
    name: str,
    target: float | None,
    baseline: Timed,
    candidate: Timed,
    rounds: int,
    with_locals: Timed | None = None,
) -> Result:
    return compare_all(target, baseline, {name: candidate}, rounds, with_locals)[0]


def compare_jobs(
    name: str, target: float | None, baseline: Job, candidate: Job, rounds: int
) -> Result:
    timed = Stopwatch()
    return compare(name, target, timed(baseline), timed(candidate), rounds)


class Stopwatch:
    """Times jobs that must all give the same value."""

    def __init__(self) -> None:
        self._values: list[object] = []

    def __call__(self, job: Job) -> Timed:
        def run() -> float:
            started = time.perf_counter()
            self._values.append(job())
            seconds = time.perf_counter() - started
            if self._values[-1] != self._values[0]:
                raise AssertionError("the results differ")
            return seconds

        return run


def _in_turns(runs: list[Timed], rounds: int) -> list[list[float]]:
    for warm_up in dict.fromkeys(runs):
        warm_up()
    count = len(runs)
    seconds: list[list[float]] = [[] for _ in runs]
    for number in range(rounds):
        order = [(number + place) % count for place in range(count)]
        for which in order[:: -1 if number // count % 2 else 1]:
            seconds[which].append(runs[which]())
    return seconds
