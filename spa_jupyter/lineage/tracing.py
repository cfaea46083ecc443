"""Starts a trace at outputs, inputs or a failure, and moves it through the graph."""

import re
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import zip_longest
from typing import Any

from pyspark.sql import Row
from pyspark.sql import functions as F

from spa_jupyter.executor.by_value.cells import any_record
from spa_jupyter.executor.by_value.lineage import outline
from spa_jupyter.executor.by_value.lines import at_indices
from spa_jupyter.executor.rdd.pipeline import Step
from spa_jupyter.executor.wire import WireSite
from spa_jupyter.lineage.frame_selections import FrameNode, Ids, Rows
from spa_jupyter.lineage.graph import graph_of
from spa_jupyter.lineage.nodes import Found, Node, Selection, Source, leading_to
from spa_jupyter.lineage.rdd_selections import RddNode, Records, Tags
from spa_jupyter.lineage.rdd_steps import ByKey
from spa_jupyter.model.errors import BadOption, Refused, SpaWarning
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.privacy import SETTINGS, WITHHELD, quoting_only_code
from spa_jupyter.model.quantities import first_few
from spa_jupyter.spark import errors
from spa_jupyter.spark.backend import Job, backend_of
from spa_jupyter.spark.classic.probing import counting_nothing
from spa_jupyter.spark.classic.rdds.definitions import own_function
from spa_jupyter.spark.classic.rdds.graph import previous
from spa_jupyter.spark.classic.rdds.stages import place_in_stage, serial_of
from spa_jupyter.spark.datasets import context_of, is_dataframe, plan_of
from spa_jupyter.spark.hooks import routed
from spa_jupyter.spark.plan.operators import UdfCall, new_column
from spa_jupyter.spark.row_values import local_frame
from spa_jupyter.spark.rows.udf_rows import whole_rows
from spa_jupyter.spark.session import ThreadProperties
from spa_jupyter.spark.unpickling import load_steps
from spa_jupyter.stepping.python.flow import Flow

Selections = Mapping[Node, Selection]
_SOURCES_AT_ONCE = 4
_LOST_BLOCK = re.compile(r"Checkpoint block rdd_\w+ not found")
_LOST = "Spa cannot find this record's step in the pipeline. Trace its dataset with spa.trace()."


@contextmanager
def replaying(dataset: Any = None, masker: Masker | None = None) -> Iterator[None]:
    """For Spa's own jobs over the dataset's pipeline, which no armed run or accumulator may see.

    `masker` knows a run's secrets.
    """
    mask = (masker or Masker()).text
    may_count = dataset is not None and backend_of(dataset).supports_rdds
    try:
        with (
            routed(None),
            counting_nothing(context_of(dataset), dataset) if may_count else nullcontext(),
        ):
            yield
    except Exception as error:
        if not errors.is_from_jvm(error):
            raise
        # A traceback prints the cause, which has all that the message hides.
        whole = errors.with_causes(error)
        cause = error if SETTINGS.data and mask(whole) == whole else None
        reason = str(getattr(error, "java_exception", error)).strip().partition("\n")[0]
        if _LOST_BLOCK.search(whole):
            raise Refused(
                "An executor that held this trace's rows is gone. Start the trace again.",
                slug="trace-failed",
            ) from cause
        if errors.is_misuse(error):
            reason = re.sub(r"`__spa_\d+`(, )?", "", reason)[:500]
            shown = mask(reason if SETTINGS.data else quoting_only_code(reason))
            raise BadOption(f"Spark refused the trace's query. {shown}") from cause
        kind, reason = type(error).__name__, reason[:500]
        if errors.is_task_failure(error):
            kind, message = errors.python_cause(errors.full_text(error))
            reason = f"{kind}: {message}"[:500]
        shown = mask(reason) if SETTINGS.data else f"{kind}: {WITHHELD}"
        raise Refused(
            "The trace runs your condition and parts of the pipeline again, and that failed: "
            + shown,
            slug="trace-failed",
        ) from cause


