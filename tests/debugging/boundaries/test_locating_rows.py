"""`locate()` gives the file and line of a DataFrame's row."""

from pathlib import Path

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.executor.by_value.records import lines_at


def places(group):
    found = (each.locate() for each in group.checkpoints)
    return sorted((Path(each.file).name, each.line) for each in found)


@pytest.mark.parametrize(
    ("format", "options", "text", "lines"),
    [
        ("csv", {"header": "true", "comment": "#"}, 'h\n\n#c\n"a\nb', [4, 5]),
        ("csv", {"multiline": "true"}, 'a,"b\n\n""c"",\nd"\n5" nail,"\\"\nx"\nz', [1, 5, 7]),
        ("csv", {"multiline": "true", "sep": ";", "escape": '"'}, 'a;""\nb;"c\\"\nd', [1, 2, 3]),
        ("json", {}, '{"a": 1}\n\n[{"a": {}}, {"a": "{"}]\nbroken', [1, 3, 3, 4]),
        ("json", {"multiline": "true"}, '[\n{"a": [{}],\n"b": "}"}, {\n},\n{}]', [2, 3, 5]),
        ("json", {"multiline": "true"}, '\n{"a":\n{}}\n{}', [2]),
    ],
)
def test_a_record_begins_on_its_line(format, options, text, lines):
    *found, (_, count) = lines_at(format, options, range(9), text.split("\n"))
    assert ([line for _, line in found], count) == (lines, len(lines))


def test_equal_rows_in_several_csv_files_each_get_their_line(session, fails, tmp_path):
    (tmp_path / "a.csv").write_text("tree,height\noak,3\n\nash,tall\n")
    (tmp_path / "b c.csv").write_text("tree,height\nash,tall\nelm,5\n")
    trees = session.read.csv(str(tmp_path), "tree string, height string", header=True)
    with fails() as run:
        trees.withColumn("tree", F.upper("tree")).select("tree", F.expr("int(height)")).collect()
    assert places(run.find_all()[0]) == [("a.csv", 4), ("b c.csv", 2)]


@pytest.mark.parametrize(
    ("format", "text"),
    [
        ("csv", '"old\r\noak",3\r\n\r\n"ash\r\n",tall\r\n'),
        ("json", '[\n{"tree": "oak",\n"height": "3"},\n{"tree": "ash",\n"height": "tall"}]'),
    ],
)
def test_a_udf_s_row_that_spans_lines_is_located(session, fails, tmp_path, format, text):
    (tmp_path / "trees").write_bytes(text.encode())
    trees = session.read.load(str(tmp_path), format, "tree string, height string", multiLine=True)
    with fails() as run:
        trees.select(F.udf(lambda height: int(height), "int")("height")).collect()
    assert places(run.failures[0]) == [("trees", 4)]


def test_after_a_join_it_is_the_line_of_the_bad_value(spark, failing, tmp_path):
    (tmp_path / "trees").write_text("oak,1\nash,2\n")
    (tmp_path / "plots").write_text("0,5\n1,4\n2,0\n")
    trees = spark.read.csv(str(tmp_path / "trees"), "tree string, plot int")
    plots = spark.read.csv(str(tmp_path / "plots"), "plot int, area int")
    share = F.udf(lambda tree, area: 1 / area, "double")(F.lit(0), "area")
    with failing() as run:
        trees.join(plots, "plot").select(share).collect()
    assert places(run.failures[0]) == [("plots", 3)]


def test_locating_repeats_no_side_effect(spark, failing, tmp_path):
    (tmp_path / "trees").write_text("oak,x\n")
    log = tmp_path / "log"

    @F.udf("string")
    def logged(text):
        with open(log, "a") as file:
            file.write(text)
        return text

    trees = spark.read.csv(str(tmp_path / "trees"), "tree string, height string")
    with failing() as run:
        trees.withColumn("height", logged("height")).selectExpr("raise_error(height)").collect()
    [checkpoint] = run.find_all(side_effects=True)[0].checkpoints
    before = log.read_text()
    with pytest.raises(spa.SpaError, match=r"trace\(\)"):
        checkpoint.locate()
    assert log.read_text() == before
