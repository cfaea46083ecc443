"""The files that a leaf of a classic plan reads."""

from functools import cached_property
from itertools import islice
from typing import Any
from urllib.parse import unquote


def items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]


def _class_of(java: Any) -> str:
    return str(java.getClass().getSimpleName())


class FileRelation:
    """Spark's `HadoopFsRelation`."""

    def __init__(self, java: Any) -> None:
        self._java = java

    @classmethod
    def of(cls, leaf: Any) -> "FileRelation | None":
        if _class_of(leaf) != "LogicalRelation":
            return None
        relation = leaf.relation()
        return cls(relation) if _class_of(relation) == "HadoopFsRelation" else None

    @cached_property
    def format(self) -> str:
        return _class_of(self._java.fileFormat()).removesuffix("FileFormat").lower()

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
        return _class_of(self._java.location()) == "InMemoryFileIndex"

    def first(self, count: int) -> list[str]:
        return [unquote(file) for file in islice(self._java.inputFiles(), count)]

    def as_listed(self) -> dict[str, tuple[int, float]]:
        """Each file's size, and the time of its last change."""
        return {
            each.getPath().toString(): (each.getLen(), each.getModificationTime() / 1000)
            for each in items(self._java.location().allFiles())
        }
