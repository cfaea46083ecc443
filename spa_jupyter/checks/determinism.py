"""Checks whether a DataFrame's plan, or an RDD's functions, give the same result each time."""

import pickle
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from pyspark import cloudpickle
from pyspark.sql import DataFrame

from spa_jupyter.checks.persistence import where
from spa_jupyter.checks.probes import Probe, Result, finding
from spa_jupyter.executor.by_value import subjects, taps
from spa_jupyter.executor.by_value.trials import SHORTENER
from spa_jupyter.executor.by_value.values import alike, plain, unmatched
from spa_jupyter.executor.rdd.pipeline import function_name
from spa_jupyter.model.failures import Finding
from spa_jupyter.spark.classic.dataset_history import Origin, ancestors, origin_of
from spa_jupyter.spark.classic.probing import accumulator
from spa_jupyter.spark.classic.rdds.definitions import definition_of, own_function
from spa_jupyter.spark.classic.rdds.graph import lone_step, operation_of, rdd_parents_of
from spa_jupyter.spark.classic_names import RDD
from spa_jupyter.spark.datasets import plan_of
from spa_jupyter.spark.graph import in_order
from spa_jupyter.spark.plan.protocol import Suspect

_UDF_ROWS = 600
_GROUPED_ROWS = 5000
# Spark draws 64 bits where it is given no seed, and the plan does not say that it did.
_SMALLEST_DRAWN_SEED = 2**47
_SAME = alike(1e-9, 1e-9)
_CLOCKS = ("CurrentTimestamp", "CurrentDate", "CurrentTime", "Now", "LocalTimestamp")
_POSITIONS = ("MonotonicallyIncreasingID", "SparkPartitionID")
_FROM_THE_KEY = "Derive the value from the row's key, as with xxhash64, or save the result once."
_FIXES = {
    "GlobalLimit": "Before limit, call orderBy with enough columns to leave no ties.",
    "Deduplicate": "Say which row to keep: number the rows over a window whose order has no ties.",
    "Window": "Add a column to the window's order that breaks the ties.",
    "Aggregate": "Pick a row with min or max of a struct, and sort a list with sort_array.",
}
_RECORDS = 600
_FEWEST_A_PARTITION = 5
_MOST_PARTITIONS = 4
_MOST_FOLLOWING = 4
_GROUP = 8
_COMBINERS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "reduceByKey": (subjects.reducer, ("func",)),
    "foldByKey": (subjects.folder, ("zeroValue", "func", "func")),
    "aggregateByKey": (subjects.folder, ("zeroValue", "seqFunc", "combFunc")),
    "combineByKey": (subjects.combiner, ("createCombiner", "mergeValue", "mergeCombiners")),
}
_REDUCTIONS: dict[str, tuple[Any, tuple[str, ...]]] = {
    **dict.fromkeys(("reduce", "treeReduce"), (subjects.reducer, ("f",))),
    "fold": (subjects.folder, ("zeroValue", "op", "op")),
    **dict.fromkeys(
        ("aggregate", "treeAggregate"), (subjects.folder, ("zeroValue", "seqOp", "combOp"))
    ),
}
_KEY_FUNCTIONS = {"groupBy": "f", "sortBy": "keyfunc"}
_SAMPLES = ("sample", "sampleByKey", "randomSplit")


def inspect_frame(
    dataframe: DataFrame, origin: Origin, checked_at: str, result: Result
) -> list[Probe]:
    """Adds what the JVM can find, and gives the probes for the UDFs."""
    origins = [each for each in reversed(ancestors(origin)) if not each.is_rdd]
    suspects = plan_of(dataframe).suspects([each.java for each in origins])
    probes, seen = [], set()
    for suspect in sorted(suspects, key=lambda each: each.origin):
        # A self-join has copies of its input's nodes.
        identity = suspect.text, suspect.code, suspect.seed, tuple(suspect.columns)
        if identity in seen:
            continue
        seen.add(identity)
        defined = origins[suspect.origin].defined
        at = where(defined) if defined[0] else checked_at
        if suspect.kind == "expression":
            result.findings += _volatile(suspect, at)
        elif suspect.kind == "udf" and not subjects.udf_takes(suspect.eval_type):
            result.notes.append(f"{suspect.text}, {at}, is a kind of UDF that is not tried.")
        elif (inputs := suspect.inputs()) is None:
            result.notes.append(f"{suspect.text}, {at}, cannot be tried apart from its query.")
        elif suspect.kind == "node":
            result.findings += _order_dependent(suspect, inputs, at)
        else:
            probes.append(_udf_probe(suspect, inputs, at))
    return probes


