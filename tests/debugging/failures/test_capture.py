import pickle
import threading
import time
from collections import namedtuple
from operator import add

import pytest
from pyspark import TaskContext

import spa_jupyter as spa


def parse(line):
    name, price = line.split(",")
    return name, int(price)


def lines_with(bad, size=100):
    return [f"item{n},{'oops' if n in bad else n}" for n in range(size)]


def only(run):
    (group,) = run.failures
    (checkpoint,) = group.checkpoints
    return checkpoint


@pytest.mark.smoke
def test_checkpoint_holds_the_record_its_window_and_the_users_frames(sc, failing):
    lines = lines_with({67})
    with failing(window=6) as run:
        sc.parallelize(lines, 2).map(parse).collect()
    checkpoint = only(run)
    assert (checkpoint.record, checkpoint.arguments) == ("item67,oops", ("item67,oops",))
    assert (checkpoint.partition, checkpoint.index) == (1, 17)
    assert (checkpoint.window, checkpoint.window_start) == (lines[64:71], 14)
    (frame,) = checkpoint.frames
    assert (frame.function, frame.file) == ("parse", __file__)
    assert frame.line == parse.__code__.co_firstlineno + 2
    assert frame.locals == {"line": "item67,oops", "name": "item67", "price": "oops"}
    assert "^" * len("int(price)") + "\n" in str(checkpoint)
    group = run.failures[0]
    assert (group.error_type, group.count, group.exact) == ("ValueError", 1, False)
    assert spa.last_run() is run


@pytest.mark.parametrize(("bad", "start", "end"), [(1, 0, 5), (9, 6, 10)])
def test_window_is_clamped_at_the_partitions_ends(sc, failing, bad, start, end):
    lines = lines_with({bad}, 20)
    with failing(window=6) as run:
        sc.parallelize(lines, 2).map(parse).count()
    assert (only(run).window, only(run).window_start) == (lines[start:end], start)


def boom(value):
    return 1 // (value - 7)


def test_a_range_has_a_window_too(sc, failing):
    with failing(window=4) as run:
        sc.range(1, 40, 3, numSlices=1).flatMap(lambda n: (n - 1, n)).map(boom).count()
    assert (only(run).record, only(run).window) == (7, [1, 4, 7, 10, 13])


OPERATIONS = {
    "filter": (lambda numbers, pairs: numbers.filter(boom).count(), 7),
    "flatMap": (lambda numbers, pairs: numbers.flatMap(lambda n: [boom(n)]).count(), 7),
    "lazy flatMap": (lambda numbers, pairs: numbers.flatMap(lambda n: map(boom, [n])).count(), 7),
    "keyBy": (lambda numbers, pairs: numbers.keyBy(boom).count(), 7),
    "groupBy": (lambda numbers, pairs: numbers.groupBy(boom).count(), 7),
    "sortBy": (lambda numbers, pairs: numbers.sortBy(boom).count(), 7),
    "foreach": (lambda numbers, pairs: numbers.foreach(boom), 7),
    "mapValues": (lambda numbers, pairs: pairs.mapValues(boom).count(), ("k7", 7)),
    "flatMapValues": (
        lambda numbers, pairs: pairs.flatMapValues(lambda n: [boom(n)]).count(),
        ("k7", 7),
    ),
    "after reduceByKey": (
        lambda numbers, pairs: pairs.reduceByKey(add).mapValues(boom).count(),
        ("k7", 7),
    ),
    "after join": (
        lambda numbers, pairs: pairs.join(pairs, 2).map(lambda pair: boom(pair[1][0])).count(),
        ("k7", (7, 7)),
    ),
    "after mapPartitions": (
        lambda numbers, pairs: (
            numbers.mapPartitions(lambda ns: (n + 2 for n in ns)).map(boom).sum()
        ),
        7,
    ),
    "take": (lambda numbers, pairs: numbers.map(boom).take(9), 7),
    "toLocalIterator": (lambda numbers, pairs: list(numbers.map(boom).toLocalIterator()), 7),
    "zipWithIndex": (lambda numbers, pairs: numbers.map(boom).zipWithIndex(), 7),
    "union": (lambda numbers, pairs: numbers.map(boom).union(numbers).count(), 7),
    "toDF": (lambda numbers, pairs: numbers.map(lambda n: (boom(n),)).toDF("n int").count(), 7),
}


