"""Rows that cannot pass between Python and Spark are named with their column."""

from decimal import Decimal

import pandas as pd
import pyspark
import pytest

import spa_jupyter as spa
from spa_jupyter.debugging import session as run_state


def named(groups):
    return {g.column: sorted(each.record[0] for each in g.checkpoints) for g in groups}


@pytest.mark.smoke
def test_values_of_a_wrong_type_are_named_in_every_column(session, fails):
    rows = [("a", 1, [1]), ("b", "many", [1]), ("c", 2, ["x"]), ("d", "many", []), ("e", 1)]
    with fails() as run:
        session.createDataFrame(rows, "bus string, seats int, stops array<int>")
    assert named(run.failures) == {"seats": ["b", "d"], "stops": ["c"], None: ["e"]}
    seats = run.failures[0]
    assert (seats.exact, seats.values) == (True, [("many", 2)])
    assert "can not accept object" in seats.message
    assert [each.locate().position for each in seats.checkpoints] == [1, 3]


@pytest.mark.parametrize("make", [list, lambda rows: pd.DataFrame(rows, dtype=object)])
def test_the_rarer_of_mixed_types_is_named(session, fails, make):
    rows = [("a", True), ("b", 1.5), ("c", None), ("d", 2.5), ("e", [3])]
    with fails() as run:
        session.createDataFrame(make(rows), ["crate", "weight"])
    names = [each.record.crate for group in run.failures for each in group.checkpoints]
    # Arrow takes a bool for a float.
    assert sorted(names) in (["a", "e"], ["e"])
    assert "but float in 2" in run.failures[0].hint


def test_a_pandas_value_against_a_schema_is_named(session, fails):
    table = pd.DataFrame({"bus": ["a", "b", "c"], "seats": [1, "many", 3]})
    with fails() as run:
        session.createDataFrame(table, "bus string, seats int")
    assert named(run.failures) == {"seats": ["b"]}


def test_a_search_that_ran_out_of_time_is_finished_by_find_all(spark, monkeypatch):
    monkeypatch.setattr(run_state, "_SECONDS_FOR_LOCAL_ROWS", 0)
    rows = [(n, "x" if n % 1000 == 700 else n) for n in range(2000)]
    with pytest.raises(TypeError), spa.debug(spark) as run:
        spark.createDataFrame(rows, "id int, n int")
    assert (named(run.failures), run.failures[0].exact) == ({"n": [700]}, False)
    assert (named(run.find_all()), run.failures[0].exact) == ({"n": [700, 1700]}, True)


def test_a_secret_column_of_a_local_row_is_masked(spark):
    with pytest.raises(TypeError), spa.debug(spark) as run:
        spark.createDataFrame([("ann", "hunter2-9x")], "user string, password int")
    assert "hunter2-9x" not in str(run)


def test_a_decimal_too_wide_for_its_type_is_named(session, fails):
    rows = [("a", Decimal("99.94")), ("b", Decimal("99.95")), ("c", Decimal("1e40"))]
    with fails() as run:
        session.createDataFrame(rows, "grant string, awarded decimal(3,1)").repartition(2).collect()
    assert named(run.failures) == {"awarded": ["b", "c"]}
    assert "decimal(3,1)" in run.failures[0].message
    assert "try_cast" not in run.failures[0].hint


@pytest.mark.parametrize(
    ("action", "expected"),
    [("collect", {"day": [2], "ends": [3]}), ("toPandas", {"day": [2], "ends": [1, 3]})],
)
def test_a_value_that_python_cannot_hold_is_named(session, fails, action, expected):
    leases = session.sql("""SELECT * FROM VALUES (0, date'9999-12-31', timestamp'2030-01-01'),
        (1, NULL, timestamp'9999-01-01'), (2, date'+10000-01-01', NULL),
        (3, NULL, timestamp'+10001-01-01') AS leases(lease, day, ends)""")
    with fails() as run:
        getattr(leases, action)()
    assert named(run.failures) == expected


def test_only_the_rows_that_an_action_takes_are_blamed(session, fails):
    days = session.range(0, 5, 1, 1).selectExpr("id", "array(date'+10000-01-01') AS days")
    with fails() as run:
        days.take(2)
    assert named(run.find_all()) == {"days": [0, 1]}


@pytest.mark.skipif(pyspark.__version__ < "4", reason="Spark 3.5 has no Python data sources")
def test_a_python_data_source_is_read_again_only_by_find_all(session, fails, tmp_path):
    from pyspark.sql.datasource import DataSource, DataSourceReader, InputPartition

    class Shelves(DataSource, DataSourceReader):
        def schema(self):
            return "book string, pages int"

        def reader(self, schema):
            return self

        def partitions(self):
            return [InputPartition("a"), InputPartition("b")]

        def read(self, partition):
            with open(self.options["Log"], "a") as log:
                log.write(partition.value)
            yield from [("sound", 1), (partition.value, "xii")]

    session.dataSource.register(Shelves)
    log = tmp_path / "log"
    with fails() as run:
        session.read.format("Shelves").load(log=str(log)).coalesce(1).collect()
    assert "Find all" in run.failures[0].hint
    assert "b" not in log.read_text()
    log.write_text("")
    [group] = run.find_all()
    assert (named([group]), group.values) == ({"pages": ["a", "b"]}, [("xii", 2)])
    assert sorted(log.read_text()) == ["a", "b"]
