"""HybridRCA: shares the change of a graph's root out among its nodes.

Exact Shapley values need the root for every subset of the leaves. Here the graph is cut into one
small subgraph per inner node. A sum's children are prominent: each one's effect is separate from
its siblings', so its share is its own change. Only among a product's few factors are subsets
enumerated. A child's score is its share, times the parent's score over the parent's change,
summed over all paths.

That ratio is carried down as a rate, and not found by dividing. So two causes that cancel in
their parent still get their scores.
"""

from collections.abc import Mapping
from itertools import product
from math import comb, isclose, prod

from spa_jupyter.slowness.graph import Graph, Product, evaluated


def scores(
    graph: Graph, before: Mapping[str, float], after: Mapping[str, float]
) -> dict[str, float]:
    """For every node. `before` and `after` hold the leaves, whose scores add up to the root's."""
    before, after = evaluated(graph, before), evaluated(graph, after)
    rates = dict.fromkeys(before, 0.0)
    rates[next(iter(graph))] = 1.0
    for name, node in graph.items():
        for child in node.children:
            local = _rate(node, child, before, after) if isinstance(node, Product) else 1.0
            rates[child] += rates[name] * local
    return {name: rate * (after[name] - before[name]) for name, rate in rates.items()}


def _rate(
    node: Product, child: str, before: Mapping[str, float], after: Mapping[str, float]
) -> float:
    """The child's Shapley value among its siblings, for each unit of its own change."""
    siblings = [
        (before[name] ** power, after[name] ** power)
        for name, power in node.powers.items()
        if name != child
    ]
    weighted = sum(
        prod(pair[changed] for pair, changed in zip(siblings, subset, strict=True))
        / comb(len(siblings), sum(subset))
        for subset in product((0, 1), repeat=len(siblings))
    )
    return weighted / (len(siblings) + 1) * _slope(before[child], after[child], node.powers[child])


def _slope(old: float, new: float, power: float) -> float:
    if power == 1:
        return 1.0
    if isclose(old, new):
        return float(power * old ** (power - 1))
    return float((new**power - old**power) / (new - old))
