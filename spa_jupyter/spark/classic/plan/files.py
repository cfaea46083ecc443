"""The files that a leaf of a classic plan reads."""

import time
from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.bridge import class_of
from spa_jupyter.spark.classic.dataset_history import origin_of
from spa_jupyter.spark.classic.text_files import file_status
from spa_jupyter.spark.files import as_typed, file_changed_since


def items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]


class FileRelation:
    """Spark's `HadoopFsRelation`."""

    def __init__(self, java: Any) -> None:
        self._java = java

    @classmethod
    def of(cls, leaf: Any) -> "FileRelation | None":
        if class_of(leaf) != "LogicalRelation":
            return None
        relation = leaf.relation()
        return cls(relation) if class_of(relation) == "HadoopFsRelation" else None

    @cached_property
    def format(self) -> str:
        return class_of(self._java.fileFormat()).removesuffix("FileFormat").lower()

    @cached_property
    def options(self) -> dict[str, str]:
        """With names in lower case."""
        return {pair._1().lower(): pair._2() for pair in items(self._java.options().toList())}

    @property
    def paths(self) -> list[str]:
        return [path.toString() for path in items(self._java.location().rootPaths())]

    @property
    def partition_columns(self) -> set[str]:
        return set(self._java.partitionSchema().fieldNames())

    @property
    def is_listed(self) -> bool:
        """Not so for a table whose files each query lists anew."""
        return class_of(self._java.location()) == "InMemoryFileIndex"

    def first(self, count: int) -> list[str]:
        return [unquote(file) for file in islice(self._java.inputFiles(), count)]

    def changed(self, reader: DataFrame) -> list[str]:
        """The files that are no longer as they were when `reader` was defined."""
        spark, context = reader.sparkSession, reader.sparkSession.sparkContext
        if self.is_listed:
            then = {
                as_typed(each.getPath().toString()): (each.getLen(), each.getModificationTime())
                for each in items(self._java.location().allFiles())
            }
            return [
                file
                for file, (size, millis) in then.items()
                if file_status(context, file) != (size, millis / 1000)
            ]
        origin, folders = origin_of(reader), self.paths
        defined = (origin and origin.time) or context.startTime / 1000
        if file := file_changed_since(spark, folders, time.monotonic() - (time.time() - defined)):
            return [as_typed(file)]
        # A partition that was dropped leaves no newer file.
        statuses = {as_typed(each): file_status(context, each) for each in folders}
        return [each for each, status in statuses.items() if not status or status[1] > defined]
