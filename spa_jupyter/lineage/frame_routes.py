"""Follows traced rows along a DataFrame's steps, and fetches them at each, for the stepper.

A step that makes each row from one row alone runs on the rows that are at hand. Any other takes a
job of the trace.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Rows
from spa_jupyter.lineage.frame_steps import Step
from spa_jupyter.lineage.nodes import Node
from spa_jupyter.model.stepping import Company
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.plan.expressions import names_in
from spa_jupyter.spark.plan.operators import Kind, Operator
from spa_jupyter.spark.row_values import rows_of
from spa_jupyter.stepping.frames.route import Sample, Visit

MOST_ROWS = 1000
_KEEPING_ROWS = ("sort", "repartition", "rebalance", "alias", "hint")
_GENERATING = ("explode", "expand", "lateral join")
_BY_CHANCE = "This step is not deterministic, so its values may differ from the job's."
_LAST = "The row goes no further: this step gives nothing for it."


def is_join(node: Step) -> bool:
    return node.name.endswith(" join") and node.name not in _GENERATING


def runs_locally(node: Step) -> bool:
    operator = node.operator
    if operator.kind is not Kind.ROW_WISE or node.parents[1:] or node.name in _GENERATING:
        return False
    parts = in_order([each.value for each in operator.evaluator.outputs], lambda part: part.parts)
    return not (operator.order_dependent or operator.nondeterministic or any(e.udf for e in parts))


class Walk:
    def __init__(
        self,
        readers: Mapping[Node, Sequence[Node]],
        as_written: Mapping[Node, Operator] | None = None,
        check_time: Callable[[], None] = lambda: None,
    ) -> None:
        """`as_written` has the user's own operators, if the nodes are of a rewritten plan."""
        self._readers, self._as_written, self._check_time = readers, as_written or {}, check_time

    def operator(self, node: FrameNode) -> Operator:
        return self._as_written.get(node, node.operator)

    def behind(self, selection: Rows, columns: Iterable[str] = ()) -> tuple[list[Visit], Sample]:
        """The steps from a source to the one that gives these rows, and the rows.

        At a join it takes the side that these columns, in lower case, come from.
        """
        wanted = set(columns)
        hops: list[tuple[Step, int, Rows]] = []
        while isinstance(node := selection.node, Step):
            self._check_time()
            if (origin := self._origin(node, selection, wanted)) is None:
                break
            wanted = _made_from(self.operator(node), wanted)
            hops.append((node, origin[0], selection))
            selection = origin[1]
        sample = self.sample(selection)
        visits = [] if isinstance(node, Step) else [self.source(node, sample)]
        for step, branch, leaving in reversed(hops):
            visits.append(self._visit(step, branch, sample, leaving))
            sample = self._leaving(step, sample, leaving)
        return visits, sample

    def source(self, node: FrameNode, sample: Sample) -> Visit:
        note = node.caveat and f"Spa cannot go back from here: {node.caveat}."
        return Visit(self.operator(node), sample, note=note)

    def ahead(self, selection: Rows, sample: Sample, until: Node | None = None) -> Iterator[Visit]:
        """The steps that these rows go on through, and the result. Or those before `until`.

        In that case the last has no operator, and holds the rows that reach it.
        """
        while isinstance(step := next(iter(self._readers.get(selection.node, ())), None), Step):
            if step is until:
                break
            branch, selection = step.parents.index(selection.node), _made_of(step, selection)
            yield self._visit(step, branch, sample, selection)
            sample = self._leaving(step, sample, selection)
            if not sample.rows:
                return
        yield Visit(None, sample)

    def sample(self, selection: Rows | None, node: FrameNode | None = None) -> Sample:
        self._check_time()
        node = selection.node if selection else node
        assert node
        return (
            _first(self.operator(node), selection.data())
            if selection
            else Sample(self.operator(node), [])
        )

    def _origin(self, step: Step, selection: Rows, wanted: set[str]) -> tuple[int, Rows] | None:
        """The first input that has rows behind these, unless more is wanted of a join's second."""
        if step.operator.kind is Kind.WINDOW:  # without the other rows of their frames
            return 0, Rows(step.children[0], ids=selection.ids)
        branches = list(range(len(step.children)))
        if is_join(step) and wanted and len(branches) == 2:
            sides = [{name.lower() for name in e.operator.frame.columns} for e in step.children]
            branches.sort(key=lambda branch: -len(sides[branch] & wanted))
        for branch in branches:
            always = ("inner join",) if branch else ("inner join", "left outer join")
            may_lack = step.children[1:] and step.name not in always
            rows = step.to_child(selection, branch)
            if not (may_lack or step.operator.kind is Kind.GROUPING) or not rows.data().isEmpty():
                return branch, rows
        return None

    def _visit(self, step: Step, branch: int, own: Sample, leaving: Rows) -> Visit:
        operator = self.operator(step)
        visit = Visit(
            operator, own, branch=branch, note=_BY_CHANCE * operator.nondeterministic or None
        )
        if is_join(step):
            partners = self.sample(step.backward(leaving, 1 - branch), step.parents[1 - branch])
            return replace(visit, company=Company.PARTNERS, others=partners)
        if operator.kind is Kind.WINDOW:
            frame = self.sample(step.to_child(leaving, 0))
            return replace(visit, company=Company.FRAME, others=frame)
        if operator.kind is Kind.GROUPING and branch < len(step.children):
            first = own.local(step.operator, own.rows[:1])
            rows = step.to_child(
                group_of(step, step.operator.with_keys(branch, first, step.ids[:-1])), branch
            )
            members = self.sample(rows)
            group = rows.data() if members.cut else members.local(operator)
            return replace(visit, company=Company.GROUP, others=members, group=group)
        return visit

    def _leaving(self, step: Step, own: Sample, selection: Rows) -> Sample:
        self._check_time()
        if step.name in _KEEPING_ROWS:
            return replace(own, operator=self.operator(step))
        if runs_locally(step):
            with suppress(AnalysisException):  # on Connect, it may name a hidden column
                made = _first(
                    self.operator(step), step.operator.over([own.local(step.operator)], [])
                )
                if made.rows or not own.cut:
                    return replace(made, cut=own.cut)
        return self.sample(selection)


def _made_from(operator: Operator, columns: set[str]) -> set[str]:
    """The names that these columns' values have before the step."""
    outputs = operator.evaluator.outputs if columns else ()
    made = {each.name.lower(): each.value.sql for each in outputs if each.name}
    return {name for each in columns for name in (names_in(made[each]) if each in made else [each])}


def _made_of(step: Step, entering: Rows) -> Rows:
    if step.operator.kind is Kind.WINDOW:  # without the other rows whose frames hold them
        return Rows(step, ids=entering.ids)
    return step.forward(entering, step.parents.index(entering.node)) or step.nothing()


def group_of(step: Step, keys: DataFrame) -> Rows:
    """`keys` has the columns that identify one of a grouping's rows, less its marker."""
    return Rows(step, ids=Ids(keys.withColumn(step.ids[-1], F.lit(True)), step.ids))


def ended(visits: list[Visit]) -> list[Visit]:
    """With a note on the last, unless it is the result."""
    *earlier, last = visits
    return [*earlier, replace(last, note=_LAST)] if last.operator else visits


def _first(operator: Operator, rows: DataFrame) -> Sample:
    found = rows_of(rows.limit(MOST_ROWS + 1))
    return Sample(operator, found[:MOST_ROWS], len(found) > MOST_ROWS)
