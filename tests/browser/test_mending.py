"""From a failed cast to a mended cell, in real JupyterLab on real Spark."""

from playwright.sync_api import expect

from benchmarks.lab import notebook_opener

SET_UP = """%load_ext spa_jupyter
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
spark.conf.set("spark.sql.ansi.enabled", True)
items = spark.sql("FROM VALUES ('tea', '4'), ('jam', '$5') t(item, price) SELECT *").coalesce(1)"""
JOB = """%%spadebug
prices = items.withColumn("n", F.col("price").cast("int"))
prices.show()
print("It went on")"""
BENEATH = '%%spadebug\nitems.selectExpr("int(price)").rdd.map(tuple).collect()'
FIX = "cast(ltrim('$', price) AS int)"


def test_an_expression_is_mended_tried_written_and_resumed(lab, browser, tmp_path):
    with notebook_opener(lab, browser) as open_notebook:
        notebook = open_notebook(SET_UP, JOB, BENEATH)
        notebook.run(0)
        notebook.run(1)
        panel, keys = notebook.panel(1), notebook.page.keyboard

        def press(name):
            panel.get_by_role("button", name=name, exact=True).click()

        panel.get_by_role("button", name="Use try_cast").click()
        trial = panel.get_by_role("group", name="Trial")
        expect(trial).to_contain_text("1 cured, 0 still failing; 0 of 1 good record changed")
        expect(trial).to_contain_text("None")

        press("Edit")
        expect(panel.get_by_role("textbox", name="Source of")).to_be_focused()
        keys.press("Control+a")
        keys.insert_text("cast(prize AS int)")
        press("Apply")
        expect(panel).to_contain_text("UNRESOLVED_COLUMN")
        panel.get_by_role("textbox", name="Source of").fill(FIX)
        press("Apply")
        press("Try it")
        expect(trial).to_contain_text("1 cured")

        press("Write to cell")
        expect(panel).to_contain_text("was written into")
        assert notebook.source(1) == JOB.replace('F.col("price").cast("int")', f'F.expr("{FIX}")')
        press("Resume")
        expect(notebook.output(1)).to_contain_text("| jam|   $5|  5|")
        expect(notebook.output(1)).to_contain_text("It went on")

        notebook.run(2)
        beneath = notebook.panel(2)
        expect(beneath).to_contain_text("Failing expression")
        expect(beneath.get_by_role("button", name="Resume")).to_be_visible()
        expect(beneath.get_by_role("button", name="Edit", exact=True)).to_have_count(0)
        expect(beneath.get_by_role("button", name="Use try_cast")).to_have_count(0)
        beneath.screenshot(path=tmp_path / "beneath.png")
