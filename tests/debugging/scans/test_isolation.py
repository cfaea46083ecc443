"""Failures in code that sees a whole partition, and in Spark's own code after the user's."""

import csv
import re
import threading
from itertools import chain, groupby, islice
from operator import add

import pytest

import spa_jupyter as spa


def blamed(groups):
    return [each.record for group in groups for each in group.checkpoints]


def doubled(texts):
    for text in texts:
        yield 2 * int(text)


def priced(lines):
    return [float(row["price"]) for row in csv.DictReader(lines)]


def appended(found, text):
    found.append(int(text))
    return found


def higher(a, b):
    return a if a["price"] >= b["price"] else b


TEXTS = [*map(str, range(9)), "x", "y", *map(str, range(9))]
NUMBERS = [None, *range(19)]
PAIRS = [("a", None), *((key, n) for n in range(6) for key in "abc")]

# The records, the job, and those at fault.
JOBS = {
    "generator": (TEXTS, lambda rdd: rdd.mapPartitions(doubled).sum(), ["x", "y"]),
    "eager": (TEXTS, lambda rdd: rdd.mapPartitions(lambda it: [*doubled([*it])]).sum(), ["x", "y"]),
    "header": (
        ["id,price", "1,2", "2,free", "3,4", "4,4", "id,price", "5,1", "6,1", "7,1", "8,1"],
        lambda rdd: rdd.mapPartitions(priced).collect(),
        ["2,free"],
    ),
    "reduce": (NUMBERS, lambda rdd: rdd.reduce(add), [None]),
    "fold": (NUMBERS, lambda rdd: rdd.fold(0, add), [None]),
    "sum": (NUMBERS, lambda rdd: rdd.sum(), [None]),
    "treeReduce": (NUMBERS, lambda rdd: rdd.treeReduce(add), [None]),
    "aggregate": (TEXTS, lambda rdd: rdd.aggregate([], appended, add), ["x", "y"]),
    "reduceByKey": (PAIRS, lambda rdd: rdd.reduceByKey(add).collectAsMap(), [("a", None)]),
    "foldByKey": (PAIRS, lambda rdd: rdd.foldByKey(0, add).collectAsMap(), [("a", None)]),
    "rare key": (
        [("z", "one"), ("z", 1), *PAIRS[1:]],
        lambda rdd: rdd.reduceByKey(add).collectAsMap(),
        [("z", "one")],
    ),
    "alone until the shuffle": (
        [("z", None), *PAIRS[1:], ("z", 1)],
        lambda rdd: rdd.reduceByKey(add, 1).collectAsMap(),
        [("z", None)],
    ),
    "raw line": (
        ["a none", *(f"{key} {n}" for key, n in PAIRS[1:])],
        lambda rdd: (
            rdd.map(str.split)
            .mapValues(lambda n: {"price": int(n) if n.isdigit() else None})
            .reduceByKey(higher)
            .collectAsMap()
        ),
        ["a none"],
    ),
    "no pair": ([7, *PAIRS[1:]], lambda rdd: rdd.groupByKey().mapValues(sum).collectAsMap(), [7]),
    "no pair to join": ([7, *PAIRS[1:]], lambda rdd: rdd.keys().count(), [7]),
    "unhashable": ([[1], *range(9)], lambda rdd: rdd.distinct().count(), [[1]]),
    "sampled sort key": (NUMBERS, lambda rdd: rdd.sortBy(lambda n: n).collect(), [None]),
    "unsampled sort key": (
        [*range(3000), None],
        lambda rdd: rdd.sortBy(lambda n: n, numPartitions=2).take(3),
        [None],
    ),
    "unpicklable": (
        TEXTS[:10],
        lambda rdd: rdd.map(lambda text: re.match("x", text) or text).collect(),
        ["x"],
    ),
    "against its schema": (
        [(1,), (2,), ("three",), (4,)],
        lambda rdd: rdd.toDF("n int").collect(),
        [("three",)],
    ),
}