@pytest.mark.parametrize("name", OPERATIONS)
def test_every_per_record_operation_names_its_record(sc, failing, name):
    job, record = OPERATIONS[name]
    with failing() as run:
        job(sc.parallelize(range(10), 2), sc.parallelize([(f"k{n}", n) for n in range(10)], 2))
    assert only(run).record == record
    assert only(run).frames[-1].locals == {"value": 7}


def test_a_shuffle_defined_before_the_block_is_captured_under_a_save(sc, failing, tmp_path):
    totals = sc.parallelize(lines_with({3}), 2).map(parse).reduceByKey(add)
    with failing() as run:
        totals.saveAsTextFile(str(tmp_path / "totals"))
    assert only(run).record == "item3,oops"
    assert not (tmp_path / "totals" / "_SUCCESS").exists()


def test_an_action_that_was_bound_before_the_block_is_captured(sc, failing):
    collect = sc.parallelize(lines_with({3}), 2).map(parse).collect
    with failing() as run:
        collect()
    assert only(run).record == "item3,oops"


def test_record_is_as_it_entered_even_if_user_code_changed_it(sc, failing):
    def consume(order):
        return order.pop("price") + 1

    orders = [{"id": n, "price": None if n == 2 else n} for n in range(4)]
    with failing() as run:
        sc.parallelize(orders, 1).map(consume).collect()
    assert only(run).window == orders


def test_builtin_has_no_frames_and_is_named(sc, failing):
    with failing() as run:
        sc.parallelize(["1", "x"], 1).map(int).collect()
    assert (only(run).record, only(run).frames) == ("x", [])
    assert "map(int), test_capture.py line" in repr(run.failures[0])


def test_innermost_cause_names_the_group_and_the_chain_is_kept(sc, failing):
    def careful(line):
        try:
            return parse(line)
        except ValueError as error:
            raise RuntimeError("bad order") from error

    with failing() as run:
        sc.parallelize(lines_with({5}), 1).map(careful).collect()
    assert run.failures[0].error_type == "ValueError"
    assert [frame.function for frame in only(run).frames] == ["careful", "parse"]
    assert "RuntimeError: bad order" in str(only(run))


def test_whole_partition_code_has_frames_and_no_record(sc, failing):
    def total(numbers):
        seen = list(numbers)
        yield seen[999]

    with failing() as run:
        sc.parallelize(range(5), 1).mapPartitions(total).collect()
    checkpoint = only(run)
    assert (checkpoint.record, checkpoint.index, checkpoint.window) == (spa.NO_RECORD, None, [])
    assert checkpoint.frames[0].locals["seen"] == [0, 1, 2, 3, 4]
    with pytest.raises(spa.SpaError, match="No record"):
        checkpoint.replay()


def test_a_reducer_that_fails_on_the_driver_has_frames_and_raises_its_own_error(spark, sc):
    def merge(left, right):
        return left + right

    with pytest.raises(TypeError), spa.debug(spark) as run:
        sc.parallelize([1, "two"], 2).reduce(merge)
    assert only(run).frames[-1].locals == {"left": 1, "right": "two"}


def test_a_missing_module_blames_no_record_and_says_how_to_ship_it(sc, failing):
    def needs(value):
        import module_that_is_nowhere

        return module_that_is_nowhere

    with failing() as run:
        sc.parallelize([1], 1).map(needs).collect()
    assert only(run).record is spa.NO_RECORD
    assert "addPyFile" in run.failures[0].hint


def test_awkward_locals_become_placeholders_or_are_cut(sc, failing):
    class Endless:
        def __repr__(self):
            while True:
                time.sleep(0.01)

    class Broken:
        def __repr__(self):
            raise KeyError

    def fragile(value):
        lock, endless, broken = threading.Lock(), Endless(), Broken()
        huge, table, lazy = "x" * 5_000_000, list(range(1_000_000)), (n for n in range(3))
        return 1 // value

    with failing() as run:
        sc.parallelize([0], 1).map(fragile).collect()
    names = only(run).frames[0].locals
    for name in ("lock", "endless", "broken", "huge", "lazy"):
        assert isinstance(names[name], spa.Placeholder), name
    assert "_thread.lock" in names["lock"].repr
    assert names["table"] == list(range(11))
    assert "cut from 1,000,000" in repr(names["table"])
    assert names["value"] == 0


