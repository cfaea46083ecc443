import importlib
import linecache
from collections import Counter
from itertools import count
from pathlib import Path
from textwrap import dedent

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")

_cells = count()

# Eight partitions of ten. Only the last fails, so the other seven have finished by then.
SET_UP = """
    import time
    from operator import add
    from pyspark import TaskContext
    from pyspark.sql import functions as F

    def note(stage):
        def noting(records):
            partition = TaskContext.get().partitionId()
            if partition == 7:
                time.sleep(0.3)
            with open(LOG, "a") as log:
                log.write(f"{stage}{partition} ")
            return records
        return noting

    def parse(text):
        return int(text)

    texts = [str(n) for n in range(79)] + ["1,000"]
    lines = sc.parallelize(texts, 8)
"""
FIX = """
    def parse(text):
        return int(text.replace(",", ""))
"""
TOTAL = sum(range(79)) + 1000


class Notebook:
    def __init__(self, spark, folder):
        self.log = folder / "tasks.log"
        self.names = {"__name__": "__main__", "spark": spark, "sc": spark.sparkContext}
        self.names.update(LOG=str(self.log), OUT=str(folder / "out"))

    def run(self, source):
        source, file = dedent(source), f"<resuming-cell-{next(_cells)}>"
        linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
        exec(compile(source, file, "exec"), self.names)

    def fail(self, source, **options):
        with pytest.raises(Exception, match=r"Error|over the limit"), spa.debug(**options) as run:
            self.run(source)
        self.log.write_text("")
        return run

    def tasks(self):
        """Those that have run since the failure."""
        return sorted(self.log.read_text().split())


@pytest.fixture
def notebook(spark, tmp_path):
    notebook = Notebook(spark, tmp_path)
    notebook.run(SET_UP)
    return notebook


def first(run):
    return run.failures[0].checkpoints[0]


@pytest.mark.smoke
@pytest.mark.parametrize(("action", "finish"), [("sum()", int), ("collect()", sum)])
def test_only_the_failed_task_of_a_result_stage_runs_again(notebook, capsys, action, finish):
    run = notebook.fail(f"lines.mapPartitions(note('r')).map(parse).{action}")
    notebook.run(FIX)
    (change,) = run.changes()
    assert change.name == "parse"
    assert '+    return int(text.replace(",", ""))' in change.diff
    assert finish(run.resume("failed")) == TOTAL
    assert notebook.tasks() == ["r7"]
    said = capsys.readouterr().out
    assert "keeping 7 finished tasks" in said
    assert "the old code's results from 7 finished tasks" in said
    assert "did not run" in said


SHUFFLED = """
    cached = lines.mapPartitions(note('c')).cache()
    pairs = cached.mapPartitions(note('m')).map(parse).keyBy(lambda n: n % 2)
    pairs.reduceByKey(add, 2).mapPartitions(note('r')).values().sum()
"""


@pytest.mark.parametrize(
    ("scope", "tasks"),
    [
        ("failed", {"m": 1, "r": 2}),
        (None, {"m": 8, "r": 2}),
        ("persisted", {"m": 8, "r": 2}),
        ("all", {"c": 8, "m": 8, "r": 2}),
    ],
)
def test_each_scope_runs_its_share_of_a_map_stage(notebook, scope, tasks):
    run = notebook.fail(SHUFFLED)
    notebook.run(FIX)
    assert run.resume(scope) == TOTAL
    assert Counter(task[0] for task in notebook.tasks()) == tasks
    notebook.names["cached"].unpersist()


def test_an_inline_lambda_is_edited_tried_and_stays_fixed(notebook):
    run = notebook.fail("numbers = lines.map(lambda text: int(text)); numbers.sum()", window=4)
    with pytest.raises(spa.SpaError, match=r"(?i)syntax"):
        run.edit(first(run).frames[-1], "lambda text: int(")
    assert run.changes() == []
    run.edit(first(run).frames[-1], "lambda text: int(text.replace(',', ''))")
    trial = run.try_fix()
    assert (trial.cured, trial.still_failing, trial.changed) == (["1,000"], [], [])
    assert run.resume() == TOTAL
    assert notebook.names["numbers"].max() == 1000


