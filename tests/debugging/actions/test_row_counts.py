"""What a run says, unasked and with no job, of the rows that its queries read and made."""

import inspect
import re

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa


@pytest.fixture(params=["spark", "connect"])
def session(request, shared_spark):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=["adaptive", "shuffled", "static"])
def planned(request, spark):
    session = spark.newSession()
    session.conf.set("spark.sql.adaptive.enabled", request.param != "static")
    if request.param == "shuffled":
        session.conf.set("spark.sql.autoBroadcastJoinThreshold", -1)
    return session


def keyed(session, rows, keys, name):
    return session.range(rows, numPartitions=2).selectExpr(f"id % {keys} k", f"id {name}")


def line_of(run):
    return re.sub(r", [\d.]+ m?s$", "", repr(run).splitlines()[0])


def run_of(action, **options):
    with spa.debug(**options) as run:
        action()
    return run


def jobs_of(spark, action):
    scheduler = spark._jsc.sc().dagScheduler()
    before = scheduler.numTotalJobs()
    action()
    return scheduler.numTotalJobs() - before


@pytest.mark.smoke
def test_a_healthy_run_has_its_rows_in_and_out(session):
    run = run_of(keyed(session, 1200, 12, "a").groupBy("k").count().collect)
    assert line_of(run) == "Spa: 1 action, 1,200 rows in, 12 out, no failures"
    assert not run.findings


def test_every_kind_of_action_counts_each_row_once(planned, tmp_path):
    kept = keyed(planned, 1000, 10, "a").where("k < 3")
    ordered, path = kept.orderBy(F.desc("a")), str(tmp_path / "rows")
    actions = [kept.count, ordered.collect, ordered.collect, kept.select("a").toPandas]
    actions += [lambda: ordered.write.parquet(path), lambda: ordered.show(400)]
    for action in actions:
        assert "1,000 rows in, 300 out" in line_of(run_of(action))
    assert "1,000 rows in, no" in line_of(run_of(ordered.show))


def test_a_table_made_by_sql_has_the_counts_of_its_query(spark):
    try:
        text = "CREATE TABLE counted USING parquet AS SELECT * FROM range(50) WHERE id < 7"
        assert "50 rows in, 7 out" in line_of(run_of(lambda: spark.sql(text)))
    finally:
        spark.sql("DROP TABLE IF EXISTS counted")


def test_the_rows_read_are_known_though_none_is_left(planned):
    nothing = keyed(planned, 100, 5, "a").where("k > 7").groupBy("k").count().orderBy("count")
    assert "100 rows in, 0 out" in line_of(run_of(nothing.collect))


def test_a_dataframe_that_ran_before_the_run_gives_no_doubled_count(planned):
    joined = keyed(planned, 100, 100, "a").join(keyed(planned, 150, 100, "b"), "k")
    joined.collect()
    run = run_of(joined.collect)
    assert re.search("action, (250 rows in, 150|150 rows) out", line_of(run))
    assert not run.findings


@pytest.mark.smoke
def test_a_join_that_multiplies_is_found_at_its_line(session):
    joined = keyed(session, 240, 10, "a").join(keyed(session, 30, 10, "b"), "k")
    line = inspect.currentframe().f_lineno - 1
    (finding,) = run_of(joined.where("a + b >= 0").groupBy("b").count().collect).findings
    assert (finding.kind, finding.count) == ("join_fanout", 720)
    assert "on k matched 720 pairs from 240 and 30 rows" in finding.message
    assert finding.where == f"join, test_row_counts.py line {line}"


def test_it_is_found_beneath_a_sort_or_a_cache_and_costs_no_job(planned):
    def joined():
        return keyed(planned, 240, 10, "a").join(keyed(planned, 30, 10, "b"), "k")

    assert [each.count for each in run_of(joined().orderBy("a").collect).findings] == [720]
    plain = jobs_of(planned, joined().count)
    assert jobs_of(planned, lambda: run_of(joined().count)) == plain
    cached = joined().cache()
    assert [each.count for each in run_of(cached.count).findings] == [720]
    assert not run_of(cached.count).findings


