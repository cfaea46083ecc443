"""Starts a trace at the record that a function failed on, without running that function."""

from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import Row
from pyspark.sql import functions as F

from spa_jupyter.executor.by_value.lineage import outline
from spa_jupyter.executor.by_value.lines import at_indices
from spa_jupyter.executor.rdd.pipeline import Step
from spa_jupyter.executor.wire import WireSite
from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Rows
from spa_jupyter.lineage.graph import graph_of
from spa_jupyter.lineage.nodes import Node, leading_to
from spa_jupyter.lineage.rdd_selections import RddNode, Records, Tags
from spa_jupyter.lineage.rdd_steps import ByKey
from spa_jupyter.lineage.tracing import Pipeline, Position
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark import errors
from spa_jupyter.spark.backend import Job
from spa_jupyter.spark.classic.rdds.definitions import own_function
from spa_jupyter.spark.classic.rdds.graph import previous
from spa_jupyter.spark.classic.rdds.stages import place_in_stage, serial_of
from spa_jupyter.spark.datasets import is_dataframe, plan_of
from spa_jupyter.spark.plan.operators import UdfCall, new_column
from spa_jupyter.spark.rows import whole_rows
from spa_jupyter.spark.unpickling import load_steps
from spa_jupyter.stepping.python.flow import Flow

_LOST = "Spa cannot find this record's step in the pipeline. Trace its dataset with spa.trace()."


def from_failure(
    dataset: Any, job: Job, site: WireSite, record: Any, place: tuple[int, int]
) -> Position:
    if is_dataframe(dataset) and not plan_of(dataset).supports_udf_calls:
        return from_row(dataset, _whole_row(dataset, job, site, record))
    nodes = leading_to(graph_of(dataset))
    if site["function"].startswith("udf-"):
        return _from_udf(nodes, job.original_bytes(site["function"]), record)
    steps, first = load_steps(job, site["function"]), site["first_step"]
    stage = job.graph.vertices[job.graph.holders[site["function"]][0]]
    base = job.graph.vertices[stage.edges[0][0]].rdd
    maker = steps[first - 1].serial if first else None
    fails = _failing(steps[first : site["step"] + 1], place[0])
    rdds = [node for node in nodes if isinstance(node, RddNode)]
    for node in rdds:
        if place_in_stage(node.rdd) == (base, first) and maker in (None, _serial(node)):
            return Position(Pipeline(node), _selected(node, record, place), fails)
    for node in rdds:
        # The function that merges a key's values failed, so the step has no record of that key.
        if isinstance(node, ByKey) and place_in_stage(node.rdd)[0] == base:
            key = Records(node, tags=Tags(frozenset([node.tag_of()(record)])))
            if inputs := node.backward(key, 0):
                return Position(Pipeline(inputs.node), inputs)
    raise Refused(_LOST, slug="record-not-traceable")


def _serial(node: RddNode) -> int | None:
    return None if previous(node.rdd) is None else serial_of(own_function(node.rdd))


def _selected(node: RddNode, record: Any, place: tuple[int, int]) -> Records:
    """By key or position where they are sure, and else with all the records equal to it."""
    if isinstance(node, ByKey):
        return Records(node, tags=Tags(frozenset([node.tag_of()(record)])))
    partition, index = place
    if partition < node.tagged.getNumPartitions():
        hits = node.rdd.context.runJob(
            node.tagged, lambda rows: at_indices({index}, rows)[1], [partition]
        )
        for _, tag, value in hits:
            if (node.aligned and not node.shuffled) or outline(value) == outline(record):
                return Records(node, tags=Tags(frozenset([tag])))
    text = outline(record)
    equal = Records(node, test=lambda value: outline(value) == text)
    if equal.data().isEmpty():
        raise Refused(
            "A replay gave the function no such record. Is the pipeline deterministic?",
            slug="record-not-traceable",
        )
    return equal


def _failing(steps: list[Step], partition: int) -> Callable[[Any], bool]:
    def fails(record: Any) -> bool:
        flow = Flow(steps, partition, frozenset())
        list(flow.run([record], 0))
        return bool(flow.failures)

    return fails