def test_an_edit_leaves_the_function_that_defines_it_as_written(notebook):
    notebook.run("def make():\n    def inner(text): return int(text)\n    return inner")
    for _ in range(2):
        run = notebook.fail("lines.map(make()).take(80)")
        run.edit(first(run).frames[-1], "def inner(text): return 1")
        assert [change.name for change in run.changes()] == ["inner"]
        assert run.resume() == [1] * 80


def test_a_trial_warns_if_a_good_records_result_changes(notebook):
    run = notebook.fail("lines.map(parse).sum()", window=4)
    notebook.run("def parse(text): return len(text)")
    trial = run.try_fix()
    assert (trial.cured, trial.changed) == (["1,000"], ["77", "78"])
    assert "would mix old and new results" in repr(trial)
    assert run.resume() == sum(map(len, notebook.names["texts"]))


def test_a_fix_may_bring_a_new_helper_constant_and_broadcast(notebook):
    run = notebook.fail("lines.map(parse).keyBy(bool).reduceByKey(add).values().sum()")
    notebook.run("""
        MARK, NOTHING = ",", sc.broadcast("")
        def bare(text):
            return text.replace(MARK, NOTHING.value)
        def parse(text):
            return int(bare(text))
    """)
    assert run.resume() == TOTAL


def test_values_that_a_shuffle_was_defined_with_survive_a_resume(notebook):
    run = notebook.fail("""
        rdd = lines.map(lambda text: (0, parse(text)))
        for step in (1, 100):
            rdd = rdd.map(lambda pair: (0, pair[1] + step)).reduceByKey(add, 1)
        rdd.collect()
    """)
    notebook.run(FIX)
    assert run.resume("all") == [(0, TOTAL + 80 + 100)]


def test_a_resume_may_stop_at_the_next_bug(notebook):
    run = notebook.fail(
        "lines.mapPartitions(note('r')).map(parse).map(lambda n: 0 // (n - 1000)).sum()"
    )
    notebook.run(FIX)
    with pytest.raises(Exception, match="ZeroDivisionError"):
        run.resume("failed")
    assert [group.error_type for group in run.failures] == ["ZeroDivisionError"]
    run.edit(first(run).frames[-1], "lambda n: n // 1000")
    assert run.resume("failed") == 1
    assert set(notebook.tasks()) == {"r7"}
    with pytest.raises(spa.SpaError, match="no failed action"):
        run.resume()


@pytest.mark.parametrize("source", ["lines", "lines.repartition(3)"])
def test_single_records_are_skipped_or_substituted(notebook, source):
    notebook.run("lines = sc.parallelize(['1', 'x', '2', 'y', 'x'], 2)")
    run = notebook.fail(
        f"totals = {source}.map(parse).keyBy(bool).reduceByKey(add); totals.collect()"
    )
    for checkpoint in run.find_all()[0].checkpoints:
        if checkpoint.record == "y":
            run.substitute(checkpoint, "40")
        else:
            run.skip(checkpoint)
    assert run.resume() == [(True, 43)]
    with pytest.raises(Exception, match="ValueError"):
        notebook.names["totals"].collect()


def test_a_group_is_skipped(notebook):
    run = notebook.fail("lines.groupBy(len).mapValues(lambda ts: max(map(int, ts))).collect()")
    run.skip(first(run))
    assert sorted(run.resume()) == [(1, 9), (2, 78)]


def test_switching_to_ignoring_counts_the_kept_tasks_records_too(notebook):
    run = notebook.fail("lines.map(parse).mapPartitions(note('r')).sum()")
    assert run.resume(ignore=1.25) == TOTAL - 1000
    assert (run.ignored.count, run.ignored.total, notebook.tasks()) == (1, 80, ["r7"])


