"""A failed write is made again only if it left nothing, on classic Spark and on Connect."""

from itertools import count

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore::spa_jupyter.SpaWarning")

VERSION = "mapreduce.fileoutputcommitter.algorithm.version"
_names = (f"resumed_{number}" for number in count())


@pytest.fixture(params=["spark", "connect"])
def session(request, shared_spark, tmp_path):
    shared_spark._jvm.System.setProperty("derby.stream.error.file", str(tmp_path / "derby.log"))
    return request.getfixturevalue(request.param)


@pytest.fixture
def rows(session, tmp_path):
    """The numbers 0 to 3 in as many tasks. The last fails until the file `mended` exists."""
    mended = tmp_path / "mended"

    def check(n):
        return n // (n < 3 or mended.exists())

    rows = session.range(0, 4, 1, 4).select(F.udf(check, "long")("id").alias("N"))
    rows.createOrReplaceTempView("checked")
    return rows


def failed(session, write, **options):
    with (
        pytest.raises(Exception, match=r"(?i)zero|over the limit"),
        spa.debug(session, **options) as run,
    ):
        write()
    return run


def numbers(dataframe):
    return sorted(row[0] for row in dataframe.collect())


def test_no_way_of_appending_over_jdbc_is_resumed(session, rows):
    name = next(_names)
    url = f"jdbc:derby:memory:{name};create=true"
    session.range(0).toDF("N").write.jdbc(url, "T")
    catalog = "org.apache.spark.sql.execution.datasources.v2.jdbc.JDBCTableCatalog"
    session.conf.set(f"spark.sql.catalog.{name}", catalog)
    session.conf.set(f"spark.sql.catalog.{name}.url", url)
    session.sql(f"CREATE TEMPORARY VIEW {name} USING jdbc OPTIONS (url '{url}', dbtable 'T')")
    in_jvm = session.range(1).selectExpr("CAST(raise_error('zero') AS long) AS N")
    for write in (
        lambda: in_jvm.write.jdbc(url, "T", mode="append"),
        lambda: session.sql(f"INSERT INTO {name} SELECT * FROM checked"),
        lambda: rows.writeTo(f"{name}.APP.T").append(),
        lambda: rows.write.mode("append").saveAsTable(f"{name}.APP.T"),
    ):
        run = failed(session, write)
        with pytest.raises(spa.SpaError, match="could duplicate rows"):
            run.resume()
    session.catalog.dropTempView(name)


def test_an_append_that_stopped_before_it_began_is_resumed(session, rows, tmp_path):
    url = f"jdbc:derby:memory:{next(_names)};create=true"
    run = failed(session, lambda: rows.write.jdbc(url, "T", "append"), mode="ignore", threshold=1)
    (tmp_path / "mended").touch()
    run.resume()
    assert numbers(session.read.jdbc(url, "T")) == [0, 1, 2, 3]


def test_a_table_of_files_gets_each_row_once(session, rows, tmp_path):
    name = next(_names)
    session.sql(f"CREATE TABLE {name} (N long) USING json")
    twice = f"FROM checked INSERT INTO {name} SELECT 9 INSERT INTO {name} SELECT N WHERE N > 2"
    runs = [
        failed(session, lambda: session.sql(f"INSERT INTO {name} SELECT * FROM checked")),
        failed(session, lambda: rows.write.insertInto(name)),
    ]
    (tmp_path / "mended").touch()
    for run in runs:
        run.resume()
    assert numbers(session.table(name)) == [0, 0, 1, 1, 2, 2, 3, 3]
    (tmp_path / "mended").unlink()
    with pytest.raises(spa.SpaError, match="one statement"):
        failed(session, lambda: session.sql(twice)).resume()


def test_a_write_in_mode_ignore_is_not_blocked_by_its_own_folder(session, rows, tmp_path):
    run = failed(session, lambda: rows.write.json(str(tmp_path / "out"), mode="ignore"))
    (tmp_path / "mended").touch()
    run.resume()
    assert numbers(session.read.json(str(tmp_path / "out"))) == [0, 1, 2, 3]


def test_the_committer_is_judged_as_it_was_at_the_failure(session, rows, tmp_path):
    session.conf.set(VERSION, "2")
    try:
        run = failed(session, lambda: rows.write.json(str(tmp_path), mode="append"))
    finally:
        session.conf.unset(VERSION)
    with pytest.raises(spa.SpaError, match="version at 2"):
        run.resume()


@pytest.mark.parametrize("through_view", [False, True])
def test_a_mended_file_is_written_whole(session, tmp_path, through_view):
    file = tmp_path / "in.txt"
    file.write_text("1\n0\n2\n")
    texts = session.read.text(str(file))
    assert texts.columns == ["value"]  # a Connect server now remembers the file's length
    if through_view:
        texts.createOrReplaceTempView("mended_texts")
        texts = session.sql("SELECT * FROM mended_texts")
    shares = texts.select(F.udf(lambda text: 6000 // int(text), "long")("value"))
    run = failed(session, lambda: shares.write.json(str(tmp_path / "out")))
    file.write_text("1\n3000\n2\n")
    run.resume()
    assert numbers(session.read.json(str(tmp_path / "out"))) == [2, 3000, 6000]


def test_a_cached_udf_column_is_written_with_the_new_code_alone(session, tmp_path):
    def price(n):
        return n // (n < 3)

    priced = session.range(0, 4, 1, 4).select(F.udf(price, "long")("id").alias("p")).cache()
    run = failed(session, lambda: priced.write.json(str(tmp_path / "out")))

    def price(n):
        return 100 * n

    run.resume()
    assert numbers(session.read.json(str(tmp_path / "out"))) == [0, 100, 200, 300]
    priced.unpersist()


def test_nothing_is_written_in_a_udfs_old_return_type(session, tmp_path):
    def amount(n):
        return 1 // n

    amounts = session.range(2).select(F.udf(amount, "int")("id"))
    run = failed(session, lambda: amounts.write.json(str(tmp_path / "out")))

    def amount(n):
        return 2.5

    amounts = session.range(2).select(F.udf(amount, "double")("id"))
    with pytest.raises(spa.SpaError, match="has a new return type"):
        run.resume("all")
