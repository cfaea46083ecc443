import sqlite3
import threading
import time
from contextlib import closing, suppress
from dataclasses import replace

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.slowness import history
from spa_jupyter.slowness.history import History


def recorded(name="job"):
    return list(History().runs(History().entries(name)).values())


@pytest.mark.smoke
def test_a_run_records_its_figures_and_none_of_its_records(spark, history_file, tmp_path):
    def job(folder):
        shout = F.udf(lambda text: time.sleep(0.1) or text.upper())
        words = spark.createDataFrame([(f"private-{n % 2}",) for n in range(4)], "word string")
        kept = words.where("word != 'private-literal'").select(shout("word").alias("word"))
        kept.groupBy("word").count().write.parquet(str(tmp_path / folder))

    for folder in ("monday", "tuesday"):
        with spa.debug(name="job password=hunter22"):
            job(folder)
    first, run = recorded("job password=hunter22")
    assert len(run.metrics) >= 40
    assert (run.metrics["input_rows"], run.metrics["output_records"]) == (4, 2)
    assert min(run.metrics[n] for n in ("python_time", "shuffle_write_bytes", "compilation")) > 0
    assert (first.plan, first.code) == (run.plan, run.code) and run.plan and run.code
    assert [each.transformation for each in run.stages[0].functions] == ["udf"]
    stored = history_file.read_bytes().lower()
    assert b"private-" not in stored and b"hunter22" not in stored
    assert spark.sparkContext.getLocalProperty("spa.timed") is None


def test_only_named_runs_that_ran_a_job_to_its_end_are_kept(spark, sc, failing):
    with spa.debug() as unnamed:
        spark.range(1).collect()
    with spa.debug(name="job") as jobless, pytest.raises(spa.SpaError, match="has not ended"):
        jobless.explain()
    with failing(name="job") as failed:
        sc.parallelize([0], 1).map(lambda n: 1 / n).collect()
    with suppress(KeyboardInterrupt), spa.debug(name="job") as interrupted:
        spark.range(1).collect()
        raise KeyboardInterrupt
    assert recorded() == []
    reasons = {unnamed: "Give it a name", jobless: "no Spark job", failed: "failed"}
    for run, reason in {**reasons, interrupted: "interrupted"}.items():
        with pytest.raises(spa.SpaError, match=reason):
            run.explain()


def test_concurrent_jobs_of_other_threads_are_not_counted(spark, sc, tmp_path):
    began, may_end = tmp_path / "began", tmp_path / "may_end"

    def wait_for(file):
        while not file.exists():
            time.sleep(0.01)

    def intrude():
        wait_for(began)
        try:
            spark.range(1000).collect()
        finally:
            may_end.touch()

    outsider = threading.Thread(target=intrude)
    outsider.start()
    with spa.debug(name="job"):
        insider = threading.Thread(target=intrude)
        insider.start()
        sc.parallelize([1], 1).foreach(lambda _: (began.touch(), wait_for(may_end)))
        outsider.join()
        insider.join()
    (run,) = recorded()
    assert (run.metrics["jobs"], run.metrics["input_rows"]) == (1, 1)


@pytest.mark.parametrize("mode", ["spark", "connect"])
def test_a_thread_that_ever_runs_beside_the_run_has_none_of_its_jobs_counted(mode, request):
    session = request.getfixturevalue(mode)
    ran_once, may_end = threading.Event(), threading.Event()

    def keep_busy():
        while not may_end.is_set():
            session.range(0, 1000, 1, 1).collect()
            ran_once.set()

    nap = F.expr("reflect('java.lang.Thread', 'sleep', id * 0 + 100L)")
    with spa.debug(session, name="job"):
        beside = threading.Thread(target=keep_busy)
        beside.start()
        try:
            assert ran_once.wait(60)
            session.range(0, 3, 1, 1).select(nap).collect()
        finally:
            may_end.set()
            beside.join()
    (run,) = recorded()
    assert (run.metrics["queries"], run.metrics["input_rows"]) == (1, 3)


