"""The steps of an RDD that take each record on its own way: none of them groups by key."""

from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

from pyspark import RDD

from spa_jupyter.executor.by_value import lineage
from spa_jupyter.executor.by_value.lineage import Test
from spa_jupyter.executor.rdd.pipeline import Shape, function_name, take_apart
from spa_jupyter.lineage.nondeterminism import doubts_about
from spa_jupyter.lineage.rdd_selections import (
    Partitions,
    RddNode,
    Records,
    Tags,
    flattened,
    run_locally,
)
from spa_jupyter.spark.classic.rdds.definitions import Definition, own_function
from spa_jupyter.spark.classic.rdds.stages import PickledCode

_REORDERED = "depends on the order of its records, and a replay met them in another order"


class Carrying(RddNode):
    """A step whose tags hold its parents' tags."""

    def origin(self, branch: int) -> Test:
        """From a tag to the parent's, or to None if that parent had no part in the record."""
        return lambda tag: tag[branch]

    def back(self, selection: Records, branch: int) -> Records | None:
        return Records(self.parents[branch], tags=selection.tags.mapped(self.origin(branch)))

    def forth(self, selection: Records, branch: int) -> Records | None:
        origin = self.origin(branch)
        return Records(self, rows=selection.tags.keep(self.tagged, lambda row: origin(row[0])))


class Piped(Carrying):
    """A step that is one function of a partition's records."""

    def __init__(self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode) -> None:
        super().__init__(rdd, parents, code)
        self.closure = code.as_run(own_function(rdd))
        (self.step,) = take_apart(self.closure)
        self.name, self.aligned = self.step.name, parents[0].aligned
        if self.step.from_user:
            self.detail = function_name(self.step.function) if self.step.per_record else ""
            self.doubts += doubts_about(self.step.function)

    def rerun(self, given: list[Partitions]) -> Partitions:
        return run_locally(self.closure, given[0])


class PerRecord(Piped):
    def tag(self) -> "RDD[Any]":
        return self._applied(self.parents[0].tagged)

    def _applied(self, rows: "RDD[Any]") -> "RDD[Any]":
        return rows.mapPartitions(lineage.applied(self.step.shape.name, self.step.function))

    def origin(self, branch: int) -> Test:
        is_flat = self.step.shape in (Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)
        return super().origin(0) if is_flat else lambda tag: tag

    def back(self, selection: Records, branch: int) -> Records | None:
        if not selection.test:
            return super().back(selection, branch)
        test = lineage.before(self.step.shape.name, self.step.function, selection.test)
        return Records(self.parents[0], test=test)

    def forth(self, selection: Records, branch: int) -> Records:
        return Records(self, rows=self._applied(selection.rows))


class Positional(Piped):
    """Sampling and numbering."""

    def tag(self) -> "RDD[Any]":
        (parent,) = self.parents
        if not parent.keeps_layout(ordered=True):
            self.doubts.append(_REORDERED)
        step = partial(lineage.in_lockstep, self.closure)
        return self.steadied(parent.tagged.mapPartitionsWithIndex(step))

    def rerun(self, given: list[Partitions]) -> Partitions:
        # The traced records are those that the sample kept.
        return given[0] if "Sampler" in self.step.closure else super().rerun(given)


class PerPartition(Piped):
    """`mapPartitions`: nothing tells which of a partition's records an output came of."""

    def __init__(self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode) -> None:
        super().__init__(rdd, parents, code)
        self.aligned = True
        if self.name != "glom" or not parents[0].aligned:
            self.caveat = "any record of a partition may be behind what its function yields"

    def tag(self) -> "RDD[Any]":
        numbered = self.plain.mapPartitionsWithIndex(
            lambda partition, part: (((partition, n), v) for n, v in enumerate(part))
        )
        return self.steadied(numbered)

    def back(self, selection: Records, branch: int) -> Records:
        (parent,) = self.parents
        chosen = set(selection.rows.mapPartitions(lambda p: {t[0] for t, _ in p}).collect())
        if chosen and not parent.keeps_layout(ordered=False):
            return Records(parent, test=lambda _: True)
        rows = parent.tagged.mapPartitionsWithIndex(lambda n, part: part if n in chosen else ())
        return Records(parent, rows=rows)

    def forth(self, selection: Records, branch: int) -> Records:
        (parent,) = self.parents
        placed = parent.tagged.mapPartitionsWithIndex(lambda n, part: ((t, n) for t, _ in part))
        traced = selection.tags.keep(placed, lambda row: row[0])
        chosen = frozenset(traced.values().mapPartitions(set).collect())
        if chosen and not parent.keeps_layout(ordered=False):
            return Records(self, test=lambda _: True)
        return Records(self, rows=Tags(chosen).keep(self.tagged, lambda row: row[0][0]))


