"""Which line of the user's code made a node or an expression of a classic plan."""

import json
from functools import cached_property
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.spark.call_sites import CallSite, Step, step_of, steps_to
from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.plan.nodes import Node
from spa_jupyter.spark.classic.plan.operators import ClassicOperator
from spa_jupyter.spark.expression_sites import Clue, expression_site
from spa_jupyter.spark.plan.operators import Operator


class CallSites:
    """For the user's own DataFrame. A node may come from its analyzed plan or a rewriting of it."""

    def __init__(self, dataframe: DataFrame) -> None:
        self._context = dataframe.sparkSession.sparkContext
        self._steps = steps_to(step_of(dataframe))

    @cached_property
    def _claims(self) -> Any:
        claims = new_instance(self._context, "Claims")
        for number, step in enumerate(self._steps):
            if step.plan is not None:
                claims.claim(step.plan, number)
        return claims

    def step_of(self, node: Node) -> Step | None:
        """The call that made it. One call may make several nodes, and SQL text makes many."""
        return self._describe(node)[0]

    def site_of(self, node: Node) -> CallSite | None:
        """An expression's own place if that is certain, and else its step's."""
        step, clue = self._describe(node)
        if clue.function is None and clue.fragment is None:
            return step.site if step else None
        own = expression_site([step], clue) if step else None
        # A view's SQL is parsed again by each query that reads it.
        if own is None and (clue.fragment or step is None):
            own = expression_site(self._steps, clue)
        return own or (step.site if step else None)

    def of_operator(self, operator: Operator) -> CallSite | None:
        assert isinstance(operator, ClassicOperator)
        return self.site_of(operator.core)

    def _describe(self, node: Node) -> tuple[Step | None, Clue]:
        number, context, function, sql = json.loads(self._claims.describe(node.java))
        clue = Clue.of(context if function or context.startswith("== SQL") else "", sql, function)
        return None if number is None else self._steps[number], clue
