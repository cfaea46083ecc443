from operator import add

import pytest
from pyspark.errors import PythonException
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.lineage.graph import graph_of

SALES = [("a", 1), ("b", 2), ("a", -90), (None, 3), ("b", 4), ("a", 5)]


@pytest.fixture
def sales(spark):
    rows = ", ".join(f"({key!r}, {value})".replace("None", "NULL") for key, value in SALES)
    spark.sql(f"SELECT * FROM VALUES {rows} t(k, v)").createOrReplaceTempView("sales")
    spark.sql("SELECT * FROM VALUES ('b', 7), ('c', 8) t(k, w)").createOrReplaceTempView("keys")
    return spark.table("sales")


def values(trace):
    return sorted(record.value[1] for record in trace.inputs())


@pytest.mark.parametrize(
    ("query", "where", "expected"),
    [
        ("SELECT k, sum(v) s FROM sales GROUP BY ROLLUP(k)", "k IS NULL AND s = 3", [3]),
        ("SELECT * FROM sales WHERE k IN (SELECT k FROM keys)", "v = 2", [2, 7]),
        ("FROM sales s SELECT v, (SELECT max(w) FROM keys WHERE k = s.k)", "v = 4", [4, 7]),
        ("SELECT * FROM sales s WHERE NOT EXISTS (FROM keys SELECT 1 WHERE k = s.k)", "v=1", [1]),
        ("SELECT v, lag(v) OVER (PARTITION BY k ORDER BY v) FROM sales", "v = 5", [1, 5]),
        ("FROM sales SELECT v, sum(v) OVER (ORDER BY v RANGE 1 PRECEDING)", "v = 3", [2, 3]),
        ("SELECT v, rank() OVER (ORDER BY k) FROM sales", "v = 5", [3, 5]),
        ("SELECT sum(v) FROM (SELECT * FROM sales ORDER BY v DESC LIMIT 2)", "true", [4, 5]),
        ("SELECT k FROM sales INTERSECT SELECT k FROM keys", "true", [2, 4, 7]),
        (
            "WITH c AS (SELECT * FROM sales WHERE v > 3) SELECT a.v, b.v w FROM c a, c b",
            "v = 4 AND w = 5",
            [4, 5],
        ),
    ],
)
def test_sql_is_traced_exactly(spark, sales, query, where, expected):
    trace = spa.trace(spark.sql(query), where)
    assert values(trace) == expected and trace.exact


@pytest.mark.smoke
def test_files_name_their_rows_and_lines(spark, tmp_path):
    content = "k,v\r\né,1\r\n\r\n" + "a,2\r\n" * 20 + "é,3\r\n"
    (tmp_path / "a b.csv").write_bytes(content.encode())
    spark.conf.set("spark.sql.files.maxPartitionBytes", 64)
    try:
        text = spark.read.csv(str(tmp_path / "a b.csv"), "k string, v int", header=True)
        found = spa.trace(text.groupBy("k").count(), "k = 'é'").inputs()
    finally:
        spark.conf.unset("spark.sql.files.maxPartitionBytes")
    assert [(r.position, r.line, r.offset, r.value.v) for r in found] == [
        (0, 2, 5, 1),
        (21, 24, content.encode().index("é,3".encode()), 3),
    ]
    assert found[0].file == str(tmp_path / "a b.csv")
    text.write.parquet(str(tmp_path / "table"))
    table = spark.read.parquet(str(tmp_path / "table"))
    (row,) = spa.trace(table.groupBy("v").count(), "v = 3").inputs()
    assert row.position == 21 and row.file.endswith(".parquet") and row.line is None


