"""Where an RDD's records come in. A tag is `index * partitions + partition`."""

import copy
import heapq
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count, islice, repeat
from typing import Any

from pyspark import RDD

from spa_jupyter.executor.by_value.lineage import Test, records_passing
from spa_jupyter.executor.by_value.lines import at_indices, passing
from spa_jupyter.lineage.nodes import Found, Source
from spa_jupyter.lineage.rdd_selections import Partitions, RddNode, Records, Tags
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.classic.rdds.definitions import definition_of
from spa_jupyter.spark.classic.rdds.stages import PickledCode
from spa_jupyter.spark.classic.text_files import TextFiles, file_status, files_changed_since
from spa_jupyter.spark.lines import Match, Pick, input_record, search


class RddSource(RddNode, Source):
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
        for tag in first(
            tags if isinstance(tags, frozenset) else tags.mapPartitions(first).collect()
        ):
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
