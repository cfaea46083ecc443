import hashlib
import re
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal
from pathlib import Path

import numpy
import pandas
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark import cloudpickle
from pyspark.sql.functions import lit

import spa_jupyter as spa
from spa_jupyter.checks.alignment.sql import HASHES
from spa_jupyter.executor.by_value import ids, subjects, taps, trials

MANUAL = Path(__file__).parents[2] / "docs" / "checks.md"
KINDS = {
    "tiny": ("tinyint", st.integers(-128, 127)),
    "big": ("bigint", st.integers(-(2**63), 2**63 - 1)),
    "text": ("string", st.text(max_size=8) | st.sampled_from(["N", "1:a", "é𝄞"])),
    "real": ("double", st.floats() | st.sampled_from([5.0, -0.0, 0.9999999, -1e-9, 2.0**63])),
    "single": ("float", st.floats(width=32)),
    "money": ("decimal(20,9)", st.decimals(-(10**10), 10**10, places=9)),
    "flag": ("boolean", st.booleans()),
    "day": ("date", st.dates(date(1600, 1, 1))),
    "moment": ("timestamp", st.datetimes(datetime(1930, 1, 1), datetime(2200, 1, 1))),
    "raw": ("binary", st.binary(max_size=4)),
}
SCHEMA = ", ".join(["n int", *(f"{name} {kind}" for name, (kind, _) in KINDS.items())])
ROWS = st.lists(
    st.tuples(*(values | st.none() for _, values in KINDS.values())), min_size=25, max_size=25
)


def numbers(dataset):
    return sorted(row["n"] for row in dataset.collect())


@settings(max_examples=10)
@given(
    rows=ROWS,
    composite=st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=4, unique=True),
    salt=st.text(max_size=4),
    hash=st.sampled_from(list(HASHES)),
    partitions=st.integers(1, 3),
)
def test_the_three_kinds_of_dataset_give_equal_samples(
    shared_spark, rows, composite, salt, hash, partitions
):
    spark, rows = shared_spark, [(n, *row) for n, row in enumerate(rows)]
    table = spark.createDataFrame(spark.sparkContext.parallelize(rows, 1), SCHEMA)
    records = [dict(zip(table.columns, row, strict=True)) for row in rows]
    frame = pandas.DataFrame(rows, columns=table.columns, dtype=object).astype(
        {"tiny": "float64", "big": "Int64", "real": "float64", "moment": "datetime64[ns]"}
    )
    rdd = spark.sparkContext.parallelize(records[::-1], partitions)
    options = {"percent": 50, "salt": salt, "hash": hash}
    for key in (composite, list(KINDS)):
        expected = list(spa.sample(frame, key, **options)["n"])
        assert numbers(spa.sample(table, key, **options)) == expected
        assert numbers(spa.sample(rdd, key, **options)) == expected


def vectors():
    rows = re.findall(
        r"^\| `(.+)` \| `(.*)` \| `(.+)` \| `(\w{8})` \| (\d+) \|$", MANUAL.read_text(), re.M
    )
    assert len(rows) >= 10
    names = {"date": date, "datetime": datetime, "UTC": UTC, "Decimal": Decimal}
    return [(eval(id, names), eval(salt), *rest) for id, salt, *rest in rows]


@pytest.mark.smoke
def test_the_manual_s_vectors_hold_in_python_and_in_the_jvm(spark):
    for id, salt, message, digits, slot in vectors():
        assert hashlib.md5(message.encode()).hexdigest()[:8] == digits
        assert int(digits, 16) % 10_000 == int(slot)
        parts = ids.parts_of(id)
        assert ids.slot_finder(salt, "md5")(ids.id_from(parts)) == int(slot)
        names = [f"k{n}" for n in range(len(parts))]
        literals = {f"k{n}": part for n, part in enumerate(parts)}
        table = spark.sql("VALUES (1)").select(*(lit(v).alias(n) for n, v in literals.items()))
        sizes = [
            len(spa.sample(table, names, n / 100, salt).collect())
            for n in (int(slot), int(slot) + 1)
        ]
        assert sizes == [0, 1], id