@pytest.mark.parametrize("shape", ["joined", "broadcast", "subquery"])
def test_minimize_finds_the_rows_of_each_table_that_are_needed(spark, shape):
    """Only the first can be planned once: Spark would keep a broadcast or a subquery's result."""
    given = [(n, n % 4, -50 if n in (5, 13) else 1, {"a": n}) for n in range(20)]
    sold = spark.createDataFrame(given, "n int, k int, amount int, m map<string, int>")
    rates = spark.range(6).selectExpr("id % 4 AS k", "id AS rate")
    rows = sold.join(rates.hint("broadcast") if shape == "broadcast" else rates, "k")
    if shape == "subquery":
        text = "SELECT *, (SELECT max(rate) FROM {r} r WHERE r.k = s.k) AS rate FROM {s} s"
        rows = spark.sql(text, r=rates, s=sold)
    totals = rows.groupBy("k").agg(F.sum(F.col("amount") * F.col("rate")).alias("total"))
    needed = spa.trace(totals, "total < -400").minimize()
    assert [each.value[0] for each in needed] == [5, 13, 5]


@pytest.mark.smoke
def test_each_trial_of_minimize_has_the_sessions_settings(spark):
    """Only Spark's old parser reads a date with text after it, and a task picks the parser."""
    columns = "id", "if(id IN (70, 900), -50, 0) AS n", "if(id < 0, 'y', 'yyyy-MM-dd') AS form"
    rows = spark.range(1000).selectExpr(*columns)
    spark.conf.set("spark.sql.legacy.timeParserPolicy", "LEGACY")
    try:
        days = rows.groupBy(F.expr("to_timestamp('2024-03-01 late', form) AS day"))
        trace = spa.trace(days.agg(F.sum("n").alias("total")), "total < -60 AND day IS NOT NULL")
        assert [each.value.id for each in trace.minimize()] == [70, 900]
    finally:
        spark.conf.unset("spark.sql.legacy.timeParserPolicy")


@pytest.mark.smoke
def test_later_trials_of_a_quick_query_start_no_job(spark):
    table = spark.sql("SELECT * FROM VALUES (5, 0), (6, 1), (-20, 2) t(n, place)")
    scheduler = spark.sparkContext._jsc.sc().dagScheduler()
    query = graph_of(table).operator.planned_once(is_light=True)
    assert query.prepare(query.subset(table).groupBy(F.expr("n > 99")).sum().filter("`sum(n)` > 0"))
    for _ in range(3):  # a busy machine can make the first ones slow
        assert query.gives_rows([[(0, 2)]])
    jobs = scheduler.numTotalJobs()
    assert [query.gives_rows([[(0, end)]]) for end in (3, 1, 0)] == [False, True, False]
    assert scheduler.numTotalJobs() == jobs


def test_a_trial_that_fails_does_not_spoil_the_next(spark):
    """Spark's builder of maps keeps the keys of a map that it refused."""
    rows = spark.range(40).selectExpr("id", "if(id IN (7, 30), -50, 0) AS n")
    totals = rows.agg(F.sum("n").alias("total"), F.count("*").alias("rows"))
    report = totals.selectExpr("total", "map('a', 1, if(rows = 0, 'a', 'b'), 2) AS notes")
    needed = spa.trace(report, "size(map_keys(notes)) + total < -60").minimize()
    assert [each.value.id for each in needed] == [7, 30]


def test_groups_that_their_keys_pick_lead_to_the_same_rows_as_any_others(spark):
    totals = spark.range(9).groupBy(F.expr("nullif(id % 3, 2) AS k")).agg(F.sum("id").alias("n"))
    for query, where, expected in (
        (totals.orderBy("n"), "k + 1 = 2", [1, 4, 7]),
        (totals, "k IS NULL", [2, 5, 8]),
        (totals.filter("n > 9"), "k IN (0, 1)", [1, 4, 7]),
        (totals.selectExpr("1 - k AS k"), "k = 1", [0, 3, 6]),
        (totals.orderBy("n").limit(1), "k >= 0", [0, 3, 6]),
    ):
        assert [each.value.id for each in spa.trace(query, where).inputs()] == expected


def test_a_limit_is_doubted_only_if_it_cuts_through_a_tie(spark):
    rows = spark.range(6).selectExpr("id", "id DIV 2 AS pair").orderBy("pair")
    tops = (graph_of(rows.limit(most)) for most in (2, 3, 6))
    assert [each.picks_by_order for each in tops] == [False, True, False]


