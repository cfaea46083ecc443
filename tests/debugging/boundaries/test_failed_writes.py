"""A failed write names its rows, and the search writes nothing."""

from decimal import Decimal
from uuid import uuid4

import pandas as pd
import pytest
from pyspark.sql import functions as F

from spa_jupyter.spark.sql.commands import WrittenQuery, written_query

STOPS = """SELECT * FROM VALUES ('a', 'Ely', 3), ('b', 'Nettlecombe', 4), ('c', 'Rye   ', 300),
    ('d', 'Nettlecombe', NULL) AS stops(stop, town, bays)"""


def named(run):
    """The first value of each row, by the column at fault."""
    return {g.column: sorted(each.record[0] for each in g.checkpoints) for g in run.failures}


@pytest.fixture
def table(session):
    name = f"stops_{uuid4().hex}"
    session.sql(f"CREATE TABLE {name} (stop string, town varchar(4), bays tinyint) USING parquet")
    yield name
    assert session.table(name).isEmpty()
    session.sql(f"DROP TABLE {name}")


@pytest.fixture
def database(shared_spark, tmp_path_factory):
    """Runs a statement in a new Derby, and gives its address."""
    jvm, url = shared_spark._jvm, f"jdbc:derby:memory:{uuid4().hex};create=true"
    log = tmp_path_factory.mktemp("derby") / "log"
    jvm.System.setProperty("derby.stream.error.file", str(log))

    def run(statement):
        connection = jvm.java.sql.DriverManager.getConnection(url)
        connection.createStatement().execute(statement)
        connection.close()
        return url

    return run


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("SELECT 1", None),
        ("INSERT INTO t SELECT 1; INSERT INTO t SELECT 2", None),
        ("CREATE TABLE t STORED AS orc AS SELECT 1", WrittenQuery("SELECT 1")),
        ("INSERT OVERWRITE DIRECTORY '/a' USING csv SELECT 1", WrittenQuery("SELECT 1")),
        ("insert into d.`t` by name values (1)", WrittenQuery("values (1)", "d.`t`", by_name=True)),
        (
            "WITH c AS (SELECT 1) INSERT OVERWRITE TABLE t PARTITION (p = 1, q) (b, `a`) TABLE c",
            WrittenQuery("WITH c AS (SELECT 1) TABLE c", "t", ("b", "a"), ("p",)),
        ),
    ],
)
def test_a_command_gives_its_query_and_columns(command, expected):
    assert written_query(command) == expected


@pytest.mark.smoke
@pytest.mark.parametrize("how", ["insertInto", "saveAsTable", "INSERT"])
def test_values_too_long_or_wide_for_a_table_are_named_at_once(session, fails, table, how):
    stops = session.sql(STOPS)
    with fails() as run:
        if how == "insertInto":
            stops.write.insertInto(table)
        elif how == "saveAsTable":
            stops.select("stop", "bays", "town").write.saveAsTable(table, mode="append")
        else:
            listed = f"INSERT INTO {table} (stop, bays, town) SELECT stop, bays, town"
            session.sql(f"{listed} FROM ({STOPS}) WHERE stop <> :no", args={"no": "z"})
    assert named(run) == {"town": ["b", "d"], "bays": ["c"]}
    town, bays = run.find_all()
    assert (town.count, town.exact, town.values) == (2, True, [("Nettlecombe", 2)])
    assert "town is varchar(4)" in town.hint
    assert "bays is tinyint" in bays.hint


def test_parts_of_a_value_are_held_to_their_limits(session, fails):
    name = f"parts_{uuid4().hex}"
    columns = "id int, `a.b` array<struct<code: char(2)>>, price decimal(3, 1)"
    session.sql(f"CREATE TABLE {name} ({columns}) USING parquet")
    with fails() as run:
        session.sql(f"""INSERT INTO {name} VALUES (1, array(named_struct('code', 'ab')), 99.94),
            (2, array(named_struct('code', 'abc')), 1), (3, NULL, 99.95)""")
    assert named(run) == {"col2": [2], "col3": [3]}
    assert any("col2 goes into a.b" in group.hint for group in run.failures)
    session.sql(f"DROP TABLE {name}")


