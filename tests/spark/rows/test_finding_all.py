"""One scan finds every failing expression, with its column and values, or blames the code."""

import html

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pyspark
import pytest
from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException
from pyspark.ml.feature import StringIndexer, VectorAssembler
from pyspark.sql import Observation, Row
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.rows.search import offending_rows

# Row 3 is bad in both `a` and `b`.
FILMS = """SELECT id, id % 2 AS odd, abs(id - 5) AS d,
    CASE WHEN id IN (1, 3) THEN '#N/A' WHEN id = 7 THEN '' ELSE string(id + 1) END AS a,
    IF(id IN (3, 8), 'x', '2') AS b FROM range(0, 12, 1, 2)"""
A, B, D = [1, 3, 7], [3, 8], [5]


@pytest.fixture
def films(spark):
    before = spark.conf.get("spark.sql.ansi.enabled")
    spark.conf.set("spark.sql.ansi.enabled", "true")
    # A checkpoint hides how the columns were made, as a file would.
    rows = spark.sql(FILMS).localCheckpoint()
    rows.createOrReplaceTempView("films")
    spark.sql("SELECT id, int(a) AS n, b FROM films").createOrReplaceTempView("parsed")
    yield rows
    for name in ("films", "parsed"):
        spark.catalog.dropTempView(name)
    spark.conf.set("spark.sql.ansi.enabled", before)


def search(query):
    with pytest.raises((PySparkException, Py4JJavaError)) as raised:
        query.collect()
    return offending_rows(query, raised.value)


def by_column(groups):
    assert [group.count for group in groups] == [len(group.rows) for group in groups]
    assert len({group.column for group in groups}) == len(groups)
    return {group.column: sorted(each.row[0] for each in group.rows) for group in groups}


QUERIES = {
    "one expression": ("SELECT int(a) + int(b) FROM films", {"a": A, "b": B}),
    "where, order by": (
        "SELECT id, 1 / d FROM films WHERE int(a) > 0 ORDER BY int(b)",
        {"a": A, "b": B, "d": D},
    ),
    "view, shuffle": (
        "SELECT n, int(b) FROM (SELECT * FROM parsed DISTRIBUTE BY n)",
        {"a": A, "b": B},
    ),
    "a failure's null": (
        "SELECT assert_true(n IS NOT NULL), 1 / coalesce(n, 0)"
        " FROM (SELECT * FROM parsed DISTRIBUTE BY id)",
        {"a": A},
    ),
    "a failure's null, in a group": ("SELECT 1 / count(n) FROM parsed GROUP BY id", {"a": A}),
    "group by, having": (
        "SELECT int(a), max(int(b)) FROM films GROUP BY 1 HAVING max(1 / d) > 0",
        {"a": A, "b": B, "d": D},
    ),
    "rollup": (
        "SELECT sum(int(b)) FROM (SELECT *, 1 / d FROM films) GROUP BY ROLLUP(int(a), odd)",
        {"a": A, "b": B},
    ),
    "filtered aggregate": (
        "SELECT sum(int(a)) FILTER (WHERE id > 2), count(DISTINCT int(b)) FROM films",
        {"a": [3, 7], "b": B},
    ),
    "window": (
        "SELECT lag(int(a)) OVER (PARTITION BY int(b) ORDER BY 1 / d) FROM films",
        {"a": A, "b": B, "d": D},
    ),
    "outer join": (
        "SELECT r.id FROM films f LEFT JOIN range(12) r ON f.id = r.id AND int(b) > r.id",
        {"b": B},
    ),
    "comma join": (
        "SELECT 1 / d FROM range(12) r, range(12) s, films f WHERE f.id = r.id AND f.id = s.id",
        {"d": D},
    ),
    "union, distinct": (
        "SELECT int(a) FROM films UNION SELECT int(b) FROM films",
        {"a": A, "b": B},
    ),
    "except": ("SELECT int(a) FROM films EXCEPT SELECT int(b) FROM films", {"a": A, "b": B}),
    "cte read twice": (
        "WITH p AS (SELECT int(a) n FROM films) SELECT * FROM p JOIN p q ON p.n = q.n",
        {"a": A},
    ),
    "in": ("SELECT 1 FROM films WHERE int(b) IN (SELECT int(a) FROM films)", {"a": A, "b": B}),
    "exists": (
        "SELECT 1 FROM films f WHERE EXISTS (SELECT 1 FROM films g WHERE int(g.a) = int(f.b))",
        {"a": A, "b": B},
    ),
    "correlated scalar": (
        "SELECT (SELECT max(int(a)) FROM films g WHERE g.odd = f.odd) FROM films f",
        {"a": A},
    ),
    "lateral": (
        "SELECT * FROM range(2) r, LATERAL (SELECT int(b) FROM films WHERE odd = r.id)",
        {"b": B},
    ),
    "lateral view": (
        "SELECT n FROM films LATERAL VIEW explode(array(int(a), 1)) t AS n",
        {"a": A},
    ),
    "pivot": (
        "SELECT * FROM (SELECT id, odd, a FROM films) PIVOT (sum(int(a)) FOR odd IN (0, 1))",
        {"a": A},
    ),
    "field": ("SELECT int(s.a) FROM (SELECT id, struct(a, b) s FROM films)", {"s.a": A}),
    "unread field": (
        "SELECT s.x FROM (SELECT named_struct('x', int(a), 'y', int(b)) s FROM films)",
        {"a": A},
    ),
}


