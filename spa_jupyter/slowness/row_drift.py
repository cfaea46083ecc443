"""Tells where a named run's rows, or its sources' columns, depart from those of earlier runs."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from math import log, sqrt
from statistics import median

from spa_jupyter.model.failures import Finding
from spa_jupyter.model.row_counts import SourceColumns, StepRows
from spa_jupyter.model.slowness import RunTime

MOST_RUNS = 10
_ENOUGH_RUNS = 3
_LEAST_FACTOR = 1.2
_LEAST_FACTOR_WITH_FEW_RUNS = 1.5
_MADS = 3 * 1.4826  # three standard deviations, were the ratios normal
_DEVIATIONS_BY_CHANCE = 4
_MOST_LISTED = 6


def departures(run: RunTime, earlier: Sequence[RunTime]) -> list[Finding]:
    """`earlier` ends with the latest."""
    known = [each for each in earlier if each.sources]
    changes = list(_changed_columns(run.sources, known[-1].sources)) if known else []
    past = [_by_key(each.row_counts) for each in earlier]
    moved = []
    for key, step in _by_key(run.row_counts).items():
        before = [each[key] for each in past if key in each and each[key].rows_in]
        if step.rows_in and before and _departs(step, before):
            moved.append((step, before))
    # A step that has moved explains why the whole query has.
    moved = [each for each in moved if each[0].step] or moved
    return changes + [_ratio_finding(*each) for each in moved[:_MOST_LISTED]]


def _by_key(steps: Sequence[StepRows]) -> dict[tuple[str, str, int], StepRows]:
    seen, keyed = Counter[tuple[str, str]](), {}
    for each in steps:
        seen[each.action, each.step] += 1
        keyed[each.action, each.step, seen[each.action, each.step]] = each
    return keyed


def _ratio(step: StepRows) -> float:
    return step.rows_out / step.rows_in


def _departs(step: StepRows, before: list[StepRows]) -> bool:
    ratios = list(map(_ratio, before))
    if len(before) >= _ENOUGH_RUNS and set(ratios) == {1.0} and step.step.startswith("join"):
        return step.rows_out != step.rows_in  # a lookup, in which every row had one partner
    expected = median(ratios) * step.rows_in
    # Twelve months stay twelve, however many rows they sum up.
    as_many = step.rows_out in {each.rows_out for each in before} and step.rows_out > 0
    is_grouped = step.step.startswith("aggregate") or not step.step
    if is_grouped and (as_many or _is_near(step.rows_out, median(e.rows_out for e in before))):
        return False
    if abs(step.rows_out - expected) <= _DEVIATIONS_BY_CHANCE * sqrt(max(expected, 1)):
        return False
    logs = [log((each.rows_out + 0.5) / each.rows_in) for each in before]
    spread = median(abs(each - median(logs)) for each in logs)
    least = _LEAST_FACTOR if len(before) >= _ENOUGH_RUNS else _LEAST_FACTOR_WITH_FEW_RUNS
    return abs(log((step.rows_out + 0.5) / (expected + 0.5))) > max(log(least), _MADS * spread)


def _is_near(one: float, other: float) -> bool:
    return one <= other * _LEAST_FACTOR and other <= one * _LEAST_FACTOR


def _ratio_finding(step: StepRows, before: list[StepRows]) -> Finding:
    usual = median(map(_ratio, before))
    when = "Earlier runs" if before[1:] else "The last run"
    message = f"{step} ({_percent(_ratio(step))}). {when} gave {_percent(usual)}."
    return Finding("ratio_changed", message, step.action, count=step.rows_out)


def _percent(ratio: float) -> str:
    return f"{100 * ratio:,.0f}%" if ratio >= 2 else f"{100 * ratio:.4g}%"


def _changed_columns(
    now: Sequence[SourceColumns], then: Sequence[SourceColumns]
) -> Iterator[Finding]:
    for source in now:
        # Each night's folder has its date in its name.
        same = [each for each in then if each.source == source.source]
        alike = same or [each for each in then if _undated(each) == _undated(source)]
        if alike and all(each.columns != source.columns for each in alike):
            changes = _differences(dict(alike[0].columns), dict(source.columns))
            more = f"; and {len(changes) - _MOST_LISTED:,} more" if changes[_MOST_LISTED:] else ""
            listed = "; ".join(changes[:_MOST_LISTED]) or "they are in another order"
            message = f"Its columns have changed since the last run: {listed}{more}."
            yield Finding("schema_changed", message, source.source)


def _undated(source: SourceColumns) -> str:
    return re.sub(r"\d+", "0", source.source)


def _differences(old: dict[str, str], new: dict[str, str]) -> list[str]:
    return [
        *(f"{name} is gone" for name in old if name not in new),
        *(f"{name} is new" for name in new if name not in old),
        *(f"{n} is {new[n]}, and was {old[n]}" for n in new if old.get(n, new[n]) != new[n]),
    ]
