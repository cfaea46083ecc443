"""One sitting in real JupyterLab on real Spark. It is one test, so that Spark starts once."""

import json

import nbformat
from playwright.sync_api import expect

SET_UP = """
import time
from pathlib import Path
from pyspark import SparkConf, SparkContext
%load_ext spa_jupyter
sc = SparkContext("local[2]", conf=SparkConf().set("spark.ui.enabled", "false"))
Path("prices.txt").write_text("\\n".join("n/a" if n in (7, 12) else str(n) for n in range(1, 21)))
lines = sc.textFile("prices.txt", 1)

def parse(line):
    api_token = "tok-" + str(1234 * 1111)
    cents = line + "00"
    return int(cents)
"""
JOB = "%%spadebug\nlines.map(parse).sum()"
SLOW = "%%spadebug\nlines.map(lambda line: time.sleep(60)).count()"


def test_a_failure_is_found_stepped_through_ignored_and_saved(open_notebook):
    notebook = open_notebook(SET_UP, JOB, SLOW)
    panel, keys = notebook.panel(1), notebook.page.keyboard
    notebook.run(0)
    notebook.run(1)
    expect(panel.get_by_role("status")).to_contain_text("ValueError in parse, cell 1 line 12")
    expect(panel.locator("mark")).to_have_text("int(cents)")
    expect(notebook.output(1).locator(".spa-static")).to_be_hidden()
    expect(notebook.output(1)).not_to_contain_text("org.apache.spark")

    panel.get_by_role("button", name="Find all").click()
    expect(panel).to_contain_text("2 of 20 records failed (10%)")
    panel.get_by_role("button", name="Locate").click()
    expect(panel).to_contain_text("prices.txt, line 7")

    replay = panel.get_by_role("group", name="Replay")
    line = replay.locator(".spa-current")
    panel.get_by_role("button", name="Step through").click()
    expect(line).to_contain_text("api_token =")
    keys.type("nn")
    expect(line).to_contain_text("return int(cents)")
    replay.get_by_role("button", name="Back").click()
    expect(line).to_contain_text("cents = line")
    keys.type("eline.upper()\n")
    expect(replay.get_by_role("log")).to_contain_text("'N/A'")
    keys.press("Escape")
    keys.type("q")
    expect(replay).to_have_count(0)

    saved = notebook.save()
    assert "2 of 20 records failed" in json.dumps(saved.cells[1].outputs)
    assert f"tok-{1234 * 1111}" not in json.dumps(saved) + panel.inner_text()
    assert "Spa could not" not in json.dumps(saved)

    panel.get_by_role("button", name="Breakpoint at line 11").click()
    expect(panel.get_by_role("list", name="Breakpoints")).to_contain_text("cell 1 line 11")
    panel.get_by_role("combobox", name="When a record fails").select_option("ignore")
    expect(panel.get_by_role("textbox", name="Threshold")).to_have_value("100")
    notebook.run(1)
    expect(notebook.output(1)).to_contain_text("19100")
    expect(panel.get_by_role("status")).to_contain_text("Breakpoint hit")
    expect(panel).to_contain_text("2 of 20 records ignored")

    notebook.start(2)
    expect(notebook.panel(2).get_by_role("progressbar", name="count at cell")).to_be_visible()
    notebook.command("notebook:interrupt-kernel")
    expect(notebook.output(2)).to_contain_text("interrupted after")
    expect(notebook.panel(2)).to_have_count(0)
    notebook.wait_for_idle()
    assert "Spa could not" not in json.dumps(notebook.save())

    notebook.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    notebook.page.reload()
    notebook.wait_for_idle()
    expect(notebook.output(1).locator(".spa-static")).to_be_visible()
    dead = notebook.output(1).locator(".jp-OutputArea-child:has(+ * .spa-copy)")
    expect(dead).to_contain_text("widget")
    expect(dead).to_be_hidden()

    untrusted = open_notebook(nbformat.v4.new_code_cell("", outputs=saved.cells[1].outputs))
    expect(untrusted.output(0).locator("pre mark:visible")).to_have_text("int(cents)")
    expect(untrusted.output(0)).not_to_contain_text("widget")