@pytest.mark.parametrize("name", QUERIES)
def test_each_failing_expression_of_any_clause_has_its_group(spark, films, name):
    text, guilty = QUERIES[name]
    assert by_column(search(spark.sql(text))) == guilty


@pytest.mark.smoke
def test_a_group_has_its_column_and_values(films, failing):
    with failing() as run:
        films.withColumn("a", F.col("a").cast("int")).selectExpr("a", "id / d").collect()
    casts, divisions = run.find_all()
    assert (casts.column, casts.values, casts.exact) == ("a", [("#N/A", 2), ("", 1)], True)
    assert (divisions.column, divisions.values) == ("d", [(0, 1)])


def test_values_are_rows_where_no_one_column_is_at_fault(films):
    (group,) = search(films.selectExpr("1 / (id - d - 5 * odd * (1 - odd) + 3)"))
    assert (group.column, group.values) == (None, ((Row(id=1, d=4, odd=1), 1),))


def test_counts_are_exact_past_the_rows_that_are_kept(spark, films):
    rows = spark.range(0, 60_000, 1, 3).selectExpr("id", "if(id % 3 = 0, '1', 'n/a') AS v")
    (group,) = search(rows.selectExpr("int(v) AS n").orderBy("n").selectExpr("n + 1"))
    assert (group.count, group.exact, group.values) == (40_000, True, (("n/a", 40_000),))
    assert len(group.rows) == 100


def test_the_input_is_read_once_and_no_observation_is_met(spark, films):
    calls, observation = spark.sparkContext.accumulator(0), Observation()
    read = F.udf(lambda text: calls.add(1) or text)
    rows = films.withColumn("a", read("a")).selectExpr("id", "int(a) AS n", "b", "d")
    query = rows.repartition(2).groupBy("id").agg(F.sum("n") / F.min("d"), F.max(F.expr("int(b)")))
    with pytest.raises(PySparkException) as raised:
        films.selectExpr("int(a)").collect()
    groups = offending_rows(query.observe(observation, F.count("*")), raised.value)
    assert by_column(groups) == {"a": A, "b": B, "min(d)": D}
    assert calls.value == 12
    assert observation._jo.future().isCompleted() is False


def test_a_site_is_the_very_expression_of_the_analyzed_plan(films):
    query = films.withColumn("n", F.col("a").cast("int")).filter("n > 0")
    ((site,),) = (group.sites for group in search(query))
    step = query._jdf.queryExecution().analyzed().child()
    assert site.step.java.equals(step)
    assert site.part.java.equals(step.projectList().last().child())
    assert site.schema.names == films.columns