@pytest.mark.parametrize("name", JOBS)
def test_the_records_at_fault_are_named_and_can_be_ignored(name, spark, sc, failing):
    records, job, culprits = JOBS[name]
    halves = [records[: len(records) // 2], records[len(records) // 2 :]]

    def dataset(left_out):
        kept = [[each for each in half if each not in left_out] for half in halves]
        return sc.parallelize(kept[0], 1).union(sc.parallelize(kept[1], 1))

    with pytest.raises(Exception) as caught, spa.debug(spark) as run:
        job(dataset([]))
    assert not isinstance(caught.value, spa.SpaError)
    named = [each for each in blamed(run.failures) if each is not spa.NO_RECORD]
    assert named and all(each in culprits for each in named)
    groups = run.find_all()
    assert blamed(groups) == culprits
    assert [(group.count, group.exact) for group in groups] == [(len(culprits), True)]
    assert groups[0].hint
    with spa.debug(spark, mode="ignore") as run, pytest.warns(spa.SpaWarning):
        value = job(dataset([]))
    assert value == job(dataset(culprits))
    assert (run.ignored.count, run.ignored.records) == (len(culprits), culprits)


def test_a_result_that_the_driver_cannot_merge_leads_to_its_record(spark, sc):
    with pytest.raises(TypeError), spa.debug(spark) as run:
        sc.parallelize([1, "two", 3], 3).reduce(add)
    assert blamed(run.failures) == ["two"]
    assert run.resume(ignore=50) == 4


def test_nobody_is_blamed_where_either_of_two_could_be(sc, failing):
    with failing() as run:
        sc.parallelize([1, "two"], 1).reduce(add)
    [group] = run.find_all()
    assert blamed([group]) == [spa.NO_RECORD]
    assert "none is blamed" in group.hint


def test_nobody_is_blamed_for_a_function_that_fails_on_no_records(sc, failing):
    def broken(records):
        raise ConnectionError("no database")

    with failing(mode="ignore") as run:
        sc.parallelize(range(9), 1).mapPartitions(broken).count()
    assert blamed(run.failures) == [spa.NO_RECORD]
    assert run.ignored.count == 0


@pytest.mark.smoke
def test_a_partitions_culprit_can_be_stepped_through_and_skipped(sc, failing):
    with failing() as run:
        sc.parallelize(["1", "x", "3"], 1).mapPartitions(doubled).collect()
    [checkpoint] = run.failures[0].checkpoints
    assert (checkpoint.index, checkpoint.window) == (1, ["1", "x", "3"])
    assert checkpoint.frames[-1].locals["text"] == "x"
    stepper = checkpoint.replay()
    assert stepper.frames[-1].function == "doubled"
    assert isinstance(stepper.step_over().step_over().error, ValueError)
    run.skip(checkpoint)
    assert run.resume() == [2, 6]


def test_a_combiners_culprit_can_be_stepped_through_and_replaced(sc, failing):
    bids = [("a", {"price": price}) for price in (4, 5, 6, None, 7, 2)]
    with failing() as run:
        sc.parallelize(bids, 1).reduceByKey(higher).collect()
    [checkpoint] = run.failures[0].checkpoints
    stepper = checkpoint.replay()
    assert stepper.frames[-1].function == "higher"
    assert {"price": None} in stepper.frames[-1].locals.values()
    run.substitute(checkpoint, ("a", {"price": 9}))
    assert run.resume() == [("a", {"price": 9})]


@pytest.mark.parametrize("action", ["foreachPartition", "write"])
def test_side_effects_are_not_repeated_unasked(action, sc, failing, tmp_path):
    log = tmp_path / "calls"

    def noting(texts):
        with log.open("a") as file:
            file.write("x")
        return [int(text) for text in texts]

    texts = sc.parallelize(["1", "x", "3"], 1)
    with failing() as run:
        if action == "write":
            texts.mapPartitions(noting).saveAsTextFile(str(tmp_path / "out"))
        else:
            texts.foreachPartition(noting)
    assert log.read_text() == "xx"  # Spark's own two attempts
    assert blamed(run.failures) == [spa.NO_RECORD]
    assert blamed(run.find_all(side_effects=True)) == ["x"]


def test_running_again_adds_nothing_to_accumulators(spark, sc):
    seen = sc.accumulator(0)

    def counting(texts):
        for text in texts:
            yield int(text)
            seen.add(1)

    with spa.debug(spark, mode="ignore"), pytest.warns(spa.SpaWarning):
        sc.parallelize(["1", "2", "3", "4", "x", "5"], 3).mapPartitions(counting).count()
    assert seen.value == 5


@pytest.mark.parametrize("finish", [lambda rdd: rdd.collect(), lambda rdd: rdd.distinct()])
def test_an_unpicklable_closure_names_the_path_to_the_object(finish, spark, sc):
    settings = {"guard": threading.Lock()}
    with pytest.raises(Exception, match="lock"), spa.debug(spark) as run:
        finish(sc.parallelize([1]).map(lambda n: len(settings)))
    [group] = run.find_all()
    assert (group.error_type, blamed([group])) == ("PicklingError", [spa.NO_RECORD])
    assert "settings['guard']" in group.message
    assert group.hint in str(run)


def test_a_local_row_against_its_schema_is_named(spark):
    with pytest.raises(TypeError), spa.debug(spark) as run:
        spark.createDataFrame([(1,), ("two",), (3,)], "n int")
    [group] = run.failures
    assert (group.checkpoints[0].record, group.checkpoints[0].index) == (("two",), 1)
    assert "does not fit the schema" in str(run)


class Box:
    def __init__(self, number):
        self.number = number


class Unloadable(Exception):
    def __init__(self, code, reason):
        super().__init__(f"{code} {reason}")


def chunks(numbers):
    for first in numbers:
        yield chain([first], islice(numbers, 1))


def in_one_box(numbers):
    box = Box(0)
    for box.number in numbers:
        yield [box]


MISSING, DEFAULT = object(), Box(0)
NO_COPY_WILL_DO = {
    "groupby": lambda rdd: rdd.mapPartitions(groupby).mapValues(lambda same: len(list(same))),
    "lazy chunks": lambda rdd: rdd.mapPartitions(chunks).map(list),
    "lazy input": lambda rdd: rdd.mapPartitions(chunks).mapPartitions(lambda cs: map(list, cs)),
    "reused object": lambda rdd: rdd.mapPartitions(in_one_box).map(lambda box: box[0].number),
    "sentinels": lambda rdd: (
        rdd.map(lambda n: (n, MISSING if n == 1 else DEFAULT))
        .mapPartitions(lambda pairs: (pair for pair in pairs))
        .map(lambda pair: (pair[1] is MISSING, pair[1] is DEFAULT))
    ),
    "unloadable": lambda rdd: rdd.map(lambda n: Unloadable(n, "gone")).mapPartitions(
        lambda errors: map(str, errors)
    ),
}


@pytest.mark.parametrize("name", NO_COPY_WILL_DO)
def test_a_write_that_may_ignore_writes_what_it_would_unarmed(spark, sc, tmp_path, name):
    rdd = NO_COPY_WILL_DO[name](sc.parallelize([1, 1, 2, 2, 3], 1))
    with spa.debug(spark, mode="ignore") as run:
        rdd.saveAsTextFile(str(tmp_path / "out"))
    written = (tmp_path / "out" / "part-00000").read_text().splitlines()
    assert (written, run.ignored.count) == (rdd.map(str).collect(), 0)


def test_an_error_that_ends_a_lazy_source_is_not_ignored(sc, failing):
    runs = sc.parallelize([*"11x223"], 1).mapPartitions(lambda texts: groupby(map(int, texts)))
    with failing(mode="ignore") as run:
        runs.mapValues(lambda same: len(list(same))).collect()
    assert (run.failures[0].error_type, run.ignored.count) == ("ValueError", 0)
