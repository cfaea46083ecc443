"""A Connect client finds the failing rows in every clause of SQL text, and in views."""

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

from spa_jupyter.spark.rows.search import offending_rows

# Rows 3 and 7 hold no number, and row 5 a zero.
ITEMS = """SELECT id, CASE id WHEN 3 THEN 'x' WHEN 7 THEN '' ELSE '2' END AS text,
    abs(id - 5) AS divisor, id % 2 AS odd FROM range(0, 10, 1, 2)"""
KEYS = "(SELECT id AS key FROM range(5))"
CLAUSES = {
    "on": (f"SELECT * FROM items i JOIN {KEYS} k ON int(i.text) = k.key", [3, 7]),
    "cast that spark adds": (f"SELECT * FROM items, {KEYS} WHERE text = key", [3, 7]),
    "where on one side": (
        f"SELECT * FROM items JOIN {KEYS} ON id = key WHERE int(text) > 0",
        [3, 7],
    ),
    "group by": ("SELECT int(text), count(*) FROM items GROUP BY 1", [3, 7]),
    "sum of text": ("SELECT odd, sum(text) FROM items GROUP BY odd", [3, 7]),
    "order by": ("SELECT id FROM items ORDER BY id / divisor", [5]),
    "window": ("SELECT rank() OVER (PARTITION BY odd ORDER BY int(text) DESC) FROM items", [3, 7]),
    "window's partition": (
        "SELECT rank() OVER (PARTITION BY int(text) ORDER BY id) FROM items",
        [3, 7],
    ),
    "union": ("SELECT 1 FROM items UNION ALL SELECT 1 / divisor FROM items", [5]),
    "union's cast": ("SELECT id FROM items UNION ALL SELECT text FROM items", None),
    "exists": (
        f"SELECT * FROM {KEYS} WHERE EXISTS (SELECT 1 FROM items WHERE int(text) = key)",
        [3, 7],
    ),
    "filter over a cte": (
        "WITH c AS (SELECT id, int(text) n FROM items) SELECT * FROM c WHERE c.id < 5",
        [3],
    ),
    "view in text": ("SELECT * FROM ratios", [5]),
    "unused beneath a join": (
        f"SELECT int(text) FROM (SELECT *, 1 / divisor r FROM items) JOIN {KEYS} ON id = key",
        [3],
    ),
    "pipe": ("FROM items |> WHERE id > 4 |> EXTEND int(text) AS n |> ORDER BY ALL", [7]),
    "natural join": ("SELECT int(text) FROM items NATURAL JOIN range(5)", [3]),
    "to_number": ("SELECT to_number(text, '9') FROM items", [3, 7]),
    "url_decode": ("SELECT url_decode(if(id = 4, '%zz', text)) FROM items", [4]),
    "regex": ("SELECT text RLIKE if(id = 4, '(', 'x') FROM items", [4]),
    "equal keys": ("SELECT str_to_map(concat('1:a,', id, ':b')) FROM items", [1]),
    "null key": ("SELECT map(0, 0, nullif(id + 1, 3), 1) FROM items", [2]),
    "entries": (
        "SELECT map_from_entries(array(struct(id, 1), struct(6L AS id, 2))) FROM items",
        [6],
    ),
}


@pytest.fixture
def session(connect):
    connect.sql(ITEMS).createOrReplaceTempView("items")
    connect.sql("CREATE TEMP VIEW ratios AS SELECT id / divisor AS ratio FROM items")
    return connect


def search(query):
    with pytest.raises(PySparkException) as raised:
        query.collect()
    return offending_rows(query, raised.value)


def ids(group):
    return sorted(each.row.id for each in group.rows)


@pytest.mark.parametrize("name", CLAUSES)
def test_rows_are_named(session, name):
    text, guilty = CLAUSES[name]
    (group,) = search(session.sql(text))
    assert ids(group) == guilty if guilty else group.values == (("", 1), ("x", 1))


