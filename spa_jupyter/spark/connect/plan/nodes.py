"""Reads, builds and runs the unresolved plan that a Connect client holds. Columns are only names.

A node is a view of a protobuf message, so a change to it changes the plan that it is part of.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, Self, cast

from pyspark.errors import PySparkException
from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql.types import StructType

from spa_jupyter.spark.connect.client import Message, part
from spa_jupyter.spark.errors import is_cancellation, unlogged
from spa_jupyter.spark.sql.text import Sql

if TYPE_CHECKING:  # it needs grpc, which a classic installation may lack
    from pyspark.sql.connect import proto

_NAME_PART = re.compile(r"`((?:[^`]|``)*)`|([^`.]+)")
_FROM_TEXT = "SQL "
_read = lru_cache(maxsize=4096)(Sql.of)


@dataclass(frozen=True)
class Expression:
    message: "proto.Expression"

    @classmethod
    def new(cls, kind: str, **fields: object) -> Self:
        return cls(_built("Expression", kind, fields))

    @property
    def kind(self) -> str:
        return str(self.message.WhichOneof("expr_type"))

    @property
    def children(self) -> list["Expression"]:
        return [Expression(each) for each in _nearest(self.message, "Expression")]

    def walk(self, into_lambdas: bool = True) -> list["Expression"]:
        """Its parts, each after its own, and last itself."""
        children = self.children if into_lambdas or self.kind != "lambda_function" else []
        return [*(each for child in children for each in child.walk(into_lambdas)), self]

    @property
    def sql(self) -> Sql:
        """Empty unless it is SQL text."""
        return _read(self.message.expression_string.expression)

    @property
    def function(self) -> str:
        """The name that it calls through the Column API, in lower case; or empty."""
        return self.message.unresolved_function.function_name.lower()

    @property
    def functions(self) -> set[str]:
        """The names that any part calls, through the Column API or in SQL text."""
        parts = self.walk()
        in_text = {name for each in parts for name, _ in each.sql.brackets()}
        return in_text.union(each.function for each in parts) - {""}

    @property
    def calls_in_text(self) -> list[tuple[str, list["Expression"]]]:
        """Each function's name and arguments."""
        return [(name, [from_text(e.text) for e in given]) for name, given in self.sql.calls()]

    @property
    def udf(self) -> "proto.CommonInlineUserDefinedFunction":
        return self.message.common_inline_user_defined_function

    @property
    def is_udf(self) -> bool:
        return self.kind == "common_inline_user_defined_function"

    @property
    def is_star(self) -> bool:
        return self.kind in ("unresolved_star", "unresolved_regex") or self.sql.is_star

    @property
    def takes_star(self) -> bool:
        """As `hash(*)` does, which would take in any column that Spa adds. `count(*)` does not."""
        counts = self.function == "count" and not self.message.unresolved_function.is_distinct
        return self.sql.takes_star or any(
            (child.is_star and not counts) or child.takes_star for child in self.children
        )

    @property
    def mentions(self) -> list[str]:
        """The columns and fields that it names, in lower case, once for each part that does."""
        return [name for each in self.walk() for name in {*each.path, *each.sql.columns}]

    @property
    def names(self) -> set[str]:
        """Its `mentions`, and "*" if any column may be meant."""
        return {*self.mentions, *(["*"] if self.is_star or self.takes_star else [])}

    @property
    def bare_name(self) -> str | None:
        """The column's name, if it is no more than that."""
        if len(self.sql) == 1 and self.sql.name:
            return self.sql.value.lower()
        return path[0] if len(path := self.path) == 1 else None

    @property
    def path(self) -> list[str]:
        """The parts of a column's name in the Column API, in lower case."""
        parts = _NAME_PART.findall(self.message.unresolved_attribute.unparsed_identifier.lower())
        return [plain or quoted.replace("``", "`") for quoted, plain in parts]

    def conjuncts(self) -> list["Expression"]:
        if self.function == "and":
            return [each for child in self.children for each in child.conjuncts()]
        return [from_text(each.text) for each in self.sql.conjuncts() if each] or [self]

    def unaliased(self) -> tuple["Expression", str | None]:
        """Its value, and the name of the column that it makes, in lower case."""
        if self.kind == "alias":
            return Expression(self.message.alias.expr), self.message.alias.name[0].lower()
        value, name = self.sql.unaliased()
        return (from_text(value.text), name.lower()) if name else (self, self.bare_name)

    def alias(self, name: str) -> "Expression":
        return Expression.new("alias", expr=self, name=[name])

    def copy(self) -> "Expression":
        return Expression(copy_of(self.message))

    def detached(self) -> "Expression":
        """A copy whose columns name no DataFrame, so that it applies to another."""
        copy = self.copy()
        for each in copy.walk():
            if each.kind == "unresolved_attribute":
                each.message.unresolved_attribute.ClearField("plan_id")
        return copy

    def become(self, other: "Expression") -> None:
        self.message.CopyFrom(other.message)

    @property
    def column(self) -> Column:
        expression = part("expressions", "Expression")()
        expression.to_plan = lambda client: self.message
        column: Column = part("column", "Column")(expression)
        return column


