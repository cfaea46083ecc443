"""A stream's panel, in JupyterLab."""

from playwright.sync_api import expect

SET_UP = """
%load_ext spa_jupyter
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
numbers = spark.readStream.load(format="rate-micro-batch", rowsPerBatch=5)
"""
START = """%%spadebug
def share(value):
    return 100 // (value - 12)
query = numbers.select(F.udf(share, "long")("value")).writeStream.start(format="noop")
"""


def test_it_opens_on_the_record_after_its_cell_has_ended_and_can_stop_the_restart(open_notebook):
    notebook = open_notebook(SET_UP, START, "query.isActive, len(spark.streams.active)")
    notebook.run(0)
    notebook.run(1)
    panel = notebook.panel(1)
    expect(panel).to_contain_text("failed in batch 2", timeout=60_000)
    expect(panel.locator(".spa-headline")).to_contain_text("ZeroDivisionError in share")
    panel.get_by_role("button", name="Skip").click()
    panel.get_by_role("button", name="Resume").first.click()
    stream = panel.get_by_role("group", name="Stream")
    expect(stream.get_by_role("cell", name="4", exact=True)).to_be_visible(timeout=60_000)
    stream.get_by_role("button", name="Stop").click()
    expect(stream).to_contain_text("stopped")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("(False, 0)")
