import importlib
from collections import Counter
from itertools import count
from pathlib import Path
from textwrap import dedent

import pytest
from pyspark import RDD
from pyspark.sql import functions as F

import spa_jupyter as spa
from tests.cells import run_cell
from tests.scripts import run_script

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


_modules = count()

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
        run_cell(source, self.names)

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
    assert [row.n for row in run.resume()] == [1, 5]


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
    write = f"numbers.write.mode('append').option({option}).csv(OUT)"
    run = notebook.fail(DATAFRAME + f"spark.range(1).write.csv(OUT); {write}")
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
    name = f"pricing_{next(_modules)}"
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


HUNDREDFOLD = "def parse(text): return 100 * int(text.replace(',', ''))"


@pytest.mark.smoke
def test_with_no_scope_only_the_work_of_unchanged_code_is_kept(notebook, capsys):
    run = notebook.fail("""
        pairs = lines.mapPartitions(note('m')).keyBy(len).partitionBy(2)
        cached = pairs.mapPartitions(note('r')).values().map(parse).cache()
        cached.sum()
    """)
    notebook.run(HUNDREDFOLD)
    assert run.resume() == 100 * TOTAL
    assert notebook.tasks() == ["r0", "r1"]
    assert "keeping 8 finished tasks" in capsys.readouterr().out
    notebook.names["cached"].unpersist()


def test_a_trial_offers_the_old_codes_tasks_and_a_later_default_drops_them(notebook):
    run = notebook.fail("lines.map(parse).map(lambda n: n + 0 // (n < 999)).sum()", window=4)
    notebook.run(FIX)
    assert "runs the old code's 7 finished tasks again" in repr(run.try_fix())
    assert "2 good records were found unchanged" in repr(run.try_fix())
    notebook.run(HUNDREDFOLD.replace("100", "-1").replace("','", "'x'"))
    with pytest.raises(Exception, match="ValueError"):
        run.resume("failed")
    run.skip(first(run))
    assert run.resume() == 1000 - TOTAL


def test_a_changed_module_makes_its_functions_work_stale(notebook, module):
    run = notebook.fail("lines.map(lambda text: pricing.parse(text)).sum()")
    module.write_text(HUNDREDFOLD)
    assert run.resume() == 100 * TOTAL


def test_tasks_that_run_again_add_to_an_accumulator_once(notebook):
    run = notebook.fail("""
        seen = sc.accumulator(5)
        counted = lines.map(lambda text: seen.add(1) or text).repartition(4)
        counted.map(lambda text: seen.add(1) or parse(text)).sum()
    """)
    notebook.run(FIX)
    assert (run.resume(), notebook.names["seen"].value) == (TOTAL, 165)


def test_finished_tasks_of_a_foreach_repeat_only_when_asked(notebook):
    run = notebook.fail("lines.mapPartitions(note('r')).foreach(parse)")
    notebook.run(FIX)
    with pytest.raises(spa.SpaError, match="repeat their side effects"):
        run.resume()
    run.resume("failed")
    assert notebook.tasks() == ["r7"]


@pytest.mark.parametrize(
    ("job", "fix", "reason"),
    [
        (
            "def keep(text): return len(text) > 1\n"
            "lines.filter(keep).zipWithIndex().keys().map(parse).sum()",
            "def keep(text): return True",
            "zipWithIndex",
        ),
        (
            "def clean(text): return text\n"
            "saved = lines.map(clean); saved.checkpoint(); saved.count()\n"
            "saved.map(lambda text: parse(clean(text))).sum()",
            "def clean(text): return text + '0'",
            "checkpoint",
        ),
        (
            "def rate(n): return n\n"
            "rates = spark.range(2).select('id', F.udf(rate, 'long')('id'))\n"
            "spark.range(2).join(F.broadcast(rates), 'id').rdd.map(lambda row: parse('1,0')).sum()",
            "def rate(n): return 2 * n",
            "turned into an RDD",
        ),
        (
            "kept = lines.map(parse); kept.sum()",
            "kept = lines.filter(lambda text: text != '7').map(parse)",
            "other steps",
        ),
        (
            "def job(k=1):\n    return lines.map(lambda text: k * parse(text)).sum()\njob()",
            "def job(k=1):\n    k = 2\n    return lines.map(lambda text: k * parse(text)).sum()",
            "job has changed",
        ),
        (
            "class Price(str):\n    def cents(self): return int(self)\n"
            "sc.parallelize(map(Price, texts)).map(lambda price: Price.cents(price)).sum()",
            "class Price(str):\n    def cents(self): return 1",
            "old version of a class",
        ),
        ("k = 1; lines.map(lambda t, k=k: k * parse(t)).sum()", "k = 2", "k has changed"),
        ("lines.map(parse).sum()", "texts = ['1']", "texts has changed"),
        (
            "kind = 'long'\nrows = lines.map(lambda t: [t]).toDF('t string')\n"
            "(rows\n.select(F.udf(parse, kind)('t'))\n.write.parquet(OUT))",
            "kind = 'double'",
            "kind has changed",
        ),
        (
            "def merge(a, b): return a + b\nlines.map(parse).aggregate(0, add, merge)",
            "def merge(a, b): return max(a, b)",
            "merge has changed",
        ),
        (
            "class Rate:\n    def __init__(self): self.k = 1\n"
            "    def of(self, t): return self.k * parse(t)\nlines.map(Rate().of).sum()",
            "class Rate:\n    def __init__(self): self.k = 2\n"
            "    def of(self, t): return self.k * parse(t)",
            "Rate has changed",
        ),
        (
            "def rate(n): return n\nprice = F.udf(lambda n: rate(n), 'long')\n"
            "saved = spark.range(2).select(price('id').alias('n')).localCheckpoint()\n"
            "saved.select(F.udf(lambda n: parse('1,0'))('n')).collect()",
            "def rate(n): return 2 * n",
            "price has changed",
        ),
    ],
)
def test_what_cannot_equal_a_fresh_run_is_refused(notebook, job, fix, reason):
    run = notebook.fail(job)
    notebook.run(fix)
    notebook.run(FIX)
    with pytest.raises(spa.SpaError, match=reason):
        run.resume()