class Pipeline:
    def __init__(self, root: Node) -> None:
        self.root, self.nodes = root, leading_to(root)
        self.readers: dict[Node, list[Node]] = defaultdict(list)
        for node in self.nodes:
            for parent in node.parents:
                self.readers[parent].append(node)
        self._changes: dict[Node, list[str]] = {}
        self._warned: set[str] = set()

    def title(self, node: Node) -> str:
        return f"Step {self.nodes.index(node)} ({', '.join(filter(None, (node.name, node.where)))})"

    def check_files(self) -> None:
        self._changes = {n: n.changed_files() for n in self.nodes if isinstance(n, Source)}

    def notes(self, nodes: list[Node]) -> list[str]:
        notes = []
        for node in nodes:
            if node.caveat:
                effect = "makes the trace a superset" if node.parents else "ends the trace"
                notes.append(f"{self.title(node)} {effect}: {node.caveat}.")
            doubts = list(node.doubts)
            if changed := self._changes.get(node):
                doubts.append(f"reads {first_few(changed, 1)}, changed since the step was defined")
            notes += [
                f"{self.title(node)} {why}. The trace may differ from the job." for why in doubts
            ]
        return [Masker().text(note) for note in notes]

    def warn(self, nodes: list[Node], stacklevel: int) -> None:
        for note in self.notes(nodes):
            if note not in self._warned:
                self._warned.add(note)
                warnings.warn(note, SpaWarning, stacklevel=stacklevel)

    def backward(self, start: Selections) -> Selections:
        selections = dict(start)
        for node in reversed(self.nodes):
            for branch, parent in enumerate(node.parents if node in selections else ()):
                _add(selections, parent, node.backward(selections[node], branch))
        return selections

    def forward(self, start: Selections, to: Node) -> Selections:
        selections = dict(start)
        for node in leading_to(to):
            for branch, parent in enumerate(node.parents):
                if parent in selections:
                    _add(selections, node, node.forward(selections[parent], branch))
        return selections


def _add(selections: dict[Node, Selection], node: Node, more: Selection | None) -> None:
    if more is not None:
        selections[node] = selections[node].merged(more) if node in selections else more


