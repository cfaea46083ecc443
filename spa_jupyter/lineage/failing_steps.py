"""Finds the step at which a captured row fails in the JVM, and the way that it came there.

A step counts only once it has been seen to fail on the row, with the error that the job had.
"""

import datetime
import decimal
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import NamedTuple

from pyspark.sql import DataFrame, Row
from pyspark.sql.types import DataType, StructType

from spa_jupyter.lineage.frame_routes import Walk, group_of, is_join, runs_locally
from spa_jupyter.lineage.frame_selections import FrameNode, Rows
from spa_jupyter.lineage.frame_steps import Opaque, Step
from spa_jupyter.lineage.graph import graph_of
from spa_jupyter.lineage.nodes import Node, leading_to
from spa_jupyter.lineage.tracing import Pipeline, with_values
from spa_jupyter.model.errors import Refused
from spa_jupyter.model.stepping import Company
from spa_jupyter.spark import errors
from spa_jupyter.spark.datasets import is_dataframe, plan_of
from spa_jupyter.spark.plan.expressions import names_in
from spa_jupyter.spark.plan.operators import Kind, Operator
from spa_jupyter.spark.row_values import local_frame, row_of, rows_of, stayed_a_number
from spa_jupyter.stepping.frames.route import Sample, Visit
from spa_jupyter.stepping.frames.values import unlikeness, values_of

_MOST_TRIED = 12
_HELD_AS: dict[str, type] = {
    **dict.fromkeys(("byte", "short", "integer", "long"), int),
    **dict.fromkeys(("float", "double"), float),
    **dict.fromkeys(("timestamp", "timestamp_ntz"), datetime.datetime),
    "string": str,
    "boolean": bool,
    "decimal": decimal.Decimal,
    "date": datetime.date,
    "array": list,
    "map": dict,
    "struct": tuple,
}
_NO_PARTNER = (
    "It fails before Spark looks for a partner, so the other side's columns are null here."
)
_MOVED = (
    "Spark ran this step earlier than it is written. Columns that it had not made yet are null."
)


class _Start(NamedTuple):
    """The node that gave the captured row, and the step that may fail on it."""

    giver: FrameNode
    row: Row
    between: tuple[Step, ...]
    step: Step
    partner: Row | None = None


class _Way(NamedTuple):
    walk: Walk
    twin: Callable[[FrameNode], FrameNode]
    """Gives a node's twin in the plan that is walked."""


