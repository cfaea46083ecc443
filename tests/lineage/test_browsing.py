"""What the clicks on a trace do, with plain Python as the oracle."""

import pickle
from datetime import date, datetime
from decimal import Decimal

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.lineage import browsing
from spa_jupyter.lineage.picking import Condition
from spa_jupyter.model.tables import PageRequest, RowQuery
from spa_jupyter.views.content.tables import page_json
from spa_jupyter.views.reports.lineage import trace_bundle, trace_report


def page(browser, table, count=3, **query):
    request = PageRequest(RowQuery(**query), 0, count)
    return page_json(browser.page(str(table), request), False)


def column(table, place):
    return [row["cells"][place] for row in table["rows"]]


@pytest.fixture
def sales(tmp_path):
    lines = [f"{n},{n % 2},{-9999 if n == 86 else n},Zq7pw{n}-K3xv" for n in range(100)]
    (path := tmp_path / "sales.csv").write_text("\n".join(["sale,shop,amount,password", *lines]))
    return str(path)


@pytest.mark.parametrize("session", [pytest.param("spark", marks=pytest.mark.smoke), "connect"])
def test_spark_sorts_and_searches_a_step_too_large_to_hold(request, session, sales, monkeypatch):
    monkeypatch.setattr(browsing, "MOST_HELD", 10)
    spark = request.getfixturevalue(session)
    read = spark.read.csv(sales, "sale int, shop int, amount int, password string", header=True)
    shops = spark.range(2).select(F.col("id").cast("int").alias("shop"))
    totals = read.join(shops, "shop").groupBy("shop").agg(F.sum("amount").alias("total"))
    browser = spa.trace(totals, "total < 0")._browser()
    source = next(step.number for step in browser.data.steps if "sales.csv" in step.detail)

    least = page(browser, source, sorted_by=2)
    assert (least["total"], least["reachable"]) == (50, 10)
    assert column(least, 2) == ["-9999", "0", "2"]
    assert least["rows"][0]["place"] == "sales.csv, line 88"
    assert column(least, 3) == ["•••"] * 3
    assert column(page(browser, source, search="98"), 0) == ["98"]
    assert page(browser, source, search="k3xv")["rows"] == []

    # The join's other side stays, or no subset would give a total.
    browser.narrow(source, Condition(0, "sale", "≥", "80"))
    browser.minimize()
    sale, shop = page(browser, "minimal 0"), page(browser, "minimal 1")
    assert [row["place"] for row in sale["rows"]] == ["sales.csv, line 88"]
    assert (column(sale, 2), column(shop, 0)) == (["-9999"], ["0"])
    browser.undo()
    assert (browser.data.narrowed, browser.data.minimal) == ((), None)


def test_an_rdd_is_sorted_narrowed_and_minimized(sc, sales, monkeypatch):
    monkeypatch.setattr(browsing, "MOST_HELD", 10)
    lines = sc.textFile(sales, 1).filter(lambda line: line[0] != "s")
    pairs = lines.map(lambda line: tuple(map(int, line.split(",")[1:3])))
    trace = spa.trace(pairs.reduceByKey(lambda a, b: a + b))
    browser = trace._browser()
    with pytest.raises(spa.SpaError, match="which results are wrong"):
        browser.minimize()
    browser.narrow(3, Condition(1, "[1]", "<", "0"))
    assert column(page(browser, 2, sorted_by=1, descending=True), 1) == ["98", "96", "94"]
    assert column(page(browser, 0, search="-99"), 0) == ["'86,0,-9999,•••'"]
    browser.minimize()
    assert [row["place"] for row in page(browser, "minimal 0")["rows"]] == ["sales.csv, line 88"]
    assert "Zq7pw" not in str(trace_bundle(browser.data))


def test_columns_of_any_name_and_type_can_be_narrowed(spark):
    rows = [
        (n, Decimal(n) / 10, n / 10, date(2013, 1, n), datetime(2013, 1, 1, n), n > 1, [n], None)
        for n in (1, 2, 3)
    ]
    types = "a int, b decimal(3,1), c float, d date, e timestamp, f boolean, g array<int>, h string"
    names = ["n", "n", "a.b`", "day", "at", "flag", "list", "none"]
    browser = spa.trace(spark.createDataFrame(rows, types).toDF(*names))._browser()
    last = browser.data.steps[-1].number
    for place, test, text, kept in [
        (1, ">", "0.25", ["3"]),
        (2, "=", "0.1", ["1"]),
        (3, "≤", "2013-01-02", ["1", "2"]),
        (4, "=", "2013-01-01 02:00:00", ["2"]),
        (5, "≠", "True", ["1"]),
        (6, "contains", "3", ["3"]),
        (7, "is not null", "", []),
    ]:
        browser.narrow(last, Condition(place, names[place], test, text))
        assert sorted(column(page(browser, last), 0)) == kept
        browser.undo()
    with pytest.raises(spa.SpaError, match="of type date"):
        browser.narrow(last, Condition(3, "day", "=", "soon"))


def test_a_long_pipeline_is_folded_and_its_middle_is_counted_when_opened(sc, monkeypatch):
    monkeypatch.setattr("spa_jupyter.lineage.describing._MOST_COUNTED", 2)
    numbers = sc.parallelize([0], 1)
    for _ in range(15):
        numbers = numbers.map(lambda n: n + 1)
    browser = spa.trace(numbers)._browser()
    steps = trace_report(browser.data)["steps"]
    assert [step["number"] for step in steps if step["folded"]] == list(range(4, 12))
    assert "8 more steps, 4 to 11" in trace_bundle(browser.data)["text/html"]
    assert steps[7]["count"] == "not counted"
    assert column(page(browser, 7), 0) == ["7"]


def test_an_input_record_prints_its_value_masked(sc, sales):
    (record,) = spa.trace(sc.textFile(sales, 1), lambda line: "-9999" in line).inputs()
    assert repr(record).startswith("InputRecord(value='86,0,-9999,•••', source=")
    assert pickle.loads(pickle.dumps(record)) == record
    spa.configure(data=False)
    try:
        assert "9999," not in repr(record)
    finally:
        spa.configure(data=True)
