"""How a run's time comes of what Spark measures, and how HybridRCA shares its change out.

Exact Shapley values need the root for every subset of the leaves. Here the graph is cut into one
small subgraph per inner node. A sum's children are prominent: each one's effect is separate from
its siblings', so its share is its own change. Only among a product's few factors are subsets
enumerated. A child's score is its share, times the parent's score over the parent's change,
summed over all paths.

That ratio is carried down as a rate, and not found by dividing. So two causes that cancel in
their parent still get their scores.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from math import comb, isclose, prod


class Sum:
    def __init__(self, *children: str) -> None:
        self.children = children

    def of(self, values: Mapping[str, float]) -> float:
        return sum(values[child] for child in self.children)


class Product:
    """Of each child raised to its power."""

    def __init__(self, **powers: float) -> None:
        self.powers = powers
        self.children = tuple(powers)

    def of(self, values: Mapping[str, float]) -> float:
        return prod(values[child] ** power for child, power in self.powers.items())


Graph = Mapping[str, Sum | Product]
"""Parents come before their children, and so the root is first."""

GRAPH: Graph = {
    # Seconds on the clock. Every moment of a run falls under exactly one of these.
    "duration": Sum("queuing", "application"),
    "application": Sum("awaiting_executors", "compilation", "idle", "execution"),
    "execution": Product(task_time=1, cores=-1, skew=1),
    # Seconds summed over all tasks.
    "task_time": Sum("computing", "shuffle_time", "io_time", "overhead"),
    "overhead": Sum("deserializing", "scheduler_delay", "gc", "spilling", "retrying"),
    "shuffle_time": Sum("fetch_wait", "shuffle_write"),
    "io_time": Sum("scanning", "committing"),
    # Work that grows with the input.
    "computing": Product(input_rows=1, time_per_row=1),
    "fetch_wait": Product(input_rows=1, fetch_wait_per_row=1),
    "shuffle_write": Product(input_rows=1, shuffle_write_per_row=1),
    "scanning": Product(input_rows=1, scanning_per_row=1),
}

ROOT = next(iter(GRAPH))
ROWS = "input_rows"


@dataclass(frozen=True)
class Factor:
    """A cause as users meet it."""

    leaves: tuple[str, ...]
    advice: str
    warms_up: bool = True
    """Whether a new Spark session alone can raise it."""
    query_advice: str = ""
    """For a query that runs no Python, where the other would not fit."""


FACTORS = {
    "input_rows": Factor(
        ("input_rows",),
        "Check that the growth is meant. Filter earlier, read only new partitions, or add cores.",
        warms_up=False,
    ),
    "time_per_row": Factor(
        ("time_per_row",),
        "Look at what changed in that code or in what it calls. Move set-up out of the per-record "
        "path with mapPartitions, or use a built-in function or a pandas UDF.",
        query_advice="Look at that stage's part of df.explain() for a costly expression, or a "
        "join that makes many rows of each. Filter before it, and select fewer columns.",
    ),
    "cores": Factor(
        ("cores",),
        "Check the number of executors and spark.task.cpus, and whether other jobs held the "
        "slots. If the stage has fewer tasks than there are slots, repartition before it.",
        warms_up=False,
    ),
    "skew": Factor(
        ("skew",),
        "Salt or filter the heavy keys, combine before the shuffle (reduceByKey, not groupByKey), "
        "broadcast a join's small side, or repartition.",
        query_advice="Filter out the heavy keys if they are placeholders such as null, or salt "
        "them. For a join, broadcast the small side with F.broadcast, or lower "
        "spark.sql.adaptive.skewJoin.skewedPartitionThresholdInBytes so that Spark splits the "
        "partition. For a window or a repartition, use a key with more values.",
    ),
    "idle": Factor(
        ("idle",),
        "Spark was waiting for the driver. Look there for slow Python, a sleep, a call to another "
        "service, or a large collect.",
    ),
    "queuing": Factor(
        ("queuing",),
        "Other jobs held the slots, or the driver was slow to hand tasks out. Run at another "
        "time, or set spark.scheduler.mode to FAIR.",
    ),
    "starting": Factor(
        ("awaiting_executors", "deserializing", "scheduler_delay"),
        "Use fewer and larger tasks, broadcast large closures, and keep some executors up "
        "(spark.dynamicAllocation.minExecutors).",
    ),
    "compilation": Factor(
        ("compilation",),
        "Shorten the plan: use one select for many withColumn calls, checkpoint long lineages, "
        "and compact small files.",
    ),
    "shuffle": Factor(
        ("fetch_wait_per_row", "shuffle_write_per_row"),
        "Drop columns and rows before the shuffle, or broadcast a join's small side.",
    ),
    "spill": Factor(
        ("spilling",),
        "Use more partitions (spark.sql.shuffle.partitions), or give executors more memory.",
        warms_up=False,
    ),
    "io": Factor(
        ("scanning_per_row", "committing"),
        "Read fewer columns, compact small files, and check the health of the storage.",
    ),
    "gc": Factor(
        ("gc",),
        "Give executors more memory, cache less, or use smaller partitions.",
    ),
    "retries": Factor(
        ("retrying",),
        "Look in run.findings or the executors' logs for why tasks failed. Lost executors often "
        "lack spark.executor.memoryOverhead.",
        warms_up=False,
    ),
}

LEAVES = tuple(leaf for factor in FACTORS.values() for leaf in factor.leaves)


def evaluated(graph: Graph, leaves: Mapping[str, float]) -> dict[str, float]:
    """The value of every node."""
    values = dict(leaves)
    for name in reversed(list(graph)):
        values[name] = graph[name].of(values)
    return values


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
