"""Reads and builds Catalyst's plans and expressions, in ways that hold on every Spark version.

A call through py4j for each node would take a minute on a wide plan. So `Nodes.java` describes
whole expressions at once, and the commands that build nodes wait until one of them is needed.
"""

import json
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any, TypeAlias

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.plan.probes import UNFOLDABLE_NULL

_CATALYST = "org.apache.spark.sql.catalyst."
SUBQUERIES = frozenset({"ScalarSubquery", "Exists", "InSubquery", "ListQuery", "LateralSubquery"})
CLOCKS = frozenset({"CurrentDate", "CurrentTime", "CurrentTimestamp", "Now", "LocalTimestamp"})
# Anything else is taken to be able to fail, which costs only time.
_INFALLIBLE = frozenset(
    """Alias And AttributeReference CaseWhen Coalesce Concat ConcatWs Contains CreateArray
    CreateNamedStruct EndsWith EqualNullSafe EqualTo GetStructField GreaterThan GreaterThanOrEqual
    If In IsNaN IsNotNull IsNull Length LessThan LessThanOrEqual Literal Lower Not Or StartsWith
    StringTrim Substring UpCast Upper""".split()  # noqa: SIM905
)

Argument: TypeAlias = "Node | Sequence[Argument] | str | int | None"
"""A list becomes a Scala sequence."""


class Node:
    """A plan, an expression, or a value in one. Each cached fact is fetched from the JVM once."""

    def __init__(self, build: "Builder", number: int, **facts: object) -> None:
        self.build, self.number = build, number
        self._parts: dict[str, list[Node]] = {}
        vars(self).update(facts)

    @cached_property
    def java(self) -> Any:
        return self.build.fetch(self.number)

    def part(self, method: str, *arguments: Argument) -> "Node":
        """What a method will return. Nothing is sent yet."""
        return self.build.later(self, method, *arguments)

    def parts(self, method: str) -> list["Node"]:
        """The items of the sequence or option that a method returns."""
        if method not in self._parts:
            self._parts[method] = self.build.items(self.part(method))
        return self._parts[method]

    def text(self, method: str, *arguments: Argument) -> str:
        return str(self.part(method, *arguments).java)

    def integer(self, method: str, *arguments: Argument) -> int:
        return int(self.part(method, *arguments).java)

    def test(self, method: str, *arguments: Argument) -> bool:
        return bool(self.part(method, *arguments).java)

    @cached_property
    def kind(self) -> str:
        return str(self.build.helper("kind", self).java)

    @cached_property
    def children(self) -> list["Node"]:
        return self.parts("children")

    @cached_property
    def kinds(self) -> frozenset[str]:
        """Those of an expression and all its parts."""
        return frozenset(self.build.helper("kinds", self).java.split())

    @property
    def can_fail(self) -> bool:
        return not self.kinds <= _INFALLIBLE

    @cached_property
    def is_deterministic(self) -> bool:
        return self.test("deterministic")

    @cached_property
    def columns(self) -> dict[int, str]:
        """A plan's output, by id."""
        return dict(self._attributes("output"))

    @property
    def output(self) -> list["Node"]:
        return self.parts("output")

    @cached_property
    def references(self) -> set[int]:
        return {id_ for id_, _ in self._attributes("references")}

    def _attributes(self, method: str) -> list[tuple[int, str]]:
        return list(json.loads(self.build.helper("attributes", self.part(method)).java))

    @cached_property
    def id(self) -> int:
        return self.part("exprId").integer("id")

    @property
    def command(self) -> bytes:
        """A Python UDF's pickle."""
        return bytes(self.build.helper("command", self).java)

    @property
    def unaliased(self) -> "Node":
        return self.children[0] if self.kind == "Alias" else self

    def with_children(self, children: Sequence["Node"]) -> "Node":
        return self if list(children) == self.children else self.part("withNewChildren", children)

    def with_argument(self, index: int, value: Argument) -> "Node":
        """A copy, with another value for one of its constructor's parameters."""
        return self.build.helper("withArgument", self, index, value)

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

    def find(self, *kinds: str) -> list["Node"]:
        """The parts of a plan node's own expressions that are of these kinds, innermost first."""
        holders = (each for each in self.parts("expressions") if each.kinds.intersection(kinds))
        return [part for each in holders for part in each.walk() if part.kind in kinds]

    @property
    def conditions(self) -> list["Node"]:
        """The conjuncts of a filter or a join."""
        wholes = self.parts("expressions") if self.kind in ("Filter", "Join") else []
        return [each for whole in wholes for each in whole.conjuncts()]

    def conjuncts(self) -> list["Node"]:
        if self.kind != "And":
            return [self]
        return [conjunct for child in self.children for conjunct in child.conjuncts()]


