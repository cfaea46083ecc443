"""Makes the graph of the steps behind a dataset. This runs no job."""

from typing import Any

from spa_jupyter.executor.rdd.pipeline import Shape, Step, take_apart
from spa_jupyter.lineage import frame_steps, rdd_steps
from spa_jupyter.lineage.conversions import FromFrame, FromRdd
from spa_jupyter.lineage.frame_steps import FileSource, FrameSource, ParquetSource
from spa_jupyter.lineage.nodes import Node
from spa_jupyter.lineage.rdd_steps import RddSource, TextSource
from spa_jupyter.model.source import where
from spa_jupyter.spark.classic.rdds.definitions import Definition, definition_of, own_function
from spa_jupyter.spark.classic.rdds.graph import lone_step, operation_of, parents_of, previous
from spa_jupyter.spark.classic.rdds.stages import PickledCode
from spa_jupyter.spark.classic.sources import is_collection, text_behind
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.plan.operators import Kind, Operator

_BY_OPERATION: dict[str, Any] = {
    name: rule
    for rule, names in {
        rdd_steps.ByKey: "reduceByKey foldByKey aggregateByKey combineByKey groupByKey groupBy "
        "distinct cogroup groupWith intersection",
        rdd_steps.Joined: "join leftOuterJoin rightOuterJoin fullOuterJoin",
        rdd_steps.Subtracted: "subtract subtractByKey",
        rdd_steps.Rearranged: "sortBy sortByKey repartition coalesce partitionBy "
        "repartitionAndSortWithinPartitions",
        rdd_steps.Union: "union __add__",
        rdd_steps.Zipped: "cartesian zip",
    }.items()
    for name in names.split()
}
_BY_KIND: dict[Kind, Any] = {
    Kind.ROW_WISE: frame_steps.RowWise,
    Kind.UNION: frame_steps.Union,
    Kind.GROUPING: frame_steps.Grouping,
    Kind.WINDOW: frame_steps.Windowed,
    Kind.OPAQUE: frame_steps.Opaque,
    Kind.CONSTANT: frame_steps.Constant,
}
_MOST_OF_A_TOP = 10_000
_POSITIONAL = ("Sampler.", ".zipWith")
_IN_A_SHUFFLE = ("ByKey", "partitionBy", "repartitionAndSort")
_UNSEEN = (
    "it was made inside the JVM, or before spa_jupyter was imported. In that case, define it again"
)


def graph_of(dataset: Any) -> Node:
    code = PickledCode()
    parts: dict[int, list[Any]] = {}

    def parts_of(thing: Any) -> list[Any]:
        parts[id(thing)] = _rdd_parts(thing) if isinstance(thing, RDD) else _frame_parts(thing)
        if isinstance(thing, Operator) and thing.rdds:
            code.add(thing.rdds[1])
        return parts[id(thing)]

    if isinstance(dataset, RDD):
        root: Any = dataset
        code.add(dataset)
    else:
        root = plan_of(dataset).operators()
    nodes: dict[int, Node] = {}
    for thing in in_order([root], parts_of):
        parents = [nodes[id(part)] for part in parts[id(thing)]]
        make = _rdd_node if isinstance(thing, RDD) else _frame_node
        nodes[id(thing)] = make(thing, parents, code)
    return nodes[id(root)]


def _step(rdd: "RDD[Any]") -> Step:
    return take_apart(own_function(rdd))[0]


def _rdd_parts(rdd: "RDD[Any]") -> list[Any]:
    operation, parents = operation_of(rdd), list(parents_of(rdd))
    if operation == "rdd":
        return [plan_of(parents[0]).operators()]
    if operation in _BY_OPERATION:
        return parents
    step = lone_step(rdd)
    stops = not step or any(name in step.closure for name in (*_IN_A_SHUFFLE, "parallelize"))
    return [] if stops else parents


def _rdd_node(rdd: "RDD[Any]", parents: list[Any], code: PickledCode) -> Node:
    definition = definition_of(rdd)
    node: Node
    if not parents:
        node = _rdd_source(rdd, definition, code)
    elif definition and definition.operation == "rdd":
        node = FromFrame(rdd, parents, code)
    elif definition and definition.operation in _BY_OPERATION:
        node = _BY_OPERATION[definition.operation](rdd, parents, code)
    elif (step := _step(rdd)).shape not in (Shape.PARTITION, Shape.FOREACH):
        node = rdd_steps.PerRecord(rdd, parents, code)
    elif any(name in step.closure for name in _POSITIONAL):
        node = rdd_steps.Positional(rdd, parents, code)
    else:
        node = rdd_steps.PerPartition(rdd, parents, code)
    if definition:
        node.where = where(definition.file, definition.line)
    return node


def _rdd_source(rdd: "RDD[Any]", definition: Definition | None, code: PickledCode) -> RddSource:
    if files := text_behind(rdd):
        return TextSource(rdd, code, files, definition.time if definition else None)
    if definition and definition.operation != "checkpoint" and not definition.parents:
        path = definition.arguments.get("path") or definition.arguments.get("name")
        source = RddSource(rdd, code, definition.operation, str(path or "collection"))
        source.detail = str(path or "")
        return source
    if is_collection(rdd) or (previous(rdd) is not None and "parallelize" in _step(rdd).closure):
        return RddSource(rdd, code, "parallelize", "collection")
    name = definition.operation if definition else "earlier RDD"
    stop = RddSource(rdd, code, name, name)
    stop.shuffled = True
    stop.caveat = (
        "a later checkpoint has let go of what it read" if name == "checkpoint" else _UNSEEN
    )
    return stop


def _frame_parts(operator: Operator) -> list[Any]:
    if operator.rdds:
        return [operator.rdds[0]]
    return [*operator.children, *(link.operator for link in operator.links)]


def _frame_node(operator: Operator, parents: list[Any], code: PickledCode) -> Node:
    if operator.follows_sort and 0 < (operator.limit or 0) <= _MOST_OF_A_TOP:
        return frame_steps.Top(operator, parents)
    if operator.kind in _BY_KIND:
        node: Node = _BY_KIND[operator.kind](operator, parents)
        return node
    if parents:
        return FromRdd(operator, parents[0], code)
    if operator.files is None:
        return FrameSource(operator)
    return (ParquetSource if operator.files.format == "parquet" else FileSource)(operator)
