"""Finds the key with the most rows, in the step that is likeliest to have grown too large."""

from collections.abc import Callable
from dataclasses import dataclass

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F

from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.keyed_steps import KeyedStep
from spa_jupyter.spark.resource_errors import Excess, Shortage
from spa_jupyter.spark.row_values import row_of


@dataclass(frozen=True)
class HeavyKey:
    step: KeyedStep
    key: Row
    rows: int
    total: int
    counts_pairs: bool
    """Whether these are the pairs that a join makes, and not the rows that enter the step."""


def heaviest_key(
    dataframe: DataFrame, shortage: Shortage, check_time: Callable[[], None], *, is_asked: bool
) -> HeavyKey | None:
    """It reads only keys. Unasked, it runs no step that may be the one that ran out of memory."""
    steps = plan_of(dataframe).keyed_steps()
    steps = [step for step in steps if step.kind == shortage.step_kind] or steps
    if shortage.excess is Excess.BROADCAST:
        steps = [step for step in steps if step.broadcast is not None] or steps
    elif shortage.excess is Excess.RESULT:
        # Only a join makes more rows of a key, and what it makes is lost in a later aggregate.
        last = max((at for at, step in enumerate(steps) if step.kind == "aggregate"), default=-1)
        joins = [step for step in steps[last + 1 :] if step.kind == "join"]
        steps = joins or [step for step in steps[-1:] if step.names]
    elif not is_asked and not all(step.is_lowest for step in steps):
        return None
    found: list[HeavyKey] = []
    for step in steps:
        check_time()
        found += filter(None, [_heaviest_in(step, shortage.excess is Excess.BROADCAST)])
    is_whole = shortage.excess is Excess.BROADCAST
    return max(found, key=lambda each: each.total if is_whole else each.rows, default=None)


def _heaviest_in(step: KeyedStep, is_broadcast: bool) -> HeavyKey | None:
    keys = [f"k{number}" for number in range(len(step.names))]
    counts = [rows.groupBy(*keys).count() for rows in step.inputs]
    if is_broadcast or len(counts) == 1:
        sides = counts if step.broadcast is None else [counts[step.broadcast]]
        # Left to itself, Spark broadcasts the smaller side.
        found = filter(None, (_top(step, side, keys, False) for side in sides))
        return min(found, key=lambda each: each.total, default=None)
    # A hint from below could have these broadcast too.
    left, right = (
        each.withColumnRenamed("count", f"count{side}").hint("merge")
        for side, each in enumerate(counts)
    )
    pairs = left.join(right, keys) if keys else left.crossJoin(right)
    product = F.col("count0").cast("decimal(19)") * F.col("count1")
    return _top(step, pairs.withColumn("count", product), keys, True)


def _top(step: KeyedStep, counts: DataFrame, keys: list[str], of_pairs: bool) -> HeavyKey | None:
    top, total = counts.agg(F.max(F.struct("count", *keys)), F.sum("count")).collect()[0]
    if not total:
        return None
    return HeavyKey(step, row_of(step.names, list(top[1:])), int(top[0]), int(total), of_pairs)
