"""The whole loop, on expressions that Spark cannot evaluate as written and on values that Python
cannot hold. Of eight rows, those with the ids 3 and 7 have no number."""

import pytest
from pyspark.errors import NumberFormatException
from pyspark.ml.functions import array_to_vector
from pyspark.sql import functions as F

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


def table(session, *more):
    text = "if(id % 4 = 3, 'n/a', string(id)) AS text"
    place = "struct(id AS x, struct(id AS z) AS inner) AS place"
    return session.range(0, 8, 1, 2).selectExpr("id", text, place, *more)


def number():
    return F.col("text").cast("int")


def failed(session, action):
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"), spa.debug(session) as run:
        action()
    return run


def bad_ids(run):
    (group,) = run.find_all()
    assert group.count == 2
    return sorted(each.row.id for each in group.checkpoints)


QUERIES = {
    "withField": lambda rows: rows.withColumn("place", F.col("place").withField("y", number())),
    "nested fields": lambda rows: rows.withColumn(
        "place", F.col("place").withField("inner.y", number()).dropFields("x")
    ),
    "dropFields before": lambda rows: rows.withColumn(
        "place", F.col("place").dropFields("x")
    ).withColumn("v", number()),
    "a special date": lambda rows: rows.selectExpr("id", "CAST('epoch' AS DATE) + int(text) AS v"),
    "MLlib's functions": lambda rows: (
        rows.withColumn("w", array_to_vector(F.array("id"))).repartition(1).select("*", number())
    ),
    "repartitionById": lambda rows: rows.repartitionById(2, number()).select("id"),
}


@pytest.mark.parametrize("session", ["spark"], indirect=True)
@pytest.mark.parametrize("name", QUERIES)
def test_only_the_bad_rows_are_blamed_and_dropped(session, name):
    if not hasattr(session.range(0), "repartitionById") and name == "repartitionById":
        pytest.skip("this Spark lacks it")
    query, good = QUERIES[name](table(session)), QUERIES[name](table(session).where("id % 4 < 3"))
    run = failed(session, query.collect)
    assert bad_ids(run) == [3, 7]
    with run.failures[0].checkpoints[0].replay() as stepper:
        assert isinstance(stepper.values["CAST(text AS INT)"], NumberFormatException)
        assert "INTERNAL_ERROR" not in str([*map(str, stepper.values.values())])
    with spa.debug(session, mode="ignore") as run:
        kept = query.collect()
    assert sorted(map(repr, kept)) == sorted(map(repr, good.collect())) and run.ignored.count == 2
    assert spa.flow(good).steps[-1].rows == 6


def test_a_field_that_is_never_read_drops_no_row(session):
    query = QUERIES["withField"](table(session)).select("place.x")
    with spa.debug(session, mode="ignore") as run:
        query.write.format("noop").mode("overwrite").save()
    assert run.ignored.count == 0


YEAR_1 = "timestamp_micros(-62135596800000000)"
UNHELD = {
    "timestamp": YEAR_1,
    "nested": f"array(named_struct('a b', map(date'+20240-01-01', {YEAR_1}), 'n', null || ''))",
}


@pytest.fixture(params=UNHELD)
def stored(request, session, tmp_path):
    """A table with the column `odd`, and a query that shows it as text."""
    modes = [f"spark.sql.parquet.{each}RebaseModeInWrite" for each in ("int96", "datetime")]
    for mode in modes:
        session.conf.set(mode, "CORRECTED")
    table(session, f"{UNHELD[request.param]} AS odd").write.parquet(str(tmp_path / "rows"))
    for mode in modes:
        session.conf.unset(mode)
    rows = session.read.parquet(str(tmp_path / "rows"))
    shown = F.col("odd").cast("string")
    text = rows.select(shown).first()[0]
    return text, lambda value: rows.withColumn("v", value).select("id", "v", shown)


def test_a_row_that_python_cannot_hold_is_found_stepped_traced_and_tried(session, stored):
    text, query = stored
    run = failed(session, query(number()).collect)
    assert bad_ids(run) == [3, 7]
    first = run.failures[0].checkpoints[0]
    with first.replay() as stepper:
        assert stepper.evaluate("string(odd)") == text
    assert [each.value.id for each in first.trace().inputs()] == [first.row.id]
    run.edit(run.failures[0], "try_cast(text AS INT)")
    assert "2 cured, 0 still failing; 0 of 6" in str(run.try_fix())


