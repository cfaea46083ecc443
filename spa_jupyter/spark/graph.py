"""The shape of an action: its RDDs and plan nodes, and which feeds which."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Vertex:
    number: int
    kind: str
    functions: tuple[str, ...]
    uses: tuple[str, ...]
    """A UDF's id and then a number, for each place where one is applied."""
    columns: list[tuple[str, list[str]]]
    """For each UDF applied here, its id and the column behind each argument."""
    edges: tuple[tuple[int, str], ...]
    """Each vertex that this one reads, and how: "aligned", "shuffle" or "other"."""
    rdd: int | None = None
    """None for a node of a DataFrame's plan."""
    partitions: int | None = None
    leaf: int | None = None
    """For a plan's source, a hash of what it reads."""
    cached: bool = False
    checkpointing: bool = False
    unconfinable: str | None = None
    """The user's code that it runs outside an armed worker: "jvm", "script" or "source"."""
    row_drops: Sequence[str] = ()
    """The ids of the steps here that drop the rows on which an expression fails."""

    @property
    def is_sql(self) -> bool:
        return self.rdd is None or self.kind == "SQLExecutionRDD"


class Graph:
    def __init__(self, described: str) -> None:
        """Read what `Graph.java` wrote."""
        self.vertices: list[Vertex] = []
        for number, entry in enumerate(json.loads(described)):
            entry["functions"], entry["uses"] = tuple(entry["functions"]), tuple(entry["uses"])
            entry["edges"] = tuple(map(tuple, entry["edges"]))
            self.vertices.append(Vertex(number, **entry))

    @cached_property
    def holders(self) -> dict[str, list[int]]:
        """The vertices that hold each function."""
        found = defaultdict(list)
        for vertex in self.vertices:
            for function in vertex.functions:
                found[function].append(vertex.number)
        return dict(found)

    @cached_property
    def guarded(self) -> dict[str, list[int]]:
        """The same for every place where a record can be dropped: functions, and `row_drops`."""
        found = defaultdict(list)
        for vertex in self.vertices:
            for place in (*vertex.functions, *vertex.row_drops):
                found[place].append(vertex.number)
        return dict(found)

    @cached_property
    def applications(self) -> Counter[str]:
        """In how many places each UDF is applied."""
        uses = {use for vertex in self.vertices for use in vertex.uses}
        return Counter(use.partition(" ")[0] for use in uses)

    def columns_of(self, function: str) -> list[list[str]]:
        vertices = (self.vertices[number] for number in self.holders.get(function, ()))
        return [names for vertex in vertices for id, names in vertex.columns if id == function]

    @cached_property
    def _readers(self) -> dict[int, list[tuple[int, str]]]:
        readers = defaultdict(list)
        for vertex in self.vertices:
            for parent, how in vertex.edges:
                readers[parent].append((vertex.number, how))
        return readers

    def holding(self, functions: Iterable[str]) -> set[int]:
        return {number for function in functions for number in self.guarded.get(function, ())}

    def functions_in(self, numbers: Iterable[int]) -> set[str]:
        return {function for number in numbers for function in self.vertices[number].functions}

    def map_side_of(self, function: str) -> str:
        """The RDD function that wrote the shuffle which this one reads, or itself if none did."""
        vertex = self.vertices[self.holders[function][0]]
        while vertex.edges:
            vertex = self.vertices[vertex.edges[0][0]]
            if vertex.functions:
                return vertex.functions[0]
        return function

    def upstream(self, numbers: Iterable[int], *, across_shuffles: bool = True) -> set[int]:
        """What these read, directly or not."""

        def parents(number: int) -> list[int]:
            edges = self.vertices[number].edges
            return [parent for parent, how in edges if across_shuffles or how != "shuffle"]

        return _reach(numbers, parents)

    def downstream(
        self, numbers: Iterable[int], *, across_shuffles: bool = True, into_sql: bool = True
    ) -> set[int]:
        """What reads these, directly or not."""

        def readers(number: int) -> list[int]:
            return [
                reader
                for reader, how in self._readers[number]
                if (across_shuffles or how != "shuffle")
                and (into_sql or not self.vertices[reader].is_sql)
            ]

        return _reach(numbers, readers)


def _reach(starts: Iterable[int], step: Callable[[int], list[int]]) -> set[int]:
    found: set[int] = set()
    waiting = list(starts)
    while waiting:
        new = set(step(waiting.pop())) - found
        found |= new
        waiting += new
    return found


def in_order(roots: Iterable[Item], parents: Callable[[Item], Sequence[Item]]) -> list[Item]:
    """All behind the roots, each after its parents. Loops make graphs too deep to recurse."""
    ordered, seen = [], set()
    waiting = [(root, False) for root in roots][::-1]
    while waiting:
        item, expanded = waiting.pop()
        if expanded:
            ordered.append(item)
        elif id(item) not in seen:
            seen.add(id(item))
            waiting += [(item, True), *((parent, False) for parent in reversed(parents(item)))]
    return ordered
