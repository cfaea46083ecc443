"""Starts a trace at the record that a function failed on, without running that function."""

from collections.abc import Callable, Mapping
from typing import Any

from pyspark.sql import DataFrame
from pyspark.sql import functions as F

from spa_jupyter.executor.pipeline import Step
from spa_jupyter.executor.wire import WireSite
from spa_jupyter.lineage import shipped
from spa_jupyter.lineage.building import graph_of
from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Rows
from spa_jupyter.lineage.nodes import Node, leading_to
from spa_jupyter.lineage.rdd_selections import RddNode, Records, Tags
from spa_jupyter.lineage.rdd_shuffles import Keyed
from spa_jupyter.lineage.tracing import Pipeline, Position
from spa_jupyter.model.errors import Refused
from spa_jupyter.spark.definitions import own_function
from spa_jupyter.spark.job import Job
from spa_jupyter.spark.loading import load_steps
from spa_jupyter.spark.operators import UdfCall, new_column
from spa_jupyter.spark.stages import place_in_stage, previous, serial_of
from spa_jupyter.stepping.flow import Flow

_LOST = "Spa cannot find this record's step in the pipeline. Trace its dataset with spa.trace()."


def from_failure(
    dataset: Any, job: Job, site: WireSite, record: Any, place: tuple[int, int]
) -> Position:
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
        if isinstance(node, Keyed) and place_in_stage(node.rdd)[0] == base:
            key = Records(node, tags=Tags(frozenset([node.tag_of()(record)])))
            if inputs := node.back(key, 0):
                return Position(Pipeline(inputs.node), inputs)
    raise Refused(_LOST)


def _serial(node: RddNode) -> int | None:
    return None if previous(node.rdd) is None else serial_of(own_function(node.rdd))


def _selected(node: RddNode, record: Any, place: tuple[int, int]) -> Records:
    """By key or position where they are sure, and else with all the records equal to it."""
    if isinstance(node, Keyed):
        return Records(node, tags=Tags(frozenset([node.tag_of()(record)])))
    (partition, index), outline, at_indices = place, shipped.outline, shipped.at_indices
    if partition < node.tagged.getNumPartitions():
        hits = node.rdd.context.runJob(
            node.tagged, lambda rows: at_indices({index}, rows)[1], [partition]
        )
        for _, tag, value in hits:
            if not node.shuffled or outline(value) == outline(record):
                return Records(node, tags=Tags(frozenset([tag])))
    text = outline(record)
    return Records(node, test=lambda value: outline(value) == text)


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
        if not isinstance(record, Mapping) or len(record) != len(call.keywords):
            continue
        names = [f"{name} (argument)" for name in record]
        root = graph_of(call.arguments(names, None))
        assert isinstance(root, FrameNode)
        rows = _with_values(root.tagged, names, tuple(record.values()))
        if not rows.isEmpty():
            return Position(Pipeline(root), Rows(root, rows), _udf_failing(call, names))
    raise Refused("A replay gave the function no row with these arguments." if calls else _LOST)


def _with_values(rows: DataFrame, names: list[str], values: tuple[Any, ...]) -> DataFrame:
    """Compared as JSON, since Spark cannot compare maps."""
    columns, text = [F.col(f"`{name}`") for name in names], new_column()
    schema = rows.select(columns).schema
    as_text = F.to_json(F.struct(*columns), {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS"})
    wanted = rows.sparkSession.createDataFrame([values], schema).select(as_text.alias(text))
    return Ids(wanted, [text]).keep(rows.withColumn(text, as_text), [text]).drop(text)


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