def test_a_subquery_with_two_rows_names_the_rows_that_ask_for_them(spark, films):
    if spark.version < "4":
        pytest.skip("Spark 3.5 refuses a correlated subquery with no aggregate")
    text = "SELECT (SELECT g.id FROM films g WHERE g.a = f.a) FROM films f"
    (group,) = search(spark.sql(text))
    assert (by_column([group]), group.values) == ({"a": [1, 3]}, (("#N/A", 2),))


def test_a_total_over_a_window_that_overflows_names_its_rows(spark, films):
    total = "sum(if(id < 4, odd, 0) * 4611686018427387904) OVER (PARTITION BY odd ORDER BY id)"
    (group,) = search(spark.sql(f"SELECT id, {total} FROM films WHERE id < 7"))
    assert sorted(each.row.id for each in group.rows) == [3, 5]


def test_a_transformer_of_mllib_names_the_column(films):
    flats = films.selectExpr("id", "odd", "nullif(d, 0) * 1.5D AS area", "b")
    (group,) = search(VectorAssembler(inputCols=["odd", "area"], outputCol="v").transform(flats))
    assert (by_column([group]), group.values, group.exact) == ({"area": D}, ((None, 1),), True)
    assert "VectorAssembler cannot take these values of area" in group.hint
    indexer = StringIndexer(inputCol="b", outputCol="n").fit(flats.filter("b = '2'"))
    assert by_column(search(indexer.transform(flats))) == {"b": B}


@pytest.mark.skipif(pyspark.__version__ < "4.1", reason="no recursive CTEs")
def test_a_recursive_cte_names_its_rows_in_every_round(spark, films):
    text = """WITH RECURSIVE walk (id, n) AS ({} UNION ALL
        SELECT f.id, {} FROM walk w JOIN films f ON f.id = w.id + 1) SELECT * FROM walk"""
    starts = "SELECT id, 1 FROM films WHERE id IN (0, 4)"
    (group,) = search(spark.sql(text.format(starts, "int(b)")))
    assert ([each.row[2] for each in group.rows], group.values) == ([3, 8], (("x", 2),))
    (group,) = search(spark.sql(text.format("SELECT id, int(b) FROM films", "n")))
    assert (by_column([group]), group.exact) == ({"b": B}, True)
    doubling = "WITH RECURSIVE t (n) AS (SELECT 1 UNION ALL SELECT n * 1000 FROM t) FROM t"
    assert by_column(search(spark.sql(doubling))) == {"n": [10**9]}


@pytest.mark.smoke
@pytest.mark.parametrize(
    "text",
    [
        "FROM range(4, 7) r WHERE EXISTS (SELECT 1 FROM films f WHERE f.id = r.id AND {} > 0)",
        "FROM range(4, 7) r, LATERAL (SELECT {} FROM films f WHERE f.id = r.id)",
    ],
)
def test_an_expression_of_inner_and_outer_columns_names_its_pairs(spark, films, text):
    (group,) = search(spark.sql("SELECT * " + text.format("r.id / d")))
    assert [each.row[:2] for each in group.rows] == [(5, 5)]
    assert group.values == ((0, 1),)


def test_the_search_has_the_settings_of_the_failed_query(spark, films, failing):
    policy = "spark.sql.mapKeyDedupPolicy"
    with failing() as run:
        films.selectExpr("map(a, 1, '#N/A', 2)").collect()
    assert run.failures
    spark.conf.set(policy, "LAST_WIN")
    try:
        assert [(group.count, group.column) for group in run.find_all()] == [(2, "a")]
        assert spark.conf.get(policy) == "LAST_WIN"
    finally:
        spark.conf.unset(policy)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("SELECT 'y' || b n, id FROM films UNION SELECT id, 'y' || b n FROM films", "unionByName"),
        ("SELECT to_date(b, 'yyyy-MM-dd') FROM films", "all 12 rows"),
        ("SELECT id, 1 / 0 FROM films", "reads no column"),
        ("SELECT id, (SELECT a FROM films) FROM films", "several rows"),
    ],
)
def test_no_row_is_blamed_where_the_code_is_at_fault(spark, films, failing, text, said):
    with failing() as run:
        spark.sql(text).collect()
    groups = run.find_all()
    assert {each.record for group in groups for each in group.checkpoints} == {spa.NO_RECORD}
    assert all(said in group.hint and "try_" not in group.hint for group in groups)


