"""SQL text and views become steps that compute what the text does. Plain Spark is the oracle."""

import datetime

import pyspark
import pytest
from pyspark.sql import functions as F

from benchmarks import tpch
from spa_jupyter.spark.connect.plan.nodes import Relation
from spa_jupyter.spark.connect.plan.sql_relations import Expansion, expanded

OPENED = [
    "SELECT DISTINCT a % 2, b `x y` FROM t WHERE a > 1 OR b = 0 ORDER BY 1 DESC, 2 NULLS LAST",
    "SELECT /*+ REPARTITION(1), BROADCAST(u) */ t.* FROM t LEFT SEMI JOIN u ON a = k ORDER BY -a",
    "SELECT * FROM t x FULL OUTER JOIN (SELECT k a, v FROM u) y USING (a) ORDER BY a, v LIMIT 4",
    "SELECT x.a, v FROM t x, t y, u WHERE x.a = k AND y.a = k AND (x.b = 1 OR y.b = 2) ORDER BY 1",
    "SELECT b + 1 c, sum(a) a FROM t GROUP BY c HAVING sum(a) > 5 AND min(a) < 2 ORDER BY c",
    "SELECT count(*) FROM t GROUP BY b ORDER BY count(*), max(a), b LIMIT 1 OFFSET 1",
    "SELECT b, a % 2, sum(a) FROM t GROUP BY ROLLUP (b, a % 2) ORDER BY 1, 2, 3",
    "SELECT b, s, count(*) n FROM t GROUP BY GROUPING SETS ((b), (b, s), ()) ORDER BY b, s, n",
    "SELECT b, max(a) FILTER (WHERE a < 5) FROM t GROUP BY ALL ORDER BY b",
    "SELECT a, sum(a) OVER w FROM t WINDOW w AS (PARTITION BY b ORDER BY a) ORDER BY a",
    "SELECT a FROM t UNION ALL SELECT k FROM u INTERSECT SELECT 1 FROM t MINUS (SELECT 2 FROM u) "
    "ORDER BY a",
    "WITH c (n) AS (SELECT max(k) FROM u), d AS (TABLE c) "
    "SELECT *, (SELECT n FROM d) + a AS m FROM t WHERE a <= (SELECT n FROM c) ORDER BY a",
    "SELECT a FROM t WHERE NOT EXISTS (SELECT 1 FROM u WHERE k = a) AND b IN (SELECT k FROM u) "
    "AND a NOT IN (SELECT nullif(k, 1) FROM u WHERE k > 1) ORDER BY a",
    "SELECT a, (SELECT sum(v) FROM u WHERE k = b) total FROM t ORDER BY a",
    "SELECT a, n FROM t LATERAL VIEW OUTER explode(array(a, b)) e AS n WHERE n > 1 ORDER BY a, n",
    "SELECT * FROM t NATURAL LEFT JOIN (SELECT k a, v FROM u) ORDER BY ALL DESC",
    "SELECT s, max(a) FROM t GROUP BY s HAVING min(b) < 1 ORDER BY ALL",
    "FROM t |> EXTEND -a AS n |> AS x |> WHERE x.a > 1 |> AGGREGATE sum(n) m GROUP BY b, s "
    "|> SELECT m, s |> ORDER BY m |> LIMIT 3",
]
QUALIFIED = [
    "SELECT * FROM t QUALIFY row_number() OVER (PARTITION BY b ORDER BY a DESC) = 1 ORDER BY a",
    "SELECT a, rank() OVER (ORDER BY b) r FROM t QUALIFY r > 1 AND s = '1' ORDER BY a",
]
OPENED += QUALIFIED if pyspark.__version__ >= "4.3" else []
KEPT_WHOLE = [
    "SELECT b, rank() OVER (ORDER BY b) FROM t GROUP BY b HAVING b > 0 ORDER BY b",
    "SELECT sum(a) b FROM t GROUP BY b HAVING b > 1",
    "FROM t |> SET a = -a |> ORDER BY a",
    "WITH r AS (SELECT rand() x) SELECT count(*) FROM r, r s WHERE r.x = s.x",
]


@pytest.fixture
def session(connect):
    rows = connect.range(8).selectExpr("id a", "id % 3 b", "string(id % 2) s")
    rows.createOrReplaceTempView("t")
    connect.sql("CREATE TEMP VIEW u AS SELECT id k, id * 2 v FROM range(4)")
    return connect


def sources(relation):
    return {each.body.query for each in relation.walk() if each.kind == "sql"} | {
        each.body.named_table.unparsed_identifier for each in relation.walk() if each.kind == "read"
    }


def assert_same(steps, query):
    assert (steps.frame.columns, steps.frame.collect()) == (query.columns, query.collect())


@pytest.mark.parametrize("text", OPENED)
def test_each_clause_becomes_a_step(session, text):
    query = session.sql(text)
    steps = expanded(Relation.of(query))
    assert sources(steps) <= {"SELECT * FROM range(4)"}
    assert_same(steps, query)


@pytest.mark.parametrize("text", KEPT_WHOLE)
def test_a_query_that_steps_would_change_stays_whole(session, text):
    query = session.sql(text)
    assert sources(expanded(Relation.of(query))) == {text}


def test_parameters_and_dataframes_are_put_in_their_places(session):
    text = "SELECT a, :s s, :d d FROM {rows} WHERE a - :n > 5 AND a IN (SELECT a FROM {rows})"
    values = {"s": "it's \\ :n", "n": -1, "d": datetime.date(2024, 2, 29)}
    query = session.sql(text, values, rows=session.table("t").filter(F.col("b") > 0))
    steps = expanded(Relation.of(query))
    assert not sources(steps)
    assert_same(steps, query)


def test_a_view_that_no_longer_means_its_plan_stays_whole(session):
    session.sql("SELECT a FROM t").createOrReplaceTempView("older")
    session.range(2).toDF("a").createOrReplaceTempView("t")
    assert sources(expanded(Relation.of(session.table("older")))) == {"older"}


def test_a_view_keeps_its_own_list_of_files(session, tmp_path):
    (tmp_path / "a.csv").write_text("1\n")
    session.read.csv(str(tmp_path), "n int").createOrReplaceTempView("listed")
    (tmp_path / "b.csv").write_text("2\n")
    assert_same(expanded(Relation.of(session.table("listed"))), session.table("listed"))


def test_steps_that_were_not_changed_become_the_users_text_again(session):
    query = session.sql("SELECT a FROM t").join(session.table("u"))
    expansion = Expansion(Relation.of(query))
    expansion.restore(expansion.root)
    assert expansion.root.message == Relation.of(query).message


@pytest.mark.parametrize("number", [2, 7, 11, 13, 21, 22])
def test_tpch_has_no_cross_join_and_gives_the_same_rows(connect, tpch_folder, number):
    tpch.create_views(connect, tpch_folder)
    query = connect.sql(tpch.queries()[number])
    steps = expanded(Relation.of(query))
    joins = [each for each in steps.walk() if each.kind == "join"]
    assert steps.kind != "sql" and all(each.conditions for each in joins)
    assert_same(steps, query)