def test_width_partitioning_and_the_kind_of_key_do_not_matter(spark, sc):
    expected = list(spa.sample(pandas.DataFrame({"n": numpy.arange(5000, dtype="int16")}), "n").n)
    assert 25 < len(expected) < 80
    for kind in ("smallint", "bigint", "double", "decimal(12,2)", "string"):
        table = spark.range(5000, numPartitions=3).selectExpr("id n", f"CAST(id AS {kind}) `a.k`")
        sampled = spa.sample(table, "a.k")
        assert numbers(sampled) == expected
    assert "Python" not in sampled._jdf.queryExecution().executedPlan().toString()
    assert spa.sample(sc.parallelize(range(5000), 2), lambda n: n).collect() == expected


def test_connect_takes_the_same_sample_and_aligns(connect):
    frame = pandas.DataFrame({"n": range(3000), "k": [f"User {n}" for n in range(3000)]})
    table = connect.range(3000).selectExpr("id n", "concat('User ', id) k")
    assert numbers(spa.sample(table, ["n", "k"])) == list(spa.sample(frame, ["n", "k"]).n)
    alignment = spa.align({"a": frame, "b": table.selectExpr("n", "lower(k) k")}, "k")
    assert {reason for _, _, reason in alignment.stages["b"].lookalikes} == {"case"}


def test_salts_give_independent_samples_and_a_larger_percent_holds_a_smaller():
    frame = pandas.DataFrame(index=pandas.RangeIndex(20_000, name="id"))
    one, other = (set(spa.sample(frame, "id", 10, salt).index) for salt in "ab")
    assert 1850 < len(one) < 2150 and 150 < len(one & other) < 250
    assert set(spa.sample(frame, "id", 1, "a").index) < one
    assert len(spa.sample(frame, "id", 100)) == 20_000


def test_a_key_that_cannot_be_hashed_alike_is_refused_by_name(spark, sc):
    with pytest.raises(spa.SpaError, match="'tags', of type array<bigint>"):
        spa.sample(spark.range(1).selectExpr("array(id) tags"), "tags")
    with pytest.raises(spa.SpaError, match="key: set cannot be hashed"):
        spa.sample(pandas.DataFrame({"k": [{1}]}), "k")
    with pytest.raises(spa.SpaError, match=r"Stage 'a': .* dict cannot be hashed"):
        spa.align({"a": sc.parallelize([{"k": {}}], 1)}, "k")


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        ({"key": "nope"}, "no column 'nope'. The columns are id"),
        ({"key": []}, "The key is"),
        ({"key": len}, "Only an RDD"),
        ({"percent": 0}, "from 0.01 to 100"),
        ({"percent": float("nan")}, "from 0.01 to 100"),
        ({"salt": 1}, "The salt is text"),
        ({"hash": "crc32"}, "would not be independent"),
        ({"dataset": [1]}, "not list"),
    ],
)
def test_bad_options_are_named(options, complaint):
    with pytest.raises(spa.SpaError, match=complaint):
        spa.sample(**{"dataset": pandas.DataFrame({"id": [1]}), "key": "id", **options})


def test_what_goes_to_workers_runs_where_spa_is_not_installed():
    code = cloudpickle.dumps((subjects.reducer, (max,), ()))
    task = trials.trying([(code, [cloudpickle.dumps(("k", [1, 2]))], False)], True)
    parts = (ids.sampled(("k",), 10_000, "", "md5"), ids.keyed(("k",)), task, taps.Merging())
    script = (
        "import pickle, sys; sys.modules['spa_jupyter'] = None\n"
        "keep, split, task, _ = pickle.load(sys.stdin.buffer)\n"
        "print(keep({'k': 1}), split({'k': 1, 'v': 2}), task(0, [0])[0][0][1])"
    )
    printed = subprocess.check_output(
        [sys.executable, "-c", script], input=cloudpickle.dumps(parts)
    )
    assert printed.decode().strip() == "True (1, {'v': 2}) None"


def test_pandas_times_with_no_zone_are_refused_where_two_zones_may_be_meant(spark):
    times = pandas.DataFrame({"at": pandas.to_datetime(["1960-01-01 12:00:59.5"])})
    assert len(spa.sample(times, "at", 100)) == 1
    spark.conf.set("spark.sql.session.timeZone", "+05:17")
    try:
        with pytest.raises(spa.SpaError, match="tz_localize"):
            spa.sample(times, "at")
        assert len(spa.sample(times.assign(at=times["at"].dt.tz_localize("UTC")), "at", 100)) == 1
    finally:
        spark.conf.unset("spark.sql.session.timeZone")