def test_an_outer_join_counts_only_the_pairs_that_it_must_have_matched(session):
    many, few = keyed(session, 240, 10, "a"), keyed(session, 30, 10, "b")
    (finding,) = run_of(many.join(few, "k", "left").count).findings
    assert "at least 481 pairs" in finding.message
    (finding,) = run_of(many.join(keyed(session, 11, 10, "b"), "k", "left").count).findings
    assert "gave 264 rows" in finding.message


def test_sound_joins_are_not_findings(session):
    customers, orders = keyed(session, 100, 100, "a"), keyed(session, 150, 60, "b")
    with spa.debug() as run:
        for how in ("inner", "left", "right", "full", "semi", "anti"):
            customers.join(orders, "k", how).orderBy("a").collect()
        for how in ("left", "full"):  # one customer has all the orders
            customers.join(keyed(session, 30, 1, "b"), "k", how).count()
        customers.join(
            keyed(session, 30, 1, "b").withColumn("k", F.col("b") + 100), "k", "full"
        ).count()
        customers.crossJoin(orders).count()
        customers.join(orders, customers.a < orders.b).count()
        customers.join(orders, "k").show(3)
    assert not run.findings


def test_no_query_of_tpch_is_flagged(tpch_spark):
    from benchmarks import tpch

    with spa.debug() as run:
        for number in (5, 13, 21):
            tpch_spark.sql(tpch.queries()[number]).collect()
    assert not run.findings


def test_a_union_of_the_same_names_in_another_order_is_found_once(session):
    june = session.sql("SELECT 'a' trip, 'b' origin, 'c' goal")
    july = session.sql("SELECT 'a' trip, 'c' GOAL, 'b' origin")
    crossed = june.union(july)
    line = inspect.currentframe().f_lineno - 1
    with spa.debug() as run:
        for each in (crossed, crossed, june.unionByName(july), june.union(july.toDF(*"xyz"))):
            each.select("trip").collect()
    (finding,) = run.findings
    assert finding.kind == "union_by_position"
    assert "GOAL goes under origin, origin goes under goal. Use unionByName" in finding.message
    assert finding.where == f"union, test_row_counts.py line {line}"


def test_a_crossed_union_is_found_in_a_write_and_in_sql(spark, tmp_path):
    crossed = spark.sql("SELECT 1 a, 2 b UNION ALL SELECT 3 b, 4 a")
    (finding,) = run_of(lambda: crossed.write.parquet(str(tmp_path / "rows"))).findings
    assert finding.where.startswith("sql, test_row_counts.py")


class TestAgainstEarlierRuns:
    @pytest.fixture(autouse=True)
    def own_history(self, monkeypatch, tmp_path):
        monkeypatch.setenv("SPA_HOME", str(tmp_path))

    def test_a_filter_that_keeps_another_share_is_named(self, session):
        def night(rows, keys):
            kept = keyed(session, rows, keys, "a").where("k < 9").groupBy("k").count()
            return run_of(kept.collect, name="nightly").findings

        assert not (night(1000, 10) or night(3000, 10) or night(700, 10))
        (finding,) = night(1000, 20)
        assert finding.kind == "ratio_changed"
        assert re.fullmatch(
            r"The filter( on id)? gave 450 rows for 1,000 \(45%\). Earlier runs gave 90%.",
            finding.message,
        )

    def test_a_lookup_that_always_matched_once_is_named_when_it_does_not(self, spark):
        def night(kiosks):
            joined = keyed(spark, 800, 100, "a").join(keyed(spark, kiosks, 100, "b"), "k", "left")
            return run_of(joined.collect, name="nightly").findings

        assert not (night(100) or night(100) or night(100))
        assert "join on k gave 816 rows for 800" in night(102)[0].message

    def test_a_source_whose_columns_change_is_named(self, session, tmp_path):
        def night(day, columns):
            path = str(tmp_path / f"day={day}")
            session.sql(f"SELECT {columns}").write.parquet(path)
            return run_of(session.read.parquet(path).select("a").collect, name="nightly").findings

        assert not (night(1, "1 a, 2 b, 3 c") or night(2, "1 a, 2 b, 3 c"))
        (finding,) = night(3, "1 a, 'x' b, 3 d")
        assert (finding.kind, finding.where) == ("schema_changed", str(tmp_path / "day=3"))
        assert "c is gone; d is new; b is string, and was int." in finding.message