def _volatile(suspect: Suspect, at: str) -> Iterator[Finding]:
    advice = _FROM_THE_KEY
    if suspect.name in _CLOCKS:
        reason, advice = "it reads the clock", "Work the time out once, and pass it in with lit()."
    elif suspect.name in _POSITIONS:
        reason = "it depends on where a row is, which changes with the partitioning"
    elif suspect.seed is None or abs(suspect.seed) >= _SMALLEST_DRAWN_SEED:
        reason = "it is random, with no fixed seed" if suspect.seed else "Spark marks it so"
    elif suspect.after_shuffle:
        reason = "its seed fixes the numbers, but a shuffle decides which row gets each"
    else:
        return
    if suspect.name == "Sample":
        advice = "Give it a seed, on rows in a fixed order, or sample by key with spa.sample."
    values = [] if suspect.name == "Sample" else _both_results(suspect)
    if suspect.name == "ScalaUDF" and not values:  # MLlib marks its own so, to keep them in place
        return
    summary = f"{suspect.text} can give another result when it is run again: {reason}."
    yield finding("nondeterministic", summary, values, advice, at, values[0][1] if values else ())


def _both_results(suspect: Suspect) -> list[tuple[str, list[Any]]]:
    """For one row, in two places and at two times."""
    if (inputs := suspect.inputs()) is None:
        return []
    rows = inputs.limit(1).collect()
    twice = inputs.sparkSession.createDataFrame(rows * 2, inputs.schema)
    results = [result for trial in suspect.trials(twice) for (result,) in trial.collect()]
    if not (others := [result for result in results if result != results[0]]):
        return []
    record = dict(zip(suspect.columns, rows[0], strict=True))
    return [("record", [record]), ("one run", results), ("another", others)]


def _order_dependent(suspect: Suspect, rows: DataFrame, at: str) -> Iterator[Finding]:
    columns, keys = rows.columns[: len(suspect.columns)], rows.columns[len(suspect.columns) :]
    if keys:
        # Only a group of unlike rows has several orders, and a large table may have few of them.
        digest = f"hash(CAST(struct({', '.join(columns)}) AS STRING))"
        group = f"OVER (PARTITION BY {', '.join(keys)})"
        varied = f"min({digest}) {group} < max({digest}) {group} AS varied"
        rows = rows.selectExpr(*columns, varied).where("varied").select(*columns)
    rows = rows.limit(_GROUPED_ROWS)
    one, other = _differences(*suspect.trials(rows))
    if not (one or other):
        return
    # With floats whose sums are exact: `round` can turn a last bit into a whole cent.
    short = "{0} * {1} - ({0} * {1} - {0}) AS {0}"
    exact = (
        short.format(name, SHORTENER) if kind == "double" else name for name, kind in rows.dtypes
    )
    forwards, backwards = suspect.trials(rows.selectExpr(*exact))
    # A UDF that is not deterministic has a finding of its own.
    if any(_differences(forwards, backwards)) and not any(
        _differences(forwards, forwards.select("*"))
    ):
        if one:
            other.sort(key=lambda row: sum(row[name] != one[0][name] for name in row))
        summary = f"{suspect.text} depends on the order of its rows, which Spark does not keep."
        advice = _FIXES.get(suspect.name, "Sort the group's rows inside the function.")
        values = [("in order", one), ("rows reversed", other)]
        yield finding("order_dependent", summary, values, advice, at, [*one[:1], *other[:1]])


def _differences(one: DataFrame, other: DataFrame) -> tuple[list[Any], list[Any]]:
    return unmatched(plain(one.collect()), plain(other.collect()), _SAME)