def _from_udf(nodes: list[Node], pickled: bytes, record: Any) -> Position:
    """From all the rows that give the function these arguments."""
    operators = [node.operator for node in nodes if isinstance(node, FrameNode)]
    calls = [call for each in operators for call in each.udf_calls() if call.pickled == pickled]
    for call in calls:
        if not isinstance(record, Mapping):
            continue
        given = {f"key {n}": v for n, v in enumerate(record["key"])} if call.by_key else record
        if len(given) != len(call.keywords):
            continue
        values = {f"{name} (argument)": value for name, value in given.items()}
        root = graph_of(call.arguments(list(values), None))
        assert isinstance(root, FrameNode)
        columns = root.operator.frame.columns
        if rows := _with_values(root, {columns.index(n): v for n, v in values.items()}):
            return Position(Pipeline(root), rows, _udf_failing(call, list(values)))
    raise Refused(
        "A replay gave the function no row with these arguments." if calls else _LOST,
        slug="record-not-traceable",
    )


def _whole_row(dataset: Any, job: Job, site: WireSite, record: Any) -> Row:
    is_udf = job.original_bytes(site["function"]).__eq__
    arguments = [tuple(record.values())] if isinstance(record, Mapping) else []
    for row in whole_rows(dataset, is_udf, site["function_name"], arguments):
        if row is not None:
            return row
    raise Refused(_LOST, slug="record-not-traceable")


def from_row(dataset: Any, row: Any) -> Position:
    """From a row that an expression failed on, at the last step that can still compute it."""
    names = list(getattr(row, "__fields__", ()))
    for node in reversed(leading_to(graph_of(dataset))):
        if not isinstance(node, FrameNode):
            continue
        if node.operator.frame.columns == names:
            start, values = node, dict(enumerate(row))
        elif (key := _key_columns(node, names)) is not None:
            start, values = node.parents[0], dict(zip(key, row, strict=False))
        else:
            continue
        try:
            with errors.unlogged():
                rows = _with_values(start, values)
        except (TypeError, ValueError):
            continue  # columns of the same names, and other types
        except Exception as error:
            if not errors.is_from_jvm(error) or errors.is_cancellation(error):
                raise
            continue  # this is the failing step, or one after it
        if rows:
            return Position(Pipeline(start), rows)
    raise Refused(_LOST, slug="record-not-traceable")


def _key_columns(node: FrameNode, names: list[str]) -> list[int] | None:
    """If these are the columns of one of its groups, a key and then calls: where the key is."""
    if node.name != "aggregate":
        return None
    keys, calls = names[: node.operator.key_count], names[node.operator.key_count :]
    columns = node.parents[0].operator.frame.columns
    functions = {call.partition("(")[0] + "(" for call in calls}
    is_group = calls and all(each in node.operator.results for each in functions)
    if is_group and all(columns.count(key) == 1 for key in keys):
        return [columns.index(key) for key in keys]
    return None


def _with_values(node: FrameNode, values: dict[int, Any]) -> Rows | None:
    """The rows with these values, by column number. As JSON, since Spark cannot compare maps."""
    names = [name if name in node.ids else new_column() for name in node.tagged.columns]
    rows, own = node.tagged.toDF(*names), [name for name in names if name not in node.ids]
    if values:
        columns, text = [own[number] for number in values], new_column()
        as_text = F.to_json(F.struct(*columns), {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS"})
        one = rows.sparkSession.createDataFrame(
            [tuple(values.values())], rows.select(columns).schema
        )
        wanted = Ids(one.select(as_text.alias(text)), [text])
        rows = wanted.keep(rows.withColumn(text, as_text), [text])
    ids = Ids(rows, node.ids)
    return Rows(node, ids=ids) if ids.size else None


def _udf_failing(call: UdfCall, names: list[str]) -> Callable[[Any], bool] | None:
    function, pairs = call.function(), list(zip(names, call.keywords, strict=True))

    def fails(row: Any) -> bool:
        by_name = {keyword: row[name] for name, keyword in pairs if keyword}
        try:
            function(*(row[name] for name, keyword in pairs if not keyword), **by_name)
        except Exception:
            return True
        return False

    return fails if call.by_row else None