def test_a_report_is_stepped_minimized_replayed_and_traced_forward(sales):
    double = F.udf(lambda number: 2 * number, "int", useArrow=False)
    report = sales.select("k", double("v").alias("d")).groupBy("k").agg(F.sum("d").alias("total"))
    trace = spa.trace(report, report.total < 0)
    assert trace.backward().where("d > 0").data.collect() == [("a", 2), ("a", 10)]
    (culprit,) = trace.minimize()
    assert (culprit.value, culprit.position) == (("a", -90), 2)
    with trace.replay(culprit) as stepper:
        assert stepper.frames[-1].locals == {"number": -90}
    assert spa.trace(sales, sales.v == 4, to=report).outputs() == [("b", 12)]
    with pytest.warns(spa.SpaWarning, match="nondeterministic"):
        spa.trace(sales.filter(F.rand() < 2))
    with pytest.warns(spa.SpaWarning, match="nondeterministic"):
        spa.trace(sales.withColumn("loaded", F.current_timestamp()))


@pytest.mark.smoke
def test_a_dataframe_that_is_used_twice_is_traced_forward_through_both_uses(spark):
    sales = spark.createDataFrame(SALES, "k string, v int")
    shares = sales.join(sales.groupBy("k").count(), "k")
    outputs = spa.trace(sales, sales.v > 3, to=shares).where(sales.v == 4).outputs()
    assert sorted(row.v for row in outputs) == [2, 4]


def test_going_back_and_forth_takes_in_no_rows_of_another_branch(spark, sales):
    trace = spa.trace(sales.union(spark.table("keys")), "v IN (1, 7)")
    assert trace.backward().outputs() == [("a", 1)]


def test_two_collections_with_the_same_rows_are_two_sources(spark):
    one, other = (spark.sql("VALUES ('x', 1)") for _ in range(2))
    assert values(spa.trace(one.union(other).union(one))) == [1, 1]


@pytest.mark.smoke
def test_rows_whose_origin_is_out_of_sight_do_not_pass_for_a_source(spark, sc, sales):
    lines = sc.parallelize(['{"v": 1}', '{"v": 2}'], 1).filter(lambda line: "2" in line)
    converted = lines.map(lambda line: (line,)).toDF("line string")
    for hidden in (
        spark.read.json(lines, "v int"),
        spark.read.json(converted.toJSON(), "line string"),
        sales.localCheckpoint(eager=False),
    ):
        with pytest.warns(spa.SpaWarning, match="ends the trace"):
            spa.trace(hidden)
    with pytest.warns(spa.SpaWarning, match=r"checkpoint\) ends the trace"):
        spa.trace(sales, to=sales.union(sales.localCheckpoint(eager=False)))


def test_a_program_that_crosses_between_rdds_and_dataframes(spark, sc):
    pairs = sc.parallelize(SALES, 1)
    totals = pairs.toDF("k string, v int").groupBy("k").sum("v")
    signs = totals.rdd.map(lambda row: (row[1] < 0, 1)).reduceByKey(add, 1)
    assert values(spa.trace(signs, lambda pair: pair[0])) == [-90, 1, 5]
    assert spa.trace(pairs, lambda pair: pair[1] == 3, to=signs).outputs() == [(False, 2)]


def test_a_udf_that_fails_after_a_shuffle_leads_to_its_rows(sales, failing):
    invert = F.udf(lambda total: 1 / (total - 6), "double", useArrow=False)
    with failing() as run:
        sales.groupBy("k").agg(invert(F.sum("v"))).collect()
    assert values(run.failures[0].checkpoints[0].trace()) == [2, 4]


def test_a_group_that_fails_leads_to_its_rows(sales, failing):
    def checked(rows):
        assert rows.v.sum() != 6
        return rows

    with failing() as run:
        sales.groupBy("k").applyInPandas(checked, sales.schema).collect()
    assert values(run.failures[0].checkpoints[0].trace()) == [2, 4]


