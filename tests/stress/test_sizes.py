"""Very large records, long pipelines, deep stacks, and values with no end."""

import json
import random
import sys
import tracemalloc

import pytest
from pyspark import StorageLevel
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.executor.capture.packing import TOO_LARGE_TO_FETCH, WholePacker

MEGABYTE = 1_000_000


def blob(number, length):
    return number, random.Random(number).randbytes(length)


def check(pair):
    return 1 // (pair[0] - 13)


def test_a_large_record_is_fetched_without_its_large_neighbours(sc, failing, size):
    length = size(4, 50) * MEGABYTE
    blobs = sc.range(24, numSlices=1).mapPartitions(lambda part: (blob(n, length) for n in part))
    with failing() as run:
        blobs.map(check).count()
    (checkpoint,) = run.failures[0].checkpoints
    assert (checkpoint.index, checkpoint.window_start) == (13, 3)
    assert checkpoint.record.reason == "too large to travel"
    assert len(str(checkpoint)) < 20_000

    assert checkpoint.replay().evaluate("len(pair[1])") == length
    window = checkpoint.window
    assert window.pop(10) == blob(13, length)
    assert [each.reason for each in window] == [TOO_LARGE_TO_FETCH] * 20
    run.skip(checkpoint)
    assert run.resume() == 23


@pytest.mark.parametrize("source", ["generator", "text", "pickles"])
def test_a_worker_does_not_hold_a_window_of_large_records(sc, size, tmp_path, source):
    def held(record):
        if not tracemalloc.is_tracing():
            tracemalloc.start()
        megabytes = tracemalloc.get_traced_memory()[0] / MEGABYTE
        if record[0] == "l":
            tracemalloc.stop()
        return megabytes

    megabytes = size(4, 50)
    letters = sc.parallelize("abcdefghijkl", 1)
    records = letters.mapPartitions(lambda part: (each * megabytes * MEGABYTE for each in part))
    if source == "text":
        records.saveAsTextFile(str(tmp_path / "text"))
        records = sc.textFile(str(tmp_path / "text"), 1).coalesce(1)
    elif source == "pickles":
        records = records.persist(StorageLevel.DISK_ONLY)
    plain = max(records.map(held).collect())
    with spa.debug(sc):
        armed = max(records.map(held).collect())
    records.unpersist()
    assert megabytes <= plain and armed < plain + 1.5 * megabytes


def test_a_large_line_is_located_ignored_and_saved_whole(sc, failing, size, tmp_path):
    line = "x" * size(5, 50) * MEGABYTE
    (tmp_path / "lines.txt").write_text(f"1\n{line}\n3\n")
    with failing() as run:
        sc.textFile(str(tmp_path / "lines.txt"), 2).map(int).sum()
    found = run.failures[0].checkpoints[0].locate()
    assert (found.line, found.value == line) == (2, True)
    assert run.resume(ignore=50) == 4
    run.ignored.save(tmp_path / "ignored.jsonl", side_effects=True)
    assert json.loads((tmp_path / "ignored.jsonl").read_text())["record"] == line


def test_only_large_records_spend_the_room_of_a_fetch():
    packer = WholePacker(20, room=5 * MEGABYTE)
    lengths = (2, 2, 2, 0.9, 0.9)
    missing = [packer.record(bytes(int(each * MEGABYTE)))[2] for each in lengths]
    assert missing == [None, None, TOO_LARGE_TO_FETCH, None, None]


@pytest.fixture
def deep_pickling():
    """Spark itself cannot pickle a stage of 500 steps within Python's usual limit."""
    limit = sys.getrecursionlimit()
    sys.setrecursionlimit(20_000)
    yield
    sys.setrecursionlimit(limit)


def test_a_pipeline_of_500_steps(sc, failing, deep_pickling):
    def invert(number):
        return 6 // (number - 166)

    numbers = sc.parallelize([1, 0, 2, 3], 2)
    for _ in range(166):
        numbers = numbers.map(lambda n: n + 1).filter(lambda n: n > 0).flatMap(lambda n: [n])
    numbers = numbers.map(invert).map(str)
    with failing() as run:
        numbers.collect()
    (checkpoint,) = run.find_all()[0].checkpoints
    assert (checkpoint.record, checkpoint.arguments) == (0, (166,))
    assert checkpoint.replay().evaluate("number") == 166
    assert [each.position for each in checkpoint.trace().inputs()] == [1]
    run.edit(checkpoint.frames[0], "def invert(number):\n    return 6 // (number - 166 or -1)")
    assert len(run.try_fix().cured) == 1
    assert run.resume() == ["6", "-6", "3", "2"]


