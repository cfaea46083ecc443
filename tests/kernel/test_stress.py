"""A kernel stays usable through interrupts, a stopped Spark and very many cells."""

import json
import os

import pytest

FULL = os.environ.get("SPA_FULL_STRESS") == "1"

PREPARE = """
import gc, pathlib, signal, sys, threading
from py4j.java_gateway import JavaMember

def leftovers():
    sc._jsc.sc().listenerBus().waitUntilEmpty()
    return {
        "hooked": JavaMember.__call__.__module__ != "py4j.java_gateway",
        "handler": signal.getsignal(signal.SIGINT) is not signal.default_int_handler,
        "tags": sc.getJobTags(),
        "jobs": list(sc.statusTracker().getActiveJobsIds()),
        "persisted": set(sc._jsc.getPersistentRDDs()) - persisted,
    }

def stall(record):
    if stalling.exists():
        stalled.touch()
        for _ in range(6000):
            time.sleep(0.01)
    return record

def stalling_part(part):
    return map(int, map(stall, part))

stalling, stalled = pathlib.Path("stalling").absolute(), pathlib.Path("stalled").absolute()
persisted = set(sc._jsc.getPersistentRDDs())
"""


@pytest.fixture
def kernel(kernel):
    assert kernel.run("%reload_ext spa_jupyter").status == "ok"
    assert kernel.run(PREPARE).status == "ok"
    return kernel


def assert_clean(kernel):
    assert kernel.value("{name: left for name, left in leftovers().items() if left}") == "{}"


INTERRUPT_WHEN_STALLED = """
def interrupt():
    while not stalled.exists():
        time.sleep(0.01)
    stalled.unlink(); stalling.unlink()
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
stalling.touch()
threading.Thread(target=interrupt).start()
"""


def interrupted(kernel, code):
    kernel.run(INTERRUPT_WHEN_STALLED)
    cell = kernel.run(code)
    assert [each["ename"] for each in cell.of_type("error")] == ["KeyboardInterrupt"], code
    assert "Traceback" not in cell.printed, code


def test_interrupt_at_each_phase_loses_nothing(kernel):
    kernel.run(
        "sc.setJobGroup('mine', 'my jobs')\n"
        "def number(text):\n    return int(stall(text)[:2])\n"
        "numbers = sc.parallelize(['1', 'x' * 2_000_000], 1).mapPartitions(lambda p: map(stall, p))"
    )
    interrupted(kernel, "%%spadebug\nnumbers.map(number).sum()")
    assert_clean(kernel)
    interrupted(kernel, "%%spadebug --ignore 50\nnumbers.map(number).saveAsTextFile('out')")
    assert_clean(kernel)

    paused = kernel.run("%%spadebug -o run\nnumbers.map(number).sum()")
    kernel.run("checkpoint = run.failures[0].checkpoints[0]")
    interrupted(kernel, "run.find_all()")
    interrupted(kernel, "checkpoint.fetch()")
    kernel.run("checkpoint.fetch(); stepper = checkpoint.replay()")
    interrupted(kernel, "run.resume()")
    assert kernel.value("run.find_all()[0].count, pathlib.Path('out').exists()") == "(1, False)"
    kernel.run("run.resume(ignore=50)")
    assert paused.value == "1"
    assert kernel.value("sc.getLocalProperty('spark.jobGroup.id')") == "'mine'"
    kernel.run("sc._jsc.clearJobGroup()")
    assert_clean(kernel)


def test_interrupt_of_a_replay_or_a_trial(kernel):
    kernel.run(
        "def number(text):\n"
        "    if stalling.exists():\n"
        "        stalled.touch()\n"
        "        while not done.exists(): time.sleep(0.01)\n"
        "    return int(text)\n"
        "done = pathlib.Path('done').absolute()"
    )
    paused = kernel.run("%%spadebug -o run\ndirty.map(number).sum()")
    kernel.run("stepper = run.failures[0].checkpoints[0].replay()")
    interrupted(kernel, "stepper.step_out()")
    interrupted(kernel, "run.try_fix()")
    kernel.run("done.touch()")
    assert kernel.value("stepper.restart().evaluate('text')") in ("'x'", "'y'")
    kernel.run("run.resume(ignore=50)")
    assert paused.value == "44"
    assert_clean(kernel)


INTERRUPT_AT_EACH_CALL = """
def interrupted_at(call, step):
    calls = iter(range(10**6))
    def watch(frame, event, _):
        is_call = event == "call" and frame.f_code.co_qualname.endswith("Connection.send_command")
        if is_call and next(calls) == call:
            signal.raise_signal(signal.SIGINT)
    numbers = sc.parallelize(["1", "x"], 1).map(int)
    try:
        with spa.debug(sc, mode="ignore", threshold=10):
            sys.setprofile(watch)
            numbers.collect()
    except (KeyboardInterrupt, spa.IgnoreLimitExceeded) as error:
        sys.setprofile(None)
        spa.last_run().discard()
        left = {name: each for name, each in leftovers().items() if each}
        assert not left, (call, left)
        was_sent = next(calls) > call
        assert isinstance(error, KeyboardInterrupt) == was_sent, call
        return was_sent

call = 0
while interrupted_at(call, STEP):
    call += STEP
call
"""