def test_values_come_back_as_the_notebooks_own_classes_and_leave_them_alone(sc, failing):
    Point = namedtuple("Point", "x y")

    class Shape:
        def area(self):
            return 1

    method = Shape.area
    with failing() as run:
        sc.range(1, numSlices=1).map(lambda n: (Point(n, n), Shape())).map(lambda p: p[5]).count()
    ((point, shape),) = only(run).arguments
    assert (type(point), type(shape)) == (Point, Shape)
    assert Shape.area is method


def test_a_checkpoint_does_not_grow_with_its_partition(sc, failing):
    sizes = []
    for size in (2_000, 20_000):
        with failing() as run:
            sc.parallelize(lines_with({1500}, size), 1).map(parse).collect()
        sizes.append(len(pickle.dumps(only(run)._captured.wire)))
    assert sizes[1] <= sizes[0] + 8


def test_an_error_that_a_retry_cures_is_a_finding(spark, sc):
    def flaky(value):
        if value == 3 and TaskContext.get().attemptNumber() == 0:
            raise ConnectionError("timed out")
        return value

    with spa.debug(spark) as run:
        assert sc.parallelize(range(6), 2).map(flaky).sum() == 15
    (finding,) = run.findings
    assert (run.failures, finding.kind, finding.records) == ([], "cured_by_retry", [3])
    assert "ConnectionError: timed out" in finding.message


def test_secrets_are_masked_in_all_that_is_shown_and_real_in_code(spark, sc):
    def call(request):
        db_password = "hunter2-secret"
        url = "https://ann:s3cr3t-pw@example.org/"
        raise PermissionError(f"{db_password} refused at {url} for {request['headers']}")

    requests = [{"id": 1, "headers": {"Authorization": "Basic " + "dG9wc2VjcmV0"}}]
    with pytest.raises(Exception, match="PermissionError") as raised, spa.debug(spark) as run:
        sc.parallelize(requests, 1).map(call).collect()
    things = (run, run.failures[0], only(run))
    shown = [str(raised.value), *raised.value._render_traceback_(), run.failures[0].message]
    shown += [form(each) for each in things for form in (str, repr)]
    shown += [str(each._repr_mimebundle_()) for each in things]
    for secret in ("hunter2-secret", "s3cr3t-pw", "dG9wc2VjcmV0", "spa-sealed"):
        assert not any(secret in text for text in shown), secret
    assert only(run).frames[0].locals["db_password"] == "hunter2-secret"


def test_an_inner_block_overrides_an_outer_one(spark, sc, failing):
    numbers = sc.parallelize(range(10), 2).map(boom)
    with pytest.warns(spa.SpaWarning), spa.debug(spark, mode="ignore") as outer:
        with failing() as inner:
            numbers.count()
        assert numbers.count() == 9
    assert (len(inner.failures), outer.failures, outer.ignored.count) == (1, [], 1)


def test_a_block_covers_the_threads_it_starts_and_no_others(spark, sc):
    go, outcomes = threading.Event(), {}

    def count(name):
        go.wait()
        try:
            outcomes[name] = sc.parallelize(range(10), 2).map(boom).count()
        except Exception as error:
            outcomes[name] = "ZeroDivisionError" in str(error)

    stranger = threading.Thread(target=count, args=["stranger"])
    stranger.start()
    with pytest.warns(spa.SpaWarning), spa.debug(spark, mode="ignore") as run:
        child = threading.Thread(target=count, args=["child"])
        child.start()
        go.set()
        child.join()
        stranger.join()
    assert outcomes == {"stranger": True, "child": 9}
    assert (run.ignored.count, run.failures) == (1, [])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mode": "igore"}, "Choose debug, ignore, ignore-and-debug"),
        ({"window": -1}, "from 0 to 1,000"),
        ({"breakpoints": ["no_such_function"]}, "no_such_function"),
        ({"spark": "local"}, "SparkSession or SparkContext, not str"),
        *(({"threshold": bad}, "0 to 100") for bad in (-1, 101, "5", None, True, float("nan"))),
    ],
)
def test_a_bad_option_is_refused_before_the_block_runs(spark, options, message):
    with pytest.raises(spa.SpaError, match=message), spa.debug(**options):
        pytest.fail("the block ran")
