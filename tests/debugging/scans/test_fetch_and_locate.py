import gzip
import random
from operator import add
from pathlib import Path

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa


def parse(line):
    name, price = line.split(",")
    return name, int(price)


def dirty(size=1000):
    spoil = {0: "short", 1: "x,oops"}
    return [spoil.get(n % 10 if n % 20 else 1, f"item{n % 7},{n}") for n in range(size)]


@pytest.mark.smoke
def test_find_all_counts_each_group_over_the_whole_input(sc, failing):
    with failing() as run:
        sc.parallelize(dirty(), 8).map(parse).reduceByKey(add).collect()
    groups = run.find_all()
    assert [(group.count, group.exact) for group in groups] == [(150, True), (50, True)]
    assert [len(group.checkpoints) for group in groups] == [100, 50]
    assert {checkpoint.record for checkpoint in groups[1].checkpoints} == {"short"}
    assert [group.count for group in run.find_all()] == [150, 50]
    assert "200 of 1,000 records failed (20%), in 2 groups" in repr(run)


def test_a_group_stores_one_stack_and_the_differences(sc, failing):
    def scale(value, factor=3):
        return factor // (value % 2)

    with failing() as run:
        sc.range(6, numSlices=2).map(scale).collect()
    (group,) = run.find_all()
    assert [c.frames[0].locals["value"] for c in group.checkpoints] == [0, 2, 4]
    data = group._data()
    assert data.varying_locals(0) == {"value"}
    assert [list(member.changed_locals[0]) for member in data.members] == [[], ["value"], ["value"]]


def test_find_all_leaves_no_cache_shuffle_output_or_count_behind(sc, failing, tmp_path):
    seen = sc.accumulator(0)
    parsed = sc.parallelize(dirty(), 4).map(lambda line: seen.add(1) or parse(line)).cache()
    totals = parsed.reduceByKey(add)
    with failing() as run:
        totals.saveAsTextFile(str(tmp_path / "out"))
    run.find_all()
    assert seen.value == 0
    assert not list(tmp_path.glob("out/part-*"))
    for dataset in (parsed, totals):
        with pytest.raises(Exception, match="ValueError"):
            dataset.count()
    parsed.unpersist()


def test_find_all_repeats_a_foreach_only_with_consent(sc, failing, tmp_path):
    log = str(tmp_path / "log")

    def send(value):
        with open(log, "a") as file:
            file.write(f"{10 // value}\n")

    with failing() as run:
        sc.parallelize([0, 5, 0], 1).foreach(send)
    with pytest.raises(spa.SpaError, match="side_effects=True"):
        run.find_all()
    assert Path(log).read_text() == ""
    assert [group.count for group in run.find_all(side_effects=True)] == [2]


