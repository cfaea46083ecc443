"""Find all gives a group to each failing reader, expression and UDF, whichever failed first."""

import gzip

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Row
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.spark.classic_names import Py4JJavaError

CAST, DIVISION, MALFORMED = "CAST_INVALID_INPUT", "DIVIDE_BY_ZERO", "MALFORMED_RECORD_IN_PARSING"


def found_in(query):
    with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(query.sparkSession) as run:
        query.collect()
    return {group.error_type: group for group in run.find_all()}


def counts(groups):
    return {name: (group.count, group.exact) for name, group in groups.items()}


def table(session, values):
    return session.sql(f"SELECT * FROM VALUES {values} t(id, n, text)").repartition(1)


@pytest.mark.smoke
def test_a_row_counts_for_the_cast_and_for_the_udf(session):
    rows = table(session, "(1, 0, 'y'), (2, 1, 'x'), (3, 2, '3'), (4, 0, '3')")
    groups = found_in(rows.select(F.udf(lambda n: 10 // n, "int")("n"), F.col("text").cast("int")))
    assert counts(groups) == {"ZeroDivisionError": (2, True), CAST: (2, True)}
    assert [each.row.id for each in groups["ZeroDivisionError"].checkpoints] == [1, 4]


def test_a_udf_is_not_blamed_for_the_null_of_a_failed_cast(session):
    rows = table(session, "(1, 1, 'x'), (2, 1, '0'), (3, 1, '5')")
    groups = found_in(rows.select(F.udf(lambda n: 10 // n, "int")(F.col("text").cast("int"))))
    assert counts(groups) == {"ZeroDivisionError": (1, True), CAST: (1, True)}


def test_an_expression_that_meets_the_null_of_a_failed_udf_is_in_doubt(session):
    rows = table(session, "(1, 1, 'x'), (2, 0, '2'), (3, 1, '3')").where("int(text) > 0")
    groups = found_in(rows.select(F.create_map(F.udf(lambda n: 1 // n, "int")("n"), "id")))
    assert not groups["NULL_MAP_KEY"].exact
    assert "earlier" in groups["NULL_MAP_KEY"].hint


@pytest.mark.smoke
@pytest.mark.parametrize("lines", [["x,1,1", "1,0,unread"], ["1,0,unread", "x,1,1"]])
def test_a_strict_reader_and_an_expression_each_get_a_group(session, tmp_path, lines):
    (tmp_path / "sums.csv").write_text("\n".join([*lines, "4,2,1"]))
    rows = session.read.csv(str(tmp_path), "a int, b int, c int", mode="FAILFAST")
    groups = found_in(rows.selectExpr("a / b"))
    assert counts(groups) == {MALFORMED: (1, True), DIVISION: (1, True)}
    assert groups[MALFORMED].checkpoints[0].record == "x,1,1"
    assert groups[DIVISION].values == [(0, 1)]


def test_a_lookup_that_gives_two_rows_names_them(session):
    rates = "VALUES ('EUR', 1), ('GBP', 2), ('EUR', 3) rates(code, rate)"
    text = f"SELECT id * (SELECT rate FROM {rates} WHERE code = 'EUR') FROM range(9)"
    (group,) = found_in(session.sql(text)).values()
    assert [each.row for each in group.checkpoints] == [Row(code="EUR", rate=n) for n in (1, 3)]
    assert group.count == 2 and "gives these rows" in group.hint


@pytest.fixture
def packed(tmp_path):
    """Writes gzip files of these lines, of which one is cut short."""

    def write(folder, cut, **files):
        (tmp_path / folder).mkdir()
        for name, text in files.items():
            (tmp_path / folder / f"{name}.gz").write_bytes(gzip.compress(text.encode()))
        # Spark reads the larger files first.
        whole = gzip.compress("".join(f"{n * 7919},1\n" for n in range(1, 300)).encode())
        (tmp_path / folder / "cut.gz").write_bytes(whole[:cut])
        return str(tmp_path / folder)

    return write


def is_cut_file(group):
    return [each.record.file[-6:] for each in group.checkpoints] == ["cut.gz"]


@pytest.mark.smoke
@pytest.mark.parametrize("cut", [12, 600], ids=["the row first", "the file first"])
def test_a_cut_file_hides_no_row_and_no_row_hides_it(session, packed, cut):
    folder = packed("in", cut, a="x,1\n2,0\n3,1\n", b="y,1\n4,z\n")
    rows = session.read.csv(folder, "text string, n int", mode="FAILFAST").coalesce(1)
    groups = found_in(rows.select(F.col("text").cast("int"), F.udf(lambda n: 1 // n, "int")("n")))
    assert is_cut_file(groups.pop("EOFException"))
    assert counts(groups) == {
        CAST: (2, False),
        MALFORMED: (1, False),
        "ZeroDivisionError": (1, False),
    }
    assert "more in the files" in groups[CAST].hint
    assert session.conf.get("spark.sql.files.ignoreCorruptFiles") == "false"


def test_a_cut_file_on_a_join_s_other_side_is_named(session, packed, tmp_path):
    (tmp_path / "sales.csv").write_text("x\n1\n")
    sales = session.read.csv(str(tmp_path / "sales.csv"), "text string")
    shops = session.read.csv(packed("shops", 600), "id int, n int")
    groups = found_in(shops.join(F.broadcast(sales), sales.text.cast("int") == shops.id))
    assert is_cut_file(groups.pop("EOFException"))
    assert [(name, group.count) for name, group in groups.items()] == [(CAST, 1)]


def test_the_search_has_the_settings_of_the_failed_query(session):
    table(session, "(1, 1, 'x'), (2, 1, '2')").createOrReplaceTempView("prices")
    with pytest.raises(PySparkException), spa.debug(session) as run:
        session.sql("SELECT int(text) FROM prices").collect()
    assert run.failures
    session.conf.set("spark.sql.ansi.enabled", "false")
    assert [(group.count, group.exact) for group in run.find_all()] == [(1, True)]
    assert session.conf.get("spark.sql.ansi.enabled") == "false"
    session.catalog.dropTempView("prices")


def test_drift_in_a_column_that_the_query_never_reads_hides_no_row(session, tmp_path):
    for name, note in {"a": 1, "b": "one"}.items():
        pq.write_table(pa.table({"text ": [name], "note": [note]}), tmp_path / name)
    groups = found_in(session.read.parquet(str(tmp_path)).select(F.col("text ").cast("int")))
    assert counts(groups) == {CAST: (2, True)} and groups[CAST].column == "text "