def test_interrupt_at_any_call_to_the_jvm_leaves_nothing_behind(kernel):
    cell = kernel.run(INTERRUPT_AT_EACH_CALL.replace("STEP", "1" if FULL else "7"))
    assert cell.status == "ok", cell.error
    assert int(cell.value) > 20 and "Traceback" not in cell.printed


MEASURE = """
import tracemalloc
def measure():
    for each in gc.get_objects():  # ipykernel lets go of ended threads only every ten seconds
        if type(each) is threading.Timer and each.finished.is_set():
            each.function = None
    del each
    gc.collect(), gc.collect()  # the first ends the threads of steppers
    own = [tracemalloc.Filter(True, f"*/{name}/*") for name in ("spa_jupyter", "kernel_magics")]
    traces = tracemalloc.take_snapshot().filter_traces(own).traces
    lasting = [each for each in threading.enumerate() if each.name != "spa-progress"]
    sessions = sum(type(each) is type(spa.last_run()._session) for each in gc.get_objects())
    import json
    print(json.dumps([len(lasting), sessions, sum(each.size for each in traces)]))
"""


def test_nothing_grows_over_many_cells(kernel):
    bodies = [
        "\nsc.range(4, numSlices=1).map(str).count()",
        " --ignore 60\nsc.parallelize('1x', 1).map(int).sum()",
        " -o run\nsc.parallelize('1x', 1).map(parse).sum()",
        " --break parse\nsc.parallelize('12', 1).map(parse).sum()",
        "\nspark.range(3, numPartitions=1).collect()",
    ]

    def run_rounds(rounds):
        for _ in range(rounds):
            for number, body in enumerate(bodies):
                cell = kernel.run(f"%%spadebug{body}", cell_id=f"cell {number}")
                assert cell.status == ("error" if number == 2 else "ok"), cell.outputs
            kernel.run("stepper = run.failures[0].checkpoints[0].replay()", cell_id="replay")
        return json.loads(kernel.run("measure()", cell_id="measure").printed)

    kernel.run(f"{MEASURE}tracemalloc.start()")
    rounds = 97 if FULL else 4
    try:
        threads, sessions, memory = run_rounds(3)
        threads_then, sessions_then, memory_then = run_rounds(rounds)
    finally:
        kernel.run("tracemalloc.stop()")
    # A timer or the thread of a replaced stepper may be just about to end.
    assert threads_then <= threads + 2 and sessions_then <= sessions + 2
    assert memory_then - memory < 200_000 + 1000 * rounds * len(bodies)
    kernel.run("run.discard()")
    assert_clean(kernel)


def test_spark_is_stopped_under_a_paused_cell_and_another_session_starts(bare_kernel):
    kernel = bare_kernel
    start = (
        "import pyspark, spa_jupyter as spa\n"
        "spark = pyspark.sql.SparkSession.builder.master('local[1]')"
        ".config('spark.ui.enabled', False).getOrCreate()\n"
        "sc = spark.sparkContext\n"
        "def number(text):\n    return int(text)\n"
        "numbers = sc.parallelize('1x3', 1).map(number)\n"
        "lenient = spa.ignore_exceptions(sc.parallelize('12yz', 1).map(number).cache())"
    )
    kernel.run(f"%load_ext spa_jupyter\n{start}")
    assert kernel.value("lenient.sum()") == "3"
    job = "%%spadebug -o {}\ntry:\n    print(numbers.sum())\nfinally:\n    print('left')"
    first = kernel.run(job.format("old"))
    kernel.run("spark.stop(); checkpoint = old.failures[0].checkpoints[0]")

    def check_old_run():
        for code in ("old.resume()", "old.find_all()", "checkpoint.locate()", "checkpoint.trace()"):
            assert kernel.run(code).error.startswith("NoSpark: That Spark session has stopped"), (
                code
            )
        assert kernel.value("checkpoint.replay().evaluate('text')") == "'x'"
        assert (
            kernel.value("old.save('old.spa', live=True); len(old.try_fix().still_failing)") == "1"
        )

    check_old_run()
    kernel.press(first.panel, "resume")
    kernel.wait_for(lambda: "session has stopped" in json.dumps(first.panel))
    assert "no Spark session" in kernel.run("%%spadebug\n1").printed

    kernel.run(start)
    second = kernel.run(job.format("new"))
    check_old_run()
    assert kernel.run("old.discard()").outputs == []
    assert first.printed == "left\n"
    assert kernel.value("lenient.sum(), spa.last_run().ignored.count") == "(3, 2)"
    kernel.run("new.resume(ignore=50)")
    assert second.printed == "4\nleft\n"

    stopping = kernel.run(
        "%%spadebug\nimport threading, time\nthreading.Timer(1, spark.stop).start()\n"
        "sc.range(1).map(lambda n: time.sleep(60)).count()"
    )
    assert stopping.status == "error" and kernel.value("1 + 1") == "2"