def test_a_task_that_ends_just_after_the_failure_is_counted_once(notebook):
    # Merging the first task's accumulator holds Spark's scheduler up while the others end.
    notebook.run("""
import os, time, pyspark
DRIVER = os.getpid()
class Slow(pyspark.AccumulatorParam):
    def zero(self, value): return 0
    def addInPlace(self, total, more):
        time.sleep(2.5 * (os.getpid() == DRIVER and not total))
        return total + more
seen = sc.accumulator(0, Slow())
def late(pair):
    time.sleep(pair[0])
    seen.add(1)
    return int(pair[1])
""")
    run = notebook.fail("sc.parallelize([(0, '1'), (0.3, 'x'), (1.5, '2')], 3).map(late).sum()")
    assert run.resume(ignore=50) == 3
    assert (run.ignored.total, notebook.names["seen"].value) == (3, 3)


def test_a_fix_after_the_limit_was_exceeded_gets_every_record(notebook):
    source = "lines.map(parse).keyBy(bool).reduceByKey(add).values().sum()"
    run = notebook.fail(source, mode="ignore-and-debug", threshold=1)
    notebook.run(FIX)
    assert run.try_fix().cured == ["1,000"]
    assert run.resume() == TOTAL


DATAFRAME = """
rows = spark.createDataFrame([(t,) for t in texts], "t string")
numbers = rows.select(F.udf(parse, "long")("t").alias("n"))
"""


@pytest.mark.smoke
@pytest.mark.parametrize("source", ["numbers", "numbers.repartition(2).cache()"])
def test_a_udf_is_fixed_for_the_action_and_for_later_ones(notebook, capsys, source):
    run = notebook.fail(DATAFRAME + f"{source}.groupBy().sum().collect()")
    notebook.run(FIX)
    assert run.resume()[0][0] == TOTAL
    assert "ran again" in capsys.readouterr().out
    assert notebook.names["numbers"].tail(1)[0].n == 1000


def test_other_dataframe_actions_resume_too(notebook, capsys):
    runs = [notebook.fail(f"{DATAFRAME}numbers.{call}") for call in ("toPandas()", "show(80)")]
    notebook.run(FIX)
    assert runs[0].resume()["n"].sum() == TOTAL
    runs[1].resume()
    assert "|1000|" in capsys.readouterr().out


def test_a_udfs_row_is_skipped_or_substituted(notebook):
    notebook.run("texts = ['1', 'x', 'y']")
    run = notebook.fail(DATAFRAME + "numbers.collect()")
    x, y = run.find_all()[0].checkpoints
    run.skip(x)
    run.substitute(y, {"text": "5"})
    notebook.run("def parse(text): return int(text.strip())")
    assert [row.n for row in run.resume()] == [1, None, 5]


@pytest.mark.parametrize(
    ("write", "before"),
    [
        ("lines.map(parse).saveAsTextFile(OUT)", 0),
        ("numbers.write.csv(OUT)", 0),
        ("numbers.write.saveAsTable(f'saved_{abs(hash(OUT))}', format='csv', path=OUT)", 0),
        ("numbers.write.mode('ignore').option('path', OUT).format('csv').save()", 0),
        ("spark.range(5, 6).write.csv(OUT); numbers.write.mode('append').csv(OUT)", 5),
    ],
)
def test_a_resumed_write_has_each_row_once(notebook, sc, write, before):
    run = notebook.fail(DATAFRAME + write)
    notebook.run(FIX)
    run.resume()
    assert sc.textFile(notebook.names["OUT"]).map(int).sum() == TOTAL + before


def test_a_resumed_write_deletes_nothing_of_anothers(notebook):
    run = notebook.fail("lines.map(parse).saveAsTextFile(OUT)")
    notes = Path(notebook.names["OUT"], "notes.txt")
    notes.parent.mkdir(exist_ok=True)
    notes.write_text("mine")
    notebook.run(FIX)
    with pytest.raises(spa.SpaError, match=r"notes\.txt"):
        run.resume()
    assert (notes.read_text(), len(run.changes())) == ("mine", 1)


