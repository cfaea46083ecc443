"""Which line of the user's code made a relation of a Connect client's plan."""

from pyspark.sql import DataFrame

from spa_jupyter.spark.call_sites import CallSite, Step, step_of, steps_to
from spa_jupyter.spark.connect.plan.operators import ConnectOperator
from spa_jupyter.spark.expression_sites import Clue, expression_site
from spa_jupyter.spark.plan.operators import Operator


class CallSites:
    """For the user's own DataFrame. A relation is known by its plan id."""

    def __init__(self, dataframe: DataFrame) -> None:
        steps = [step for step in steps_to(step_of(dataframe)) if step.plan is not None]
        self._steps = sorted(((step.plan._plan_id, step) for step in steps), key=lambda e: e[0])

    def step_of(self, plan_id: int) -> Step | None:
        """Ids count up, and a call that makes several relations returns the last."""
        for last, step in self._steps:
            if last >= plan_id:
                return step if last == plan_id or step.parents else None
        return None

    def of_operator(self, operator: Operator) -> CallSite | None:
        assert isinstance(operator, ConnectOperator)
        return self.site_of(operator.relation.id)

    def site_of(
        self, plan_id: int, function: str | None = None, sql: str | None = None
    ) -> CallSite | None:
        """That of the step or, if it is certain, of its expression with this function and SQL."""
        if (step := self.step_of(plan_id)) is None:
            return None
        clues = [Clue(fragment=sql), Clue.of("", sql, function)]
        return next(filter(None, (expression_site([step], clue) for clue in clues)), step.site)
