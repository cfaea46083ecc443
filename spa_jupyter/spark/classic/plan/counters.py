"""Counts the steps of a classic plan in one run, with the accumulators of `Counters.java`.

An accumulator is exact only if Spark reads all the rows before it, and reads them once. A step that
would do otherwise, such as a limit, runs as the user wrote it, and its inputs are counted in a
branch of their own.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.model.flow import Matches
from spa_jupyter.spark.classic.plan.steps import AnalyzedSteps, ClassicExpr, ClassicStep
from spa_jupyter.spark.errors import SPARK_ERRORS, is_cancellation, is_from_jvm
from spa_jupyter.spark.plan.steps import (
    MOST_PAIRS,
    SAMPLED,
    Counts,
    Probe,
    Role,
    Sample,
    Step,
    Steps,
)

_STREAMING = (Role.SELECT, Role.DISTINCT, Role.EXPLODE, Role.AGGREGATE, Role.UNION)
_ADDING_UP = (Role.SELECT, Role.FILTER, Role.UNION)
_MOST_BROADCAST = 10 * 2**20
# Each task of the other side sends a bitmap of the broadcast one to the driver.
_MOST_BYTES_SQUARED = 1e17


class ClassicSteps(Steps):
    def __init__(self, dataframe: DataFrame) -> None:
        self._plan = AnalyzedSteps(dataframe)

    @property
    def last(self) -> Step:
        return self._plan.last

    def count_together(self, probes: Mapping[Step, Probe]) -> dict[Step, Counts]:
        run = _Run(self._plan, probes)
        try:
            values = self._plan.java.counters().run(json.dumps(run.roots), SAMPLED, MOST_PAIRS)
        except SPARK_ERRORS as error:
            # With no filter moved down, it may have met an error that the query does not.
            if is_cancellation(error) or not is_from_jvm(error):
                raise
            return {}
        return run.counts(json.loads(values))


@dataclass
class _Tap:
    step: ClassicStep
    mode: str
    inputs: list["_Tap"]
    is_reordered: bool = False
    """Whether its rows come in another order, or other partitions, than in the plain query."""
    bytes: float = 0
    """Infinite where it may give more rows than it reads."""
    read_bytes: float = 0
    options: dict[str, Any] = field(default_factory=dict)


class _Run:
    def __init__(self, plan: AnalyzedSteps, probes: Mapping[Step, Probe]) -> None:
        self._probes, self._last = probes, plan.last
        self._limit = _broadcast_limit(plan)
        self._taps: dict[Step, _Tap] = {}
        left_out: set[Step] = set()
        for step in plan.steps.values():
            # It may make any number of pairs, which is known only once its inputs are counted.
            is_product = step.role is Role.JOIN and not step.join_keys
            if is_product or not step.stands_alone or left_out.intersection(step.inputs):
                left_out.add(step)
            else:
                self._taps[step] = self._tap(step, [self._taps[each] for each in step.inputs])
        if (last := self._taps.get(plan.last)) and last.mode == "skip" and last.step.is_whole_sort:
            last.mode, last.options = "top", {"limit": SAMPLED}
        read = {each.step for tap in self._taps.values() for each in tap.inputs}
        self.roots = [self._json(tap) for step, tap in self._taps.items() if step not in read]

    def _tap(self, step: ClassicStep, inputs: list[_Tap]) -> _Tap:
        is_reordered = any(each.is_reordered for each in inputs)
        tap = _Tap(step, "whole", inputs, is_reordered, sum(each.bytes for each in inputs))
        tap.read_bytes = step.bytes + sum(each.read_bytes for each in inputs)
        if not inputs:
            share = max(len(self._probes[step].nulls), 1) / max(len(step.fields), 1)
            tap.bytes = step.bytes * share
        elif step.role in (Role.JOIN, Role.EXPLODE, Role.OTHER):
            tap.bytes = float("inf")
        if not step.is_cached and not (step.depends_on_order and is_reordered):
            self._choose_mode(tap)
        if tap.mode == "whole":
            tap.inputs, tap.is_reordered = [], False
        return tap

    def _choose_mode(self, tap: _Tap) -> None:
        step, conditions = tap.step, tap.step.conditions
        if step.role in _STREAMING or step.kind in ("Expand", "Sample"):
            tap.mode = "whole" if step.kind == "Sample" and tap.is_reordered else "through"
        elif step.role is Role.SORT:
            tap.mode, tap.is_reordered = "skip", True
        elif step.role is Role.FILTER:
            # Outside a filter, Spark would compare every pair of rows for a NOT IN.
            if not any({"Not", "InSubquery"} <= each.kinds for each in conditions):
                stages = (
                    [each.number for each in conditions if each.is_of_one_row is is_plain]
                    for is_plain in (True, False)
                )
                tap.mode, tap.options = "filter", {"stages": list(filter(None, stages))}
        elif step.makes_pairs:
            if all(e.is_of_one_row and e.is_repeatable and not e.calls_udf for e in conditions):
                tap.mode, tap.is_reordered = "join", True
                tap.options = {
                    "small": self._small_side(tap),
                    "keeps": [step.keeps_unmatched(side) for side in (0, 1)],
                    "guarded": self._probes[step].may_be_spared,
                }
        elif step.limit and (sort := tap.inputs[0]).mode == "skip" and sort.step.is_whole_sort:
            # Of rows that tie, it takes those that come first.
            is_alike = step is self._last or not sort.inputs[0].is_reordered
            if is_alike:
                sort.mode, sort.options = "top", {"limit": step.limit}
                tap.mode, tap.is_reordered = "skip", False

    def _small_side(self, join: _Tap) -> int:
        sides = [
            side
            for side, (own, other) in enumerate((join.inputs, join.inputs[::-1]))
            if own.bytes <= self._limit and not join.step.keeps_unmatched(side)
            if own.bytes * other.read_bytes <= _MOST_BYTES_SQUARED
        ]
        return min(sides, key=lambda side: join.inputs[side].bytes, default=-1)

    def _json(self, tap: _Tap) -> dict[str, object]:
        probe = self._probes[tap.step]
        is_cut = tap.mode == "top"  # its rows are its input's, so they are tested there
        tests = [] if is_cut else probe.tests
        return {
            "number": tap.step.number,
            "mode": tap.mode,
            "inputs": [self._json(each) for each in tap.inputs],
            "nulls": [id for id in probe.nulls if id not in tap.step.never_null],
            "tests": [
                [[[_number(e), claim.value] for e, claim in each] for each in t] for t in tests
            ],
            "shown": probe.shown,
            **tap.options,
        }

    def counts(self, values: Mapping[str, Any]) -> dict[Step, Counts]:
        """None at all if they do not add up, as when Spark has computed a part twice."""
        by_step: dict[int, dict[str, Any]] = {}
        for key, value in values.items():
            number, _, name = key.partition(" ")
            by_step.setdefault(int(number), {})[name] = value
        found: dict[Step, Counts] = {}
        for step, tap in self._taps.items():
            own, probe = by_step[tap.step.number], self._probes[step]
            given = [found[each.step].rows or 0 for each in tap.inputs]
            counts = found[step] = Counts(given[0] if tap.mode == "top" else own["rows"])
            counts.nulls = {id: own.get(id, 0) for id in probe.nulls}
            numbered = ((test, f"test {number}") for number, test in enumerate(probe.tests))
            counts.tests = {test: own[name] for test, name in numbered if name in own}
            counts.sample = _sample(own.get("rows sample", []))
            counts.lost = {side: _sample(own.get(f"lost {side} sample", [])) for side in (0, 1)}
            counts.undecided, dropped = own.get("undecided"), own.get("lost 0", 0)
            if tap.mode == "join":
                small = tap.options["small"]
                if small >= 0 and not given[1 - small]:
                    return {}  # Spark stops reading one side once it finds the other empty
                left, right = (
                    given[side] - own["partnered"] if side == small else own[f"lost {side}"]
                    for side in (0, 1)
                )
                counts.matches = Matches(left, right, own["matched"])
                if small >= 0:
                    counts.lost[small] = _sample(own.get("candidates", []))
            elif not (given or counts.rows or step.rows.isEmpty()):
                return {}  # the optimizer has seen that no row of it can match, and left it out
            elif given and step.role in _ADDING_UP and sum(given) != own["rows"] + dropped:
                return {}
        return found


def _broadcast_limit(plan: AnalyzedSteps) -> int:
    settings = plan.build.spark._jsparkSession.sessionState().conf()
    return min(int(settings.autoBroadcastJoinThreshold()), _MOST_BROADCAST)


def _number(expression: object) -> int:
    assert isinstance(expression, ClassicExpr)
    return int(expression.number)


def _sample(texts: list[str]) -> Sample:
    rows: Sample = []
    for text in texts[:SAMPLED]:
        with suppress(ValueError):  # a very long row was cut
            rows.append(json.loads(text))
    return rows
