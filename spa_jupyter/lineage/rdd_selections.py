"""Some of an RDD's records.

Every record has a tag that is the same in each replay: its position at a source, its key after a
by-key step, and otherwise made of its parents' tags. Tagging costs time, so for as long as a
record's value decides whether it is traced, a selection is just a test of the value.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain
from typing import Any

from pyspark import StorageLevel

from spa_jupyter.executor.by_value import lineage
from spa_jupyter.executor.by_value.lineage import Test
from spa_jupyter.lineage.nodes import Node, Selection
from spa_jupyter.model.errors import BadOption
from spa_jupyter.spark.classic.rdds.stages import Closure, PickledCode
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.unpickling import as_in_task

MOST_ON_DRIVER = 50_000

Partitions = dict[int, list[Any]]
"""The records of a local run, by partition."""


def if_few(items: "RDD[Any]", most: int | None = None) -> frozenset[Any] | None:
    share = max((most or MOST_ON_DRIVER) // max(items.getNumPartitions(), 1), 1)
    parts: list[Any] = items.mapPartitions(partial(lineage.at_most, share)).collect()
    return None if None in parts else frozenset(chain.from_iterable(parts))


@dataclass(frozen=True, eq=False)
class Tags:
    """A set: on the driver if it is small, and otherwise on the cluster."""

    items: "frozenset[Any] | RDD[Any]"

    @staticmethod
    def of(tags: "RDD[Any]") -> "Tags":
        few = if_few(tags)
        return Tags(tags.persist(StorageLevel.DISK_ONLY) if few is None else few)

    def mapped(self, function: Test) -> "Tags":
        """Without those for which the function gives None."""
        if isinstance(self.items, frozenset):
            return Tags(frozenset(map(function, self.items)) - {None})
        return Tags(self.items.map(function).filter(lambda tag: tag is not None))

    def as_rdd(self, context: Any) -> "RDD[Any]":
        items = self.items
        return context.parallelize(list(items), 1) if isinstance(items, frozenset) else items

    def keep(self, rows: "RDD[Any]", tag_of: Test) -> "RDD[Any]":
        items = self.items
        if isinstance(items, frozenset):
            return rows.filter(lambda row: tag_of(row) in items)
        marks = items.map(lambda tag: (tag, None)).reduceByKey(lambda first, _: first)
        partitions = max(rows.getNumPartitions(), marks.getNumPartitions())
        return rows.keyBy(tag_of).join(marks, partitions).map(lambda joined: joined[1][0])


class RddNode(Node):
    parents: tuple[Any, ...]
    aligned = True
    """Whether `tagged` is sure to have the same partitions as the RDD, in the same order."""

    def __init__(self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode) -> None:
        super().__init__(parents)
        self.rdd, self.code = rdd, code
        self.shuffled: bool = any(getattr(parent, "shuffled", True) for parent in parents)
        """If so, its records may come in another order each time."""

    @cached_property
    def plain(self) -> "RDD[Any]":
        return self.code.rebuilt(self.rdd)

    @cached_property
    def tagged(self) -> "RDD[tuple[Any, Any]]":
        return self.tag()

    @abstractmethod
    def tag(self) -> "RDD[tuple[Any, Any]]": ...

    def made_repeatable(self, rows: "RDD[Any]") -> "RDD[Any]":
        """For tags that depend on the order of the records."""
        return rows.persist(StorageLevel.MEMORY_AND_DISK) if self.shuffled else rows

    def keeps_layout(self, ordered: bool) -> bool:
        if self.aligned:
            return True
        sign = partial(lineage.signature, ordered)
        replayed = self.tagged.values().mapPartitions(sign).collect()
        return replayed == self.plain.mapPartitions(sign).collect()

    def select(self, condition: object) -> "Records":
        return Records(self, test=_as_test(condition))

    def nothing(self) -> "Records":
        return Records(self, rows=self.rdd.context.parallelize([], 1))

    def gives(self, result: Partitions, condition: object) -> bool:
        return any(map(_as_test(condition), flattened(result)))


def _as_test(condition: object) -> Test:
    if not callable(condition):
        raise BadOption(
            "For an RDD, the condition is a function of one record, such as "
            f"`lambda pair: pair[1] < 0`, and not a {type(condition).__name__}."
        )
    return condition


def flattened(partitions: Partitions) -> list[Any]:
    return list(chain.from_iterable(partitions.values()))


def run_locally(closure: Closure, partitions: Partitions) -> Partitions:
    results = {}
    for number, records in partitions.items():
        with as_in_task(number):
            results[number] = list(closure(number, iter(records)))
    return results


class Records(Selection):
    """Given by a test of their values, by their tags, or as tagged rows."""

    node: RddNode

    def __init__(
        self,
        node: RddNode,
        test: Test | None = None,
        tags: Tags | None = None,
        rows: "RDD[Any] | None" = None,
    ) -> None:
        self.node, self.test = node, test
        if tags is not None:
            self.tags = tags
        if rows is not None:
            self.rows = rows

    @cached_property
    def rows(self) -> "RDD[Any]":
        if self.test:
            return self.node.tagged.mapPartitions(partial(lineage.passing, self.test))
        return self.tags.keep(self.node.tagged, lambda row: row[0])

    @cached_property
    def tags(self) -> Tags:
        if test := self.test:
            return Tags.of(self.node.tagged.filter(lambda row: test(row[1])).keys())
        return Tags.of(self.rows.keys())

    def data(self) -> "RDD[Any]":
        if not (test := self.test):
            return self.rows.values()
        passing = lineage.passing
        return self.node.plain.mapPartitions(lambda part: passing(test, enumerate(part))).values()

    def where(self, condition: object) -> "Records":
        narrower, test = _as_test(condition), self.test
        if not test:
            rows = self.rows.mapPartitions(partial(lineage.passing, narrower))
            return Records(self.node, rows=rows)
        return Records(self.node, test=lineage.combined(all, test, narrower))

    def merged(self, other: "Records") -> "Records":
        if self.test and other.test:
            return Records(self.node, test=lineage.combined(any, self.test, other.test))
        mine, theirs, context = self.tags, other.tags, self.node.rdd.context
        if isinstance(mine.items, frozenset) and isinstance(theirs.items, frozenset):
            return Records(self.node, tags=Tags(mine.items | theirs.items))
        return Records(self.node, tags=Tags(mine.as_rdd(context).union(theirs.as_rdd(context))))

    def summary(self, limit: int) -> tuple[int, list[Any]]:
        parts = self.data().mapPartitions(partial(lineage.counted, limit)).collect()
        return sum(count for count, _ in parts), [r for _, some in parts for r in some][:limit]