@pytest.mark.parametrize("in_udf", [False, True])
def test_a_reject_that_python_cannot_hold_is_exact(session, stored, in_udf):
    text, query = stored
    value = F.udf(lambda text: int(text), "int")("text") if in_udf else number()
    with spa.debug(session, mode="ignore") as run:
        assert len(query(value).collect()) == 6
    rejects = run.ignored.to_spark().selectExpr("id", "string(odd)").collect()
    assert sorted(map(tuple, rejects)) == [(3, text), (7, text)]


def test_a_null_is_explained_in_rows_that_python_cannot_hold(session, stored):
    (finding,) = spa.why_null(stored[1](F.expr("try_cast(text AS INT)")), "v")
    assert sorted(each.id for each in finding.records) == [3, 7]


@pytest.mark.parametrize("session", ["spark"], indirect=True)
@pytest.mark.parametrize("odd", ["map(struct(array(id)), 1)", "make_ym_interval(1, 2)"])
def test_a_row_is_dropped_beside_a_type_that_pyspark_cannot_collect(session, odd):
    rows = table(session, f"{odd} AS odd").repartition(1)
    query = rows.select("id", number(), F.col("odd").cast("string"))
    assert bad_ids(failed(session, query.collect)) == [3, 7]
    with spa.debug(session, mode="ignore") as run:
        assert len(query.collect()) == 6
    assert run.ignored.count == 2


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_a_row_is_named_beneath_the_rdd_of_a_dataframe(session):
    rdd = table(session).withColumn("v", number()).rdd.map(lambda row: (row.id, row.v))
    assert bad_ids(failed(session, rdd.count)) == [3, 7]
    run = failed(session, rdd.reduceByKey(max).collect)
    assert bad_ids(run) == [3, 7]
    first = run.failures[0].checkpoints[0]
    with first.replay() as stepper:
        assert stepper.values["text"] == "n/a"
    assert [each.value.id for each in first.trace().inputs()] == [first.row.id]


def test_a_cast_to_an_array_is_named_as_it_was_written(session):
    run = failed(session, table(session).select(F.array("text").cast("array<int>")).collect)
    (group,) = run.find_all()
    assert "use try_cast(array(text) as array<int>)" in group.hint.lower()
    with group.checkpoints[0].replay() as stepper:
        values = {sql.upper(): value for sql, value in stepper.values.items()}
    assert values["ARRAY(TEXT)"] == ["n/a"]
    assert "CAST_INVALID_INPUT" in str(values["CAST(ARRAY(TEXT) AS ARRAY<INT>)"])


@pytest.mark.parametrize("window", [F.window, F.session_window])
def test_a_row_that_fails_in_a_time_window_is_found_and_dropped(session, window):
    def query(rows):
        return rows.groupBy("place.x", window(F.timestamp_seconds(number()), "1 minute")).count()

    assert bad_ids(failed(session, query(table(session)).collect)) == [3, 7]
    with spa.debug(session, mode="ignore") as run:
        kept = query(table(session)).collect()
    assert sorted(kept) == sorted(query(table(session).where("id % 4 < 3")).collect())
    assert run.ignored.count == 2


def test_an_exploded_struct_is_traced(session):
    exploded = table(session).select(F.explode(F.array("place")).alias("one"))
    assert [each.value.id for each in spa.trace(exploded, "one.x = 5").inputs()] == [5]


@pytest.mark.parametrize("session", ["spark"], indirect=True)
def test_beneath_an_rdd_what_cannot_change_the_plan_says_so_and_its_way_out_works(session):
    def numbers():
        return table(session).withColumn("v", number()).rdd.map(lambda row: row.v)

    run = failed(session, lambda: numbers().collect())
    (group,) = run.find_all()
    with pytest.raises(spa.SpaError, match="took its `rdd`"):
        run.skip(group.checkpoints[0])
    with pytest.raises(spa.SpaError, match="took its `rdd`"):
        run.edit(group, "try_cast(text AS INT)")
    with pytest.raises(NumberFormatException):
        run.resume(ignore=50)
    assert "make the DataFrame again, with --ignore" in run.failures[0].hint
    with spa.debug(session, mode="ignore", threshold=50):
        assert numbers().collect() == [0, 1, 2, 4, 5, 6]
