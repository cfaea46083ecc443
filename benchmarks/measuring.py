"""Times two ways of doing a thing, in turns, so that a busy machine slows both alike."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from itertools import cycle, permutations

Timed = Callable[[], float]


@dataclass(frozen=True)
class Result:
    name: str
    target: float
    ratio: float
    baseline: str
    quartiles: tuple[float, float] | None = None
    control: float | None = None
    """The baseline against itself: how far from 1 a ratio can be by chance."""

    @property
    def row(self) -> str:
        spread = "{:.2f} to {:.2f}".format(*self.quartiles) if self.quartiles else ""
        control = f"{self.control:.2f}" if self.control else ""
        ratio = f"{self.ratio:.2f}" + (" (missed)" if round(self.ratio, 2) > self.target else "")
        cells = (self.name, ratio, f"{self.target:.2f}", spread, control, self.baseline)
        return f"| {' | '.join(cells)} |"


def compare(name: str, target: float, baseline: Timed, candidate: Timed, rounds: int) -> Result:
    """The median of each round's ratio. A round also runs the baseline again, as a control."""
    runs = (baseline, candidate, baseline)
    for warm_up in runs:
        warm_up()
    seconds = []
    for _, order in zip(range(rounds), cycle(permutations(range(3))), strict=False):
        measured = {number: runs[number]() for number in order}
        seconds.append([measured[number] for number in range(3)])
    low, middle, high = statistics.quantiles([new / old for old, new, _ in seconds], n=4)
    control = statistics.median(again / old for old, _, again in seconds)
    typical = statistics.median(old for old, _, _ in seconds)
    shown = f"{typical:.2f} s" if typical >= 0.1 else f"{typical * 1000:.1f} ms"
    return Result(name, target, middle, shown, (low, high), control)


def compare_jobs(
    name: str,
    target: float,
    baseline: Callable[[], object],
    candidate: Callable[[], object],
    rounds: int,
) -> Result:
    """As `compare`, for jobs that must give the same value."""
    values = []

    def timed(job: Callable[[], object]) -> Timed:
        def run() -> float:
            started = time.perf_counter()
            values.append(job())
            return time.perf_counter() - started

        return run

    result = compare(name, target, timed(baseline), timed(candidate), rounds)
    if any(value != values[0] for value in values):
        raise AssertionError(f"{name}: the results differ")
    return result