@dataclass(frozen=True)
class Position:
    """A trace at one step."""

    pipeline: Pipeline
    selection: Selection
    wrong: object = None
    """The condition by which the pipeline's wrong outputs were chosen, if they were."""
    way_back: tuple[Node, ...] = ()
    """The steps that it came back through, the latest last."""
    other_uses: tuple[Selection, ...] = ()
    """The same records elsewhere: a plan holds a DataFrame once for each use of it."""

    @property
    def node(self) -> Node:
        return self.selection.node

    @property
    def start(self) -> Selections:
        return {each.node: each for each in (self.selection, *self.other_uses)}

    @cached_property
    def related(self) -> list[Node]:
        """The steps before this one and after it."""
        nodes = set(self.start)
        for node in self.pipeline.nodes:
            if nodes.intersection(node.parents):
                nodes.add(node)
        nodes.update(leading_to(self.node))
        return [node for node in self.pipeline.nodes if node in nodes]

    @cached_property
    def noted(self) -> list[Node]:
        """The steps whose notes concern it. Traced inputs may also be behind a stop elsewhere."""
        from_inputs, related = self.wrong is None, set(self.related)
        return [
            node
            for node in self.pipeline.nodes
            if node in related or (from_inputs and not (node.caveat and node.parents))
        ]

    @cached_property
    def upstream(self) -> Selections:
        return self.pipeline.backward({self.node: self.selection})

    @cached_property
    def downstream(self) -> Selections:
        return self.pipeline.forward(self.start, self.pipeline.root)

    def where(self, condition: object) -> "Position":
        other_uses = tuple(use.where(condition) for use in self.other_uses)
        return replace(self, selection=self.selection.where(condition), other_uses=other_uses)

    def backward(self, steps: int, branch: int) -> "Position":
        node = self.node
        path: list[tuple[Node, int]] = []
        while node.parents and len(path) < steps:
            side = branch if node.parents[1:] else 0
            if side >= len(node.parents):
                count = len(node.parents)
                raise BadOption(f"{self.pipeline.title(node)} has branches 0 to {count - 1}.")
            path.append((node, side))
            node = node.parents[side]
        if steps and not path:
            why = node.caveat or "it is a source, and inputs() lists its records"
            raise Refused(
                f"The trace cannot go back from {self.pipeline.title(node)}: {why}.",
                slug="end-of-trace",
            )
        if branch and not any(side for _, side in path):
            raise BadOption(
                f"There is no join or union within {steps} steps, so no branch to pick."
            )
        selection: Selection | None = self.selection
        for crossed, side in path:
            selection = selection and crossed.backward(selection, side)
        way_back = (*self.way_back, *(crossed for crossed, _ in path))
        return Position(self.pipeline, selection or node.nothing(), self.wrong, way_back)

    def forward(self, steps: int) -> "Position":
        node, way_back, readers = self.node, list(self.way_back), self.pipeline.readers
        if steps and not readers[node]:
            raise Refused(
                "The trace is at the last step. outputs() lists its records.", slug="end-of-trace"
            )
        for _ in range(steps):
            if readers[node]:
                node = way_back.pop() if way_back else readers[node][0]
        selection = self.pipeline.forward(self.start, node).get(node) or node.nothing()
        behind = leading_to(node)
        other_uses = tuple(use for use in self.other_uses if use.node not in behind)
        return Position(self.pipeline, selection, self.wrong, tuple(way_back), other_uses)

    def inputs(self, limit: int | None) -> list[Found]:
        """Where there are more than the limit, each source gets an even share of it."""
        by_source: dict[Any, dict[Any, Found]] = defaultdict(dict)
        sources = [n for n in self.pipeline.nodes if isinstance(n, Source) and n in self.upstream]
        for node, found in zip(sources, self._found_in(sources, limit), strict=True):
            by_source[node.identity].update((each.key, each) for each in found)
        lists = [sorted(found.values(), key=_place) for found in by_source.values()]
        in_turns = [each for turn in zip_longest(*lists) for each in turn if each]
        kept = set(in_turns[:limit])
        return [each for found in lists for each in found if each in kept]

    def _found_in(self, sources: list[Source], limit: int | None) -> list[list[Found]]:
        """A few at a time, as planning each one's small query takes longer than running it."""
        selections = [self.upstream[node] for node in sources]
        if not (sources[1:] and all(isinstance(each, Rows) for each in selections)):
            return [node.found(each, limit) for node, each in zip(sources, selections, strict=True)]
        for each in selections:
            each.data()  # they share the jobs that this runs
        properties = ThreadProperties.of_this_thread()

        def find(node: Source, selection: Selection) -> list[Found]:
            with routed(None):
                properties.apply()
                return node.found(selection, limit)

        pool = ThreadPoolExecutor(_SOURCES_AT_ONCE, "spa-trace")
        try:
            return list(pool.map(find, sources, selections))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def _place(found: Found) -> tuple[str, int]:
    return found.record.file or "", found.record.position


def everything_in(dataset: Any) -> object:
    """The condition of a trace that was given none."""
    return "true" if is_dataframe(dataset) else any_record


def picks_everything(condition: object) -> bool:
    return condition is any_record or (isinstance(condition, str) and condition == "true")


def from_outputs(dataset: Any, condition: object) -> Position:
    root = graph_of(dataset)
    selection = root.select(condition)
    if isinstance(selection, Rows) and _may_pick_other_rows(selection.node):
        replayed = selection.ids.size
        if replayed != (original := dataset.filter(condition).count()):
            root.doubts.append(
                f"has {original:,} such rows, and {replayed:,} in a replay. "
                "Some step depends on the order of its rows"
            )
    return Position(Pipeline(root), selection, condition)