def attribute(name: str) -> Expression:
    return Expression.new("unresolved_attribute", unparsed_identifier=name)


def from_text(text: str) -> Expression:
    return Expression.new("expression_string", expression=text)


def call(function: str, *arguments: Expression) -> Expression:
    return Expression.new("unresolved_function", function_name=function, arguments=arguments)


@dataclass(frozen=True, eq=False)
class Relation:
    message: "proto.Relation"
    session: SparkSession
    _owner: DataFrame | None = None
    """The server frees a checkpoint once no DataFrame holds it."""

    @classmethod
    def of(cls, frame: DataFrame) -> Self:
        """A copy of its plan."""
        return cls(copy_of(_message_of(frame)), frame.sparkSession, frame)

    @property
    def kind(self) -> str:
        return str(self.message.WhichOneof("rel_type"))

    @property
    def body(self) -> Message:
        return getattr(self.message, self.kind)

    @property
    def id(self) -> int:
        """By this a column such as `df.price` finds its DataFrame."""
        return self.message.common.plan_id

    @property
    def clause(self) -> str | None:
        """The keyword of the clause, such as "WHERE", if it was made from SQL text."""
        source = self.message.common.source_info
        return source.removeprefix(_FROM_TEXT) if source.startswith(_FROM_TEXT) else None

    def new(self, kind: str, clause: str | None = None, **fields: object) -> "Relation":
        """Another relation of its session, with an id of its own."""
        message = _built("Relation", kind, fields)
        message.common.plan_id = part("plan", "LogicalPlan")(None)._plan_id
        message.common.source_info = _FROM_TEXT + clause if clause else ""
        return replace(self, message=message)

    @property
    def inputs(self) -> list["Relation"]:
        return [replace(self, message=each) for each in _nearest(self.message, "Relation")]

    @property
    def input(self) -> "Relation":
        return replace(self, message=self.body.input)

    @property
    def root(self) -> "Relation":
        """Itself, less the list of the DataFrames that its SQL text or subqueries refer to."""
        return replace(self, message=self.body.root) if self.kind == "with_relations" else self

    def walk(self) -> list["Relation"]:
        return [self, *(each for child in self.inputs for each in child.walk())]

    @property
    def expressions(self) -> list[Expression]:
        return [Expression(each) for each in _nearest(self.message, "Expression")]

    @property
    def keys(self) -> list[Expression]:
        return [Expression(each) for each in self.message.aggregate.grouping_expressions]

    @property
    def outputs(self) -> list[Expression]:
        """The items of a `select` or an `agg`."""
        items = (*self.message.project.expressions, *self.message.aggregate.aggregate_expressions)
        return [Expression(each) for each in items]

    @property
    def aliases(self) -> list[tuple[Expression, str]]:
        """The values to which it gives one name through the Column API, with those names."""
        named = (each.message.alias for each in self.outputs)
        aliases = (*self.message.with_columns.aliases, *named)
        return [(Expression(each.expr), each.name[0]) for each in aliases if len(each.name) == 1]

    @property
    def conditions(self) -> list[Expression]:
        """The conjuncts of a filter or a join."""
        wholes = self.expressions if self.kind in ("filter", "join") else []
        return [each for whole in wholes for each in whole.conjuncts()]

    @property
    def join_type(self) -> str:
        """Such as "LEFT_OUTER"."""
        return str(self.body.JoinType.Name(self.body.join_type)).removeprefix("JOIN_TYPE_")

    @property
    def join_in_words(self) -> str:
        return self.join_type.lower().replace("_", " ")

    @property
    def format(self) -> str:
        return self.message.read.data_source.format.lower()

    @property
    def options(self) -> dict[str, str]:
        options = self.message.read.data_source.options
        return {name.lower(): value for name, value in options.items()}

    @property
    def paths(self) -> list[str]:
        path = self.options.get("path")
        return list(self.message.read.data_source.paths) or ([path] if path else [])

    def then(self, kind: str, **fields: object) -> "Relation":
        return replace(self, message=_built("Relation", kind, {"input": self, **fields}))

    def with_column(self, name: str, value: Expression) -> "Relation":
        return self.then("with_columns", aliases=[value.alias(name).message.alias])

    def copy(self) -> "Relation":
        return replace(self, message=copy_of(self.message))

    def with_id(self, id: int) -> "Relation":
        copy = self.copy()
        copy.message.common.plan_id = id
        return copy

    def become(self, other: "Relation") -> None:
        self.message.CopyFrom(other.message)

    def expression_of(self, column: Column) -> Expression:
        return Expression(column.to_plan(self.session.client))  # type: ignore[operator]

    @property
    def frame(self) -> DataFrame:
        return self._frame(lambda: self.message)

    def over(self, *inputs: DataFrame, **lists: Iterable[Expression | str]) -> DataFrame:
        """Its frame with other first inputs, and other items in the fields that are named."""
        items = {name: _unwrapped(each) for name, each in lists.items()}

        def made() -> Message:  # for each request: a kept copy would hold local data once more
            copy = self.copy()
            for own, other in zip(copy.inputs, inputs, strict=False):
                own.message.CopyFrom(_message_of(other))
            for name, values in items.items():
                copy.body.ClearField(name)
                getattr(copy.body, name).extend(values)
            return copy.message

        return self._frame(made)

    def _frame(self, message: Callable[[], Message]) -> DataFrame:
        plan = part("plan", "LogicalPlan")(None)
        plan.plan = lambda client: message()
        setattr(plan, "_root_plan_id" if "_root_plan_id" in vars(plan) else "_plan_id", self.id)
        frame: DataFrame = part("dataframe", "DataFrame")(plan, self.session)
        return frame

    @property
    def schema(self) -> StructType | None:
        """None if the server cannot resolve it alone."""
        try:
            with unlogged():
                return self.frame.schema
        except PySparkException as error:
            if is_cancellation(error):
                raise
            return None

    def is_cached(self) -> bool:
        try:
            with unlogged():
                level = self.frame.storageLevel
        except PySparkException:  # it does not stand alone, as the right side of a lateral join
            return False
        return level.useMemory or level.useDisk

    def physical_plan(self) -> str:
        """As planned before any stage has run."""
        return str(self.frame._explain_string())  # type: ignore[operator]

    def explained(self) -> tuple[str, str]:
        """The server's analyzed plan and its optimized one, as text."""
        text: str = self.frame._explain_string(extended=True)  # type: ignore[operator]
        analyzed, _, rest = text.partition("== Analyzed")[2].partition("== Optimized")
        return analyzed, rest.partition("== Physical")[0]