def test_an_inferred_schema_must_suit_the_new_code(notebook):
    numbers = "lines.map(lambda text: [parse(text)]).toDF(['n'])"
    run = notebook.fail(f"{numbers}.collect()")
    notebook.run(FIX)
    assert sum(row.n for row in run.resume()) == TOTAL
    notebook.run("def parse(text): return int(text)")
    run = notebook.fail(f"{numbers}.write.parquet(OUT)")
    notebook.run(FIX.replace("int(", "float("))
    for scope in (None, "all"):
        with pytest.raises(spa.SpaError, match="schema was inferred"):
            run.resume(scope)


def test_a_change_after_zip_with_index_and_a_checkpoint_is_resumed(notebook):
    run = notebook.fail("""
        saved = lines.map(str.strip); saved.checkpoint(); saved.count()
        saved.filter(bool).zipWithIndex().map(lambda pair: parse(pair[0]) + pair[1]).sum()
    """)
    notebook.run(FIX)
    assert run.resume() == TOTAL + sum(range(80))


def test_a_variable_that_was_used_again_is_not_applied_unseen(notebook, capsys):
    run = notebook.fail("k = 1; lines.map(lambda text: k * parse(text)).sum()")
    notebook.run("for k in range(4): pass")
    notebook.run(FIX)
    with pytest.raises(spa.SpaError, match=r"(?s)reads k, .*-k = 1\n\+k = 3"):
        run.resume()
    assert run.resume() == 3 * TOTAL
    assert "the new value of k" in capsys.readouterr().out


@pytest.mark.parametrize(
    "cell", ["MARK = ','", "MARK = ','\ndef parse(t): return +int(t.replace(MARK, ''))"]
)
def test_a_variable_that_is_plainly_the_fix_is_applied(notebook, cell):
    notebook.run("MARK = ';'\ndef parse(text): return int(text.replace(MARK, ''))")
    run = notebook.fail("lines.map(parse).sum()")
    notebook.run(cell)
    assert run.resume() == TOTAL


def test_a_large_value_that_changed_in_place_is_applied_once_it_is_assigned(notebook):
    notebook.run("import pandas; rates = pandas.Series([1]); numbers = lines.map(parse)")
    run = notebook.fail("numbers.map(lambda n: n * int(rates[0])).repartition(2).sum()")
    notebook.run(f"rates[0] = 2\n{dedent(FIX)}\nnumbers = lines.map(parse)")
    with pytest.raises(spa.SpaError, match="rates has changed in place"):
        run.resume()
    notebook.run("rates = rates.copy()")
    assert {change.name for change in run.changes()} == {"parse", "rates"}
    assert run.resume() == 2 * TOTAL


def test_the_outcome_tells_of_earlier_rounds(notebook, capsys):
    run = notebook.fail(
        "for text in ['1', '2', '1,000']: sc.parallelize([text], 1).map(parse).sum()"
    )
    notebook.run(FIX)
    run.resume()
    assert "2 earlier rounds of sum ran the old code" in capsys.readouterr().out


@pytest.mark.parametrize("scope", [None, "all"])
def test_a_cached_udf_column_is_filled_again(notebook, scope):
    run = notebook.fail(DATAFRAME + "numbers.cache().collect()")
    notebook.run(HUNDREDFOLD)
    assert sum(row.n for row in run.resume(scope)) == 100 * TOTAL
    assert notebook.names["numbers"].groupBy().sum().first()[0] == 100 * TOTAL