def test_a_job_that_infers_a_schema_is_no_idle_time(spark, tmp_path):
    # PySpark counts all threads' actions together, so earlier tests' can leave one's name behind.
    spark.sparkContext._jsc.clearCallSite()
    (tmp_path / "orders.json").write_text('{"id": 1}\n' * 50)
    spark.range(3, numPartitions=1).write.parquet(str(tmp_path / "ids"))
    with spa.debug(name="job") as run:
        spark.sql(f"SELECT * FROM parquet.`{tmp_path}/ids`")  # a job, though no action of the run
        spark.range(7).collect()
        spark.read.load(str(tmp_path / "orders.json"), "json")
        spark.read.parquet(str(tmp_path / "ids"))
    (kept,) = recorded()
    assert (kept.metrics["jobs"], kept.metrics["input_rows"]) == (4, 57)
    operations = [stage.operation for stage in kept.stages]
    assert operations == ["sql", "collect", "read.load", "read.parquet"]
    assert "(sql)" in run.explain()._repr_mimebundle_()["text/html"]
    assert spark.sparkContext.getLocalProperty("spa.timed") is None


def test_jobs_that_the_run_hands_to_a_thread_are_its_own(spark):
    with spa.debug(name="job"):
        worker = threading.Thread(target=lambda: spark.range(7).collect())
        worker.start()
        worker.join()
    assert recorded()[0].metrics["input_rows"] == 7


def test_a_slow_run_says_so_in_one_line(spark, capsys):
    with spa.debug(name="sample"):
        spark.range(5).collect()
    (sample,) = recorded("sample")
    instant = {**dict.fromkeys(sample.metrics, 0.0), "input_rows": 5.0}
    for _ in range(4):
        History().add("job", replace(sample, seconds=0.0, metrics=instant, cold=False))
    assert capsys.readouterr().err == ""
    with spa.debug(name="job") as run:
        time.sleep(1)
        spark.range(5).collect()
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Slower than usual") and line.endswith("spa.explain('job')")
    assert run.explain().anomalous is True


@pytest.mark.parametrize("trouble", ["locked", "read-only", "damaged"])
def test_an_unusable_history_warns_once_and_fails_nothing(
    trouble, spark, history_file, monkeypatch
):
    monkeypatch.setattr(history, "_SECONDS_TO_WAIT", 0.05)
    with spa.debug(name="job"):
        spark.range(1).collect()
    with closing(sqlite3.connect(history_file)) as other:
        content = history_file.read_bytes()
        if trouble == "locked":
            other.execute("BEGIN IMMEDIATE")
        elif trouble == "read-only":
            # By the header's write version, since root may write whatever the file's mode.
            history_file.write_bytes(content[:18] + b"\x03" + content[19:])
        else:
            history_file.write_bytes(content[:100] + b"\xff" * (len(content) - 100))
        with pytest.warns(spa.SpaWarning, match="history of runs") as warned:
            for _ in range(2):
                with spa.debug(name="job") as run:
                    assert spark.range(3).count() == 3
        assert len(warned) == 1
        assert "from 1 earlier run" in " ".join(repr(run.explain()).split())


def test_a_run_is_explained_though_the_history_cannot_be_read(spark, history_file):
    history_file.parent.mkdir()
    with closing(sqlite3.connect(history_file)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.warns(spa.SpaWarning, match="Upgrade Spa"), spa.debug(name="job") as run:
        spark.range(1).collect()
    shown = " ".join(repr(run.explain()).split())
    assert "There is no earlier run" in shown and "Upgrade Spa" in shown


def test_on_connect_it_uses_what_the_client_sees_and_says_what_is_missing(connect):
    naps = F.expr("reflect('java.lang.Thread', 'sleep', id * 0 + 50L)").alias("nap")
    for rows in (4, 4, 120):
        with spa.debug(connect, name="job") as run:
            connect.range(0, rows, 1, 2).select(naps).where("nap IS NOT NULL").count()
    explanation = run.explain()
    assert explanation.causes[0].name == "input_rows", explanation
    assert "rose from 4 to 120" in explanation.causes[0].evidence
    assert sum(cause.seconds for cause in explanation.causes) == pytest.approx(explanation.delay)
    assert "Spark Connect shows its client no jobs" in repr(explanation)
    assert "_build_metrics" not in vars(connect.client)
