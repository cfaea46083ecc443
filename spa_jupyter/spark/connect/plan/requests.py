"""Reads a Connect request's plan: its relations, their Python functions, and which feeds which."""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from spa_jupyter.spark.connect.registrations import python_sources_of, registered_by
from spa_jupyter.spark.graph import Graph

_INLINE = {
    "CommonInlineUserDefinedFunction": "python_udf",
    "CommonInlineUserDefinedTableFunction": "python_udtf",
}
_REFLECTING = frozenset({"java_method", "reflect", "try_reflect"})
_SHOWS = ("show_string", "html_string")
LIMITS = ("limit", *_SHOWS)
MARK = "spa:"
"""Begins the name of a function in a row filter. Its part in the filter follows."""
REJECTS = b"rejects"
"""The command of Spa's own function there."""


class Function(NamedTuple):
    id: str
    python: Any
    """The message that holds the pickled command."""
    columns: list[str]
    registration: Any = None
    """For a function that SQL text names, a copy of the command that registers it."""
    mark: str | None = None

    @property
    def is_table(self) -> bool:
        return bool(self.python.DESCRIPTOR.name == "PythonUDTF")


class Node(NamedTuple):
    relation: Any
    functions: list[Function]
    inputs: list[int]

    @property
    def kind(self) -> str:
        return str(self.relation.WhichOneof("rel_type"))


class Tree:
    """Its messages are those of `plan`, so changing one changes the plan."""

    def __init__(self, plan: Any, client: Any) -> None:
        self.plan = plan
        self.nodes: list[Node] = []
        """Each comes after its inputs."""
        self._registered = registered_by(client)
        self._sources = python_sources_of(client)
        self._in_jvm = {
            name
            for (kind, name), command in self._registered.items()
            if kind == "register_function" and not command.register_function.HasField("python_udf")
        }
        self._unconfinable: str | None = None
        self.top = self._visit(plan, Node(None, [], []))

    @property
    def functions(self) -> list[Function]:
        return [function for node in (*self.nodes, self.top) for function in node.functions]

    @property
    def query(self) -> Any:
        """The relation that is read or written, less the limits that end it. None for a command."""
        if len(self.top.inputs) != 1 or self.plan.command.HasField("sql_command"):
            return None
        node = self.nodes[self.top.inputs[0]]
        while node.kind in LIMITS:
            node = self.nodes[node.inputs[0]]
        return node.relation

    def beneath(self, number: int) -> set[int]:
        return {number}.union(*map(self.beneath, self.nodes[number].inputs))

    def graph(self) -> Graph:
        vertices = [_vertex(number, node) for number, node in enumerate(self.nodes)]
        if vertices:
            vertices[-1]["unconfinable"] = self._unconfinable
        return Graph(json.dumps(vertices))

    def _visit(self, message: Any, node: Node) -> Node:
        name = message.DESCRIPTOR.name
        if name in _INLINE and message.HasField(_INLINE[name]):
            node.functions.append(_function(message))
        elif name in (
            "SQL",
            "SqlCommand",
            "ExpressionString",
            "UnresolvedFunction",
            "CallFunction",
        ):
            node.functions.extend(self._named_in(message))
            if _words_in(message) & (self._in_jvm | _REFLECTING):
                self._unconfinable = "jvm"
        elif name == "DataSource" and message.format.lower() in self._sources:
            self._unconfinable = "source"
        # A view may hold any of them, and the client cannot look into it.
        if name in ("SQL", "NamedTable") and (self._in_jvm or self._sources):
            self._unconfinable = "jvm" if self._in_jvm else "source"
        for child in children_of(message):
            if child.DESCRIPTOR.name == "Relation":
                self.nodes.append(self._visit(child, Node(child, [], [])))
                node.inputs.append(len(self.nodes) - 1)
            else:
                self._visit(child, node)
        return node

    def _named_in(self, message: Any) -> Iterator[Function]:
        words = _words_in(message) if self._registered else set()
        for (kind, name), command in self._registered.items():
            inline = getattr(command, kind)
            if name in words and inline.HasField(_INLINE[inline.DESCRIPTOR.name]):
                copy = type(command)()
                copy.CopyFrom(command)
                yield _function(getattr(copy, kind))._replace(registration=copy)


def _words_in(message: Any) -> set[str]:
    texts = (value for _, value in message.ListFields() if isinstance(value, str))
    return set(re.findall(r"\w+", " ".join(texts).lower()))


def decompress(plan: Any) -> None:
    """The client compresses a large plan."""
    if plan.WhichOneof("op_type") == "compressed_operation":
        import zstandard

        packed = plan.compressed_operation
        data = zstandard.ZstdDecompressor().decompressobj().decompress(packed.data)
        is_query = packed.op_type == packed.OP_TYPE_RELATION
        (plan.root if is_query else plan.command).ParseFromString(data)


def id_of(command: bytes) -> str:
    return f"udf-{hashlib.sha256(command).hexdigest()[:16]}"


def _function(inline: Any) -> Function:
    python = getattr(inline, _INLINE[inline.DESCRIPTOR.name])
    columns = [each.unresolved_attribute.unparsed_identifier for each in inline.arguments]
    name = inline.function_name
    mark = name.removeprefix(MARK) if name.startswith(MARK) else None
    return Function(id_of(python.command), python, columns, mark=mark)


def children_of(message: Any) -> Iterator[Any]:
    for field, value in message.ListFields():
        if field.message_type is not None:
            several = value.values() if field.message_type.GetOptions().map_entry else value
            children = [value] if hasattr(value, "DESCRIPTOR") else several
            yield from (child for child in children if hasattr(child, "DESCRIPTOR"))


def _vertex(number: int, node: Node) -> dict[str, object]:
    calls = {(each.id, str(each.columns)): each for each in node.functions}
    coalesces = node.kind == "repartition" and not node.relation.repartition.shuffle
    return {
        "kind": "coalesce" if coalesces else node.kind,
        "functions": list(dict.fromkeys(each.id for each in node.functions)),
        "uses": [f"{id} {number} {columns}" for id, columns in calls],
        "columns": [(each.id, each.columns) for each in calls.values()],
        "edges": [(each, "other") for each in node.inputs],
        "leaf": None if node.inputs else node.relation.common.plan_id,
    }
