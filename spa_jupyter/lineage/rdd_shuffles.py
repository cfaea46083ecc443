"""The steps of an RDD that bring together the records of a key."""

from collections import defaultdict
from functools import partial
from typing import Any

from pyspark import RDD
from pyspark.resultiterable import ResultIterable

from spa_jupyter.executor.by_value import lineage
from spa_jupyter.executor.by_value.lineage import Test
from spa_jupyter.executor.rdd.pipeline import take_apart
from spa_jupyter.lineage.rdd_selections import (
    Partitions,
    Records,
    Tags,
    flattened,
    if_few,
    run_locally,
)
from spa_jupyter.lineage.rdd_steps import Carrying, Defined

_BY_WHOLE_RECORD = ("distinct", "intersection")
# Each record of a traced key is tried with each of them.
_MOST_PARTNERS = 2000


def _grouped(sides: list[list[Any]]) -> dict[Any, list[list[Any]]]:
    groups: dict[Any, list[list[Any]]] = defaultdict(lambda: [[] for _ in sides])
    for number, side in enumerate(sides):
        for key, value in side:
            groups[key][number].append(value)
    return groups


class Keyed(Defined):
    """One record for each key, made of all that have it. Its tag is `(key,)`, as None is a key."""

    def _key_in(self) -> Test | None:
        """None for a pair's own key."""
        if self.name == "groupBy":
            return take_apart(self.code.as_run(self.definition.closures[0]))[0].function
        return (lambda record: record) if self.name in _BY_WHOLE_RECORD else None

    def _tag_in(self) -> Test:
        key_of, findable = self._key_in(), lineage.findable
        return lambda row: (findable(key_of(row[1]) if key_of else row[1][0]),)

    def tag_of(self) -> Test:
        whole, findable = self.name in _BY_WHOLE_RECORD, lineage.findable
        return lambda record: (findable(record if whole else record[0]),)

    def tag(self) -> "RDD[Any]":
        return self.plain.keyBy(self.tag_of())

    def back(self, selection: Records, branch: int) -> Records | None:
        parent, tags = self.parents[branch], selection.tags
        if not isinstance(tags.items, frozenset):
            return Records(parent, rows=tags.keep(parent.tagged, self._tag_in()))
        keys = frozenset(key for (key,) in tags.items)
        return Records(parent, test=lineage.among(keys, self._key_in())) if keys else None

    def forth(self, selection: Records, branch: int) -> Records:
        tags = Tags.of(selection.rows.map(self._tag_in()))
        # Not every key of a parent comes out of an intersection.
        return Records(self, rows=tags.keep(self.tagged, lambda row: row[0]))

    def rerun(self, given: list[Partitions]) -> Partitions:
        if self.name == "intersection":
            left, right = map(flattened, given)
            return {0: list(set(left) & set(right))}
        if self.name in ("cogroup", "groupWith"):
            groups = _grouped([flattened(side) for side in given]).items()
            return {0: [(key, tuple(map(ResultIterable, sides))) for key, sides in groups]}
        (partitions,) = given
        for closure in map(self.code.as_run, self.definition.closures):
            if take_apart(closure)[0].closure.endswith("add_shuffle_key"):
                partitions = {0: flattened(partitions)}
            else:
                partitions = run_locally(closure, partitions)
        return partitions


class Joined(Defined, Carrying):
    aligned = False

    def tag(self) -> "RDD[Any]":
        left, right = (parent.tagged.keyBy(lambda row: row[1][0]) for parent in self.parents)

        def retagged(joined: Any) -> Any:
            key, sides = joined
            tags = tuple(side and side[0] for side in sides)
            return tags, (key, tuple(side and side[1][1] for side in sides))

        rows: RDD[Any] = getattr(left, self.name)(right, self.rdd.getNumPartitions())
        return rows.map(retagged)

    def back(self, selection: Records, branch: int) -> Records | None:
        """A key is not enough: a record must make a traced one with a partner that it had."""
        if test := selection.test:
            partners = self.plain.mapPartitions(partial(lineage.partners, test, 1 - branch))
            if (few := if_few(partners, _MOST_PARTNERS)) is not None:
                return Records(self.parents[branch], test=lineage.joining(test, branch, few))
        return super().back(selection, branch)

    def rerun(self, given: list[Partitions]) -> Partitions:
        no_left = [None] if self.name in ("rightOuterJoin", "fullOuterJoin") else []
        no_right = [None] if self.name in ("leftOuterJoin", "fullOuterJoin") else []
        groups = _grouped([flattened(side) for side in given]).items()
        return {
            0: [
                (key, (v, w))
                for key, (left, right) in groups
                for v in left or no_left
                for w in right or no_right
            ]
        }


class Subtracted(Defined, Carrying):
    """A record comes through for want of a match, so none on the right is behind it."""

    aligned = False

    def _key(self) -> Test:
        return (lambda record: record) if self.name == "subtract" else lambda record: record[0]

    def tag(self) -> "RDD[Any]":
        (left, right), key = self.parents, self._key()
        rows, taken = left.tagged.keyBy(lambda row: key(row[1])), right.plain.keyBy(key)
        kept: RDD[Any] = rows.subtractByKey(taken, self.rdd.getNumPartitions()).values()
        return kept

    def origin(self, branch: int) -> Test:
        return lambda tag: tag

    def back(self, selection: Records, branch: int) -> Records | None:
        return None if branch else super().back(selection, branch)

    def forth(self, selection: Records, branch: int) -> Records | None:
        return None if branch else super().forth(selection, branch)

    def rerun(self, given: list[Partitions]) -> Partitions:
        (left, right), key = map(flattened, given), self._key()
        taken = set(map(key, right))
        return {0: [record for record in left if key(record) not in taken]}
