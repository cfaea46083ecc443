"""The rule by which each kind of RDD source and operation is traced."""

import copy
import heapq
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import count, islice, product, repeat
from typing import Any

from pyspark.resultiterable import ResultIterable

from spa_jupyter.executor.by_value import lineage
from spa_jupyter.executor.by_value.lineage import Test, records_passing
from spa_jupyter.executor.by_value.lines import at_indices, passing
from spa_jupyter.executor.rdd.pipeline import Shape, function_name, take_apart
from spa_jupyter.lineage.nodes import Found, Source
from spa_jupyter.lineage.nondeterminism import doubts_about
from spa_jupyter.lineage.rdd_selections import (
    Partitions,
    RddNode,
    Records,
    Tags,
    flattened,
    if_few,
    run_locally,
)
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.classic.rdds.definitions import definition_of, own_function
from spa_jupyter.spark.classic.rdds.stages import PickledCode
from spa_jupyter.spark.classic.text_files import TextFiles, file_status, files_changed_since
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.lines import Match, Pick, input_record, search

_REORDERED = "depends on the order of its records, and a replay met them in another order"
_BY_WHOLE_RECORD = ("distinct", "intersection")
# Each record of a traced key is tried with each of them.
_MOST_PARTNERS = 2000


class RddSource(RddNode, Source):
    """Where records come in. A tag is `index * partitions + partition`."""

    _files: TextFiles | None = None

    def __init__(self, rdd: "RDD[Any]", code: PickledCode, name: str, path: str) -> None:
        super().__init__(rdd, [], code)
        self.name, self.path, self.identity = name, path, id(rdd)

    def changed_files(self) -> list[str]:
        definition = definition_of(self.rdd)
        if definition is None or not self.detail:
            return []
        return files_changed_since(self.rdd.context, self.path, definition.time)

    def tag(self) -> "RDD[Any]":
        partitions = self.rdd.getNumPartitions()
        numbered = self.plain.mapPartitionsWithIndex(
            lambda number, part: zip(count(number, partitions), part, strict=False)
        )
        return self.made_repeatable(numbered)

    def found(self, selection: Records, limit: int | None) -> list[Found]:
        most, partitions = limit or sys.maxsize, self.rdd.getNumPartitions()
        read, pick, needed = self._scan(selection, most)
        matches = search(read, pick, range(needed), self._files, in_waves=True)
        return [
            Found(self._record(match), self, match.index_in_split * partitions + match.split)
            for match in islice(matches, most)
        ]

    def _record(self, match: Match) -> InputRecord:
        if self._files is None:
            return InputRecord(match.value, self.path, match.position)
        return input_record(self._files, match, self.path)

    def _scan(self, selection: Records, most: int) -> "tuple[RDD[Any], Pick, int]":
        """What to read, how, and how many of its partitions."""
        partitions = self.rdd.getNumPartitions()
        if selection.test:
            return *self._scan_for(selection.test, most), partitions
        tags = selection.tags.items

        def first(some: Iterable[int]) -> list[int]:
            return heapq.nsmallest(most, set(some), lambda tag: (tag % partitions, tag))

        indices = defaultdict(set)
        few = tags if isinstance(tags, frozenset) else tags.mapPartitions(first).collect()
        for tag in first(few):
            indices[tag % partitions].add(tag // partitions)
        needed = max(indices, default=-1) + 1
        return self._with_offsets(), lambda n, part: at_indices(indices[n], part), needed

    def _scan_for(self, test: Test, most: int) -> "tuple[RDD[Any], Pick]":
        read = self.tagged.values() if self.shuffled else self.plain
        return read, lambda _, part: records_passing(test, most, part)

    def _with_offsets(self) -> "RDD[Any]":
        return self.tagged.values().mapPartitions(lambda part: zip(repeat(None), part))

    def only(self, found: Found) -> Records:
        rows = self.rdd.context.parallelize([(found.tag, found.record.value)], 1)
        return Records(self, tags=Tags(frozenset([found.tag])), rows=rows)

    def subsets(self, found: list[Found]) -> Callable[[list[int]], list[Any]]:
        partitions = self.rdd.getNumPartitions()
        placed = [(each.tag % partitions, each.record.value) for each in found]
        is_text = all(type(value) in (str, bytes) for _, value in placed)

        def subset(indices: list[int]) -> list[Any]:
            chosen = [placed[index] for index in indices]
            return chosen if is_text else _copy(chosen)

        return subset

    def rerun(self, given: list[tuple[int, Any]]) -> Partitions:
        partitions = defaultdict(list)
        for partition, value in given:
            partitions[partition].append(value)
        return partitions


def _copy(records: list[Any]) -> list[Any]:
    """The user's functions may alter them."""
    try:
        return list(pickle.loads(pickle.dumps(records)))
    except (pickle.PicklingError, AttributeError):  # a class that has no importable name
        return copy.deepcopy(records)


class TextSource(RddSource):
    _files: TextFiles

    def __init__(
        self, rdd: "RDD[Any]", code: PickledCode, files: TextFiles, defined: float | None
    ) -> None:
        self._splits = files.splits
        super().__init__(rdd, code, "textFile", files.path or rdd.name() or "")
        self._files, self._defined, self.detail = files, defined, self.path

    def _with_offsets(self) -> "RDD[Any]":
        lines = self._files.lines
        return lines if self._files.decoded else lines.mapValues(str.encode)

    def _scan_for(self, test: Test, most: int) -> "tuple[RDD[Any], Pick]":
        return self._with_offsets(), lambda _, part: passing(test, most, part)

    def changed_files(self) -> list[str]:
        files = dict.fromkeys(file for file, _ in self._splits)
        since = self._defined or self.rdd.context.startTime / 1000
        statuses = {file: file_status(self.rdd.context, file) for file in files}
        return [file for file, status in statuses.items() if status is None or status[1] > since]


class RecordWise(RddNode):
    """A step whose tags hold its parents' tags."""

    keeps_tags = False
    """Whether a record's tag is its parent's own."""
    passes_tests = False
    """Whether a test of its records picks the same ones in a parent, as they are unchanged."""

    def origin(self, branch: int) -> Test:
        """From a tag to the parent's, or to None if that parent had no part in the record."""
        return (lambda tag: tag) if self.keeps_tags else lambda tag: tag[branch]

    def backward(self, selection: Records, branch: int) -> Records | None:
        if self.passes_tests and selection.test:
            return Records(self.parents[branch], test=selection.test)
        return Records(self.parents[branch], tags=selection.tags.mapped(self.origin(branch)))

    def forward(self, selection: Records, branch: int) -> Records | None:
        origin = self.origin(branch)
        return Records(self, rows=selection.tags.keep(self.tagged, lambda row: origin(row[0])))


class PipelinedStep(RecordWise):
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


class PerRecord(PipelinedStep):
    def tag(self) -> "RDD[Any]":
        return self._applied(self.parents[0].tagged)

    def _applied(self, rows: "RDD[Any]") -> "RDD[Any]":
        return rows.mapPartitions(lineage.applied(self.step.shape.name, self.step.function))

    def origin(self, branch: int) -> Test:
        is_flat = self.step.shape in (Shape.FLAT_MAP, Shape.FLAT_MAP_VALUES)
        return super().origin(0) if is_flat else lambda tag: tag

    def backward(self, selection: Records, branch: int) -> Records | None:
        if not selection.test:
            return super().backward(selection, branch)
        test = lineage.before(self.step.shape.name, self.step.function, selection.test)
        return Records(self.parents[0], test=test)

    def forward(self, selection: Records, branch: int) -> Records:
        return Records(self, rows=self._applied(selection.rows))


class Positional(PipelinedStep):
    """Sampling and numbering."""

    def tag(self) -> "RDD[Any]":
        (parent,) = self.parents
        if not parent.keeps_layout(ordered=True):
            self.doubts.append(_REORDERED)
        step = partial(lineage.in_lockstep, self.closure)
        return self.made_repeatable(parent.tagged.mapPartitionsWithIndex(step))

    def rerun(self, given: list[Partitions]) -> Partitions:
        # The traced records are those that the sample kept.
        return given[0] if "Sampler" in self.step.closure else super().rerun(given)


class PerPartition(PipelinedStep):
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
        return self.made_repeatable(numbered)

    def backward(self, selection: Records, branch: int) -> Records:
        (parent,) = self.parents
        chosen = set(selection.rows.mapPartitions(lambda p: {t[0] for t, _ in p}).collect())
        if chosen and not parent.keeps_layout(ordered=False):
            return Records(parent, test=lambda _: True)
        rows = parent.tagged.mapPartitionsWithIndex(lambda n, part: part if n in chosen else ())
        return Records(parent, rows=rows)

    def forward(self, selection: Records, branch: int) -> Records:
        (parent,) = self.parents
        placed = parent.tagged.mapPartitionsWithIndex(lambda n, part: ((t, n) for t, _ in part))
        traced = selection.tags.keep(placed, lambda row: row[0])
        chosen = frozenset(traced.values().mapPartitions(set).collect())
        if chosen and not parent.keeps_layout(ordered=False):
            return Records(self, test=lambda _: True)
        return Records(self, rows=Tags(chosen).keep(self.tagged, lambda row: row[0][0]))


class NamedOperation(RddNode):
    """A step that is known by the call that defined it."""

    def __init__(self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode) -> None:
        super().__init__(rdd, parents, code)
        definition = definition_of(rdd)
        assert definition
        self.definition, self.name = definition, definition.operation
        self.shuffled = self.shuffled or self.name not in ("union", "__add__", "zip", "cartesian")
        functions = [
            function
            for name, function in definition.arguments.items()
            if callable(function) and name != "partitionFunc"
        ]
        self.detail = function_name(functions[0]) if functions else ""
        self.doubts += [doubt for function in functions for doubt in doubts_about(function)]


class Rearranged(NamedOperation, RecordWise):
    """Sorting and repartitioning, which change no record."""

    aligned, keeps_tags, passes_tests = False, True, True

    def tag(self) -> "RDD[Any]":
        return self._rearranged(self.parents[0].tagged)

    def _rearranged(self, rows: "RDD[Any]") -> "RDD[Any]":
        arguments = dict(self.definition.arguments)
        move: Callable[..., RDD[Any]] = getattr(RDD, self.name)
        if self.name == "sortBy":
            key = arguments.pop("keyfunc")
            return move(rows, lambda row: key(row[1]), **arguments)
        if self.name in ("repartition", "coalesce"):
            return move(rows, **arguments)
        return move(rows.keyBy(lambda row: row[1][0]), **arguments).values()

    def forward(self, selection: Records, branch: int) -> Records:
        if selection.test:
            return Records(self, test=selection.test)
        return Records(self, rows=self._rearranged(selection.rows))

    def rerun(self, given: list[Partitions]) -> Partitions:
        records, arguments = flattened(given[0]), self.definition.arguments
        if key := arguments.get("keyfunc"):
            by = key if self.name == "sortBy" else lambda pair: key(pair[0])
            records.sort(key=by, reverse=not arguments["ascending"])
        return {0: records}


class Union(NamedOperation, RecordWise):
    passes_tests = True

    def __init__(self, rdd: "RDD[Any]", parents: list[Any], code: PickledCode) -> None:
        super().__init__(rdd, parents, code)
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

    def forward(self, selection: Records, branch: int) -> Records:
        return Records(self, rows=self._marked(selection.rows, branch))

    def rerun(self, given: list[Partitions]) -> Partitions:
        return dict(enumerate(part for side in given for part in side.values()))


class Zipped(NamedOperation, RecordWise):
    """`cartesian` and `zip`."""

    aligned = False

    def tag(self) -> "RDD[Any]":
        if self.name == "zip" and not all(each.keeps_layout(True) for each in self.parents):
            self.doubts.append(_REORDERED)
        left, right = (parent.tagged for parent in self.parents)
        pairs: RDD[Any] = getattr(left, self.name)(right)
        return self.made_repeatable(pairs.map(lambda pair: tuple(zip(*pair, strict=True))))

    def rerun(self, given: list[Partitions]) -> Partitions:
        sides = map(flattened, given)
        return {0: list(zip(*sides, strict=False) if self.name == "zip" else product(*sides))}


def _grouped(sides: list[Partitions]) -> dict[Any, list[list[Any]]]:
    groups: dict[Any, list[list[Any]]] = defaultdict(lambda: [[] for _ in sides])
    for number, side in enumerate(sides):
        for key, value in flattened(side):
            groups[key][number].append(value)
    return groups


class ByKey(NamedOperation):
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

    def backward(self, selection: Records, branch: int) -> Records | None:
        parent, tags = self.parents[branch], selection.tags
        if not isinstance(tags.items, frozenset):
            return Records(parent, rows=tags.keep(parent.tagged, self._tag_in()))
        keys = frozenset(key for (key,) in tags.items)
        return Records(parent, test=lineage.among(keys, self._key_in())) if keys else None

    def forward(self, selection: Records, branch: int) -> Records:
        tags = Tags.of(selection.rows.map(self._tag_in()))
        # Not every key of a parent comes out of an intersection.
        return Records(self, rows=tags.keep(self.tagged, lambda row: row[0]))

    def rerun(self, given: list[Partitions]) -> Partitions:
        if self.name == "intersection":
            left, right = map(flattened, given)
            return {0: list(set(left) & set(right))}
        if self.name in ("cogroup", "groupWith"):
            groups = _grouped(given).items()
            return {0: [(key, tuple(map(ResultIterable, sides))) for key, sides in groups]}
        (partitions,) = given
        for closure in map(self.code.as_run, self.definition.closures):
            if take_apart(closure)[0].closure.endswith("add_shuffle_key"):
                partitions = {0: flattened(partitions)}
            else:
                partitions = run_locally(closure, partitions)
        return partitions


class Joined(NamedOperation, RecordWise):
    aligned = False

    def tag(self) -> "RDD[Any]":
        left, right = (parent.tagged.keyBy(lambda row: row[1][0]) for parent in self.parents)

        def retagged(joined: Any) -> Any:
            key, sides = joined
            tags = tuple(side and side[0] for side in sides)
            return tags, (key, tuple(side and side[1][1] for side in sides))

        rows: RDD[Any] = getattr(left, self.name)(right, self.rdd.getNumPartitions())
        return rows.map(retagged)

    def backward(self, selection: Records, branch: int) -> Records | None:
        """A key is not enough: a record must make a traced one with a partner that it had."""
        if test := selection.test:
            partners = self.plain.mapPartitions(partial(lineage.partners, test, 1 - branch))
            if (few := if_few(partners, _MOST_PARTNERS)) is not None:
                return Records(self.parents[branch], test=lineage.joining(test, branch, few))
        return super().backward(selection, branch)

    def rerun(self, given: list[Partitions]) -> Partitions:
        no_left = [None] if self.name in ("rightOuterJoin", "fullOuterJoin") else []
        no_right = [None] if self.name in ("leftOuterJoin", "fullOuterJoin") else []
        joined: list[Any] = []
        for key, (left, right) in _grouped(given).items():
            joined += [(key, pair) for pair in product(left or no_left, right or no_right)]
        return {0: joined}


class Subtracted(NamedOperation, RecordWise):
    """A record comes through for want of a match, so none on the right is behind it."""

    aligned, keeps_tags = False, True

    def _key(self) -> Test:
        return (lambda record: record) if self.name == "subtract" else lambda record: record[0]

    def tag(self) -> "RDD[Any]":
        (left, right), key = self.parents, self._key()
        rows, taken = left.tagged.keyBy(lambda row: key(row[1])), right.plain.keyBy(key)
        kept: RDD[Any] = rows.subtractByKey(taken, self.rdd.getNumPartitions()).values()
        return kept

    def backward(self, selection: Records, branch: int) -> Records | None:
        return None if branch else super().backward(selection, branch)

    def forward(self, selection: Records, branch: int) -> Records | None:
        return None if branch else super().forward(selection, branch)

    def rerun(self, given: list[Partitions]) -> Partitions:
        (left, right), key = map(flattened, given), self._key()
        taken = set(map(key, right))
        return {0: [record for record in left if key(record) not in taken]}
