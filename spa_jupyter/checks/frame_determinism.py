"""Checks the expressions, UDFs and aggregates of a DataFrame's plan."""

from collections.abc import Iterator
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import DataFrame

from spa_jupyter.checks.persistence import where
from spa_jupyter.checks.probes import Probe, Result, finding
from spa_jupyter.executor.by_value import subjects
from spa_jupyter.executor.by_value.trials import SHORTENER
from spa_jupyter.executor.by_value.values import alike, plain, unmatched
from spa_jupyter.model.failures import Finding
from spa_jupyter.spark.classic.dataset_origins import Origin, ancestors
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.plan.protocol import Suspect

_UDF_ROWS = 600
_GROUPED_ROWS = 5000
# Spark draws 64 bits where it is given no seed, and the plan does not say that it did.
_SMALLEST_DRAWN_SEED = 2**47
_SAME = alike(1e-9, 1e-9)
_CLOCKS = ("CurrentTimestamp", "CurrentDate", "CurrentTime", "Now", "LocalTimestamp")
_POSITIONS = ("MonotonicallyIncreasingID", "SparkPartitionID")
_FROM_THE_KEY = "Derive the value from the row's key, as with xxhash64, or save the result once."
_FIXES = {
    "GlobalLimit": "Before limit, call orderBy with enough columns to leave no ties.",
    "Deduplicate": "Say which row to keep: number the rows over a window whose order has no ties.",
    "Window": "Add a column to the window's order that breaks the ties.",
    "Aggregate": "Pick a row with min or max of a struct, and sort a list with sort_array.",
}


def inspect(dataframe: DataFrame, origin: Origin, checked_at: str, result: Result) -> list[Probe]:
    """Adds what the JVM can find, and gives the probes for the UDFs."""
    origins = [each for each in reversed(ancestors(origin)) if each.java is not None]
    suspects = plan_of(dataframe).suspects([each.java for each in origins])
    probes, seen = [], set()
    for suspect in sorted(suspects, key=lambda each: each.origin):
        # A self-join has copies of its input's nodes.
        identity = suspect.text, suspect.code, suspect.seed, tuple(suspect.columns)
        if identity in seen:
            continue
        seen.add(identity)
        defined = origins[suspect.origin].defined
        at = where(defined) if defined[0] else checked_at
        try:
            if suspect.kind == "expression":
                result.findings += _volatile(suspect, at)
            elif suspect.kind == "node":
                result.findings += _order_dependent(suspect, at)
            elif subjects.udf_takes(suspect.eval_type):
                probes.append(_probe(suspect, at))
            else:
                result.notes.append(f"{suspect.text}, {at}, is a kind of UDF that is not tried.")
        except _Inseparable:
            result.notes.append(f"{suspect.text}, {at}, cannot be tried apart from its query.")
    return probes


class _Inseparable(Exception):
    """Such as a function in a join's condition, or in a correlated subquery."""


def _inputs(suspect: Suspect) -> DataFrame:
    if (inputs := suspect.inputs()) is None:
        raise _Inseparable
    return inputs


def _volatile(suspect: Suspect, at: str) -> Iterator[Finding]:
    advice = _FROM_THE_KEY
    if suspect.name in _CLOCKS:
        reason, advice = "it reads the clock", "Work the time out once, and pass it in with lit()."
    elif suspect.name in _POSITIONS:
        reason = "it depends on where a row is, which changes with the partitioning"
    elif suspect.seed is None or abs(suspect.seed) >= _SMALLEST_DRAWN_SEED:
        reason = "it is random, with no fixed seed" if suspect.seed else "Spark marks it so"
    elif suspect.after_shuffle:
        reason = "its seed fixes the numbers, but a shuffle decides which row gets each"
    else:
        return
    if suspect.name == "Sample":
        advice = "Give it a seed, on rows in a fixed order, or sample by key with spa.sample."
    values = [] if suspect.name == "Sample" else _both_results(suspect)
    if suspect.name == "ScalaUDF" and not values:  # MLlib marks its own so, to keep them in place
        return
    summary = f"{suspect.text} can give another result when it is run again: {reason}."
    yield finding("nondeterministic", summary, values, advice, at, values[0][1] if values else ())


def _both_results(suspect: Suspect) -> list[tuple[str, list[Any]]]:
    """For one row, in two places and at two times."""
    if (inputs := suspect.inputs()) is None:
        return []
    rows = inputs.limit(1).collect()
    twice = inputs.sparkSession.createDataFrame(rows * 2, inputs.schema)
    results = [result for trial in suspect.trials(twice) for (result,) in trial.collect()]
    if not (others := [result for result in results if result != results[0]]):
        return []
    record = dict(zip(suspect.columns, rows[0], strict=True))
    return [("record", [record]), ("one run", results), ("another", others)]


def _order_dependent(suspect: Suspect, at: str) -> Iterator[Finding]:
    rows = _inputs(suspect)
    columns, keys = rows.columns[: len(suspect.columns)], rows.columns[len(suspect.columns) :]
    if keys:
        # Only a group of unlike rows has several orders, and a large table may have few of them.
        digest = f"hash(CAST(struct({', '.join(columns)}) AS STRING))"
        group = f"OVER (PARTITION BY {', '.join(keys)})"
        varied = f"min({digest}) {group} < max({digest}) {group} AS varied"
        rows = rows.selectExpr(*columns, varied).where("varied").select(*columns)
    rows = rows.limit(_GROUPED_ROWS)
    one, other = _differences(*suspect.trials(rows))
    if not (one or other):
        return
    # With floats whose sums are exact: `round` can turn a last bit into a whole cent.
    short = "{0} * {1} - ({0} * {1} - {0}) AS {0}"
    exact = (
        short.format(name, SHORTENER) if kind == "double" else name for name, kind in rows.dtypes
    )
    forwards, backwards = suspect.trials(rows.selectExpr(*exact))
    # A UDF that is not deterministic has a finding of its own.
    if any(_differences(forwards, backwards)) and not any(
        _differences(forwards, forwards.select("*"))
    ):
        if one:
            other.sort(key=lambda row: sum(row[name] != one[0][name] for name in row))
        summary = f"{suspect.text} depends on the order of its rows, which Spark does not keep."
        advice = _FIXES.get(suspect.name, "Sort the group's rows inside the function.")
        values = [("in order", one), ("rows reversed", other)]
        yield finding("order_dependent", summary, values, advice, at, [*one[:1], *other[:1]])


def _differences(one: DataFrame, other: DataFrame) -> tuple[list[Any], list[Any]]:
    return unmatched(plain(one.collect()), plain(other.collect()), _SAME)


def _probe(suspect: Suspect, at: str) -> Probe:
    rows = [tuple(row) for row in _inputs(suspect).limit(_UDF_ROWS).collect()]
    whole = subjects.udf_takes(suspect.eval_type) == "batch"
    command, broadcasts = suspect.function()
    return Probe(
        suspect.text,
        at,
        subjects.udf,
        (command, suspect.eval_type, suspect.columns, suspect.keywords),
        whole,
        inputs=list(map(cloudpickle.dumps, [rows] if whole and rows else rows)),
        columns=suspect.columns,
        broadcasts=broadcasts,
    )
