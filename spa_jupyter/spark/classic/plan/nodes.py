"""Reads and builds the plans and expressions of a classic session, which live in its JVM."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

from py4j.java_gateway import JavaObject

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.plan.probes import UNFOLDABLE_NULL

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

    def __init__(self, java: Any, build: "Builder", **facts: Any) -> None:
        """Without `java`, the facts hold its `number`."""
        self.build = build
        self._parts: dict[str, list[Node]] = {}
        vars(self).update(facts if java is None else {"java": java})

    @cached_property
    def java(self) -> Any:
        return self.build.fetch(self.number)

    @cached_property
    def number(self) -> int:
        """By which `Trees.java` knows it."""
        return int(self.build.trees.hold(self.java))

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
    def is_deterministic(self) -> bool:
        return bool(self.java.deterministic())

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
        return self.build.later(self, name)

    def parts(self, name: str) -> list["Node"]:
        """A field that holds a sequence or an option."""
        if name not in self._parts:
            self._parts[name] = self.build.nodes(getattr(self.java, name)())
        return self._parts[name]

    def with_children(self, children: Sequence["Node"]) -> "Node":
        if list(children) == self.children:
            return self
        return self.build.later(self, "withNewChildren", list(children))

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
    """Builds nodes for one DataFrame's session.

    A call into the JVM for each node would take a minute on a wide plan. So whole expressions are
    read at once, and the commands that build nodes wait until one of them is needed.
    """

    def __init__(self, dataframe: Any) -> None:
        self._dataframe = dataframe
        self.spark = dataframe.sparkSession
        self.trees = new_instance(self.spark.sparkContext, "Trees")
        self.session = dataframe._jdf.sparkSession()
        self._datasets = self.trees.module(dataframe._jdf.getClass().getName())
        self._commands: list[list[Any]] = []
        self._made = 0

    def root(self) -> Node:
        """The analyzed plan with its caches in place, since no filter or pruning crosses one."""
        fresh = self.dataset(Node(self._dataframe._jdf.queryExecution().analyzed(), self))
        return Node(fresh.queryExecution().withCachedData(), self)

    def cached_plan(self, relation: Node) -> Node:
        return self.later(None, "cachedPlan", self.session, relation.part("cacheBuilder"))

    def inlined(self, plan: Node) -> Node:
        if not any(node.kind == "WithCTE" for node in plan.walk()):
            return plan
        return self.later(self._make("optimizer.InlineCTE", True), "apply", plan)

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
        numbers, described = json.loads(self.trees.read(collection))
        nodes: dict[int, Node] = {}
        for facts in described:  # innermost first
            if "children" in facts:
                children = facts["children"] = [nodes[number] for number in facts["children"]]
                own = frozenset(facts["kinds"].split())
                facts["kinds"] = own.union(*(child.kinds for child in children))
                facts["references"] = set(facts["references"])
            nodes[facts["number"]] = Node(None, self, **facts)
        return [nodes[number] for number in numbers]

    def later(self, target: Any, name: str, *arguments: Any) -> Node:
        """What a method will return. With no target it is one of `Trees`, or a class's name."""
        self._commands.append([_encoded(target, self), name, *_encoded(list(arguments), self)])
        self._made += 1
        return Node(None, self, number=-self._made)

    def fetch(self, number: int) -> Any:
        commands, self._commands = self._commands, []
        if commands:
            self.trees.run(json.dumps(commands))
        return self.trees.numbered(number)

    def sequence(self, items: Sequence[Any]) -> Any:
        return self.later(list(items), "toList").java

    def expression(self, kind: str, *arguments: Any) -> Node:
        return self._make("expressions." + kind, *arguments)

    def plan(self, kind: str, *arguments: Any) -> Node:
        return self._make("plans.logical." + kind, *arguments)

    def literal(self, value: object) -> Node:
        return self.later(self._module(_CATALYST + "expressions.Literal"), "apply", value)

    def null_like(self, expression: Node) -> Node:
        return self.expression("Literal", None, expression.part("dataType"))

    def alias(self, child: Node, name: str | Node) -> Node:
        return self.later(None, "alias", child, name, None)

    def redefined(self, named: Node, child: Node) -> Node:
        """A column with the same name and id, and another value."""
        column = self.later(None, "alias", child, named.part("name"), named)
        column.kind, column.id = "Alias", named.id
        return column

    def caught(self, expression: Node) -> Node:
        """Null where the expression fails."""
        null = self.expression("Cast", self._unfoldable_null, expression.part("dataType"))
        attempt = self.expression("TryEval", self.later(None, "plain", expression))
        return self.expression("Coalesce", [null, attempt])

    def fails(self, expression: Node) -> Node:
        # The array tells a failure from a null.
        boxed = self.expression("CreateArray", [expression], False)
        return self.expression("IsNull", self.caught(boxed))

    def filtered(self, plan: Node, conditions: Sequence[Node]) -> Node:
        for condition in conditions:
            plan = self.plan("Filter", condition, plan)
        return plan

    def kept_where(self, plan: Node, condition: Node) -> Node:
        """As a filter, but Spark neither copies it downwards nor infers from the columns below.

        On a wide plan, that takes it many times as long as the query.
        """
        once = self.expression("CreateArray", [self.literal(0)], False)
        rows = self.expression(
            "Explode", self.expression("If", condition, once, self.null_like(once))
        )
        output = [self.alias(self.literal(0), "kept").attribute]
        return self.plan("Generate", rows, [], False, self._module("scala.None"), output, plan)

    def inner_join(self, left: Node, right: Node) -> Node:
        """With no condition: Spark moves the filters above it into one."""
        inner = self.trees.module(_CATALYST + "plans.Inner")
        no_hint = self.trees.module(_CATALYST + "plans.logical.JoinHint").NONE()
        return self.plan("Join", left, right, inner, self._module("scala.None"), no_hint)

    def called(self, function: str, argument: Node) -> Node:
        """An unresolved call, since aggregates' constructors differ between versions."""
        template = self.session.sessionState().sqlParser().parseExpression(f"{function}(x)")
        return Node(template, self).with_children([argument])

    @cached_property
    def _unfoldable_null(self) -> Node:
        parsed = self.session.sessionState().sqlParser().parsePlan(f"SELECT {UNFOLDABLE_NULL}")
        analyzed = self.dataset(Node(parsed, self)).queryExecution().analyzed()
        return self.nodes(analyzed.projectList())[0].unaliased

    def _module(self, name: str) -> Node:
        return self.later(None, "module", name)

    def _make(self, name: str, *arguments: Any) -> Node:
        return self.later(None, _CATALYST + name, *arguments)


def _encoded(value: Any, build: Builder) -> Any:
    if isinstance(value, JavaObject):
        value = Node(value, build)
    if isinstance(value, list):
        return [_encoded(item, build) for item in value]
    return {"number": value.number} if isinstance(value, Node) else value
