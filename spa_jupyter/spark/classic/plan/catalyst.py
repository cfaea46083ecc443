"""Reads and builds Catalyst's trees through py4j, in ways that hold on every Spark version."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from py4j.java_gateway import JavaObject, is_instance_of
from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.dataset_origins import origin_of
from spa_jupyter.spark.identifiers import quoted

_PACKAGE = "org.apache.spark.sql.catalyst."


def kind_of(tree: Any) -> str:
    name: str = tree.getClass().getSimpleName()
    return name.removesuffix("$")


def items(sequence: Any) -> list[Any]:
    return [sequence.apply(index) for index in range(sequence.size())]


def plan_of(frame: DataFrame) -> Any:
    # For a command, only its result: a DataFrame of its own plan would run it again.
    return frame._jdf.queryExecution().commandExecuted()


def attribute_ids(plan: Any) -> list[int]:
    return [attribute.exprId().id() for attribute in items(plan.output())]


class Catalyst:
    def __init__(self, like: DataFrame) -> None:
        self.session = like.sparkSession
        self.context: Any = self.session.sparkContext
        origin = origin_of(like)
        self.defined: float = (origin and origin.time) or self.context.startTime / 1000
        """No job of this DataFrame's ran earlier."""
        self._java = like._jdf.sparkSession()
        self._dataset = getattr(self.context._jvm, like._jdf.getClass().getName())
        self._parser = self._java.sessionState().sqlParser()
        self._classes: dict[str, Any] = {}

    def named(self, name: str) -> Any:
        """A class of Catalyst's, such as "plans.logical.Project"."""
        if name not in self._classes:
            self._classes[name] = getattr(self.context._jvm, _PACKAGE + name)
        return self._classes[name]

    def sequence(self, values: Iterable[Any]) -> Any:
        return self.context._jvm.PythonUtils.toSeq(list(values)).toList()

    def option(self, value: Any) -> Any:
        return self.context._jvm.scala.Option.apply(value)

    def frame(self, plan: Any) -> DataFrame:
        return DataFrame(self._dataset.ofRows(self._java, plan), self.session)

    def localised(self, rows: DataFrame) -> DataFrame:
        java = self._java.createDataFrame(rows._jdf.collectAsList(), rows._jdf.schema())
        return DataFrame(java, self.session)

    def without_ctes(self, frame: DataFrame) -> Any:
        """The plan, with a copy of each CTE wherever it is used, so that each part stands alone."""
        plan = plan_of(frame)
        if not plan.containsPattern(self.named("trees.TreePattern").CTE()):
            return plan
        rule = self.context._jvm.java.lang.Class.forName(f"{_PACKAGE}optimizer.InlineCTE")
        others = [False] * (rule.getConstructors()[0].getParameterCount() - 1)
        return plan_of(self.frame(self.named("optimizer.InlineCTE")(True, *others).apply(plan)))

    def expression(self, sql: str, *children: Any) -> Any:
        """Parsed SQL. Given children, they take the place of its outermost operands."""
        parsed = self._parser.parseExpression(sql)
        return self.with_children(parsed, children) if children else parsed

    def with_children(self, tree: Any, children: Iterable[Any]) -> Any:
        return tree.withNewChildren(self.sequence(children))

    def with_arguments(self, tree: Any, changes: dict[int, Any]) -> Any:
        """A copy, with other values for some of its constructor's parameters."""
        arguments = self.context._gateway.new_array(
            self.context._jvm.java.lang.Object, tree.productArity()
        )
        for index in range(len(arguments)):
            arguments[index] = changes[index] if index in changes else tree.productElement(index)
        return tree.makeCopy(arguments)

    def aliases(self, names: Sequence[str], expressions: Sequence[Any]) -> list[Any]:
        pairs = zip(names, expressions, strict=True)
        return [self.expression(f"x AS {quoted(name)}", each) for name, each in pairs]

    def projected(self, plan: Any, columns: Iterable[Any]) -> Any:
        return self.named("plans.logical.Project")(self.sequence(columns), plan)

    def extended(self, rows: DataFrame, names: Sequence[str], values: Sequence[Any]) -> DataFrame:
        plan = plan_of(rows)
        columns = [*items(plan.output()), *self.aliases(names, values)]
        return self.frame(self.projected(plan, columns))

    def relabelled(self, rows: DataFrame, like: Any) -> DataFrame:
        """With its first columns passing for those of the plan `like`."""
        plan = plan_of(rows)
        columns = items(plan.output())
        for index, wanted in enumerate(items(like.output())):
            if not columns[index].exprId().equals(wanted.exprId()):
                columns[index] = self.named("expressions.Alias")(
                    columns[index],
                    wanted.name(),
                    wanted.exprId(),
                    wanted.qualifier(),
                    self.option(wanted.metadata()),
                    self.sequence(()),
                )
        return self.frame(self.projected(plan, columns))

    def semi_join(self, condition: Any, kept: DataFrame, other: DataFrame) -> DataFrame:
        join = self.named("plans.logical.Join")(
            plan_of(kept),
            plan_of(other),
            self.named("plans.JoinType").apply("leftsemi"),
            self.option(condition),
            self.named("plans.logical.JoinHint").NONE(),
        )
        return self.frame(join)

    def holds(self, tree: Any, pattern: str) -> bool:
        return bool(tree.containsPattern(getattr(self.named("trees.TreePattern"), pattern)()))

    def search(
        self, expressions: Any, pattern: str, wanted: Callable[[Any], bool]
    ) -> Iterator[Any]:
        """The wanted expressions among those that hold a `TreePattern`, innermost first."""
        for expression in items(expressions):
            if self.holds(expression, pattern):
                yield from self.search(expression.children(), pattern, wanted)
                if wanted(expression):
                    yield expression

    def is_subquery(self, expression: Any) -> bool:
        return self._is(expression, f"{_PACKAGE}expressions.SubqueryExpression")

    def rewritten(self, plan: Any, replacement: Callable[[Any], Any]) -> Any:
        """The plan with other leaves, in its subqueries too. A leaf's replacement may be None."""

        def value(part: Any) -> Any:
            if self._is(part, f"{_PACKAGE}expressions.Expression"):
                if not self.holds(part, "PLAN_EXPRESSION"):
                    return part
                if self.is_subquery(part):
                    return part.withNewPlan(self.rewritten(part.plan(), replacement))
                return self.with_children(part, map(value, items(part.children())))
            if self._is(part, "scala.collection.Seq"):
                return self.sequence(map(value, items(part)))
            return self.option(value(part.get())) if self._is(part, "scala.Some") else part

        children = items(plan.children())
        if not children:
            return replacement(plan) or plan
        plan = self.with_children(plan, [self.rewritten(child, replacement) for child in children])
        if plan.subqueries().isEmpty():
            return plan
        parts = {index: value(plan.productElement(index)) for index in range(plan.productArity())}
        return self.with_arguments(plan, parts)

    def _is(self, value: Any, java_class: str) -> bool:
        gateway = self.context._gateway
        return isinstance(value, JavaObject) and is_instance_of(gateway, value, java_class)
