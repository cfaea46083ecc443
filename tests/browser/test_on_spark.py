"""One sitting in real JupyterLab on real Spark. It is one test, so that Spark starts once."""

import json

import nbformat
from playwright.sync_api import expect

SET_UP = """
import random, time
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
PAUSING = """%%spadebug
def price(text):
    db_password = "pw-SECRET"
    return int(text)

texts = sc.parallelize(["1", "2", "3", "4", "$5", "n/a", "?"], 2)
print("The total is", texts.map(price).sum())"""
BLOCK = """import spa_jupyter as spa
def share(pair):
    return 6 // (3 - pair[0])

def large(numbers):
    return ((n, random.Random(n).randbytes(80_000)) for n in numbers)

with spa.debug():
    sc.range(5, numSlices=1).mapPartitions(large).map(share).collect()"""
SLOW_FIX = "def share(pair):\n    time.sleep(60)"
QUICK_FIX = "def share(pair):\n    return pair[0]"
ROOMS = """import pandas
from pyspark.sql import SparkSession, functions as F
spark = SparkSession(sc)
spark.conf.set("spark.sql.ansi.enabled", True)
rooms = spark.createDataFrame([("hall", "2"), ("attic", "-")], "room string, beds string")

@F.pandas_udf("long")
def total(beds: pandas.Series) -> int:
    return sum(map(int, beds))"""
CAST = "%%spadebug\nrooms.selectExpr('room', 'int(beds)').collect()"
AGGREGATE = "%%spadebug\nrooms.groupBy('room').agg(total('beds')).collect()"


def test_failures_are_found_stepped_through_fixed_resumed_and_saved(open_notebook):
    notebook = open_notebook(SET_UP, JOB, SLOW, PAUSING, BLOCK, SLOW_FIX, QUICK_FIX, "spa_result")
    notebook.run(0)
    saved = find_step_and_save(notebook)
    edit_try_and_resume_a_paused_cell(notebook)
    fetch_stop_and_resume_a_block(notebook)
    break_ignore_and_interrupt(notebook)
    name_a_row_and_a_key(notebook)
    reopen_without_a_kernel(notebook, saved, open_notebook)


def button(panel, name):
    return panel.get_by_role("button", name=name, exact=True)


def edit_try_and_resume_a_paused_cell(notebook):
    panel, keys = notebook.panel(3), notebook.page.keyboard
    notebook.run(3)
    expect(panel).to_contain_text("The cell is paused at sum")
    button(panel, "Edit").click()
    editor = panel.get_by_role("textbox", name="Source of price")
    expect(editor).to_be_focused()
    expect(editor).to_contain_text("pw-SECRET")
    keys.press("Control+End")
    keys.press("Shift+Home")
    keys.type("return int(text.lstrip('$')")
    keys.press("Shift+Enter")
    expect(panel).to_contain_text("syntax error on line 3")
    keys.type(")")
    keys.press("Escape")
    expect(button(panel, "Apply")).to_be_focused()
    keys.press("Enter")
    diff = panel.get_by_role("group", name="Changes to price")
    expect(diff).to_contain_text("+    return int(text.lstrip('$'))")
    expect(notebook.page.locator(".jp-Notebook .jp-Cell")).to_have_count(8)

    notebook.page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    button(panel, "Copy code").click()
    expect(button(panel, "Copied")).to_be_visible()
    assert "pw-SECRET" in notebook.page.evaluate("() => navigator.clipboard.readText()")
    button(panel, "Try it").click()
    expect(panel).to_contain_text("1 cured, 2 still failing; 0 of 1 good record changed.")

    button(panel, "Resume").click()
    expect(panel.get_by_role("status")).to_contain_text("on record 'n/a'")
    expect(panel).to_contain_text("failed again")
    button(panel, "Skip").click()
    expect(panel).to_contain_text("Will skip partition 1, record 2")
    button(panel, "Undo").click()
    button(panel, "Substitute").click()
    replacement = panel.get_by_role("textbox", name="Replacement")
    expect(replacement).to_have_value("'n/a'")
    replacement.fill("six")
    keys.press("Enter")
    expect(panel).to_contain_text("must be a Python literal")
    replacement.fill("'600'")
    keys.press("Enter")
    expect(panel).to_contain_text("Will replace partition 1, record 2 with '600'")
    panel.get_by_role("textbox", name="Percent to ignore").fill("50")
    button(panel, "Resume").click()
    expect(panel.get_by_role("status")).to_contain_text("Resumed sum")
    expect(notebook.output(3)).to_contain_text("The total is 615")
    expect(panel).to_contain_text("1 of 7 records ignored")
    outputs = json.dumps(notebook.save().cells[3].outputs)
    assert "Resumed sum" in outputs
    assert "pw-SECRET" not in outputs


def fetch_stop_and_resume_a_block(notebook):
    panel = notebook.panel(4)
    notebook.run(4)
    expect(panel).to_contain_text("The rest of the cell will not run")
    button(panel, "Fetch the rest").click()
    expect(button(panel, "Fetch the rest")).to_have_count(0)
    notebook.run(5)
    expect(panel.get_by_role("group", name="Changes to share")).to_contain_text("time.sleep(60)")
    button(panel, "Resume").click()
    expect(panel.get_by_role("progressbar")).to_be_visible()
    button(panel, "Stop").click()
    expect(panel).to_contain_text("Stopped. Resume to go on.")
    notebook.run(6)
    button(panel, "Resume").click()
    expect(panel.get_by_role("status")).to_contain_text("in the variable spa_result")
    expect(panel.get_by_role("group", name="Applied")).to_contain_text("+    return pair[0]")
    notebook.run(7)
    expect(notebook.output(7)).to_contain_text("[0, 1, 2, 3, 4]")


def find_step_and_save(notebook):
    panel, keys = notebook.panel(1), notebook.page.keyboard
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
    return saved


def break_ignore_and_interrupt(notebook):
    panel = notebook.panel(1)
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


def name_a_row_and_a_key(notebook):
    notebook.panel(1).get_by_role("combobox", name="When a record fails").select_option("debug")
    notebook.replace_cells(2, ROOMS, CAST, AGGREGATE)
    notebook.run(2)
    panel = notebook.panel(3)
    notebook.run(3)
    expect(panel).to_contain_text("attic")
    expect(button(panel, "Resume")).to_be_visible()
    expect(panel.get_by_role("tree", name="Row")).to_have_count(0)
    expect(panel.get_by_role("textbox", name="Percent to ignore")).to_be_visible()
    expect(button(panel, "Substitute")).to_have_count(0)
    button(panel, "Skip").click()
    button(panel, "Resume").click()
    expect(notebook.output(3)).to_contain_text("[Row(room='hall', beds=2)]")

    panel = notebook.panel(4)
    notebook.run(4)
    button(panel, "Find all").click()
    expect(panel.get_by_role("tree", name="Key")).to_contain_text("attic")


def reopen_without_a_kernel(notebook, saved, open_notebook):
    notebook.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    expect(notebook.output(1).locator(".spa-static")).to_be_visible()
    notebook.page.reload()
    notebook.wait_for_idle()
    expect(notebook.output(1).locator(".spa-static")).to_be_visible()
    dead = notebook.output(1).locator(".jp-OutputArea-child:has(+ * .spa-copy)")
    expect(dead).to_contain_text("widget")
    expect(dead).to_be_hidden()

    untrusted = open_notebook(nbformat.v4.new_code_cell("", outputs=saved.cells[1].outputs))
    expect(untrusted.output(0).locator("pre mark:visible")).to_have_text("int(cents)")
    expect(untrusted.output(0)).not_to_contain_text("widget")
