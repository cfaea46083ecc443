"""Where a DataFrame's rows come in."""

from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property
from itertools import groupby
from operator import itemgetter
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import LongType, StructField, StructType

from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Leaves, Rows
from spa_jupyter.lineage.nodes import Found, Source
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.lines import Block, ReaderOptions, lines_of_rows
from spa_jupyter.spark.plan.operators import Kind, Operator, new_column

_MOST_RANKED = 100_000
_PARTITION_BITS = 33
"""`monotonically_increasing_id` has the partition above these bits."""


class FrameSource(FrameNode, Source):
    """Its rows are numbered in the order in which Spark reads them."""

    def __init__(self, operator: Operator) -> None:
        super().__init__(operator, [])
        self.identity = operator.identity or id(self)
        self._number, files = new_column(), operator.files
        if files:
            self.reader = ReaderOptions(files.format, files.options)
        if self.reader.options.get("mode", "").upper() == "DROPMALFORMED":
            self.doubts.append("drops malformed rows, and which ones depends on the columns read")
        if operator.kind is Kind.SOURCE and not operator.keeps_order:
            self.doubts.append("reads a source, such as a database, whose changes Spa cannot see")

    def tag(self) -> tuple[DataFrame, list[str]]:
        rows = self.operator.frame.withColumn(self._number, F.monotonically_increasing_id())
        if self.operator.kind is Kind.STOP or not self.operator.keeps_order:
            rows = self.operator.checkpointed(rows)
        return self.operator.wrapped(rows), [self._number]

    def _first(self, selection: Rows, limit: int | None) -> list[Row]:
        if limit and limit <= _MOST_RANKED:
            return selection.rows.orderBy(*self.ids).limit(limit).collect()
        # To sort them all, Spark would compute the rows twice.
        rows = (selection.rows.limit(limit) if limit else selection.rows).collect()
        return sorted(rows, key=itemgetter(slice(-len(self.ids), None)))

    @cached_property
    def _row_type(self) -> Row:
        return Row(*self.operator.frame.columns)

    def _value(self, row: Row) -> Row:
        return self._row_type(*row[: len(self._row_type)])

    def _blocks(self) -> list[Block]:
        """The stretches in which the rows were read, in the order of the source."""
        partition = F.shiftright(self._number, _PARTITION_BITS)
        sizes = self.tagged.groupBy(partition).agg(F.min(self._number), F.count("*")).collect()
        return [Block(None, start, 0, first, rows) for start, first, rows in sorted(sizes)]

    def found(self, selection: Rows, limit: int | None) -> list[Found]:
        rows = self._first(selection, limit)
        if not rows:
            return []
        blocks = self._blocks()
        before, sizes = {}, Counter[str | None]()
        for block in blocks:
            before[block] = sizes[block.file]
            sizes[block.file] += block.rows
        ahead = iter(sorted(blocks, key=lambda each: each.first))
        block, places = next(ahead), []
        for row in rows:
            while row[-1] >= block.first + block.rows:
                block = next(ahead)
            places.append((block, row[-1] - block.first))
        lines = lines_of_rows(self.operator.frame.sparkSession, self.reader, blocks, places)
        found = []
        for row, (block, index), line in zip(rows, places, lines, strict=True):
            position = before[block] + index
            record = InputRecord(
                self._value(row), self.operator.source, position, block.file, *(line or ())
            )
            found.append(Found(record, self, (row[-1],)))
        return sorted(found, key=lambda each: (each.record.file or "", each.record.position))

    def only(self, found: Found) -> Rows:
        rows = self.tagged
        for name, value in zip(self.ids, found.tag, strict=True):
            rows = rows.filter(F.col(name) == value)
        return Rows(self, rows)

    def changed_files(self) -> list[str]:
        return self.operator.files.changed() if self.operator.files else []

    def subsets(self, found: list[Found]) -> Callable[[list[int]], list[Any]]:
        frame, number = self.operator.frame, new_column()
        schema = StructType([*frame.schema, StructField(number, LongType())])
        values = [(*each.record.value, index) for index, each in enumerate(found)]  # type: ignore[misc]
        table = self.operator.localised(frame.sparkSession.createDataFrame(values, schema))

        def subset(indices: list[int]) -> list[Any]:
            runs = [list(run) for _, run in groupby(enumerate(indices), lambda p: p[1] - p[0])]
            tests = [f"{number} BETWEEN {run[0][1]} AND {run[-1][1]}" for run in runs if run[1:]]
            alone = ", ".join(str(run[0][1]) for run in runs if not run[1:])
            # In one partition, Spark plans no shuffle.
            chosen = " OR ".join([*tests, f"{number} IN ({alone or -1})"])
            return [table.filter(chosen).drop(number).coalesce(1)]

        return subset

    def rerun(self, given: list[Any]) -> Leaves:
        return {self.operator: given[0]}


class FileSource(FrameSource):
    def _metadata(self, field: str) -> Any:
        assert self.operator.files
        return F.col(f"{self.operator.files.metadata}.{field}")

    def _blocks(self) -> list[Block]:
        return self._file_blocks

    @cached_property
    def _file_blocks(self) -> list[Block]:
        fields = ("file_path", "file_block_start", "file_block_length")
        numbered = self.operator.frame.select(
            *map(self._metadata, fields), F.monotonically_increasing_id().alias("number")
        )
        sizes = numbered.groupBy(*fields).agg(F.min("number"), F.count("*")).collect()
        return sorted(Block(as_typed(unquote(path)), *rest) for path, *rest in sizes)


class ParquetSource(FileSource):
    """Parquet knows each row's index, so filters can still be pushed down to it."""

    def tag(self) -> tuple[DataFrame, list[str]]:
        file = new_column()
        ids = {file: self._metadata("file_path"), self._number: self._metadata("row_index")}
        return self.operator.wrapped(self.operator.frame.withColumns(ids)), list(ids)

    def among(self, ids: Ids) -> DataFrame:
        # The index alone rules out most rows, and is much cheaper to compare than the path.
        return ids.keep(ids.keep(self.tagged, [self._number]), self.ids)

    def found(self, selection: Rows, limit: int | None) -> list[Found]:
        found, file_of = [], cache(lambda path: as_typed(unquote(path)))
        for row in self._first(selection, limit):
            path, index = row[-2:]
            record = InputRecord(self._value(row), self.operator.source, index, file_of(path))
            found.append(Found(record, self, (path, index)))
        return found
