"""What a panel fetches by itself after a UDF has failed."""

import pytest
from pyspark.sql import functions as F

from spa_jupyter.debugging.scans.whole_rows import fetch_unasked

ROOMS = "FROM VALUES ('hall', '2'), ('attic', '-') t(room, beds) SELECT *"


def row_after(failing, dataframe):
    with failing() as run:
        dataframe.collect()
    fetch_unasked(run._session)
    run._session.actions.wait_for_searches()
    row = run._session.snapshot().groups[0].members[0].row
    return row and row.preview.text


@pytest.mark.parametrize("backend", ["spark", "connect"])
def test_the_other_columns_are_fetched(request, backend, failing):
    rooms = request.getfixturevalue(backend).sql(ROOMS).coalesce(1)
    assert "attic" in row_after(failing, rooms.select(F.udf(lambda n: int(n), "int")("beds")))


def test_no_side_effect_is_repeated_for_them(spark, failing, tmp_path):
    log = tmp_path / "log"

    def logged(beds):
        with log.open("a") as file:
            file.write(beds)
        return beds

    rooms = spark.sql(ROOMS).coalesce(1).withColumn("beds", F.udf(logged)("beds"))
    with failing() as run:
        rooms.select(F.udf(lambda n: int(n), "int")("beds")).collect()
    log.unlink()
    fetch_unasked(run._session)
    run._session.actions.wait_for_searches()
    assert not log.exists()
