"""A file that cannot be read is named, and Find all names every such file."""

import gzip
from pathlib import Path

import pyarrow as pa
import pyarrow.orc
import pyarrow.parquet as pq
import pytest

PACKED = gzip.compress("".join(f'{{"n": {n * 7919}}}\n' for n in range(2000)).encode())


def names_in(groups):
    return sorted(Path(each.record.file).name for group in groups for each in group.checkpoints)


@pytest.fixture
def logs(tmp_path):
    for name in ("a", "b [1]", "c", "d%20"):
        (tmp_path / f"{name}.gz").write_bytes(PACKED if name.isalpha() else PACKED[:900])
    return str(tmp_path)


@pytest.fixture
def tills(tmp_path):
    for day, units in enumerate([1, 2, 1.5, 3, "4"]):
        table = pa.table({"units sold": [units], "note": [1 if day != 1 else "odd"]})
        pq.write_table(table, tmp_path / f"day{day}.parquet")
    return str(tmp_path)


@pytest.mark.smoke
@pytest.mark.parametrize("read", ["textFile", "wholeTextFiles"])
def test_a_cut_gzip_under_an_rdd_is_no_crashed_worker(sc, failing, logs, read):
    with failing(mode="ignore") as run:
        getattr(sc, read)(logs).map(len).sum()
    [group] = run.failures
    assert (group.error_type, group.count, group.exact) == ("EOFException", 2, True)
    assert names_in([group]) == ["b [1].gz", "d%20.gz"]
    assert "Cut short: b [1].gz, d%20.gz" in group.hint
    assert "cannot be counted" in group.hint
    assert run.ignored.count == 0


@pytest.mark.parametrize("schema", ["n long", None])
def test_every_cut_file_of_a_dataframe_is_named(session, fails, logs, schema):
    with fails() as run:
        session.read.json(logs, schema).collect()
    assert names_in(run.find_all()) == ["b [1].gz", "d%20.gz"]
    assert "Cut short: b [1].gz, d%20.gz" in run.failures[0].hint
    assert "2 files" in str(run)
    assert "InputRecord(" not in str(run)


def test_a_sound_file_whose_name_looks_like_a_pattern_is_not_named(session, fails, tmp_path):
    for name in ("a [1]", "b {x,y}", "c*", "cut"):
        (tmp_path / f"{name}.gz").write_bytes(PACKED[:900] if name == "cut" else PACKED)
    with fails() as run:
        session.read.json(str(tmp_path), "n long").collect()
    assert names_in(run.find_all()) == ["cut.gz"]


def test_the_files_beneath_a_dataframe_s_rdd_are_searched(spark, failing, logs):
    with failing() as run:
        spark.read.csv(logs, "text string").rdd.count()
    assert names_in(run.find_all()) == ["b [1].gz", "d%20.gz"]


def test_drift_shows_each_file_s_type_for_a_column_that_is_read(session, fails, tills):
    session.read.parquet(tills).createOrReplaceTempView("tills")
    with fails() as run:
        session.sql("SELECT `units sold` FROM tills").collect()
    [group] = run.find_all()
    assert names_in([group]) == ["day2.parquet", "day4.parquet"]
    assert (group.column, group.exact) == ("units sold", True)
    assert "read as bigint, but is double in day2.parquet; string in day4.parquet" in group.hint
    session.catalog.dropTempView("tills")


def test_schemas_that_cannot_be_merged_name_the_odd_files(session, fails, tills):
    with fails() as run:
        session.read.parquet(tills, mergeSchema=True).collect()
    assert {group.column: names_in([group]) for group in run.find_all()} == {
        "units sold": ["day2.parquet", "day4.parquet"],
        "note": ["day1.parquet"],
    }


@pytest.mark.parametrize("format", ["parquet", "orc"])
def test_files_with_no_footer_are_named_though_no_schema_could_be_read(
    session, fails, tmp_path, format
):
    write = pq.write_table if format == "parquet" else pyarrow.orc.write_table
    for name in "abc":
        write(pa.table({"n": range(1000)}), path := tmp_path / name)
        path.write_bytes(path.read_bytes()[: None if name == "b" else -40])
    with fails() as run:
        getattr(session.read, format)(str(tmp_path)).collect()
    assert names_in(run.find_all()) == ["a", "c"]


def test_a_partition_that_the_query_leaves_out_is_not_blamed(spark, failing, tmp_path):
    for day, units in enumerate([1, [2], [3]]):
        (tmp_path / f"day={day}").mkdir()
        pyarrow.orc.write_table(pa.table({"units": [units]}), tmp_path / f"day={day}/{day}.orc")
    with failing() as run:
        spark.read.schema("units long, day int").orc(str(tmp_path)).where("day < 2").collect()
    [group] = run.find_all()
    assert (names_in([group]), group.values) == (["1.orc"], [("array<bigint>", 1)])


def test_a_csv_file_with_another_header_is_named(session, fails, tmp_path):
    for name, header in {"a": "x,y", "b": "y,x", "c": "x,z"}.items():
        (tmp_path / name).write_text(f"{header}\n1,2\n")
    with fails() as run:
        session.read.csv(str(tmp_path), "x int, y int", header=True, enforceSchema=False).collect()
    assert names_in(run.find_all()) == ["b", "c"]