def _udf_probe(suspect: Suspect, inputs: DataFrame, at: str) -> Probe:
    rows = [tuple(row) for row in inputs.limit(_UDF_ROWS).collect()]
    whole = subjects.udf_takes(suspect.eval_type) == "batch"
    command, broadcasts = suspect.function()
    return Probe(
        suspect.text,
        at,
        subjects.udf,
        (command, suspect.eval_type, suspect.columns, suspect.keywords),
        whole,
        inputs=list(map(cloudpickle.dumps, [rows] if whole and rows else rows)),
        columns=suspect.columns,
        broadcasts=broadcasts,
    )


def _parents_of(rdd: "RDD[Any]") -> list["RDD[Any]"]:
    """None for an RDD that the check takes as it is."""
    return [] if _is_barrier(rdd) else rdd_parents_of(rdd)


def _is_barrier(rdd: "RDD[Any]") -> bool:
    return bool(getattr(rdd, "is_barrier", False))


class RddPipeline:
    """It is defined again, with a tap in front of each function, and run once.

    The copy shares no cache, checkpoint or shuffle file with the original, so the user's next
    action is as it would have been.
    """

    def __init__(self, rdd: "RDD[Any]", checked_at: str) -> None:
        self._root, self._checked_at = rdd, checked_at
        self.rdds = in_order([rdd], lambda each: _parents_of(each)[::-1])
        """Each after its parents."""
        self._readers: dict[RDD[Any], list[RDD[Any]]] = defaultdict(list)
        for each in self.rdds:
            for parent in _parents_of(each):
                self._readers[parent].append(each)

    def inspect(self, result: Result) -> list[Probe]:
        """Adds what the definitions alone show, and gives the probes with their inputs."""
        for rdd in self.rdds:
            result.findings += self._by_definition(rdd)
        probes = {rdd: probe for rdd in self.rdds if (probe := self._probe(rdd))}
        reducing = _reduction_of(self._root)
        if probes or reducing:
            self._gather(probes, reducing)
        return [*probes.values(), *filter(None, [reducing])]

    def _by_definition(self, rdd: "RDD[Any]") -> Iterator[Finding]:
        definition = definition_of(rdd)
        if _is_barrier(rdd):
            message = "The check stops at a barrier stage. Check the RDD before it by itself."
            yield Finding("not_checked", message, self._where(rdd))
        elif not definition and not lone_step(rdd):
            if b"ShuffledRDD" in (rdd.toDebugString() or b""):
                message = (
                    "The check stops at a shuffle that Spa did not see defined. Import spa_jupyter "
                    "first, and define the RDD again."
                )
                yield Finding("not_checked", message, self._checked_at)
        elif definition and definition.operation in _SAMPLES:
            # These methods may have put a seed of their own in place of None.
            seed = definition.arguments["seed"]
            if seed is None or (definition.operation == "randomSplit" and seed >= 2**20):
                summary = f"{definition.operation}() has no seed, so each run picks other records."
                yield finding("nondeterministic", summary, [], "Give it one.", self._where(rdd))

    def _probe(self, rdd: "RDD[Any]") -> Probe | None:
        if not _parents_of(rdd):
            return None
        make: Callable[..., subjects.Subject]
        if (step := lone_step(rdd)) is not None:
            make = subjects.per_record if step.per_record else subjects.per_partition
            name, function, arguments = step.name, step.function, (own_function(rdd),)
            if not step.from_user:
                return None
        elif (definition := definition_of(rdd)) and definition.operation in _COMBINERS:
            make, names = _COMBINERS[name := definition.operation]
            arguments = tuple(definition.arguments[each] for each in names)
            function = arguments[len(arguments) // 2]
        elif definition and definition.operation in _KEY_FUNCTIONS:
            make, name = subjects.key_function, definition.operation
            arguments = (function := definition.arguments[_KEY_FUNCTIONS[name]],)
        else:
            return None
        whole = make is subjects.per_partition
        call = f"{name}({'' if whole else function_name(function)})"
        following = () if make is subjects.key_function else self._following(rdd)
        return Probe(call, self._where(rdd), make, arguments, whole, following)

    def _following(self, rdd: "RDD[Any]") -> list[Any]:
        steps: list[Any] = []
        while len(readers := self._readers[rdd]) == 1 and len(steps) < _MOST_FOLLOWING:
            if not (step := lone_step(rdd := readers[0])) or not step.per_record:
                break
            steps.append(own_function(rdd))
        return steps

    def _where(self, rdd: "RDD[Any]") -> str:
        if definition := definition_of(rdd):
            return where((definition.file, definition.line))
        step = lone_step(rdd)
        code = step and getattr(step.function, "__code__", None)
        return where((code.co_filename, code.co_firstlineno)) if code else self._checked_at

    def _gather(self, probes: dict["RDD[Any]", Probe], reducing: Probe | None) -> None:
        context = self._root.context
        numbers = {rdd: number for number, rdd in enumerate(probes)}
        with accumulator(context, taps.Merging()) as told:

            def tapped(rdd: "RDD[Any]", number: int) -> "RDD[Any]":
                quota = max(_RECORDS // max(rdd.getNumPartitions(), 1), _FEWEST_A_PARTITION)
                return rdd.mapPartitionsWithIndex(taps.tap(number, quota, told), True)

            copies: dict[RDD[Any], RDD[Any]] = {}
            ends = []
            for rdd in self.rdds:
                parents = [copies[parent] for parent in _parents_of(rdd)]
                if rdd in probes and operation_of(rdd) in _COMBINERS:
                    values = parents[0].mapValues(taps.as_few).reduceByKey(taps.few_of)
                    ends.append(tapped(values.filter(taps.has_several), numbers[rdd]))
                elif rdd in probes:
                    parents[0] = tapped(parents[0], numbers[rdd])
                copies[rdd] = _defined_again(rdd, parents)
            last = copies[self._root]
            ends.append(tapped(last, len(probes)) if reducing else last)
            context.union([end.mapPartitions(taps.drain) for end in ends]).collect()
            partitions: dict[int, list[list[bytes]]] = defaultdict(list)
            for (number, _), records in sorted(told.value.items()):
                partitions[number] += [records] if records else []
        for rdd, probe in probes.items():
            combined = operation_of(rdd) in _COMBINERS
            probe.inputs = _inputs(partitions[numbers[rdd]], probe.whole, combined)
        if reducing:
            reducing.inputs = _groups(_inputs(partitions[len(probes)], False, False))


def _reduction_of(rdd: "RDD[Any]") -> Probe | None:
    origin = origin_of(rdd)
    if not (reduction := origin and origin.reduction):
        return None
    make, names = _REDUCTIONS[reduction.action]
    arguments = tuple(reduction.arguments[name] for name in names)
    call = f"{reduction.action}({function_name(arguments[len(arguments) // 2])})"
    return Probe(call, where(reduction.at), subjects.keyless, (make, *arguments))


def _groups(records: list[bytes]) -> list[bytes]:
    """Each has records from all over the dataset."""
    values, count = list(map(pickle.loads, records)), len(records) // _GROUP + 1
    return [cloudpickle.dumps(values[n::count]) for n in range(count) if values[n::count][1:]]


def _defined_again(rdd: "RDD[Any]", parents: list["RDD[Any]"]) -> "RDD[Any]":
    definition = definition_of(rdd)
    if parents and lone_step(rdd):
        return parents[0].mapPartitionsWithIndex(
            taps.passing(own_function(rdd)), rdd.partitioner is not None
        )
    if not parents or not definition:
        return rdd
    if definition.operation == "union":
        return rdd.context.union(parents)
    again: RDD[Any] = getattr(parents[0], definition.operation)(
        *parents[1:], **definition.arguments
    )
    return again


def _inputs(partitions: list[list[bytes]], whole: bool, combined: bool) -> list[bytes]:
    if whole:
        return [pickle.dumps(records) for records in partitions[:_MOST_PARTITIONS]]
    records = [record for records in partitions for record in records]
    records = records[:: len(records) // (2 * _RECORDS) + 1]
    if not combined:
        return records
    pairs = map(pickle.loads, records)
    return [cloudpickle.dumps((key, list(map(pickle.loads, values)))) for key, values in pairs]