def test_a_check_of_the_users_own_blames_its_rows_though_all_fail(films):
    (group,) = search(films.selectExpr("assert_true(id < 0)"))
    assert len(group.rows) == 12


def test_folders_that_a_filter_leaves_out_are_not_read(spark, films, tmp_path):
    films.write.partitionBy("odd").parquet(str(tmp_path / "films"))
    rows = spark.read.parquet(str(tmp_path / "films")).filter("odd + 1 = 1").selectExpr("int(b)")
    for file in tmp_path.glob("films/odd=1/*.parquet"):
        file.unlink()
    assert by_column(search(rows)) == {"b": [8]}


@pytest.mark.smoke
@pytest.mark.parametrize("value", ["int(code)", "int(trimmed)", "1 DIV (id % 14993 - 7)"])
def test_rows_are_whole_though_few_columns_of_a_wide_file_are_read(spark, films, tmp_path, value):
    noise = np.random.default_rng(0).random((30, 20_000))
    texts = ["n/a" if n in (7, 15_000) else "1" for n in range(20_000)]
    columns = {"id": range(20_000), "text": texts} | {f"c{n}": e for n, e in enumerate(noise)}
    pq.write_table(pa.table(columns), tmp_path / "wide")
    rows = spark.read.parquet(str(tmp_path)).withColumnRenamed("text", "code")
    (group,) = search(rows.withColumn("trimmed", F.trim("code")).selectExpr(value))
    found = [(each.row.id, each.row.c29) for each in group.rows]
    assert found == [(n, noise[29][n]) for n in (7, 15_000)]
    assert (group.count, group.exact, group.is_codes_fault) == (2, True, False)


def shown(run):
    return [str(run), str(run.failures[0]), run._repr_mimebundle_()["text/html"]]


def test_the_values_are_shown_in_text_and_html(films, failing):
    with failing() as run:
        films.selectExpr("int(a)", "int(b)").collect()
    run.find_all()
    assert all("a: '#N/A' × 2, '' × 1" in html.unescape(each) for each in shown(run))
    assert "b: 'x' × 2" in str(run)


@pytest.mark.parametrize("renamed", ["password", "code"])
def test_a_secrets_values_are_masked_under_any_name(spark, films, failing, renamed):
    secret = "if(id % 4 = 0, concat('hun', 'ter', id * 1111), '1') AS password"
    rows = films.selectExpr("id", secret).localCheckpoint().withColumnRenamed("password", renamed)
    with failing() as run:
        rows.selectExpr(f"int({renamed})").collect()
    assert len(run.find_all()[0].values) == 3
    assert not any("hunter" in each for each in shown(run))


def test_a_hint_tells_apart_two_columns_of_one_name(spark, films):
    (group,) = search(spark.sql("SELECT l.d DIV r.d FROM films l JOIN films r ON l.id = r.id + 1"))
    assert "l.d" in group.replacement and "r.d" in group.replacement


def test_one_text_on_two_lines_gives_each_its_group(films, failing):
    early = films.where("id < 2").select(F.col("a").cast("int"))
    late = films.where("id >= 2").select(F.col("a").cast("int"))
    with failing() as run:
        early.union(late).collect()
    groups = run.find_all()
    lines = [group._group.data().stack[0].place.line for group in groups]
    assert [group.count for group in groups] == [2, 1] and lines[0] == lines[1] + 1
