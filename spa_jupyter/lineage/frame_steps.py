"""The rule by which each kind of DataFrame operator is traced."""

from abc import abstractmethod
from functools import cached_property, reduce
from operator import or_
from typing import Any

from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F

from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Rows
from spa_jupyter.lineage.nondeterminism import doubts_about
from spa_jupyter.spark.plan.operators import Link, Operator, checkpointed, new_column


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
