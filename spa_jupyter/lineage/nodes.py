"""What every step of a pipeline can do, whether it makes an RDD or a DataFrame."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from spa_jupyter.model.failures import InputRecord
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.lines import ReaderOptions


class Selection(ABC):
    """Some of one node's records. Making one may run a job; they stay on the cluster."""

    node: "Node"

    @abstractmethod
    def data(self) -> Any: ...

    @abstractmethod
    def where(self, condition: object) -> "Selection": ...

    @abstractmethod
    def merged(self, other: Any) -> "Selection": ...

    def take(self, limit: int | None) -> list[Any]:
        records: list[Any] = self.data().collect() if limit is None else self.data().take(limit)
        return records

    @abstractmethod
    def summary(self, limit: int) -> tuple[int, list[Any]]:
        """How many there are, and the first few."""


class Node(ABC):
    name: str
    detail = ""
    where = ""
    caveat: str | None = None
    """Why a trace through it is a superset or, if it has no parents, why the trace stops."""

    def __init__(self, parents: Sequence["Node"]) -> None:
        self.parents = tuple(parents)
        self.doubts: list[str] = []
        """Reasons to think that a replay differs from the job. A replay may add to them."""

    @abstractmethod
    def select(self, condition: object) -> Selection: ...

    @abstractmethod
    def nothing(self) -> Selection: ...

    def backward(self, selection: Any, branch: int) -> Selection | None:
        """The records of a parent behind these. None if it is plain that there are none."""
        raise NotImplementedError

    def forward(self, selection: Any, branch: int) -> Selection | None:
        """The records that those of a parent go into."""
        raise NotImplementedError

    @abstractmethod
    def rerun(self, given: list[Any]) -> Any:
        """Its part in a run on a few inputs: given its parents' results, or a source's records."""

    @abstractmethod
    def gives(self, result: Any, condition: object) -> bool:
        """Whether a record in what `rerun` returned meets the condition."""


@dataclass(frozen=True, eq=False)
class Found:
    record: InputRecord
    source: "Source"
    tag: Any
    """What the source knows the record by."""

    @property
    def key(self) -> Hashable:
        return self.source.identity, self.record.file, self.record.position


class Source(Node):
    identity: Hashable
    """Equal for two nodes that read the same records, as in a self-join."""
    reader = ReaderOptions("", {})

    @abstractmethod
    def found(self, selection: Any, limit: int | None) -> list[Found]:
        """The first of the records, in the order in which they are read."""

    @abstractmethod
    def only(self, found: Found) -> Selection: ...

    def changed_files(self) -> list[str]:
        return []

    @abstractmethod
    def subsets(self, found: list[Found]) -> Callable[[list[int]], list[Any]]:
        """A function from indices into `found` to what `rerun` is given for those records."""


def leading_to(root: Node) -> list[Node]:
    return in_order([root], lambda node: node.parents)