@pytest.mark.parametrize("how", ["files", "CREATE"])
def test_a_failing_expression_in_a_write_is_named_at_once(session, fails, tmp_path, how):
    query = f"SELECT stop, 12 / (bays - 4) AS share FROM ({STOPS})"
    with fails() as run:
        if how == "files":
            session.sql(query).write.json(str(tmp_path / "out"))
        else:
            session.sql(f"CREATE TABLE shares USING json LOCATION '{tmp_path}/out' AS {query}")
    [group] = run.failures
    assert (group.error_type, [each.record.stop for each in group.checkpoints]) == (
        "DIVIDE_BY_ZERO",
        ["b"],
    )
    assert not list(tmp_path.glob("out/part*"))


def test_find_all_names_failing_expressions_and_broken_limits_together(session, fails, table):
    stops = session.sql(STOPS).withColumn("bays", F.expr("int(12 / (bays - 3))"))
    with fails() as run:
        stops.write.insertInto(table)
    found = {g.error_type: sorted(c.record.stop for c in g.checkpoints) for g in run.find_all()}
    assert found.pop("DIVIDE_BY_ZERO") == ["a"]
    assert list(found.values()) == [["b", "d"]]
    assert "town is varchar(4)" in run.failures[0].hint


def test_a_batch_udf_in_a_write_names_its_row(spark, failing, tmp_path):
    parse = F.pandas_udf(lambda texts: pd.Series([int(each) for each in texts]), "long")
    texts = spark.createDataFrame([("1",), ("x",), ("3",)], "text string").coalesce(1)
    with failing() as run:
        texts.select(parse("text")).write.json(str(tmp_path / "out"))
    assert run.failures[0].checkpoints[0].record == {"texts": "x"}


def test_a_database_s_limits_are_compared_with_the_rows(session, fails, database):
    columns = "stop VARCHAR(4), town VARCHAR(4), bays SMALLINT, fare DECIMAL(3, 1)"
    url = database(f"CREATE TABLE stops ({columns})")
    rows = [("a", "Ely", 1, "1"), ("b", "Barrow", 1, "1"), ("c", "Rye", 70_000, "100")]
    rows = [(*row[:3], Decimal(row[3])) for row in rows]
    stops = session.createDataFrame(rows, "stop string, town string, bays int, fare decimal(9,1)")
    with fails() as run:
        stops.coalesce(1).write.jdbc(url, "stops", "append")
    assert named(run) == {"town": ["b"], "bays": ["c"], "fare": ["c"]}
    assert {group.error_type for group in run.find_all()} == {"SQLDataException"}
    assert session.read.jdbc(url, "stops").isEmpty()


def test_a_null_for_a_not_null_column_is_named(session, fails, database):
    url = database("CREATE TABLE stops (stop VARCHAR(4), bays INT NOT NULL)")
    stops = session.sql(STOPS).select("stop", "bays").coalesce(1)
    with fails() as run:
        stops.write.format("jdbc").options(url=url, dbtable="stops").mode("append").save()
    assert named(run) == {"bays": ["d"]}
    assert "NOT NULL" in run.failures[0].hint


def test_counts_stay_exact_past_the_rows_that_are_collected(spark, failing):
    spark.sql("CREATE TABLE many (n tinyint) USING parquet")
    with failing() as run:
        spark.range(30_000).selectExpr("if(id < 9, 500, 200) AS n").write.insertInto("many")
    found = [(group.count, group.exact, group.values) for group in run.find_all()]
    assert found == [(30_000, True, [(200, 29_991), (500, 9)])]
    spark.sql("DROP TABLE many")
