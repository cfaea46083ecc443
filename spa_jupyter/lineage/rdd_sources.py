"""Where an RDD's records come in. A tag is `index * partitions + partition`."""

import copy
import heapq
import pickle
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import count, repeat
from typing import Any

from pyspark import RDD

from spa_jupyter.executor.by_value import lineage
from spa_jupyter.lineage.local_lines import lines_with_offsets
from spa_jupyter.lineage.nodes import Found, Source
from spa_jupyter.lineage.rdd_selections import Partitions, RddNode, Records, Tags
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.classic.rdds.definitions import definition_of
from spa_jupyter.spark.classic.rdds.stages import PickledCode
from spa_jupyter.spark.classic.text_files import TextFiles, file_status, files_changed_since

Scan = Callable[[int, Iterable[Any]], tuple[int, Any]]


class RddSource(RddNode, Source):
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
        return self.steadied(numbered)

    def found(self, selection: Records, limit: int | None) -> list[Found]:
        """Reads a few partitions at a time, so that the driver holds little beyond the limit."""
        context, partitions = self.rdd.context, self.rdd.getNumPartitions()
        most = limit or sys.maxsize
        read, scan, needed = self._scan(selection, most)
        scanned = read.mapPartitionsWithIndex(lambda number, part: [scan(number, part)])
        wave = max(4 * context.defaultParallelism, 16)
        before: Counter[str | None] = Counter()
        found: list[Found] = []
        for start in range(0, needed, wave):
            numbers = list(range(start, min(start + wave, needed)))
            results = context.runJob(scanned, lambda part: part, numbers)
            for number, (size, hits) in zip(numbers, results, strict=True):
                file = self._file(number)
                if self._starts_file(number):  # it may be listed twice
                    before[file] = 0
                for index, offset, value in hits[: most - len(found)]:
                    record = self._record(number, before[file] + index, offset, value)
                    found.append(Found(record, self, index * partitions + number))
                before[file] += size
            if len(found) == most:
                break
        return found

    def _scan(self, selection: Records, most: int) -> "tuple[RDD[Any], Scan, int]":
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
        at_indices = lineage.at_indices
        needed = max(indices, default=-1) + 1
        return self._with_offsets(), lambda n, part: at_indices(indices[n], part), needed

    def _scan_for(self, test: lineage.Test, most: int) -> "tuple[RDD[Any], Scan]":
        scan = lineage.records_passing
        read = self.tagged.values() if self.shuffled else self.plain
        return read, lambda _, part: scan(test, most, part)

    def _with_offsets(self) -> "RDD[Any]":
        return self.tagged.values().mapPartitions(lambda part: zip(repeat(None), part))

    def _file(self, partition: int) -> str | None:
        return None

    def _starts_file(self, partition: int) -> bool:
        return False

    def _record(self, partition: int, position: int, offset: Any, value: Any) -> InputRecord:
        return InputRecord(value, self.path, position)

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
    def __init__(
        self, rdd: "RDD[Any]", code: PickledCode, files: TextFiles, defined: float | None
    ) -> None:
        self._splits = files.splits
        super().__init__(rdd, code, "textFile", files.path or rdd.name() or "")
        self._files, self._defined, self.detail = files, defined, self.path

    def _with_offsets(self) -> "RDD[Any]":
        lines = lines_with_offsets(self._files)
        return lines if self._files.decoded else lines.mapValues(str.encode)

    def _scan_for(self, test: lineage.Test, most: int) -> "tuple[RDD[Any], Scan]":
        scan = lineage.lines_passing
        return self._with_offsets(), lambda _, part: scan(test, most, part)

    def _file(self, partition: int) -> str:
        return self._splits[partition][0]

    def _starts_file(self, partition: int) -> bool:
        return self._splits[partition][1] == 0

    def _record(self, partition: int, position: int, offset: Any, value: Any) -> InputRecord:
        file, start = self._splits[partition]
        # In a later split of a bzip2 file, Hadoop counts from a compressed position.
        offset = None if start and file.endswith(".bz2") else offset
        return InputRecord(
            value, self.path, position, file, self._files.line_of(value, position), offset
        )

    def changed_files(self) -> list[str]:
        files = dict.fromkeys(file for file, _ in self._splits)
        since = self._defined or self.rdd.context.startTime / 1000
        statuses = {file: file_status(self.rdd.context, file) for file in files}
        return [file for file, status in statuses.items() if status is None or status[1] > since]