@pytest.mark.parametrize(
    ("define", "query"),
    [
        ("amount = F.udf(parse, '{}')", "rows.select(amount('t'))"),
        ("udfs = dict(amount=F.udf(parse, '{}'))", "rows.select(udfs['amount']('t'))"),
        ("spark.udf.register('amount', parse, '{}')", "rows.selectExpr('amount(t)')"),
    ],
)
def test_a_new_return_type_is_refused(notebook, define, query):
    run = notebook.fail(f"{DATAFRAME}{define.format('int')}\n{query}.collect()")
    notebook.run(f"def parse(text): return 2.5\n{define.format('double')}")
    with pytest.raises(spa.SpaError, match=r"amount.* has a new return type"):
        run.resume("all")


@pytest.mark.parametrize(
    "read",
    [
        "sc.textFile(OUT, 2).union(sc.emptyRDD()).map(parse).cache().repartition(2).collect()",
        "spark.read.text(OUT).cache().select(F.udf(parse, 'long')('value')).collect()",
    ],
)
def test_a_mended_file_is_read_whole_and_afresh(notebook, capsys, read):
    file = Path(notebook.names["OUT"])
    file.write_text("".join(f"{n}\n" for n in range(20)) + "x\n21\n")
    run = notebook.fail(read)
    numbers = [*range(100, 120), 7_000_000, 21]
    file.write_text("".join(f"{n}\n" for n in numbers))
    values = [each if isinstance(each, int) else each[0] for each in run.resume("failed")]
    assert sorted(values) == sorted(numbers)
    assert "out had changed" in capsys.readouterr().out


def test_a_mended_file_that_a_plan_is_tied_to_is_refused(notebook):
    file = Path(notebook.names["OUT"])
    file.write_text("x\n2\n")
    run = notebook.fail("spark.read.text(OUT).rdd.map(lambda row: parse(row[0])).sum()")
    file.write_text("1000\n2\n")
    with pytest.raises(spa.SpaError, match="out has changed"):
        run.resume()


def test_an_undone_substitution_leaves_the_tasks_that_had_it(notebook):
    notebook.run("lines = sc.parallelize(['1,000', '2', '3', '4', '5', '6', '7', 'x'], 8)")
    run = notebook.fail("lines.mapPartitions(note('r')).map(parse).collect()")
    checkpoint = first(run)
    run.substitute(checkpoint, "-1")
    with pytest.raises(Exception, match="ValueError"):
        run.resume()
    run.substitute(checkpoint, "1")
    run.skip(first(run))
    assert run.resume("failed") == [1, 2, 3, 4, 5, 6, 7]


def test_all_of_a_barrier_stage_runs_again(notebook, sc):
    run = notebook.fail("""
        from pyspark import BarrierTaskContext
        def together(texts):
            BarrierTaskContext.get().barrier()
            for text in texts:
                time.sleep(len(text) // 4)
                yield parse(text)
        sc.parallelize(["1", "1,000"], 2).barrier().mapPartitions(together).collect()
    """)
    notebook.run(FIX)
    assert run.resume("failed") == [1, 1000]


def test_a_bare_reload_follows_importlibs(notebook, sc, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    path = tmp_path / f"rates_{next(_modules)}.py"
    path.write_text("def price(n): return n")
    rates = importlib.import_module(path.stem)
    sc.addPyFile(str(path))
    prices = sc.parallelize([1, 2], 2).map(rates.price)
    assert (prices.sum(), path.stem in spa.reload()) == (3, False)
    path.write_text("def price(n): return 100 * n")
    importlib.reload(rates)
    assert path.stem in spa.reload()
    assert sc.parallelize([1, 2], 2).map(rates.price).sum() == 300
    assert path.stem not in spa.reload()


ENCRYPTED = """
import contextlib, pyspark, spa_jupyter as spa
settings = {"spark.io.encryption.enabled": "true", "spark.ui.enabled": "false"}
sc = pyspark.SparkContext("local[1]", conf=pyspark.SparkConf().setAll(settings.items()))
rates = sc.broadcast({"a": 10, "larger than a socket's buffer": bytes(3_000_000)})
def price(name): return rates.value[name]
with contextlib.suppress(Exception), spa.debug() as run:
    sc.parallelize("ab", 1).map(price).sum()
def price(name): return rates.value.get(name, 1)
assert (run.try_fix().cured, run.resume()) == (["b"], 11)
"""


def test_a_fix_is_tried_with_an_encrypted_broadcast(tmp_path):
    run_script(ENCRYPTED, tmp_path)


def test_a_fix_reaches_the_shuffle_that_asking_for_an_rdd_runs(spark, failing):
    def parse(number):
        return 1 // number

    counts = spark.range(4).groupBy(F.udf(parse, "long")("id")).count()
    with failing() as run:
        counts.rdd
    run.edit(run.failures[0].checkpoints[0].frames[-1], "def parse(number):\n    return number % 2")
    rows = RDD(run.resume(), spark.sparkContext)
    assert sorted(rows.collect()) == [(0, 2), (1, 2)]