def plan_id_of(dataset: object) -> int | None:
    """The `id` of a Connect DataFrame's last relation."""
    return getattr(getattr(dataset, "__dict__", {}).get("_plan"), "_plan_id", None)


def copy_of(message: Message) -> Message:
    copy = type(message)()
    copy.CopyFrom(message)
    return copy


def messages_in(message: Message, *leaves: str) -> list[Message]:
    """All that it holds, outer first, but for what is inside a message of these types."""
    found = []
    for field, value in message.ListFields():
        if field.message_type is None:
            continue
        several = [value] if hasattr(value, "ListFields") else value
        for each in several.values() if hasattr(several, "values") else several:
            if hasattr(each, "ListFields"):  # a map may hold strings
                found.append(each)
                found += () if each.DESCRIPTOR.name in leaves else messages_in(each, *leaves)
    return found


def _message_of(frame: Any) -> Message:
    return frame._plan.plan(frame.sparkSession.client)


def _unwrapped(items: Iterable[object]) -> list[object]:
    return [each.message if isinstance(each, Expression) else each for each in items]


def _nearest(message: Message, name: str) -> list[Message]:
    return [each for each in messages_in(message, name, "Relation") if each.DESCRIPTOR.name == name]


def _built(name: str, kind: str, fields: dict[str, object]) -> Message:
    """Nodes are copied in, since protobuf's constructors refuse those that are deeply nested."""
    nodes = {key: each for key, each in fields.items() if isinstance(each, Expression | Relation)}
    plain = {
        key: _unwrapped(each) if isinstance(each, list | tuple) else each
        for key, each in fields.items()
        if key not in nodes and key != "references"
    }
    message = part("proto", name)(**{kind: plain})
    for key, node in nodes.items():
        getattr(getattr(message, kind), key).CopyFrom(node.message)
    for each in cast(list[Relation], fields.get("references", [])):
        message.with_relations.references.add().CopyFrom(each.message)
    return message
