"""Delta debugging: runs the pipeline on subsets of the traced inputs, to find the few at fault."""

import time
import warnings
from bisect import bisect_left
from collections.abc import Callable, Hashable
from typing import Any

from pyspark.errors import AnalysisException

from spa_jupyter.lineage.frame_selections import FrameNode, as_filter
from spa_jupyter.lineage.frame_steps import FrameSource, ranges_of
from spa_jupyter.lineage.nodes import Found, Node, Source
from spa_jupyter.lineage.tracing import Position
from spa_jupyter.model.errors import BadOption, Refused, SpaWarning

_MOST_INPUTS = 1_000_000
_MOST_LIGHT = 50_000
MOST_SECONDS = 120.0

Test = Callable[[list[int]], bool]
BySource = dict[Hashable, list[Found]]
Indices = dict[Hashable, list[int]]


def minimize(
    position: Position, is_wrong: object, check: Callable[[], None] = lambda: None
) -> list[Found]:
    """`check` is called before each trial, and may raise to end them."""
    if is_wrong is None:
        raise BadOption("This trace did not start from wrong outputs, so pass `is_wrong`.")
    found = position.inputs(_MOST_INPUTS + 1)
    if len(found) > _MOST_INPUTS:
        raise Refused(
            f"Over {_MOST_INPUTS:,} inputs are traced, which is too many to bring to the driver. "
            "Narrow the trace first, with backward() and where().",
            slug="cannot-minimize",
        )
    test = _test(position, found, is_wrong)
    if not test(list(range(len(found)))):
        raise Refused(
            f"Run on the {len(found):,} traced inputs alone, the pipeline gives no wrong output. "
            "It depends on other records, on their order or on chance.",
            slug="cannot-minimize",
        )

    def still_wrong(chosen: list[int]) -> bool:
        check()
        try:
            return test(chosen)
        except Exception:  # a subset can break the pipeline, as by a division by a count of zero
            return False

    return [found[index] for index in smallest(len(found), still_wrong)]


def _test(position: Position, found: list[Found], is_wrong: object) -> Test:
    nodes = position.pipeline.nodes
    own: BySource = {node.identity: [] for node in nodes if isinstance(node, Source)}
    places = []
    for each in found:
        places.append((each.source.identity, len(own[each.source.identity])))
        own[each.source.identity].append(each)
    trial = _planned_once(nodes, own, is_wrong) or _step_by_step(nodes, own, is_wrong)

    def test(chosen: list[int]) -> bool:
        indices: Indices = {identity: [] for identity in own}
        for identity, index in map(places.__getitem__, chosen):
            indices[identity].append(index)
        return trial(indices)

    return test


def _step_by_step(nodes: list[Node], own: BySource, is_wrong: object) -> Callable[[Indices], bool]:
    sources = {node.identity: node for node in nodes if isinstance(node, Source)}
    subsets = {identity: source.subsets(own[identity]) for identity, source in sources.items()}

    def trial(indices: Indices) -> bool:
        results: dict[Node, Any] = {}
        for node in nodes:
            if isinstance(node, Source):
                given = subsets[node.identity](indices[node.identity])
            else:
                given = [results[parent] for parent in node.parents]
            results[node] = node.rerun(given)
        return nodes[-1].gives(results[nodes[-1]], is_wrong)

    return trial


def _planned_once(
    nodes: list[Node], own: BySource, is_wrong: object
) -> Callable[[Indices], bool] | None:
    """To plan and compile a DataFrame's trial takes far longer than to run it."""
    frames = [node for node in nodes if isinstance(node, FrameNode)]
    if callable(is_wrong) or frames != nodes:
        return None
    has_udfs = any(node.operator.udf_calls() for node in frames)
    is_light = not has_udfs and sum(map(len, own.values())) <= _MOST_LIGHT
    if not (query := frames[-1].operator.planned_once(is_light)):
        return None
    leaves = [node for node in frames if isinstance(node, FrameSource)]
    sources = {node.identity: node for node in leaves}
    tables = {key: query.subset(source.numbered(own[key])) for key, source in sources.items()}
    try:
        rows = frames[-1].operator.with_leaves({e.operator: tables[e.identity] for e in leaves})
        if not query.prepare(rows.filter(as_filter(is_wrong))):
            return None
    except AnalysisException:  # as within a correlated subquery, which must be deterministic
        return None
    return lambda indices: query.gives_rows([ranges_of(indices[key]) for key in tables])


def smallest(count: int, is_wrong: Test) -> list[int]:
    """Indices that are wrong together, and of which none can be left out.

    The shortest prefix that is wrong must end in a needed record. Bisection finds it, so each
    needed record costs about log2(count) tests. `range(end)` with `needed` is always wrong.
    """
    give_up = time.monotonic() + MOST_SECONDS
    needed: list[int] = []
    end = count
    while end and time.monotonic() < give_up and not is_wrong(needed):
        # Where nearly all are needed, as for a count, this spares the bisection.
        if not (needed and not is_wrong([*range(end - 1), *needed])):
            end = bisect_left(range(end), True, 1, key=lambda n: is_wrong([*range(n), *needed]))
        end -= 1
        needed.insert(0, end)
    if time.monotonic() >= give_up:
        needed = [*range(end), *needed]
    # More records can make an output right again, so some that seemed needed may not be.
    shrunk = len(needed) > 1
    while shrunk:
        shrunk = False
        for index in list(needed):
            if time.monotonic() >= give_up:
                message = f"minimize() stopped after {MOST_SECONDS:.0f} s. Fewer inputs may do."
                warnings.warn(message, SpaWarning, stacklevel=4)
                return needed
            if is_wrong(rest := [other for other in needed if other != index]):
                needed, shrunk = rest, True
    return needed
