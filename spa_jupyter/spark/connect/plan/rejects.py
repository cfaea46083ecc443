"""The rows that a Connect plan drops for one expression, as the driver's ignoring asks for them."""

import weakref
from collections.abc import Collection, Hashable, Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from pyspark.sql import DataFrame, Row

from spa_jupyter.executor.isolation.spool import RecordSpool
from spa_jupyter.spark.connect.plan.nodes import Expression, Relation
from spa_jupyter.spark.errors import JvmFault
from spa_jupyter.spark.rejected_rows import ERROR_COLUMNS, RejectedRow

Record = tuple[Row | str, JvmFault]
_BATCH = 200


class SpooledRecords(Collection[Record]):
    """On disk, as they need not fit in memory."""

    def __init__(self, records: Iterable[Record]) -> None:
        self._spool, self._count, rest = RecordSpool(), 0, iter(records)
        weakref.finalize(self, self._spool.close)
        while batch := [*islice(rest, _BATCH)]:
            self._count += len(self._spool.keep(batch))

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[Record]:
        for batch in self._spool.read(range(len(self._spool))):
            yield from batch

    def __contains__(self, record: object) -> bool:
        return any(record == each for each in self)


@dataclass(frozen=True, eq=False)
class ConnectRejected:
    expression: str
    identity: Hashable
    records: Collection[Record]
    """Those that were kept."""
    all: Relation
    local: Relation | None = None
    """The same as local data, with their errors, if all were kept."""
    needs: object = None
    """What the server must go on holding, for `all` and for the guarded request."""

    def rows(self, partition: int) -> Iterator[RejectedRow]:
        for index, (record, fault) in enumerate(self.records):
            yield RejectedRow(index, record, fault.error_class, fault.message)

    def kept(self, partitions: list[int]) -> DataFrame:
        if self.local:
            return self.local.frame
        rows, fault = self.all, next(iter(self.records))[1]
        for name, text in zip(ERROR_COLUMNS, (fault.error_class, fault.message), strict=True):
            rows = rows.with_column(name, Expression.new("literal", string=text))
        return rows.frame

    def query(self) -> DataFrame:
        return self.all.frame
