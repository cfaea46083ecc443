"""The rule by which each kind of DataFrame source and operator is traced."""

from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from functools import cache, cached_property, reduce
from itertools import pairwise
from operator import itemgetter, or_
from typing import Any
from urllib.parse import unquote

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import IntegerType, StructField, StructType

from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Leaves, Rows
from spa_jupyter.lineage.nodes import Found, Source
from spa_jupyter.lineage.nondeterminism import doubts_about
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.files import as_typed
from spa_jupyter.spark.lines import Block, ReaderOptions, lines_of_rows
from spa_jupyter.spark.plan.operators import Kind, Link, Operator, checkpointed, new_column
from spa_jupyter.spark.row_values import rows_of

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
            return rows_of(selection.rows.orderBy(*self.ids).limit(limit))
        # To sort them all, Spark would compute the rows twice.
        rows = rows_of(selection.rows.limit(limit) if limit else selection.rows)
        return sorted(rows, key=itemgetter(slice(-len(self.ids), None)))

    @cached_property
    def _row_type(self) -> Row:
        return Row(*self.operator.frame.columns)

    def _value(self, row: Row) -> Row:
        return self._row_type(*row[: len(self._row_type)])

    @cached_property
    def _blocks(self) -> list[Block]:
        """The stretches in which the rows were read, in the order of the source."""
        partition = F.shiftright(self._number, _PARTITION_BITS)
        sizes = self.tagged.groupBy(partition).agg(F.min(self._number), F.count("*")).collect()
        return [Block(None, start, 0, first, rows) for start, first, rows in sorted(sizes)]

    def found(self, selection: Rows, limit: int | None) -> list[Found]:
        rows = self._first(selection, limit)
        if not rows:
            return []
        blocks = self._blocks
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

    def numbered(self, found: list[Found]) -> DataFrame:
        """These rows as a local table, with the place of each in a last column."""
        frame = self.operator.frame
        schema = StructType([*frame.schema, StructField(new_column(), IntegerType(), False)])
        values = [(*each.record.value, index) for index, each in enumerate(found)]  # type: ignore[misc]
        return self.operator.localised(values, schema)

    def subsets(self, found: list[Found]) -> Callable[[list[int]], list[Any]]:
        table = self.numbered(found)
        number = table.columns[-1]

        def subset(indices: list[int]) -> list[Any]:
            runs = ranges_of(indices)
            tests = [f"{number} BETWEEN {low} AND {end - 1}" for low, end in runs if end > low + 1]
            alone = ", ".join(str(low) for low, end in runs if end == low + 1)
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

    @cached_property
    def _blocks(self) -> list[Block]:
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


def ranges_of(indices: list[int]) -> list[tuple[int, int]]:
    """The first of each run of consecutive numbers, and the one past its last."""
    firsts = [at for at, n in enumerate(indices) if not at or indices[at - 1] != n - 1]
    return [(indices[at], indices[end - 1] + 1) for at, end in pairwise([*firsts, len(indices)])]


def _if_any(rows: DataFrame, others: DataFrame) -> DataFrame:
    return rows.limit(0) if others.isEmpty() else rows


class Step(FrameNode):
    """Its parents are the operator's children, and then its links."""

    def __init__(self, operator: Operator, parents: list[Any]) -> None:
        super().__init__(operator, parents)
        self.children: list[FrameNode] = parents[: len(operator.children)]
        for call in operator.udf_calls():
            self.doubts += doubts_about(call.function())

    @abstractmethod
    def to_child(self, selection: Rows, branch: int) -> Rows: ...

    @abstractmethod
    def from_child(self, selection: Rows, branch: int) -> Rows: ...

    def made_repeatable(self, rows: DataFrame) -> DataFrame:
        return self.operator.checkpointed(rows) if self.operator.order_dependent else rows

    def _link(self, branch: int) -> Link | None:
        number = branch - len(self.children)
        return self.operator.links[number] if number >= 0 else None

    def backward(self, selection: Rows, branch: int) -> Rows | None:
        link, parent = self._link(branch), self.parents[branch]
        if link is None:
            return self.to_child(selection, branch)
        if not link.contributes:
            return None
        if link.matching is None:
            return Rows(parent, _if_any(parent.tagged, selection.rows))
        return Rows(parent, link.matching(parent.tagged, self.to_child(selection, 0).rows))

    def forward(self, selection: Rows, branch: int) -> Rows | None:
        link, child = self._link(branch), self.children[0]
        if link is None:
            return self.from_child(selection, branch)
        if not link.contributes:
            return None
        if link.matching is None:
            return Rows(self, _if_any(self.tagged, selection.rows))
        return self.from_child(Rows(child, link.matching(child.tagged, selection.rows)), 0)


class RowWise(Step):
    def tag(self) -> tuple[DataFrame, list[str]]:
        ids = [name for child in self.children for name in child.ids]
        rows = self.operator.over([child.tagged for child in self.children], ids)
        rows, generated = self.operator.with_generated(rows)
        return self.made_repeatable(rows), [*ids, *generated]

    def to_child(self, selection: Rows, branch: int) -> Rows:
        child = self.children[branch]
        # This spares a job, and a second reading of the source.
        rows = self.operator.as_child(selection.rows, child.ids) if selection.as_rows else None
        return Rows(child, rows, selection.ids)

    def from_child(self, selection: Rows, branch: int) -> Rows:
        ids, columns = selection.forward_ids
        return Rows(self, ids.keep(self.tagged, columns), forward_ids=selection.forward_ids)