class FailingStep:
    def __init__(self, dataframe: DataFrame, row: Row, error_class: str, expression: str | None):
        self._row, self._error_class, self._expression = row, error_class, expression
        self._dataframe = dataframe

    @cached_property
    def _pipelines(self) -> list[Pipeline]:
        """The query's, and then one for each input of a step that no trace can pass."""
        dataset = self._dataframe
        pipelines = [
            Pipeline(graph_of(plan_of(dataset).in_steps() if is_dataframe(dataset) else dataset))
        ]
        for pipeline in pipelines:
            for node in _frame_nodes(pipeline):
                for rows in node.operator.untraced:
                    pipelines.append(beneath := Pipeline(graph_of(rows)))
                    if len(node.operator.untraced) == 1:
                        beneath.readers[beneath.root].append(Opaque(node.operator, [beneath.root]))
        return pipelines

    @cached_property
    def _nodes(self) -> list[FrameNode]:
        return [node for pipeline in self._pipelines for node in _frame_nodes(pipeline)]

    @cached_property
    def _readers(self) -> dict[Node, list[Node]]:
        return {node: each.readers[node] for each in self._pipelines for node in each.nodes}

    @property
    def visit(self) -> Visit | None:
        """If the row alone shows the failure. It reads none of the query's input."""
        return self._found[1] if self._found else None

    def route(self, check_time: Callable[[], None]) -> list[Visit]:
        """From the source to the step that fails. It runs the steps before that one again."""
        if self._found is None:
            return self._searched(check_time)
        start, visit = self._found
        try:
            return self._traced(start, visit, self._walk(None, check_time))
        except errors.SPARK_ERRORS as error:
            if errors.is_cancellation(error) or errors.is_task_failure(error):
                raise
        # An earlier step fails too, on this row or another.
        last = start.between[-1] if start.between else start.giver
        return self._traced(start, visit, self._walk(last, check_time))

    @cached_property
    def _found(self) -> tuple[_Start, Visit] | None:
        @cache
        def distance(step: Step) -> int:
            outputs = step.operator.evaluator.outputs
            return min((unlikeness(each.value, self._expression) for each in outputs), default=999)

        starts = sorted(self._starts(), key=lambda each: (distance(each.step), len(each.between)))
        for start in starts[:_MOST_TRIED]:
            if self._fails(visit := _visit(start)):
                return start, visit
        return None

    def _starts(self) -> Iterator[_Start]:
        """A filter may run below the steps that are written before it."""
        row = self._row
        for node in self._nodes:
            if isinstance(node, Step) and is_join(node):
                left, right = (each.operator.frame.schema for each in node.parents[:2])
                if _fits(row, StructType([*left, *right])):
                    own, partner = row_of(left.names, [*row[: len(left)]]), [*row[len(left) :]]
                    yield _Start(node.parents[0], own, (), node, row_of(right.names, partner))
            if _fits(row, node.operator.frame.schema):
                later = list(self._after(node))
                yield from (_Start(node, row, (*later[:at],), e) for at, e in enumerate(later))

    def _after(self, node: Node) -> Iterator[Step]:
        while isinstance(reader := next(iter(self._readers.get(node, ())), None), Step):
            yield reader
            node = reader

    def _fails(self, visit: Visit) -> bool:
        values = values_of(visit, 0, self._expression)
        raised = filter(None, (values.error_of(each.value) for each in values.outputs))
        return any(_class_of(each) == self._error_class for each in raised)

    def _walk(self, tolerant_to: FrameNode | None, check_time: Callable[[], None]) -> _Way:
        if tolerant_to is None:
            return _Way(Walk(self._readers, None, check_time), lambda node: node)
        own, twins = (
            leading_to(tolerant_to),
            Pipeline(graph_of(tolerant_to.operator.evaluator.tolerant())),
        )
        if len(own) != len(twins.nodes):
            raise _lost("An earlier step fails too, and Spa cannot trace this row past it.")
        pairs = {
            node: twin
            for node, twin in zip(own, twins.nodes, strict=True)
            if isinstance(node, FrameNode) and isinstance(twin, FrameNode)
        }
        as_written: dict[Node, Operator] = {twin: node.operator for node, twin in pairs.items()}
        return _Way(Walk(twins.readers, as_written, check_time), pairs.__getitem__)

    def _traced(self, start: _Start, visit: Visit, way: _Way) -> list[Visit]:
        walk, twin = way
        selection = with_values(twin(start.giver), dict(enumerate(start.row)))
        if selection is None:
            raise _lost(
                "The steps before this one no longer give this row. Are they deterministic?"
            )
        failing = values_of(visit, 0, self._expression).failing
        visits, sample = walk.behind(selection, names_in(failing.value.sql) if failing else set())
        *between, last = walk.ahead(selection, sample, until=start.step)
        if last.operator:
            return [*visits, *between, last, visit]
        if start.between and self._fails(whole := replace(visit, own=last.own, note=None)):
            visit = whole
        return [*visits, *between, visit]

    def _searched(self, check_time: Callable[[], None]) -> list[Visit]:
        """For a row that lacks what the step reads: a group's totals, or a window's values."""
        for pipeline in self._pipelines:
            if isinstance(root := pipeline.root, FrameNode):
                way = cache(partial(self._walk, root, check_time))
                for node in _frame_nodes(pipeline):
                    select = self._selector(node)
                    selection = select(way().twin(node)) if select else None
                    if selection and (visits := self._until_failing(way().walk, selection)):
                        return visits
        raise self._unplaced()

    def _until_failing(self, walk: Walk, selection: Rows) -> list[Visit]:
        visits, sample = walk.behind(selection)
        for visit in walk.ahead(selection, sample):
            visits.append(visit)
            if self._fails(visit):
                return visits
        return []

    def _selector(self, node: FrameNode) -> Callable[[FrameNode], Rows | None] | None:
        row, names, schema = self._row, self._row.__fields__, node.operator.frame.schema
        places = [at for at, name in enumerate(schema.names) if name in names]
        if len(places) < len(schema) and _fits(row, StructType([schema[at] for at in places])):
            return lambda twin: with_values(twin, dict(zip(places, row, strict=True)))
        if node.name != "aggregate" or len(row) < (count := node.operator.key_count):
            return None
        keys = StructType([node.tagged.schema[name] for name in node.ids[:-1]])
        if not _fits(row_of(keys.names, list(row[:count])), keys):
            return None

        def members(twin: FrameNode) -> Rows | None:
            assert isinstance(twin, Step)
            types = twin.tagged.select(twin.ids).schema
            key = local_frame(twin.tagged.sparkSession, [(*row[:count], True)], types)
            rows = twin.to_child(group_of(twin, key), 0)
            return None if rows.data().isEmpty() else rows

        return members

    def _unplaced(self) -> Refused:
        hidden = (each.caveat for each in self._nodes if each.operator.kind is Kind.STOP)
        why = next(hidden, None) or "it may be in a correlated subquery, or not deterministic"
        return _lost(f"Spa found no step that fails again on this row: {why}.")