def test_counts_are_not_exact_if_whole_partition_code_stops_the_scan(sc, failing):
    def stops(values):
        raise KeyError(list(values))

    with failing() as run:
        sc.parallelize([0, 1], 1).map(lambda n: 1 // n).mapPartitions(stops).map(str).collect()
    found = {group.error_type: group.exact for group in run.find_all()}
    assert found == {"ZeroDivisionError": False, "KeyError": False}


def test_a_udf_in_a_filter_and_a_column_counts_once(spark, failing):
    inverse = F.udf(lambda n: 1 // (n % 10), "long")
    with failing() as run:
        spark.range(100).withColumn("r", inverse("id")).filter("r is null or r > 0").collect()
    assert [(group.count, group.exact) for group in run.find_all()] == [(10, True)]


def test_failures_on_the_scans_own_nulls_are_left_out_or_doubted(spark, failing):
    inverse, plus_one = F.udf(lambda n: 1 // n, "long"), F.udf(lambda n: n + 1, "long")
    for argument, doubted in ((inverse("id"), []), (inverse("id") * 2, [("TypeError", False)])):
        with failing() as run:
            spark.range(5).select(plus_one(argument)).collect()
        found = [(group.error_type, group.exact) for group in run.find_all()]
        assert found == [("ZeroDivisionError", True), *doubted]


def test_find_all_does_not_complete_a_pending_checkpoint(sc, failing):
    numbers = sc.range(5).map(lambda n: 1 // n)
    numbers.localCheckpoint()
    with failing() as run:
        numbers.map(str).count()
    assert run.find_all()[0].exact
    with pytest.raises(Exception, match="ZeroDivisionError"):
        numbers.count()
    numbers.unpersist()


def test_a_missing_input_is_sparks_own_error_and_no_fault_of_spas(sc, tmp_path):
    missing = sc.textFile(str(tmp_path / "nothing")).map(len).cache()
    with pytest.raises(Exception, match="does not exist"), spa.debug(mode="ignore"):
        missing.count()
    missing.unpersist()


def test_records_too_large_to_travel_are_fetched(sc, failing):
    blobs = [(n, random.Random(n).randbytes(100_000)) for n in range(6)]
    with failing(window=2) as run:
        sc.parallelize(blobs, 2).map(lambda blob: 1 // (blob[0] - 4)).collect()
    (checkpoint,) = run.failures[0].checkpoints
    assert isinstance(checkpoint.record, spa.Placeholder)
    checkpoint.fetch()
    assert (checkpoint.window, checkpoint.arguments) == (blobs[3:], (blobs[4],))


def test_a_udfs_large_arguments_are_fetched(spark, failing):
    rows = [(n, random.Random(n).randbytes(60_000).hex()) for n in range(4)]
    pick = F.udf(lambda n, text: text[1 // (n - 3)])
    with failing() as run:
        spark.createDataFrame(rows, "n int, text string").select(pick("n", "text")).collect()
    (checkpoint,) = run.failures[0].checkpoints
    assert checkpoint.fetch().record == {"n": 3, "text": rows[3][1]}


def test_fetch_refuses_records_that_have_changed(sc, failing, tmp_path):
    path = tmp_path / "blobs.txt"
    path.write_text(random.Random(1).randbytes(90_000).hex())
    with failing() as run:
        sc.textFile(str(path), 1).map(int).collect()
    path.write_text(random.Random(2).randbytes(90_000).hex())
    with pytest.raises(spa.SpaError, match="input has changed"):
        run.failures[0].checkpoints[0].fetch()


@pytest.mark.smoke
@pytest.mark.parametrize("name", ["prices.csv", "prices.csv.gz"])
def test_locate_gives_the_file_line_and_offset(sc, failing, tmp_path, name):
    lines = [f"crème{n},{'?' if n == 250 else n}" for n in range(300)]
    content = "\r\n".join(lines).encode()
    (tmp_path / "a.csv").write_text("clean,1\n" * 50)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith("gz") else content)
    with failing() as run:
        sc.textFile(str(tmp_path), 4).map(parse).count()
    found = run.failures[0].checkpoints[0].locate()
    assert (found.file, found.line, found.value) == (str(tmp_path / name), 251, lines[250])
    assert (found.source, found.offset) == (str(tmp_path), content.index(lines[250].encode()))


def test_locate_behind_a_cache_needs_a_line_like_no_other(sc, failing, tmp_path):
    (tmp_path / "a.csv").write_text("# note\na,1\nb,?\nc,twice\nc,twice\n")
    kept = sc.textFile(str(tmp_path), 1).filter(lambda line: line[0] != "#").cache()
    with failing() as run:
        kept.map(parse).count()
    found = [checkpoint.locate() for checkpoint in run.find_all()[0].checkpoints]
    assert [each and each.line for each in found] == [3, None, None]
    kept.unpersist()


@pytest.mark.parametrize("numbers", [range(100), list(range(100))], ids=["range", "list"])
def test_locate_gives_the_position_in_a_collection(sc, failing, numbers):
    with failing() as run:
        sc.parallelize(numbers, 3).map(lambda n: 1 // (n - 77)).count()
    found = run.failures[0].checkpoints[0].locate()
    assert (found.source, found.position, found.value, found.file) == ("collection", 77, 77, None)


def test_a_record_after_a_shuffle_has_no_line(sc, failing):
    with failing() as run:
        sc.parallelize([("a", 0)], 1).reduceByKey(add).mapValues(lambda n: 1 // n).count()
    assert run.failures[0].checkpoints[0].locate() is None


def test_splitting_real_csv_on_commas_fails_on_the_quoted_titles(sc, failing, outside_data):
    movies = outside_data("data/dirty/movies.csv")
    with failing() as run:
        sc.textFile(str(movies)).map(lambda line: int(line.split(",")[6])).sum()
    (group,) = run.find_all()
    assert [checkpoint.locate().line for checkpoint in group.checkpoints[::10]] == [1, 926, 1653]
    assert group.count == 21