def test_a_query_of_many_steps(spark, failing, size):
    steps = size(30, 60)  # Spark itself overflows its stack before 500
    rows = spark.range(4, numPartitions=1)
    for _ in range(steps):
        rows = rows.selectExpr("id + 1 AS id")
    inverse = F.udf(lambda number: 6 // (number - steps), "int")
    with failing() as run:
        rows.select(inverse("id")).collect()
    assert run.find_all()[0].checkpoints[0].row.id == steps
    assert [row[0] for row in run.resume(ignore=50)] == [6, 3, 2]


def descend(depth, floor):
    return descend(depth + 1, floor) if depth < floor else 1 // 0


@pytest.mark.parametrize(("frames", "left_out"), [(1000, 0), (1500, 300)])
def test_a_deep_stack_says_what_it_leaves_out(sc, failing, frames, left_out):
    def start(floor):
        limit = sys.getrecursionlimit()
        sys.setrecursionlimit(5000)
        try:
            return descend(2, floor)
        finally:
            sys.setrecursionlimit(limit)

    with failing() as run:
        sc.parallelize([frames], 1).map(start).collect()
    (group,) = run.failures
    stack = group.checkpoints[0].frames
    assert (len(stack), stack[-1].locals["depth"]) == (frames - left_out, frames)
    assert sum(bool(frame.locals) for frame in stack) == 40
    assert "innermost 30 frames keep their locals" in repr(run)
    assert ("The middle 300 frames are left out" in group.hint) == bool(left_out)
    assert len(repr(run)) < 20_000 and len(json.dumps(run._repr_mimebundle_())) < 500_000


def test_endless_recursion_is_captured_replayed_and_ignored(sc, failing):
    def walk(number):
        return number if number == 0 else walk(number - 1)

    with failing() as run:
        sc.parallelize([900, -1, 5], 1).map(walk).collect()
    (checkpoint,) = run.failures[0].checkpoints
    assert (run.failures[0].error_type, checkpoint.record) == ("RecursionError", -1)
    assert isinstance(checkpoint.replay().step_over().error, RecursionError)
    assert run.resume(ignore=50) == [0, 0]


def test_cut_locals_causes_and_messages_are_marked(sc, failing):
    names = ", ".join(f"v{n}" for n in range(120))
    space = {}
    exec(f"def wide(text):\n    {names} = range(120)\n    raise ValueError(text)", space)
    wide = space["wide"]

    def wrap(depth):
        try:
            return wrap(depth - 1) if depth else 1 // 0
        except Exception as error:
            raise LookupError(depth) from error

    with failing() as run:
        sc.parallelize(["long " * 1000], 1).map(wide).collect()
    assert "Only the first 100 locals of wide are kept" in repr(run)
    assert run.failures[0].message == "long " * 400 + "…"
    with failing() as run:
        sc.parallelize([20], 1).map(wrap).collect()
    assert "only the outermost 12 are kept" in repr(run)


def test_cyclic_records_and_locals(sc, failing, tmp_path):
    def measure(node):
        ring = [node]
        ring += [ring, ring]
        chain = None
        for _ in range(100_000):
            chain = [chain]
        return 1 // node["weight"]

    nodes = [{"weight": weight} for weight in (1, 0)]
    for node in nodes:
        node["left"] = node["right"] = node
    with failing() as run:
        sc.parallelize(nodes, 1).map(measure).collect()
    (checkpoint,) = run.failures[0].checkpoints
    record, variables = checkpoint.record, checkpoint.frames[0].locals
    assert record["left"] is record and variables["ring"][2] is variables["ring"]
    assert isinstance(variables["chain"], spa.Placeholder)
    assert "contains itself" in str(checkpoint)

    assert checkpoint.replay().step_over().step_over().step_back().evaluate("len(ring)") == 1
    run.save(tmp_path / "run.spa", live=True)
    record = spa.load(tmp_path / "run.spa", trust=True).failures[0].checkpoints[0].record
    assert record["right"] is record
    run.edit(checkpoint.frames[0], "def measure(node):\n    return 1 // node['weight']")
    assert len(run.try_fix().still_failing) == 1
    assert run.resume(ignore=50) == [1]
    run.ignored.save(tmp_path / "ignored.jsonl")
    saved = json.loads((tmp_path / "ignored.jsonl").read_text())["record"]
    assert saved == {"weight": 0, **dict.fromkeys(("left", "right"), "<dict: contains itself>")}