class Defined(RddNode):
    """A step that is known by the call that defined it."""

    def __init__(
        self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode, definition: Definition
    ) -> None:
        super().__init__(rdd, parents, code)
        self.definition, self.name = definition, definition.operation
        self.shuffled = self.shuffled or self.name not in ("union", "__add__", "zip", "cartesian")
        functions = [
            function
            for name, function in definition.arguments.items()
            if callable(function) and name != "partitionFunc"
        ]
        self.detail = function_name(functions[0]) if functions else ""
        self.doubts += [doubt for function in functions for doubt in doubts_about(function)]


class Moved(Defined, Carrying):
    """Sorting and repartitioning, which change no record."""

    aligned = False

    def tag(self) -> "RDD[Any]":
        return self._moved(self.parents[0].tagged)

    def _moved(self, rows: "RDD[Any]") -> "RDD[Any]":
        arguments = dict(self.definition.arguments)
        move: Callable[..., RDD[Any]] = getattr(RDD, self.name)
        if self.name == "sortBy":
            key = arguments.pop("keyfunc")
            return move(rows, lambda row: key(row[1]), **arguments)
        if self.name in ("repartition", "coalesce"):
            return move(rows, **arguments)
        return move(rows.keyBy(lambda row: row[1][0]), **arguments).values()

    def origin(self, branch: int) -> Test:
        return lambda tag: tag

    def back(self, selection: Records, branch: int) -> Records | None:
        if selection.test:
            return Records(self.parents[0], test=selection.test)
        return super().back(selection, branch)

    def forth(self, selection: Records, branch: int) -> Records:
        if selection.test:
            return Records(self, test=selection.test)
        return Records(self, rows=self._moved(selection.rows))

    def rerun(self, given: list[Partitions]) -> Partitions:
        records, arguments = flattened(given[0]), self.definition.arguments
        if key := arguments.get("keyfunc"):
            by = key if self.name == "sortBy" else lambda pair: key(pair[0])
            records.sort(key=by, reverse=not arguments["ascending"])
        return {0: records}


class United(Defined, Carrying):
    def __init__(
        self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode, definition: Definition
    ) -> None:
        super().__init__(rdd, parents, code, definition)
        self.name = "union"
        # Spark merges the partitions of RDDs that are partitioned alike.
        self.aligned = all(each.aligned and each.rdd.partitioner is None for each in parents)

    def tag(self) -> "RDD[Any]":
        sides = [self._marked(parent.tagged, n) for n, parent in enumerate(self.parents)]
        return self.rdd.context.union(sides)

    @staticmethod
    def _marked(rows: "RDD[Any]", branch: int) -> "RDD[Any]":
        return rows.map(lambda row: ((branch, row[0]), row[1]))

    def origin(self, branch: int) -> Test:
        return lambda tag: tag[1] if tag[0] == branch else None

    def back(self, selection: Records, branch: int) -> Records | None:
        if selection.test:
            return Records(self.parents[branch], test=selection.test)
        return super().back(selection, branch)

    def forth(self, selection: Records, branch: int) -> Records:
        return Records(self, rows=self._marked(selection.rows, branch))

    def rerun(self, given: list[Partitions]) -> Partitions:
        return dict(enumerate(part for side in given for part in side.values()))


class Paired(Defined, Carrying):
    """`cartesian` and `zip`."""

    aligned = False

    def tag(self) -> "RDD[Any]":
        if self.name == "zip" and not all(each.keeps_layout(True) for each in self.parents):
            self.doubts.append(_REORDERED)
        left, right = (parent.tagged for parent in self.parents)
        pairs: RDD[Any] = getattr(left, self.name)(right)
        return self.steadied(pairs.map(lambda pair: tuple(zip(*pair, strict=True))))

    def rerun(self, given: list[Partitions]) -> Partitions:
        sides = map(flattened, given)
        return {0: list(zip(*sides, strict=False) if self.name == "zip" else product(*sides))}
