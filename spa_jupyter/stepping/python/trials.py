"""Runs captured records under the old code and the current, and compares what comes out."""

import inspect
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import islice, takewhile
from typing import Any

from spa_jupyter.executor.rdd.pipeline import Step
from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.fixing import TrialData, Tried
from spa_jupyter.model.values import Preview, Raised
from spa_jupyter.patching.codes import key_of
from spa_jupyter.patching.equality import same
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.stepping.python.flow import Flow
from spa_jupyter.stepping.python.previews import replay_previewer
from spa_jupyter.stepping.python.threads import Printed, Randomness, ReplayTimeout, run_bounded
from spa_jupyter.stepping.replayable import Replayable

_MOST_VALUES = 10_000
# A record that never finishes must leave time for the others.
_SHARE_PER_RECORD = 0.2


@dataclass(frozen=True)
class _Result:
    shown: Preview | Raised
    values: list[object] | None = None
    """None if the record failed."""


@dataclass
class _Trial:
    seconds: float
    deadline: float
    cured: list[Tried] = field(default_factory=list)
    still_failing: list[Tried] = field(default_factory=list)
    changed: list[Tried] = field(default_factory=list)
    unchanged: int = 0
    untried: int = 0
    notes: dict[str, None] = field(default_factory=dict)
    seen: dict[object, list[object]] = field(default_factory=dict)

    def bounded(self, source: Replayable, call: Any, share: float = 1.0) -> Any:
        allowed = min(self.seconds * share, self.deadline - time.monotonic())
        if allowed <= 0:
            raise ReplayTimeout("The trial ran out of time.")
        return run_bounded(call, allowed, source.context, Printed())

    def window(self, source: Replayable) -> None:
        previewer = replay_previewer(source.masker)
        sides = source.with_code(False), source.with_code(True)
        records = self.bounded(source, source.load_records)
        old, new = (self.bounded(s, partial(s.load_steps, s is sides[1])) for s in sides)
        steps = [list(takewhile(lambda step: step.per_record, each)) for each in (old, new)]
        if skipped := [step.name for step in old[len(steps[0]) :] if step.from_user]:
            self.notes[f"{skipped[0]} takes many records at once, so it was not tried."] = None
        if not steps[0]:
            return
        inputs = [self.bounded(side, source.load_records) for side in sides]
        beyond = source.failing_step >= len(steps[0]) and source.expected is not None
        for at, record in enumerate(records):
            index = source.window_start + at
            earlier = self.seen.setdefault((_stage(steps[0]), source.partition, index), [])
            if any(same(record, each) for each in earlier):
                continue
            earlier.append(record)
            chance = Randomness.now()
            before, after = (
                self._run(side, partial(_follow, side, each, given[at], index, chance, previewer))
                for side, each, given in zip(sides, steps, inputs, strict=True)
            )
            if before is None or after is None:
                self.untried += 1
                continue
            if any(len(each.values or ()) == _MOST_VALUES for each in (before, after)):
                self.notes[f"Only a record's first {_MOST_VALUES:,} results were compared."] = None
            shown = previewer.preview(record)
            tried = Tried(source.partition, index, shown, before.shown, after.shown, record)
            if before.values is None:
                (self.still_failing if after.values is None else self.cured).append(tried)
            elif not same(before.values, after.values, classes_by_name=True):
                self.changed.append(tried)
            elif not (beyond and index == source.index):
                self.unchanged += 1

    def _run(self, source: Replayable, follow: Any) -> _Result | None:
        try:
            result: _Result = self.bounded(source, follow, _SHARE_PER_RECORD)
        except ReplayTimeout:
            if time.monotonic() >= self.deadline:
                return None
            limit = self.seconds * _SHARE_PER_RECORD
            return _Result(Raised("ReplayTimeout", f"Still running after {limit:g} s."))
        return result


def try_fix(replayables: Sequence[Replayable], seconds: float = 20.0) -> TrialData:
    """Raises `Refused` if the current code could not be sent to the executors."""
    trial = _Trial(seconds, time.monotonic() + seconds)
    for source in replayables:
        try:
            if time.monotonic() >= trial.deadline:
                raise ReplayTimeout("The trial ran out of time.")
            trial.window(source)
        except ReplayTimeout:
            trial.notes[f"Not every window was tried within {seconds:g} s."] = None
        except SpaError:
            raise
        except Exception as error:
            raised = replay_previewer(source.masker).raised(error)
            reason = f"{raised.error_type}: {raised.message}"
            trial.notes[f"A window could not be loaded: {reason}"] = None
    if trial.untried:
        trial.notes[f"{trial.untried:,} of the records were not tried within {seconds:g} s."] = None
    outcomes = tuple(trial.cured), tuple(trial.still_failing), tuple(trial.changed)
    return TrialData(*outcomes, trial.unchanged, tuple(trial.notes))


def _stage(steps: list[Step]) -> object:
    codes = [getattr(inspect.unwrap(step.function), "__code__", None) for step in steps]
    return tuple((s.name, s.serial, c and key_of(c)) for s, c in zip(steps, codes, strict=True))


def _follow(
    source: Replayable,
    steps: list[Step],
    record: object,
    index: int,
    chance: Randomness,
    previewer: Previewer,
) -> _Result:
    flow = Flow(steps, source.partition, source.keywords)
    with chance.copy().in_use():
        try:
            values = [_settled(each) for each in islice(flow.run([record], index), _MOST_VALUES)]
        except Exception as error:
            flow.failures.append(error)
    if flow.failures:
        return _Result(previewer.raised(flow.failures[0]))
    return _Result(previewer.preview(values[0] if len(values) == 1 else values), values)


def _settled(value: object, around: tuple[int, ...] = ()) -> object:
    """With iterators read out, while the code that they run is still in effect."""
    if isinstance(value, Iterator):
        return [_settled(each) for each in islice(value, _MOST_VALUES)]
    if type(value) in (tuple, list) and isinstance(value, tuple | list) and id(value) not in around:
        return type(value)(_settled(each, (*around, id(value))) for each in value)
    return value
