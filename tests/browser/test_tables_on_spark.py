"""A trace by clicking, and the other tables that are paged from a kernel with Spark."""

import json
import re

import nbformat
from playwright.sync_api import expect

from benchmarks.lab import notebook_opener

SET_UP = """
from pyspark.sql import SparkSession, functions as F
%load_ext spa_jupyter
import spa_jupyter as spa
builder = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False)
spark = builder.config("spark.sql.shuffle.partitions", 2).getOrCreate()
with open("sales.csv", "w") as file:
    file.write("sale,shop,amount,rebate\\n")
    for n in range(900):
        file.write(f"{n},{n % 3},{-99999 if n == 700 else n % 50},{'NA' if n % 2 else 1}\\n")
import os
sales = spark.read.csv(
    os.path.abspath("sales.csv"), "sale int, shop int, amount int, rebate string", header=True
)
shops = spark.range(3).selectExpr("cast(id AS int) AS shop", "concat('<b>shop ', id) AS name")
totals = sales.join(shops, "shop").groupBy("name").agg(F.sum("amount").alias("total"))
long = spark.sparkContext.parallelize(range(30), 1)
for _ in range(11):
    long = long.map(lambda n: n + 1)
"""
FIND_ALL = """%%spadebug
sales.select("*", F.col("rebate").cast("int").alias("off")).collect()"""
IGNORE = FIND_ALL.replace("%%spadebug", "%%spadebug --ignore 60 -o run") + ";"
# Each trial of Minimize sleeps, as only those run in the kernel's own process.
ENDLESS = """import time
kernel = os.getpid()
slow = spark.range(300).rdd.map(lambda row: time.sleep(0.005 * (os.getpid() == kernel)) or (0, 1))
spa.trace(slow.reduceByKey(int.__add__, 1), lambda pair: pair[1] > 150)"""
TOTAL = """%%spadebug
pairs = spark.sparkContext.range(300, numSlices=1).map(lambda n: (0, n))
pairs.reduceByKey(max).map(lambda pair: 1 / pair[0]).collect()"""
ALIGN = """spa.align({"all": sales, "kept": sales.filter("shop > 0")}, key="sale", percent=100)"""


def test_a_wrong_total_leads_to_its_input_line_by_clicks_alone(lab, browser, tmp_path):
    with notebook_opener(lab, browser) as open_notebook:
        traces = ("spa.trace(long)", ENDLESS, TOTAL)
        cells = (SET_UP, "spa.trace(totals)", FIND_ALL, ALIGN, *traces, IGNORE, "run.ignored")
        notebook = open_notebook(*cells)
        notebook.run(0)
        notebook.run(1)
        trace = notebook.cell(1).get_by_role("region", name="Spa trace")
        trace.get_by_role("button", name="Minimize").click()
        expect(trace).to_contain_text("Say first which results are wrong")

        trace.get_by_role("gridcell", name=re.compile(r"^-\d+")).click()
        trace.get_by_role("combobox", name="Test").select_option("<")
        trace.get_by_role("textbox", name="Value").fill("0")
        trace.get_by_role("button", name="Narrow").click()
        expect(trace).to_contain_text("total < 0")

        trace.get_by_role("button", name="sales.csv").click()
        expect(trace).to_contain_text("300 rows")
        rows = trace.get_by_role("grid", name="Rows at step")
        rows.get_by_role("columnheader", name="amount").click()
        expect(rows.get_by_role("row").nth(1)).to_contain_text("sales.csv, line 702")
        rows.get_by_role("gridcell", name="'NA'").first.click()
        trace.get_by_role("button", name="Narrow").click()
        expect(trace).to_contain_text("150 rows")
        trace.get_by_role("button", name="Undo").click()
        expect(trace).to_contain_text("300 rows")

        trace.get_by_role("button", name="Minimize").click()
        at_fault = trace.get_by_role("group", name="At fault")
        expect(at_fault.get_by_role("row", name="-99999")).to_contain_text("sales.csv, line 702")
        at_fault.get_by_role("row", name="-99999").click()
        at_fault.get_by_role("button", name="Step through").click()
        expect(at_fault.get_by_role("group", name="Replay")).to_contain_text("-99999")
        trace.screenshot(path=tmp_path / "trace.png")

        notebook.run(2)
        panel = notebook.panel(2)
        panel.get_by_role("button", name="Find all").click()
        expect(panel.get_by_role("button", name="Stop")).to_have_count(0)
        records = panel.get_by_role("group", name="Records")
        expect(records).to_contain_text("450 rows")
        expect(records.get_by_role("columnheader").nth(1)).to_contain_text("rebate")
        records.get_by_role("searchbox").fill("899")
        expect(records).to_contain_text("1 row found")
        expect(records.get_by_role("columnheader").nth(1)).to_contain_text("string, at fault")
        records.get_by_role("gridcell", name="899", exact=True).click()
        expect(panel.get_by_role("status")).to_contain_text("sale=899")
        panel.get_by_role("button", name="Trace to inputs").click()
        expect(panel.get_by_role("grid", name="Input records")).to_contain_text("line 901")
        panel.screenshot(path=tmp_path / "found.png")

        notebook.run(3)
        alignment = notebook.cell(3).get_by_role("region", name="Spa alignment")
        alignment.get_by_role("grid").press("End")
        expect(alignment.get_by_role("gridcell", name="897")).to_be_visible()
        alignment.screenshot(path=tmp_path / "alignment.png")

        notebook.run(4)
        folded = notebook.cell(4).get_by_role("region", name="Spa trace")
        expect(folded.get_by_role("listitem")).to_have_count(9)
        folded.get_by_role("button", name="Show 4 more steps").click()
        expect(folded.get_by_role("listitem")).to_have_count(12)

        notebook.run(5)
        endless = notebook.cell(5).get_by_role("region", name="Spa trace")
        endless.get_by_role("button", name="Minimize").click()
        endless.get_by_role("button", name="Stop").click()
        expect(endless).to_contain_text("Stopped.")

        notebook.run(6)
        notebook.panel(6).get_by_role("button", name="Trace to inputs").click()
        inputs = notebook.panel(6).get_by_role("grid", name="Input records")
        inputs.press("End")
        expect(inputs).to_contain_text("position 299")

        notebook.run(7)
        notebook.run(8)
        rejects = notebook.panel(8).get_by_role("grid", name="Records of this group")
        rejects.press("End")
        expect(rejects.get_by_role("gridcell", name="899", exact=True)).to_be_visible()
        expect(rejects.get_by_role("columnheader").nth(1)).to_contain_text("rebate")
        expect(notebook.panel(8).get_by_role("tree")).to_contain_text("sale=899")
        notebook.cell(8).screenshot(path=tmp_path / "rejects.png")

        copy = notebook.save().cells[1].outputs[-1]
        assert "line 702" in json.dumps(copy["data"]["text/html"])
        saved = open_notebook(nbformat.v4.new_code_cell("", outputs=[copy])).cell(0)
        expect(saved.get_by_role("group", name="At fault")).to_contain_text("line 702")
        saved.get_by_role("button", name="sales.csv").click()
        expect(saved).to_contain_text("20 of 300 rows; 280 left out")
        expect(saved.get_by_role("button", name="Minimize")).to_have_count(0)
