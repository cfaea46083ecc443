"""A Connect request's plan as a job: its relations in order, and the Python functions in each."""

import hashlib
import json
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from pyspark.sql import SparkSession

from spa_jupyter.spark.connect.client import Message
from spa_jupyter.spark.connect.definitions import python_sources_of, registered_by
from spa_jupyter.spark.connect.plan.markers import RUN, scope_of, step_id
from spa_jupyter.spark.connect.plan.nodes import Relation, copy_of, messages_in
from spa_jupyter.spark.graph import Graph
from spa_jupyter.spark.plan.operators import new_column
from spa_jupyter.spark.sql.commands import written_query
from spa_jupyter.spark.sql.text import Sql, words_in

_INLINE = {
    "CommonInlineUserDefinedFunction": "python_udf",
    "CommonInlineUserDefinedTableFunction": "python_udtf",
}
_NAMING = ("SQL", "SqlCommand", "ExpressionString", "UnresolvedFunction", "CallFunction")
_REFLECTING = frozenset({"java_method", "reflect", "try_reflect"})
LIMITS = ("limit", "show_string", "html_string")
MARK = "spa:"
"""Begins the name of a function in a row filter. Its part in the filter follows."""


class Function(NamedTuple):
    id: str
    python: Message
    """It holds the pickled command."""
    columns: list[str]
    mark: str | None
    registration: Message = None
    """For a function that SQL text names, a copy of the command that registers it."""


class Node(NamedTuple):
    relation: Relation
    functions: list[Function]
    inputs: list[int]