def _may_pick_other_rows(root: FrameNode) -> bool:
    steps = (each for each in leading_to(root) if isinstance(each, FrameNode))
    return root.order_dependent and any(each.picks_by_order for each in steps)


def from_inputs(dataset: Any, condition: object, to: Any) -> Position:
    pipeline = Pipeline(graph_of(to))
    starts: list[Selection] = []
    inside: set[Node] = set()
    for node in reversed(pipeline.nodes):
        if isinstance(node, RddNode) and node.rdd is dataset:
            starts.append(node.select(condition))
        elif isinstance(node, FrameNode) and node not in inside and node.operator.computes(dataset):
            starts.append(Rows(node, node.tagged, known_as=dataset).where(condition))
            inside.update(leading_to(node))
    if not starts:
        stops = pipeline.notes([node for node in pipeline.nodes if not node.parents])
        raise BadOption(" ".join(["`to` is not computed from the dataset to be traced.", *stops]))
    return Position(pipeline, starts[-1], other_uses=tuple(starts[:-1]))


def from_failure(
    dataset: Any, job: Job, site: WireSite, record: Any, place: tuple[int, int]
) -> Position:
    """From the record that a function failed on, without running that function."""
    if is_dataframe(dataset) and not plan_of(dataset).supports_analyzed_plan:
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
            inputs = node.backward(_selected(node, record, place), 0)
            if inputs:
                return Position(Pipeline(inputs.node), inputs)
    raise _untraceable()


def _untraceable(why: str = _LOST) -> Refused:
    return Refused(why, slug="record-not-traceable")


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
        raise _untraceable(
            "A replay gave the function no such record. Is the pipeline deterministic?"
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
    for call in calls if isinstance(record, Mapping) else ():
        given = {f"key {n}": v for n, v in enumerate(record["key"])} if call.by_key else record
        if len(given) != len(call.keywords):
            continue
        values = {f"{name} (argument)": value for name, value in given.items()}
        root = graph_of(call.arguments(list(values), None))
        assert isinstance(root, FrameNode)
        columns = root.operator.frame.columns
        if rows := with_values(root, {columns.index(n): v for n, v in values.items()}):
            return Position(Pipeline(root), rows, _udf_failing(call, list(values)))
    raise _untraceable(
        "A replay gave the function no row with these arguments." if calls else _LOST
    )


def _whole_row(dataset: Any, job: Job, site: WireSite, record: Any) -> Row:
    is_udf = job.original_bytes(site["function"]).__eq__
    arguments = [tuple(record.values())] if isinstance(record, Mapping) else []
    for row in whole_rows(dataset, is_udf, site["function_name"], arguments):
        if row is not None:
            return row
    raise _untraceable()


def from_row(dataset: Any, row: Any, udfs_may_fail: bool = True) -> Position:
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
                rows = with_values(start, values)
        except (TypeError, ValueError):
            continue  # columns of the same names, and other types
        except Exception as error:
            if not errors.is_from_jvm(error) or errors.is_cancellation(error):
                raise
            if errors.is_task_failure(error) and not udfs_may_fail:
                raise
            continue  # this is the failing step, or one after it
        if rows:
            return Position(Pipeline(start), rows)
    raise _untraceable()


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


def with_values(node: FrameNode, values: dict[int, Any]) -> Rows | None:
    """The rows with these values, by column number. As JSON, since Spark cannot compare maps."""
    names = [name if name in node.ids else new_column() for name in node.tagged.columns]
    rows, own = node.tagged.toDF(*names), [name for name in names if name not in node.ids]
    if values:
        columns, text = [own[number] for number in values], new_column()
        as_text = F.to_json(F.struct(*columns), {"timestampFormat": "yyyy-MM-dd HH:mm:ss.SSSSSS"})
        schema = rows.select(columns).schema
        one = local_frame(rows.sparkSession, [tuple(values.values())], schema)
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
