"""Which failed writes may be made again. The catalog is plain data, so no Spark is needed."""

import pytest

from spa_jupyter.spark.writes import Mode, Write, why_unsafe

VERSION = "mapreduce.fileoutputcommitter.algorithm.version"
DETAILS = ("# Detailed Table Information", "")
TABLES = {
    "files": [DETAILS, ("Provider", "parquet"), ("Location", "hdfs://nn/files")],
    "db.`my lake`": [DETAILS, ("Provider", "delta"), ("Location", "s3://b/lake")],
    "emr": [DETAILS, ("Provider", "parquet"), ("Location", "s3://b/emr")],
    "eager": [DETAILS, ("Provider", "csv"), ("Storage Properties", f"[a=b, {VERSION}=2]")],
    "remote": [DETAILS, ("Provider", "jdbc")],
    "view": [("Provider", "parquet")],
}


class Catalog:
    def __init__(self, settings=None):
        self.setting = {VERSION: "1", **(settings or {})}.get
        self.describe = TABLES.get


@pytest.mark.parametrize(
    "sql",
    [
        "INSERT INTO files SELECT 'INSERT INTO remote; ' FROM t;",
        "/* INSERT INTO remote */ with a AS (SELECT 1) insert into table files SELECT * FROM a",
        "FROM t INSERT OVERWRITE TABLE emr SELECT *",
        "INSERT OVERWRITE remote SELECT 1",
        "INSERT OVERWRITE DIRECTORY '/out' USING csv SELECT 1",
        "MERGE INTO db.`my lake` USING t ON true WHEN NOT MATCHED THEN INSERT *",
        "CREATE TABLE IF NOT EXISTS new USING parquet AS SELECT 1",
        "CREATE OR REPLACE TABLE db.`my lake` AS SELECT 1",
        "CACHE TABLE t",
    ],
)
def test_sql_that_commits_all_or_nothing_is_safe(sql):
    assert why_unsafe(Write(sql=sql), Catalog()) is None


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("INSERT INTO remote SELECT 1", "jdbc is not known"),
        ("INSERT INTO view SELECT 1", "view is not a table"),
        ("INSERT INTO emr SELECT 1", "EMR"),
        ("INSERT INTO eager SELECT 1", "version at 2"),
        ("FROM t INSERT INTO files SELECT a INSERT INTO files SELECT b", "one statement"),
        ("BEGIN INSERT INTO files SELECT 1; END", "one statement"),
        ("cache: BEGIN INSERT INTO files SELECT 1; END", "one statement"),
        ("EXECUTE IMMEDIATE 'INSERT INTO files SELECT 1'", "one statement"),
        ("INSERT INTO IDENTIFIER(:name) SELECT 1", "one statement"),
        ("INSERT INTO TABLE IDENTIFIER(:name) SELECT 1", "one statement"),
        ("CALL load_all()", "one statement"),
        ("CREATE TABLE IF NOT EXISTS files AS SELECT 1", "would do nothing"),
        ("CREATE TABLE new USING jdbc OPTIONS (url 'x') AS SELECT 1", "jdbc is not known"),
        ("CREATE TABLE new USING csv LOCATION 's3://b/new' AS SELECT 1", "EMR"),
        (f"CREATE TABLE new USING csv OPTIONS ('{VERSION}' = '2') AS SELECT 1", "version at 2"),
    ],
)
def test_other_sql_is_not(sql, reason):
    assert reason in why_unsafe(Write(sql=sql), Catalog())


@pytest.mark.parametrize(
    ("path", "settings", "safe"),
    [
        ("/out", {}, True),
        ("/out", {VERSION: "2"}, False),
        ("/out", {"fs.defaultFS": "s3://bucket"}, False),
        ("/out", {"spark.sql.sources.outputCommitterClass": "com.acme.Direct"}, False),
        ("/out", {"spark.sql.sources.commitProtocolClass": "com.acme.Protocol"}, False),
        ("/out", {"spark.sql.parquet.output.committer.class": "com.amazon.emr.Optimized"}, False),
        ("s3a://b/out", {"fs.s3a.committer.name": "magic"}, True),
        ("s3a://b/out", {"fs.s3a.committer.name": "file", VERSION: "2"}, False),
        ("s3a://b/out", {"fs.s3a.committer.name": "ours"}, False),
        ("gs://b/out", {"mapreduce.outputcommitter.factory.scheme.gs": "com.acme.Factory"}, False),
    ],
)
def test_an_append_of_files_is_safe_only_with_a_known_committer(path, settings, safe):
    append, overwrite = (
        Write(mode, "parquet", path=path) for mode in (Mode.APPEND, Mode.OVERWRITE)
    )
    assert (why_unsafe(append, Catalog(settings)) is None) is safe
    assert why_unsafe(overwrite, Catalog(settings)) is None
    dynamic = Catalog({**settings, "spark.sql.sources.partitionOverwriteMode": "DYNAMIC"})
    assert (why_unsafe(overwrite, dynamic) is None) is safe


@pytest.mark.parametrize("format", ["kafka", "mongodb", "com.acme.parquet"])
def test_an_unknown_sink_is_not_safe_even_to_overwrite(format):
    assert format in why_unsafe(Write(Mode.OVERWRITE, format), Catalog())