def test_an_expression_that_fails_after_a_shuffle_leads_to_its_rows(sales, failing):
    totals = sales.groupBy("k").agg(F.sum("v").alias("total"))
    for report in (
        totals.withColumn("total", 1 / (totals.total - 6)),
        sales.groupBy("k").agg(F.count("v") / (F.sum("v") - 6)),
    ):
        with failing() as run:
            report.collect()
        assert values(run.find_all()[0].checkpoints[0].trace()) == [2, 4]


def test_connect_traces_what_its_plan_shows_and_stops_at_the_rest(connect):
    sales = connect.createDataFrame(SALES, "k string, v int")
    names = connect.createDataFrame([("a", 7)], "k string, w int")
    report = sales.join(names, "k").select("k", sales.v).groupBy("k").agg(F.sum("v").alias("total"))
    assert values(spa.trace(report, "total < 0")) == [-90, 1, 5, 7]
    doubled = sales.select(F.explode(F.array("v", sales.v * 2)).alias("x"))
    assert values(spa.trace(doubled, "x = 4")) == [2, 4]
    assert values(spa.trace(sales.join(names, "k", "semi"), "v = 1")) == [1, 7]
    assert values(spa.trace(sales.groupBy("k").count().fillna("z"), "k = 'z'")) == [3]
    assert values(spa.trace(sales.orderBy("v").limit(2).select(sales.v), "v = 1")) == [1]
    for hidden in (F.expr("lag(v) OVER (ORDER BY v)"), F.hash("*")):
        with pytest.warns(spa.SpaWarning, match="on Spark Connect"):
            spa.trace(sales.select(hidden))


def test_on_connect_a_failing_udf_leads_to_its_rows(connect):
    invert = F.udf(lambda total: 1 / (total - 6), "double", useArrow=False)
    totals = connect.createDataFrame(SALES, "k string, v int").groupBy("k").sum("v")
    with pytest.raises(PythonException), spa.debug(connect) as run:
        totals.select(invert("sum(v)")).collect()
    assert values(run.failures[0].checkpoints[0].trace()) == [2, 4]


@pytest.mark.parametrize("kind", ["spark", "connect"])
def test_a_change_to_a_partitioned_table_or_to_files_on_connect_is_noticed(request, kind, tmp_path):
    session = request.getfixturevalue(kind)
    writer = session.range(2).selectExpr("id AS k", "id AS v").write.partitionBy("k")
    name, path = f"changing_{kind}", str(tmp_path / "table")
    writer.saveAsTable(name, path=path)
    try:
        rows = session.table(name) if kind == "spark" else session.read.parquet(path)
        trace = spa.trace(rows, "v = 1")
        assert trace.exact
        session.sql(f"INSERT INTO {name} VALUES (1, 1)")
        with pytest.warns(spa.SpaWarning, match="changed since"):
            trace.inputs()
    finally:
        session.sql(f"DROP TABLE {name}")


def test_a_trace_says_that_it_cannot_see_a_database_change(spark):
    url = "jdbc:derby:memory:traced;create=true"
    spark.range(3).write.jdbc(url, "numbers", "overwrite")
    with pytest.warns(spa.SpaWarning, match="whose changes Spa cannot see"):
        assert not spa.trace(spark.read.jdbc(url, "numbers"), "id = 1").exact


def test_a_trace_adds_nothing_to_a_udfs_accumulator(sales, sc):
    calls = sc.accumulator(0)
    doubled = sales.select("k", F.udf(lambda v: calls.add(1) or 2 * v, "long")("v").alias("v"))
    assert len(doubled.collect()) == calls.value == len(SALES)
    assert values(spa.trace(doubled, "v < 0")) == [-90]
    assert spa.trace(sales, "v < 0", to=doubled).outputs() == [("a", -180)]
    assert calls.value == len(SALES)
