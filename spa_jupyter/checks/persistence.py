"""Reads the mistakes in caching out of the history."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from spa_jupyter.model.failures import Finding
from spa_jupyter.model.source import label_of
from spa_jupyter.spark.classic.dataset_history import (
    HISTORY,
    MOST_ACTIONS,
    SHUFFLES,
    Action,
    Cache,
    Line,
    Origin,
    Period,
    ancestors,
    costly_work,
    is_cached,
)

_MOST_NAMED = 3


def where(at: Line) -> str:
    return f"{label_of(at[0])} line {at[1]}"


def mistakes_behind(origin: Origin, is_empty: Callable[[Any], bool]) -> list[Finding]:
    """All that concern a dataset or its ancestors. `is_empty` asks the JVM about a cache."""
    origins = ancestors(origin)
    bypassing = {p: child for child in origins for p in child.parents if HISTORY.bypasses(child, p)}
    findings: list[Finding] = []
    for each in origins:
        past = each.past
        findings += _second_level(each)
        if cache := past.cache:
            child = bypassing.get(each) if past.is_cached else None
            bypass = (child.operation, child.defined) if child else cache.bypassed_by
            # Something that Spa did not see may have filled it, and may read it.
            if bypass or cache.reads or not past.is_cached or is_empty(cache.java):
                findings += _unused(each, cache, bypass)
    repeated = _repeated(origins, lambda action: True)
    return findings + [_recomputed(each, actions) for each, actions in repeated]


def mistakes_in(period: Period) -> list[Finding]:
    """Only the certain ones: a later cell may yet use a cache, and cheap work needs none."""
    findings: list[Finding] = []
    for each in period.recached:
        findings += _second_level(each)
        if (cache := each.past.cache) and (cache.bypassed_by or cache.unpersisted):
            findings += _unused(each, cache, cache.bypassed_by)
    repeated = _repeated(period.recomputed, period.actions.__contains__)
    return findings + [_recomputed(each, actions) for each, actions in repeated if _is_costly(each)]


def _repeated(
    origins: Iterable[Origin], counts: Callable[[Action], bool]
) -> list[tuple[Origin, list[Action]]]:
    """Those to cache: not one whose child would serve the same actions."""
    repeated = {}
    for each in origins:
        actions = list(filter(counts, each.past.computed_by))
        if len(actions) > 1 and (each.parents or each.operation == "sql"):
            repeated[each] = actions
    served = {p for child in repeated for p in child.parents if repeated.get(p) == repeated[child]}
    return [item for item in repeated.items() if item[0] not in served and not is_cached(item[0])]


def _is_costly(origin: Origin) -> bool:
    """Whether the work since the last cache, or shuffle file, is worth keeping."""
    cached, waiting, seen = [], [origin], {origin}
    while waiting:
        each = waiting.pop()
        if each.past.is_cached or each.checkpointed:
            cached.append(each)
        elif not each.is_rdd or each.operation not in SHUFFLES:
            if each.fuses:
                return True
            waiting += set(each.parents) - seen
            seen.update(each.parents)
    if origin.is_rdd:
        return False
    return bool(costly_work(origin).difference(*(costly_work(c) for c in cached if not c.is_rdd)))


def _named(origin: Origin) -> str:
    kind = "RDD" if origin.is_rdd else "DataFrame"
    return f"the {kind} from {origin.operation}()" if origin.operation.isalpha() else f"this {kind}"


def _recomputed(origin: Origin, actions: list[Action]) -> Finding:
    places = list(dict.fromkeys(f"{action.name} at {where(action.at)}" for action in actions))
    listed = ", ".join(places[:_MOST_NAMED]) + (", …" if len(places) > _MOST_NAMED else "")
    count = f"{len(actions)}{' or more' if len(actions) == MOST_ACTIONS else ''}"
    message = (
        f"{count} actions each computed {_named(origin)}: {listed}. "
        "Call cache() on it where it is defined."
    )
    return Finding("recomputed", message, where(origin.defined))


def _unused(origin: Origin, cache: Cache, bypass: tuple[str, Line] | None) -> Iterator[Finding]:
    subject = f"The cache of {_named(origin)}"
    if bypass:
        message = (
            f"{subject} is ignored by {bypass[0]}() at {where(bypass[1])}, which was defined "
            "before cache() was called. Move cache() above it."
        )
    elif cache.reads > 1 or origin.past.handed_over or origin.operation == "table":
        return  # any query that names a table reads its cache
    elif cache.reads:
        message = (
            f"{subject} was filled and never reused. Remove it, unless another action follows."
        )
        if cache.unpersisted:
            message = f"{subject} was filled and dropped without being reused. Remove it."
    elif cache.unpersisted:
        message = (
            f"{subject} was never filled: it was dropped at {where(cache.unpersisted)}, before "
            "any action. Call unpersist() after the actions that need it."
        )
    else:
        message = f"{subject} was never filled: no action has read it. Run one, or remove it."
    yield Finding("unused_cache", message, where(cache.at))


def _second_level(origin: Origin) -> Iterator[Finding]:
    if second := origin.past.second_level:
        had, asked, at = second
        message = (
            f"Spark {'refuses' if origin.is_rdd else 'ignores'} the storage level {asked}, "
            f"as {_named(origin)} has {had} already. Persist it once, or call unpersist() first."
        )
        yield Finding("storage_level", message, where(at))