def test_a_write_that_commits_task_by_task_is_not_resumed(notebook):
    option = "'mapreduce.fileoutputcommitter.algorithm.version', 2"
    run = notebook.fail(DATAFRAME + f"numbers.write.mode('append').option({option}).csv(OUT)")
    with pytest.raises(spa.SpaError, match="could duplicate rows"):
        run.resume()


def test_a_fix_that_cannot_be_pickled_is_refused_and_changes_nothing(notebook):
    run = notebook.fail("lines.mapPartitions(note('r')).map(parse).sum()")
    notebook.run("import threading\nGUARD = threading.Lock()\ndef parse(text): return GUARD and 0")
    with pytest.raises(spa.SpaError, match="pickle"):
        run.resume()
    notebook.run(FIX)
    assert (run.resume("failed"), notebook.tasks()) == (TOTAL, ["r7"])


def test_a_resume_runs_in_the_failed_actions_job_group(notebook, sc):
    sc.setLocalProperty("spark.jobGroup.id", "nightly")
    run = notebook.fail("lines.map(parse).sum()")
    sc.setLocalProperty("spark.jobGroup.id", None)
    run.resume(ignore=5)
    assert len(sc.statusTracker().getJobIdsForGroup("nightly")) == 2
    assert sc.getLocalProperty("spark.jobGroup.id") is None


def test_discard_frees_what_the_run_holds(notebook, sc):
    held = lambda: set(sc._jsc.getPersistentRDDs())
    before = held()
    run = notebook.fail("lines.map(parse).sum()")
    assert held() - before
    run.discard()
    assert not held() - before


@pytest.fixture
def module(notebook, sc, tmp_path):
    """The user's own file of a module that Spark has copied to the workers."""
    name = f"pricing_{next(_cells)}"
    path = tmp_path / f"{name}.py"
    path.write_text("MARK = ';'\ndef parse(text):\n    return int(text.replace(MARK, ''))\n")
    sc.addPyFile(str(path))
    notebook.names["pricing"] = importlib.import_module(name)
    return path


def test_a_module_saved_on_disk_reaches_warm_workers(notebook, module):
    run = notebook.fail("lines.map(pricing.parse).sum()")
    module.write_text(module.read_text().replace("';'", "','"))
    assert [change.name for change in run.changes()] == [module.stem]
    assert run.try_fix().cured == ["1,000"]
    assert run.resume() == TOTAL


@pytest.mark.smoke
def test_reload_reaches_every_worker_outside_a_debug_block(notebook, module, sc):
    pricing = notebook.names["pricing"]
    ones = sc.parallelize(["1"] * 8, 8).map(pricing.parse)
    assert ones.sum() == 8
    module.write_text("def parse(text):\n    return 10 * int(text)\n")
    assert spa.reload(pricing) == [module.stem]
    assert (pricing.parse("1"), ones.collect()) == (10, [10] * 8)
    assert not hasattr(pricing, "MARK")


STEPS = [
    ".map(lambda n: n + 1)",
    ".flatMap(lambda n: [n, -1])",
    ".keyBy(lambda n: n % 3).reduceByKey(add, 2).values()",
    ".repartition(2)",
]


@settings(max_examples=6)
@given(
    before=st.lists(st.sampled_from(STEPS), max_size=2),
    after=st.lists(st.sampled_from(STEPS), max_size=2),
    action=st.sampled_from(["sum()", "count()", "top(3)", "countByValue()"]),
    scope=st.sampled_from([None, "failed", "persisted", "all"]),
)
def test_resuming_equals_running_the_fixed_job_from_scratch(notebook, before, after, action, scope):
    job = f"value = sc.range(12, numSlices=3){''.join(before)}.map(check){''.join(after)}.{action}"
    notebook.run("def check(n): return n + 0 // (n < 11)")
    run = notebook.fail(job)
    notebook.run("def check(n): return n")
    resumed = run.resume(scope)
    notebook.run(job)
    assert resumed == notebook.names["value"]