class Builder:
    """Makes nodes in one DataFrame's session, and DataFrames of them."""

    def __init__(self, dataframe: DataFrame) -> None:
        self.dataframe, self.spark = dataframe, dataframe.sparkSession
        self._java = new_instance(self.spark.sparkContext, "Nodes")
        self._commands: list[list[object]] = []
        self._made = 0
        # The panel's thread and the cell's may use one trace.
        self._lock = threading.Lock()
        self._session = self._dataset_of(dataframe).part("sparkSession")

    def later(self, target: Node | None, method: str, *arguments: Argument) -> Node:
        with self._lock:
            self._made -= 1
            self._commands.append([self._made, method, *map(_encoded, (target, *arguments))])
            return Node(self, self._made)

    def helper(self, method: str, *arguments: Argument) -> Node:
        """What a method of `Nodes.java` or `Catalyst.java` will return."""
        return self.later(None, method, *arguments)

    def fetch(self, number: int) -> Any:
        with self._lock:
            commands, self._commands = self._commands, []
            return self._java.fetch(json.dumps(commands), number)

    def items(self, collection: Node) -> list[Node]:
        numbers, described = json.loads(self.helper("describe", collection).java)
        nodes: dict[int, Node] = {}
        for facts in described:  # innermost first
            if "children" in facts:
                children = facts["children"] = [nodes[number] for number in facts["children"]]
                own = frozenset(facts["kinds"].split())
                facts["kinds"] = own.union(*(child.kinds for child in children))
                facts["references"] = set(facts["references"])
            nodes[facts["number"]] = Node(self, **facts)
        return [nodes[number] for number in numbers]

    def held(self, java: Any) -> Node:
        return Node(self, self._java.hold(java))

    def _dataset_of(self, frame: DataFrame) -> Node:
        return self.held(frame._jdf)

    def plan_of(self, frame: DataFrame) -> Node:
        """For a command, only its result: a DataFrame of its own plan would run it again."""
        return self._dataset_of(frame).part("queryExecution").part("commandExecuted")

    def with_caches(self) -> Node:
        """The DataFrame's plan with its caches in place, since no filter or pruning crosses one."""
        analyzed = self._dataset_of(self.dataframe).part("queryExecution").part("analyzed")
        return self._dataset(analyzed).part("queryExecution").part("withCachedData")

    def _dataset(self, plan: Node) -> Node:
        return self.helper("datasetFor", self._session, plan)

    def frame(self, plan: Node) -> DataFrame:
        return DataFrame(self._dataset(plan).java, self.spark)

    def analyzed(self, plan: Node) -> Node:
        return self._dataset(plan).part("queryExecution").part("analyzed")

    def collected(self, rows: DataFrame) -> DataFrame:
        """Runs it, and gives its rows as local data, which stays in the JVM."""
        local = self._session.java.createDataFrame(rows._jdf.collectAsList(), rows._jdf.schema())
        return DataFrame(local, self.spark)

    def cached_plan(self, relation: Node) -> Node:
        return self.helper("cachedPlan", self._session, relation.part("cacheBuilder"))

    def without_ctes(self, plan: Node) -> Node:
        """With a copy of each CTE wherever it is used, so that each part stands alone."""
        return self.helper("withCtesInlined", plan, True)

    def rewritten(self, plan: Node, *rules: str) -> Node:
        for rule in rules:
            plan = self.module(rule).part("apply", plan)
        return plan

    def module(self, name: str) -> Node:
        """One of Catalyst's Scala objects, such as "plans.JoinType"."""
        return self.helper("module", _CATALYST + name)

    def expression(self, kind: str, *arguments: Argument) -> Node:
        return self.helper("construct", f"{_CATALYST}expressions.{kind}", arguments)

    def plan(self, kind: str, *arguments: Argument) -> Node:
        return self.helper("construct", f"{_CATALYST}plans.logical.{kind}", arguments)

    def option(self, value: Argument) -> Node:
        return self.helper("module", "scala.Option").part("apply", value)

    def parsed(self, sql: str) -> Node:
        return self._parser.part("parseExpression", sql)

    def called(self, function: str, argument: Node) -> Node:
        """An unresolved call, since constructors differ between versions."""
        return self.parsed(f"{function}(x)").part("withNewChildren", [argument])

    def literal(self, value: str | int) -> Node:
        return self.module("expressions.Literal").part("apply", value)

    def null_like(self, expression: Node) -> Node:
        return self.expression("Literal", None, expression.part("dataType"))

    def alias(self, child: Node, name: str | Node) -> Node:
        return self.helper("alias", child, name, None)

    def aliases(self, names: Iterable[str], values: Iterable[Node]) -> list[Node]:
        return [self.alias(value, name) for name, value in zip(names, values, strict=True)]

    def redefined(self, named: Node, child: Node) -> Node:
        """A column with the same name and id, and another value."""
        column = self.helper("alias", child, named.part("name"), named)
        return Node(self, column.number, kind="Alias", id=named.id)

    def caught(self, expression: Node) -> Node:
        """Null where the expression fails."""
        null = self.expression("Cast", self._unfoldable_null, expression.part("dataType"))
        attempt = self.expression("TryEval", self.helper("plain", expression))
        return self.expression("Coalesce", [null, attempt])

    def filtered(self, plan: Node, conditions: Sequence[Node]) -> Node:
        for condition in conditions:
            plan = self.plan("Filter", condition, plan)
        return plan

    def join(self, sides: Sequence[Node], how: str = "inner", on: Node | None = None) -> Node:
        """Spark moves the filters above an inner join into its condition."""
        kind, hints = self.module("plans.JoinType"), self.module("plans.logical.JoinHint")
        return self.plan(
            "Join", *sides, kind.part("apply", how), self.option(on), hints.part("NONE")
        )

    def extended(self, rows: DataFrame, names: Iterable[str], values: Iterable[Node]) -> DataFrame:
        plan = self.plan_of(rows)
        return self.frame(self.plan("Project", [*plan.output, *self.aliases(names, values)], plan))

    def relabelled(self, rows: DataFrame, like: Node) -> Node:
        """Their plan, with its first columns passing for those of the plan `like`."""
        plan = self.plan_of(rows)
        columns = list(plan.output)
        for index, wanted in enumerate(like.output):
            if columns[index].id != wanted.id:
                own = [wanted.part(each) for each in ("name", "exprId", "qualifier")]
                metadata = self.option(wanted.part("metadata"))
                columns[index] = self.expression("Alias", columns[index], *own, metadata, [])
        return self.plan("Project", columns, plan)

    @cached_property
    def _parser(self) -> Node:
        return self._session.part("sessionState").part("sqlParser")

    @cached_property
    def _unfoldable_null(self) -> Node:
        query = self.analyzed(self._parser.part("parsePlan", f"SELECT {UNFOLDABLE_NULL}"))
        return query.parts("projectList")[0].unaliased


def _encoded(value: Argument) -> object:
    if isinstance(value, Node):
        return {"number": value.number}
    return value if value is None or isinstance(value, (str, int)) else list(map(_encoded, value))