def _class_of(error: BaseException) -> str:
    if errors.is_from_jvm(error) and errors.is_task_failure(error):
        return errors.python_cause(errors.full_text(error))[0].rpartition(".")[2]
    return errors.describe(error).error_class


def _frame_nodes(pipeline: Pipeline) -> list[FrameNode]:
    return [each for each in pipeline.nodes if isinstance(each, FrameNode)]


def _visit(start: _Start) -> Visit:
    node, row, is_whole = start.giver, start.row, True
    for step in start.between:
        made = _made_locally(step, Sample(node.operator, [row]))
        is_whole &= made is not None
        node, row = step, made or _by_name(row, step)
    step, branch = start.step, start.step.parents.index(node)
    visit = Visit(step.operator, Sample(node.operator, [row]), branch=branch)
    if is_join(step):
        others = Sample(step.parents[1 - branch].operator, [start.partner] if start.partner else [])
        note = None if start.partner else _NO_PARTNER
        visit = replace(visit, company=Company.PARTNERS, others=others, note=note)
    return visit if is_whole else replace(visit, note=_MOVED)


def _made_locally(step: Step, given: Sample) -> Row | None:
    if step.name == "filter":
        return given.rows[0]
    with suppress(*errors.SPARK_ERRORS):
        if runs_locally(step):
            made = step.operator.over([given.local(step.operator)], [])
            return next(iter(rows_of(made.limit(1))), None)
    return None


def _by_name(row: Row, step: Step) -> Row:
    schema, held = step.operator.frame.schema, dict(zip(row.__fields__, row, strict=True))
    if step.operator.kind is Kind.UNION:
        held = dict(zip(schema.names, row, strict=False))
    values = [(held.get(each.name), each.dataType) for each in schema]
    return row_of(schema.names, [value if _is_a(value, kind) else None for value, kind in values])


def _fits(row: Row, schema: StructType) -> bool:
    kinds = [each.dataType for each in schema]
    return list(row.__fields__) == schema.names and all(map(_is_a, row, kinds))


def _is_a(value: object, kind: DataType) -> bool:
    is_a = value is None or isinstance(value, _HELD_AS.get(kind.typeName(), object))
    return is_a or stayed_a_number(value, kind)


def _lost(why: str) -> Refused:
    return Refused(why, slug="record-not-traceable")
