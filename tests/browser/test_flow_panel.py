from playwright.sync_api import expect

from benchmarks.lab import notebook_opener

SET_UP = """
from pyspark.sql import SparkSession, functions as F
%load_ext spa_jupyter
import spa_jupyter as spa
builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
spark = builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
sales = spark.range(200).selectExpr("id AS sale", "id % 25 AS kiosk")
kiosks = spark.range(30).selectExpr("id % 20 AS kiosk", "concat('<b>site ', id) AS site")
"""
JOB = """%%spadebug
joined = sales.join(kiosks, "kiosk")
report = joined.filter("sale > 50")
len(joined.collect()), len(report.collect())"""
HEALTHY = "%%spadebug\nsales.filter('kiosk > 3').count()"


def test_a_finding_or_a_healthy_line_leads_to_the_flow_and_its_rows(lab, browser, tmp_path):
    with notebook_opener(lab, browser) as open_notebook:
        notebook = open_notebook(SET_UP, JOB, "spa.flow(report)", HEALTHY)
        notebook.run(0)
        notebook.run(1)
        panel = notebook.panel(1)
        panel.get_by_role("button", name="Look closer").first.click()
        flow = panel.get_by_role("group", name="Flow")
        expect(flow).to_contain_text("join_fanout")
        flow.get_by_text("40 with no partner, dropped").click()
        flow.get_by_role("searchbox").fill("199")
        expect(flow).to_contain_text("1 row found")
        expect(flow.get_by_role("columnheader", name="sale")).to_contain_text("bigint")
        flow.locator(".spa-flow-finding").click()
        expect(flow.get_by_text("<b>site 0").first).to_be_visible()
        panel.screenshot(path=tmp_path / "panel.png")

        notebook.run(2)
        report = notebook.cell(2).get_by_role("region", name="Spa flow")
        report.get_by_text("40 with no partner, dropped").click()
        report.get_by_role("columnheader", name="sale").dblclick()
        expect(report.get_by_role("row").nth(1)).to_contain_text("199")
        expect(notebook.output(2).locator(".spa-saved")).to_be_hidden()
        notebook.cell(2).screenshot(path=tmp_path / "report.png")

        notebook.run(3)
        expect(notebook.output(3)).to_contain_text("no failures")
        expect(notebook.panel(3)).to_have_count(0)
        notebook.output(3).get_by_role("button", name="Flow").click()
        expect(notebook.panel(3).get_by_role("group", name="Flow")).to_contain_text("32 dropped")
        saved = notebook.save()
        assert "20 of 40 rows" in saved.cells[2].outputs[-1]["data"]["text/html"]
        assert "32 dropped" in saved.cells[3].outputs[-1]["data"]["text/plain"]
