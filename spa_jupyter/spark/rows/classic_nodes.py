"""Reads and builds the plans and expressions of a classic session, which live in its JVM."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from spa_jupyter.spark.bridge import new_instance

_CATALYST = "org.apache.spark.sql.catalyst."
SUBQUERIES = frozenset({"ScalarSubquery", "Exists", "InSubquery", "ListQuery", "LateralSubquery"})
_VARYING = frozenset({"Rand", "Randn", "Uuid", "MonotonicallyIncreasingID", "SparkPartitionID"})
# These are computed apart from the expression that holds them, or cannot be on the driver.
APART = (
    SUBQUERIES
    | _VARYING
    | {"PythonUDF", "InputFileName", "CurrentDate", "CurrentTimestamp", "Now", "LocalTimestamp"}
)
# Anything else is taken to be able to fail, which costs only time.
_INFALLIBLE = frozenset(
    """Alias And AttributeReference CaseWhen Coalesce Concat ConcatWs Contains CreateArray
    CreateNamedStruct EndsWith EqualNullSafe EqualTo GetStructField GreaterThan GreaterThanOrEqual
    If In IsNaN IsNotNull IsNull Length LessThan LessThanOrEqual Literal Lower Not Or StartsWith
    StringTrim Substring UpCast Upper""".split()  # noqa: SIM905
)


class Node:
    """A plan or an expression. Each fact is fetched from the JVM once."""

    def __init__(self, java: Any, build: "Builder") -> None:
        self.java = java
        self.build = build

    @cached_property
    def kind(self) -> str:
        return str(self.java.productPrefix())

    @cached_property
    def children(self) -> list["Node"]:
        return self.build.nodes(self.java.children())

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Those of an expression and all its parts."""
        return frozenset(self.build.trees.kinds(self.java).split())

    @property
    def can_fail(self) -> bool:
        return not self.kinds <= _INFALLIBLE

    @cached_property
    def columns(self) -> dict[int, str]:
        """A plan's output, by id."""
        return dict(json.loads(self.build.trees.attributes(self.java.output())))

    @cached_property
    def output(self) -> list["Node"]:
        return self.build.nodes(self.java.output())

    @cached_property
    def references(self) -> set[int]:
        return {id_ for id_, _ in json.loads(self.build.trees.attributes(self.java.references()))}

    @cached_property
    def id(self) -> int:
        return int(self.java.exprId().id())

    @property
    def attribute(self) -> "Node":
        return self.part("toAttribute")

    @property
    def unaliased(self) -> "Node":
        return self.children[0] if self.kind == "Alias" else self

    def part(self, name: str) -> "Node":
        return Node(getattr(self.java, name)(), self.build)

    def parts(self, name: str) -> list["Node"]:
        """A field that holds a sequence or an option."""
        return self.build.nodes(getattr(self.java, name)())

    def with_children(self, children: Sequence["Node"]) -> "Node":
        if list(children) == self.children:
            return self
        return Node(self.java.withNewChildren(self.build.sequence(children)), self.build)

    def replaced(self, replacement: Callable[["Node"], "Node | None"]) -> "Node":
        """Top down, and not within what was replaced."""
        return replacement(self) or self.with_children(
            [child.replaced(replacement) for child in self.children]
        )

    def walk(self) -> Iterator["Node"]:
        """Innermost first."""
        for child in self.children:
            yield from child.walk()
        yield self

    def conjuncts(self) -> list["Node"]:
        if self.kind != "And":
            return [self]
        return [conjunct for child in self.children for conjunct in child.conjuncts()]


class Builder:
    """Builds nodes for one DataFrame's session."""

    def __init__(self, dataframe: Any) -> None:
        self._dataframe = dataframe
        self.spark = dataframe.sparkSession
        self._gateway = self.spark.sparkContext._gateway
        self.trees = new_instance(self.spark.sparkContext, "Trees")
        self.session = dataframe._jdf.sparkSession()
        self._datasets = self.trees.module(dataframe._jdf.getClass().getName())
        self._object = self._gateway.jvm.java.lang.Object

    def root(self) -> Node:
        """The analyzed plan with its caches in place, since no filter or pruning crosses one."""
        fresh = self.dataset(Node(self._dataframe._jdf.queryExecution().analyzed(), self))
        return Node(fresh.queryExecution().withCachedData(), self)

    def inlined(self, plan: Node) -> Node:
        if not any(node.kind == "WithCTE" for node in plan.walk()):
            return plan
        return Node(self._make("optimizer.InlineCTE", True).apply(plan.java), self)

    def rewritten(self, plan: Node, *rules: str) -> Node:
        java = plan.java
        for rule in rules:
            java = self.trees.module(_CATALYST + rule).apply(java)
        return Node(java, self)

    def dataset(self, plan: Node) -> Any:
        return self._datasets.ofRows(self.session, plan.java)

    def frame(self, dataset: Any) -> Any:
        return type(self._dataframe)(dataset, self.spark)

    def nodes(self, collection: Any) -> list[Node]:
        return [Node(item, self) for item in self.trees.items(collection).toArray()]

    def sequence(self, items: Sequence[Any]) -> Any:
        return self.trees.sequence(self._array(items))

    def expression(self, kind: str, *arguments: Any) -> Node:
        return Node(self._make("expressions." + kind, *arguments), self)

    def plan(self, kind: str, *arguments: Any) -> Node:
        return Node(self._make("plans.logical." + kind, *arguments), self)

    def literal(self, value: object) -> Node:
        return Node(self.trees.module(_CATALYST + "expressions.Literal").apply(value), self)

    def null_like(self, expression: Node) -> Node:
        return self.expression("Literal", None, expression.java.dataType())

    def alias(self, child: Node, name: str) -> Node:
        return Node(self.trees.alias(child.java, name, None), self)

    def redefined(self, named: Node, child: Node) -> Node:
        """A column with the same name and id, and another value."""
        return Node(self.trees.alias(child.java, named.java.name(), named.java), self)

    def caught(self, expression: Node) -> Node:
        """Null where the expression fails."""
        return self.expression("TryEval", self.trees.plain(expression.java))

    def fails(self, expression: Node) -> Node:
        # The array tells a failure from a null.
        boxed = self.expression("CreateArray", [expression], False)
        return self.expression("IsNull", self.caught(boxed))

    def filtered(self, plan: Node, conditions: Sequence[Node]) -> Node:
        for condition in conditions:
            plan = self.plan("Filter", condition, plan)
        return plan

    def inner_join(self, left: Node, right: Node) -> Node:
        """With no condition: Spark moves the filters above it into one."""
        inner = self.trees.module(_CATALYST + "plans.Inner")
        no_hint = self.trees.module(_CATALYST + "plans.logical.JoinHint").NONE()
        return self.plan("Join", left, right, inner, self.trees.module("scala.None"), no_hint)

    def called(self, function: str, argument: Node) -> Node:
        """An unresolved call, since aggregates' constructors differ between versions."""
        template = self.session.sessionState().sqlParser().parseExpression(f"{function}(x)")
        return Node(template, self).with_children([argument])

    def _make(self, name: str, *arguments: Any) -> Any:
        return self.trees.make(_CATALYST + name, self._array(arguments))

    def _array(self, items: Sequence[Any]) -> Any:
        array = self._gateway.new_array(self._object, len(items))
        for position, item in enumerate(items):
            if isinstance(item, list):
                item = self.sequence(item)
            array[position] = item.java if isinstance(item, Node) else item
        return array