def test_having_names_the_group(session):
    (group,) = search(session.sql("SELECT odd FROM items GROUP BY odd HAVING 1 / min(divisor) > 0"))
    assert group.expression == "1 / min(divisor)"
    assert [each.row.asDict() for each in group.rows] == [{"odd": 1, "min(divisor)": 0}]


def test_each_failing_part_of_every_step_is_a_group_with_its_values(session):
    rows = session.table("items").withColumn("n", F.col("text").cast("int") + 1).repartition(2)
    groups = search(rows.selectExpr("n", "id / divisor + 1", "double(text)"))
    assert [(each.expression, each.column, each.values) for each in groups] == [
        ("CAST(text AS INT)", "text", (("", 1), ("x", 1))),
        ("double(text)", "text", (("", 1), ("x", 1))),
        ("id / divisor", "divisor", ((0, 1),)),
    ]


def test_a_branch_that_is_not_taken_is_not_blamed(session):
    value = "CASE WHEN id > 9 THEN date(text) IS NULL ELSE 1 / divisor > 0 END"
    (group,) = search(session.table("items").selectExpr(value))
    assert (group.error_class, ids(group)) == ("DIVIDE_BY_ZERO", [5])


def test_a_null_that_the_search_left_blames_no_row(session):
    rows = session.table("items").withColumn("n", F.col("text").cast("int"))
    (group,) = search(rows.select(F.create_map("n", "id")))
    assert group.error_class == "CAST_INVALID_INPUT"


def test_a_long_run_of_columns_is_searched_as_one_step(session):
    rows = session.table("items")
    for number in range(6):
        rows = rows.withColumn(f"c{number}", 1 / (F.col("id") - number))
    groups = search(rows)
    assert sorted(map(ids, groups)) == [[number] for number in range(6)]
    assert {each.rows[0].row.__fields__[-1] for each in groups} == {"odd"}


def test_a_column_full_of_failures_hides_no_other(session):
    rows = session.range(0, 12_000, 1, 1).selectExpr("id", "if(id = 9, '1', 'x') AS text")
    many, one = search(rows.selectExpr("int(text)", "1 / (id - 11999)"))
    assert (many.exact, ids(one)) == (False, [11_999])


def test_a_scalar_subquery_with_two_rows_names_the_outer_row(session):
    text = f"SELECT (SELECT key FROM {KEYS} WHERE key div 4 + 8 = i.id) FROM items i"
    (group,) = search(session.sql(text))
    assert (group.error_class, group.column, ids(group)) == (
        "SCALAR_SUBQUERY_TOO_MANY_ROWS",
        "id",
        [8],
    )


def test_a_scalar_subquery_is_searched_over_local_rows(session):
    orders = session.createDataFrame([(1, "a"), (2, "b")], "id int, part string")
    prices = session.createDataFrame([("a", 1), ("b", 2), ("b", 3)], "part string, price int")
    text = "SELECT (SELECT p.price FROM {prices} p WHERE p.part = o.part) FROM {orders} o"
    (group,) = search(session.sql(text, orders=orders, prices=prices))
    assert (group.column, ids(group)) == ("part", [2])


def test_no_row_is_blamed_for_the_codes_fault(session):
    rows = session.table("items")
    (union,) = search(rows.select("id", "text").union(rows.select("text", "id")))
    (subquery,) = search(session.sql(f"SELECT {KEYS} FROM items"))
    (always,) = search(rows.selectExpr("date(text)"))
    assert (union.rows, subquery.rows, always.rows) == ([], [], [])
    assert "unionByName" in union.hint and "several rows" in subquery.hint


def test_a_transformer_names_its_row_and_column(session):
    from pyspark.ml.feature import VectorAssembler

    rows = session.table("items").selectExpr("id", "nullif(divisor, 0) AS size")
    (group,) = search(VectorAssembler(inputCols=["id", "size"], outputCol="v").transform(rows))
    assert (group.column, ids(group)) == ("size", [5])