class Top(RowWise):
    """A limit after a sort. One more row tells whether it cuts through a tie."""

    @cached_property
    def _with_next(self) -> DataFrame:
        return self.operator.checkpointed(self.children[0].tagged.limit(self._most + 1))

    @property
    def _most(self) -> int:
        return self.operator.limit or 0

    def tag(self) -> tuple[DataFrame, list[str]]:
        ids = self.children[0].ids
        return self.operator.over([self._with_next], ids), ids

    @property
    def picks_by_order(self) -> bool:
        edge = rows_of(self.operator.sort_keys(self._with_next).offset(self._most - 1))
        return len(edge) == 2 and repr(edge[0]) == repr(edge[1])  # as one NaN ties with another


class Union(RowWise):
    def tag(self) -> tuple[DataFrame, list[str]]:
        """Every side gets all the sides' ids, in one order, with null for those of the others."""
        types = {
            name: child.tagged.schema[name].dataType
            for child in self.children
            for name in child.ids
        }
        spare = {name: new_column() for name in types}
        sides = []
        for child in self.children:
            values = {
                spare[name]: F.col(name) if name in child.ids else F.lit(None).cast(data_type)
                for name, data_type in types.items()
            }
            side = child.tagged.withColumns(values).drop(*child.ids)
            sides.append(side.withColumnsRenamed({new: old for old, new in spare.items()}))
        return self.operator.over(sides, list(types)), list(types)


class Grouping(Step):
    def tag(self) -> tuple[DataFrame, list[str]]:
        keys, marker = [new_column() for _ in range(self.operator.key_count)], new_column()
        rows = self.operator.grouped([child.plain for child in self.children], keys)
        return self.made_repeatable(rows.withColumn(marker, F.lit(True))), [*keys, marker]

    def to_child(self, selection: Rows, branch: int) -> Rows:
        child, keys = self.children[branch], self.ids[:-1]
        # This spares the job that would find the groups' keys.
        rows = self.operator.members(selection.rows, child.tagged) if selection.as_rows else None
        if rows is not None:
            return Rows(child, rows)
        keyed = self.operator.with_keys(branch, child.tagged, keys)
        marked = keyed.withColumn(self.ids[-1], F.lit(True))
        return Rows(child, selection.ids.keep(marked, self.ids).drop(*self.ids))

    def from_child(self, selection: Rows, branch: int) -> Rows:
        keyed = self.operator.with_keys(branch, selection.rows, self.ids[:-1])
        ids = Ids(keyed.withColumn(self.ids[-1], F.lit(True)).select(self.ids).distinct(), self.ids)
        return Rows(self, ids.keep(self.tagged, self.ids))


class Windowed(Step):
    """A row comes of itself, and of the rows in its frames."""

    @cached_property
    def _table(self) -> tuple[DataFrame, list[str]]:
        """The tagged rows, and their position, their partition and the ends of each frame."""
        (child,), position = self.children, new_column()
        rows = self.operator.over([child.tagged], child.ids)
        rows = rows.withColumn(position, F.monotonically_increasing_id())
        rows, spans = self.operator.with_spans(rows, position)
        return checkpointed(rows), [position, *spans]

    def tag(self) -> tuple[DataFrame, list[str]]:
        table, spans = self._table
        return table.drop(*spans), self.children[0].ids

    def _related(self, ids: Ids, columns: list[str], selected_frames: bool) -> DataFrame:
        table, spans = self._table
        chosen = Ids(ids.keep(table, columns), spans)
        own, other = [F.col(name) for name in spans], [F.col(chosen.names[name]) for name in spans]
        framing, member = (other, own[0]) if selected_frames else (own, other[0])
        ends = zip(framing[2::2], framing[3::2], strict=True)
        within: list[Column] = [member.between(low, high) for low, high in ends]
        related = (own[1] == other[1]) & reduce(or_, within, own[0] == other[0])
        return table.join(chosen.table(spans), related, "left_semi").drop(*spans)

    def to_child(self, selection: Rows, branch: int) -> Rows:
        rows = self._related(selection.ids, self.ids, selected_frames=True)
        return Rows(self.children[0], ids=Ids(rows, self.ids))

    def from_child(self, selection: Rows, branch: int) -> Rows:
        return Rows(self, self._related(*selection.forward_ids, selected_frames=False))


class Opaque(Step):
    def tag(self) -> tuple[DataFrame, list[str]]:
        name = new_column()
        numbered = self.operator.frame.withColumn(name, F.monotonically_increasing_id())
        return checkpointed(numbered), [name]

    def to_child(self, selection: Rows, branch: int) -> Rows:
        child = self.children[branch]
        return Rows(child, _if_any(child.tagged, selection.rows))

    def from_child(self, selection: Rows, branch: int) -> Rows:
        return Rows(self, _if_any(self.tagged, selection.rows))


class Constant(FrameNode):
    def tag(self) -> tuple[DataFrame, list[str]]:
        name = new_column()
        return self.operator.frame.withColumn(name, F.lit(True)), [name]