class Request:
    """Its messages are those of `plan`, so changing one changes the plan."""

    def __init__(self, plan: Message, session: SparkSession) -> None:
        _decompress(plan)
        self.plan, self._session = plan, session
        self.nodes: list[Node] = []
        """Each comes after its inputs."""
        self._registered = registered_by(session.client)
        self._sources = python_sources_of(session.client)
        self._in_jvm = {
            name
            for (kind, name), command in self._registered.items()
            if kind == "register_function" and not command.register_function.HasField("python_udf")
        }
        self._unconfinable: str | None = None
        self.drops_rows = False
        """Whether the run drops those on which an expression fails, outside any scope too."""
        own, inputs = self._visit(plan)
        self.functions = [*(each for node in self.nodes for each in node.functions), *own]
        self.roots = inputs if len(inputs) == 1 and not plan.command.HasField("sql_command") else []
        """The number of the relation that is read or written. A command has none."""

    def copy(self) -> "Request":
        return Request(copy_of(self.plan), self._session)

    @property
    def query(self) -> Relation:
        """The root, less the limits that end it."""
        relation = self.nodes[self.roots[0]].relation
        while relation.kind in LIMITS:
            relation = relation.input
        return relation

    @property
    def sql(self) -> str:
        """The text of a SQL command, or nothing."""
        command = self.plan.command.sql_command
        if not command.ListFields():
            return ""
        return str(command.sql or self.nodes[-1].relation.root.message.sql.query)

    @cached_property
    def stated_query(self) -> Relation | None:
        """That of a SQL command which writes one."""
        if not (self.nodes and (stated := written_query(self.sql))):
            return None
        query = self.nodes[-1].relation.copy()  # it has the parameters, and the DataFrames named
        query.root.body.query = stated.text
        return query

    def writing(self, rows: Relation) -> "Request":
        """The same SQL command, with these rows in the place of its query."""
        ctes, query = Sql.of(self.sql).query_of_command()
        head, name = self.sql[ctes.span[1] if ctes else 0 : query.span[0]], new_column()
        text = self.nodes[-1].relation.root.copy()
        text.body.query = f"{head} SELECT * FROM {name}"
        del text.body.pos_arguments[len(Sql.of(head).parameters()) :]
        view, plan = rows.new("subquery_alias", input=rows, alias=name), copy_of(self.plan)
        command = rows.new("with_relations", root=text, references=[view])
        plan.command.sql_command.Clear()
        plan.command.sql_command.input.CopyFrom(command.message)
        return Request(plan, self._session)

    def beneath(self, number: int) -> set[int]:
        first = number
        while inputs := self.nodes[first].inputs:
            first = inputs[0]
        return set(range(first, number + 1))

    def graph(self) -> Graph:
        vertices = [_vertex(number, node) for number, node in enumerate(self.nodes)]
        if vertices:
            vertices[-1]["unconfinable"] = self._unconfinable
        for vertex, node in zip(vertices, self.nodes, strict=True):
            if scope := scope_of(node.relation):  # as an RDD that marks where a scope begins
                vertex |= {"rdd": scope.number, "row_drops": [step_id(scope.number)]}
        if self.drops_rows:
            vertices[-1].setdefault("row_drops", [step_id(RUN.number)])
        return Graph(json.dumps(vertices))

    def _visit(self, message: Message) -> tuple[list[Function], list[int]]:
        """The functions and inputs of a relation, or of the whole plan."""
        functions, inputs = [], []
        for each in messages_in(message, "Relation"):
            name = each.DESCRIPTOR.name
            if name == "Relation":
                self.nodes.append(Node(Relation(each, self._session), *self._visit(each)))
                inputs.append(len(self.nodes) - 1)
            elif name in _INLINE and each.HasField(_INLINE[name]):
                functions.append(_function(each))
            elif name in _NAMING:
                words = words_in(" ".join(v for _, v in each.ListFields() if isinstance(v, str)))
                functions += self._registered_as(words)
                if words & (self._in_jvm | _REFLECTING):
                    self._unconfinable = "jvm"
            elif name == "DataSource" and each.format.lower() in self._sources:
                self._unconfinable = "source"
            # A view may hold any of them, and the client cannot look into it.
            if name in ("SQL", "NamedTable") and (self._in_jvm or self._sources):
                self._unconfinable = "jvm" if self._in_jvm else "source"
        return functions, inputs

    def _registered_as(self, names: frozenset[str]) -> Iterator[Function]:
        for (kind, name), command in self._registered.items():
            inline = getattr(command, kind)
            if name in names and inline.HasField(_INLINE[inline.DESCRIPTOR.name]):
                copy = copy_of(command)
                yield _function(getattr(copy, kind))._replace(registration=copy)


def _decompress(plan: Message) -> None:
    """The client compresses a large plan."""
    if plan.WhichOneof("op_type") == "compressed_operation":
        import zstandard

        packed = plan.compressed_operation
        data = zstandard.ZstdDecompressor().decompressobj().decompress(packed.data)
        is_query = packed.op_type == packed.OP_TYPE_RELATION
        (plan.root if is_query else plan.command).ParseFromString(data)


def id_of(command: bytes) -> str:
    return f"udf-{hashlib.sha256(command).hexdigest()[:16]}"


def _function(inline: Message) -> Function:
    python = getattr(inline, _INLINE[inline.DESCRIPTOR.name])
    columns = [each.unresolved_attribute.unparsed_identifier for each in inline.arguments]
    name = inline.function_name
    mark = name.removeprefix(MARK) if name.startswith(MARK) else None
    return Function(id_of(python.command), python, columns, mark)


def _vertex(number: int, node: Node) -> dict[str, object]:
    relation, calls = node.relation, {(each.id, str(each.columns)): each for each in node.functions}
    coalesces = relation.kind == "repartition" and not relation.body.shuffle
    return {
        "kind": "coalesce" if coalesces else relation.kind,
        "functions": list(dict.fromkeys(each.id for each in node.functions)),
        "uses": [f"{id} {number} {columns}" for id, columns in calls],
        "columns": [(each.id, each.columns) for each in calls.values()],
        "edges": [(each, "other") for each in node.inputs],
        "leaf": None if node.inputs else relation.id,
    }
