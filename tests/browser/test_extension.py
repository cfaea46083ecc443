"""The extension, from the installed wheel, on real Spark. The tests share one kernel."""

import json
import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter
from playwright.sync_api import expect

from benchmarks.lab import notebook_opener

SET_UP = """%load_ext spa_jupyter
import time
from pyspark import SparkConf, SparkContext
sc = SparkContext("local[2]", conf=SparkConf().set("spark.ui.enabled", "false"))
texts = sc.parallelize(["1", "2", "<b>$3</b>", "4", "5"], 1)"""
PARSE = """# Prices are in cents.
def parse(text):
    api_token = "tok-" + str(1234 * 1111)
    cents = text + "00"
    return int(cents)

unit = "cents\""""
JOB = "%%spadebug\nprint('The total is', texts.map(parse).sum())"
STUBBORN = """%%spadebug
for attempt in range(3):
    try:
        texts.map(lambda _: time.sleep(600)).count()
    except Exception:
        pass"""
SALES = """from pyspark.sql import SparkSession, functions as F
spark = SparkSession(sc)
spark.conf.set("spark.sql.ansi.enabled", True)
rows = [("north", "90", 5, 2), ("<b>south</b>", "40", 3, 3)]
sales = spark.createDataFrame(rows, "region string, revenue string, sold int, returned int")
bosses = spark.createDataFrame([("north", "Ada"), ("<b>south</b>", "Bo")], ["region", "boss"])

@F.udf("int")
def net(sold, returned):
    return sold - returned"""
PER_UNIT = """%%spadebug
(
    sales.join(bosses, "region")
    .withColumn("revenue", F.col("revenue").cast("int"))
    .withColumn("unit", F.when(F.col("sold") > 9, F.col("region").cast("int"))
                        .otherwise(F.col("revenue") / net("sold", "returned")))
).collect()"""
FIX = "return int(cents) if cents.isdigit() else 0"


@pytest.fixture(scope="module")
def open_notebook(lab, browser):
    with notebook_opener(lab, browser) as open_notebook:
        yield open_notebook


@pytest.fixture(scope="module")
def on_spark(open_notebook):
    notebook = open_notebook(SET_UP)
    notebook.run(0)
    return notebook


@pytest.fixture
def notebook(on_spark):
    on_spark.page.bring_to_front()
    on_spark.page.evaluate(
        """path => [...jupyterapp.shell.widgets("main")]
            .filter((tab) => tab.context?.path !== path)
            .forEach((tab) => tab.dispose())""",
        on_spark.path.name,
    )
    on_spark.command("docmanager:open", path=on_spark.path.name)
    on_spark.replace_cells(1, PARSE, JOB)
    on_spark.run(1)
    return on_spark


@pytest.fixture
def panel(notebook):
    notebook.run(2)
    expect(notebook.panel(2).get_by_role("status")).to_contain_text("ValueError in parse")
    return notebook.panel(2)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def replay_to_the_error(panel):
    button(panel, "Step through").click()
    replay = panel.get_by_role("group", name="Replay")
    expect(replay.locator(".spa-current")).to_contain_text("api_token =")
    panel.page.keyboard.type("nnn")
    expect(replay).to_contain_text("invalid literal")
    panel.page.keyboard.type("q")


def edit_the_last_line(panel):
    button(panel, "Edit").click()
    expect(panel.get_by_role("textbox", name="Source of parse")).to_be_focused()
    keys = panel.page.keyboard
    keys.press("Control+End")
    keys.press("Shift+Home")
    keys.insert_text(FIX)
    button(panel, "Apply").click()
    expect(panel.get_by_role("group", name="Changes to parse")).to_contain_text(FIX)
    # The saved copy follows the panel.
    panel.page.wait_for_function(
        """() => JSON.stringify(jupyterapp.shell.currentWidget.model.toJSON())
            .includes("isdigit") """
    )


def check_saved_panel(panel):
    expect(panel).to_contain_text("Read-only")
    expect(panel.get_by_role("status")).to_contain_text("ValueError in parse")
    expect(panel.locator("mark")).to_have_text("int(cents)")
    expect(panel.get_by_role("treeitem", name="cents")).to_contain_text("<b>$3</b>00")
    expect(panel.get_by_role("row", name="the failing record")).to_contain_text("<b>$3</b>")
    expect(panel.get_by_role("group", name="Changes to parse")).to_contain_text(FIX)
    expect(panel.locator("b")).to_have_count(0)
    expect(panel.get_by_role("button", name=re.compile("Resume|Edit|Share"))).to_have_count(0)

    button(panel, "Step through").click()
    replay = panel.get_by_role("group", name="Replay")
    line, cents = replay.locator(".spa-current"), replay.get_by_role("treeitem", name="cents")
    expect(line).to_contain_text("api_token =")
    button(replay, "Forward").click()
    panel.page.keyboard.type("n")
    expect(line).to_contain_text("return int(cents)")
    expect(cents).to_contain_text("<b>$3</b>00")
    button(replay, "Back").click()
    expect(line).to_contain_text("cents = text")
    expect(cents).to_have_count(0)


def open_with_no_kernel(notebook, name):
    preference = {"shouldStart": False, "shouldReuse": False, "autoStartDefault": False}
    notebook.command("docmanager:open", path=name, kernelPreference=preference)
    expect(notebook.page.get_by_role("button", name="No Kernel").last).to_be_visible()


# It comes first: its restart ends its JVM before the shared kernel starts one.
def test_notebook_7_debugs_a_cell_from_its_toolbar_and_shows_it_after_a_restart(open_notebook):
    unaware = SET_UP.removeprefix("%load_ext spa_jupyter\n")
    notebook = open_notebook(f"{unaware}\n{PARSE}", "texts.map(parse).sum()", in_notebook_7=True)
    notebook.run(0)
    notebook.cell(1).locator(".cm-content").click()
    button(notebook.cell(1), "Debug this cell with Spa").click()
    panel = notebook.panel(2)
    expect(button(panel, "Resume")).to_be_visible()
    assert notebook.source(1) == "%load_ext spa_jupyter"
    expect(notebook.page.get_by_role("combobox", name="Spa's mode")).to_have_value("debug")
    replay_to_the_error(panel)
    edit_the_last_line(panel)
    notebook.command("spa:show-runs")
    expect(notebook.page.locator(".spa-run")).to_contain_text("ValueError in parse")

    notebook.page.evaluate("() => jupyterapp.shell.currentWidget.sessionContext.restartKernel()")
    check_saved_panel(panel)
    assert "widget" not in notebook.output(2).inner_text()


def test_a_saved_notebook_is_the_bug_report(notebook, browser):
    notebook.save()
    size_before = notebook.path.stat().st_size
    notebook.run(2)
    panel = notebook.panel(2)
    replay_to_the_error(panel)
    edit_the_last_line(panel)
    expect(notebook.output(2).locator(".spa-saved")).to_be_attached()
    expect(notebook.output(2).locator(".spa-saved")).to_be_hidden()
    saved = notebook.save()
    assert notebook.path.stat().st_size - size_before < 200_000
    assert f"tok-{1234 * 1111}" not in json.dumps(saved)

    # The server trusts the very contents that it has saved, and no others.
    for trusted in (True, False):
        copy = notebook.path.with_name(f"trusted-{trusted}.ipynb")
        nbformat.write(saved, copy)
        open_with_no_kernel(notebook, copy.name)
        check_saved_panel(notebook.panel(2))
        is_trusted = "() => jupyterapp.shell.currentWidget.model.cells.get(2).trusted"
        assert notebook.page.evaluate(is_trusted) == trusted
        assert not re.search("widget|model not found", notebook.output(2).inner_text())
        saved.metadata.title = "From a colleague"

    with browser.new_context(offline=True, java_script_enabled=False) as plain_viewer:
        page = plain_viewer.new_page()
        page.set_content(HTMLExporter().from_notebook_node(saved)[0])
        shown = page.locator(".spa-static")
        expect(shown.locator("pre mark:visible")).to_have_text("int(cents)")
        expect(shown.get_by_role("row", name="→")).to_contain_text("<b>$3</b>")
        expect(shown).to_contain_text(FIX)
        assert not re.search("widget|Spa debugger", page.locator("body").inner_text())


def test_a_dataframes_row_is_stepped_through_and_replayed_with_no_kernel(notebook):
    notebook.replace_cells(1, SALES, PER_UNIT)
    notebook.run(1)
    notebook.run(2)
    button(notebook.panel(2), "Step through").click()
    replay, keys = notebook.panel(2).get_by_role("group", name="Replay"), notebook.page.keyboard
    parts = replay.get_by_role("list", name="Parts of the expression")
    expect(parts).to_contain_text("net(sold, returned)→0")
    expect(parts).to_contain_text("not evaluated")
    expect(replay.locator(".spa-current")).to_contain_text('withColumn("unit"')
    expect(button(replay, "Next")).to_be_disabled()
    replay.get_by_role("textbox", name="Evaluate").fill("concat(boss, revenue)")
    keys.press("Enter")
    expect(replay.get_by_role("log")).to_contain_text("Bo40")
    button(replay, "Into").click()
    expect(replay.locator(".spa-current")).to_contain_text("return sold - returned")
    keys.type("b")
    expect(parts).to_be_visible()
    keys.type("bb")
    expect(replay.get_by_role("tree", name="Partners")).to_contain_text("<b>south</b>")
    keys.type("q")
    notebook.page.wait_for_function(
        """() => JSON.stringify(jupyterapp.shell.currentWidget.model.toJSON()).includes("Bo40")"""
    )

    nbformat.write(notebook.save(), notebook.path.with_name("stepped.ipynb"))
    open_with_no_kernel(notebook, "stepped.ipynb")
    button(notebook.panel(2), "Step through").click()
    replay = notebook.panel(2).get_by_role("group", name="Replay")
    expect(replay).to_contain_text("raises DIVIDE_BY_ZERO")
    expect(replay.locator("[data-mark=changed]")).to_contain_text("revenue")
    keys.type("bb")
    expect(replay.get_by_role("tree", name="Partners")).to_contain_text("Bo")
    expect(replay.locator("b")).to_have_count(0)


def test_share_writes_a_file_for_the_viewer_and_a_page(notebook, panel, browser):
    replay_to_the_error(panel)
    edit_the_last_line(panel)
    button(panel, "Share").click()
    share = panel.get_by_role("group", name="Share")
    share.get_by_role("checkbox", name="with live values").check()
    expect(share).to_contain_text("cannot be masked")
    share.get_by_role("checkbox", name="with live values").uncheck()
    share.get_by_role("textbox", name="File name").fill("bug")
    for kind in ("spa", "html"):
        share.get_by_role("combobox", name="Kind of file").select_option(kind)
        button(share, "Save").click()
        expect(share).to_contain_text(re.compile(rf"Saved .*bug\.{kind}"))
    button(share, "Save").click()
    expect(share).to_contain_text("exists already")

    file = notebook.path.with_name("bug.spa")
    viewer = notebook.page.locator(".spa-viewer:visible")
    notebook.command("docmanager:open", path=file.name)
    check_saved_panel(viewer.get_by_role("region", name="Spa debugger"))
    whole = file.read_text()
    for number, (contents, reason) in enumerate(
        [
            (whole[: len(whole) // 2], "cut short"),
            ("id,price", "not a run saved by Spa"),
            (json.dumps({**json.loads(whole), "version": 2}), "A newer Spa"),
        ]
    ):
        file.with_stem(f"bad-{number}").write_text(contents)
        notebook.command("docmanager:open", path=f"bad-{number}.spa")
        expect(viewer.get_by_role("alert")).to_contain_text(reason)

    with browser.new_context(offline=True) as elsewhere:
        page = elsewhere.new_page()
        page.goto(file.with_suffix(".html").as_uri())
        check_saved_panel(page.get_by_role("region", name="Spa debugger"))


@pytest.mark.parametrize("name", ["format-1.spa", "format-1-view-2.spa"])
def test_the_viewer_opens_a_file_of_each_format(notebook, name):
    sample = Path(__file__).parents[1] / "sharing" / "samples" / name
    shutil.copy(sample, notebook.path.parent)
    notebook.command("docmanager:open", path=sample.name)
    viewer = notebook.page.locator(".spa-viewer:visible")
    expect(viewer.locator("mark")).to_have_text("int(price)")
    viewer.get_by_role("option", name="not enough values").click()
    expect(viewer.get_by_role("row", name="the failing record")).to_contain_text("'e'")


def test_one_click_gives_a_test_that_fails_on_the_record(notebook, panel):
    button(panel, "Turn it into a test").click()
    button(panel, "Add as a cell").click()
    expect(notebook.cell(3)).to_contain_text("'<b>$3</b>'")
    source = notebook.source(3)
    notebook.replace_cells(3, f"{source}\n{re.search(r'def (test_[^(]+)', source)[1]}()")
    notebook.run(3)
    expect(notebook.output(3)).to_contain_text("invalid literal for int() with base 10")


def test_stop_cancels_a_job_while_its_cell_runs(notebook):
    notebook.replace_cells(2, STUBBORN, "texts.count()")
    toolbar = notebook.page.locator(".jp-NotebookPanel-toolbar")
    in_toolbar = button(toolbar, "Stop this notebook's Spark jobs")
    for stop in (button(notebook.panel(2), "Stop"), in_toolbar):
        notebook.start(2)
        expect(notebook.panel(2).get_by_role("progressbar")).to_be_visible()
        stop.click()
        expect(notebook.cell(2).locator(".jp-InputPrompt")).to_have_text(re.compile(r"\d"))
        expect(notebook.panel(2)).to_have_count(0)
        expect(notebook.output(2)).to_contain_text("interrupted after")
        assert "org.apache.spark" not in notebook.output(2).inner_text()
    notebook.run(3)
    expect(notebook.output(3).locator("pre")).to_have_text("5")


def test_the_toolbar_sets_the_mode_and_the_sidebar_lists_the_runs(notebook, panel):
    page = notebook.page
    mode = page.get_by_role("combobox", name="Spa's mode")
    threshold = page.get_by_role("textbox", name="Spa's threshold")
    mode.select_option("ignore")
    threshold.fill("25")
    threshold.press("Enter")
    expect(panel.get_by_role("textbox", name="Threshold")).to_have_value("25")
    notebook.replace_cells(3, JOB)
    notebook.run(3)
    expect(notebook.output(3)).to_contain_text("The total is 1200")
    notebook.panel(3).get_by_role("combobox", name="When a record fails").select_option("debug")
    expect(mode).to_have_value("debug")

    notebook.command("spa:show-runs")
    runs = page.get_by_role("navigation", name="Spa runs").locator(".spa-run")
    expect(runs).to_contain_text(["ValueError in parse", "1 of 5 records ignored"])
    runs.first.click()
    expect(notebook.cell(2)).to_contain_class("jp-mod-active")


def test_the_panel_is_live_after_a_page_reload(notebook, panel):
    notebook.save()
    notebook.reload()
    expect(button(panel, "Share")).to_be_visible()
    expect(panel).to_have_count(1)
    button(panel, "Skip").click()
    button(panel, "Resume").click()
    expect(panel.get_by_role("status")).to_contain_text("Resumed sum")
    expect(notebook.output(2).get_by_text("The total is")).to_have_text("The total is 1200")
    expect(notebook.output(2).locator(".spa-saved")).to_be_hidden()
    assert "Resumed sum" in json.dumps(notebook.save().cells[2].outputs)


def test_an_edit_written_back_survives_restart_and_run_all(notebook, panel):
    edit_the_last_line(panel)
    button(panel, "Write to cell").click()
    expect(panel).to_contain_text("was written into")
    assert notebook.source(1) == PARSE.replace("return int(cents)", FIX)
    button(panel, "Resume").click()
    expect(notebook.output(2)).to_contain_text("The total is 1200")

    notebook.replace_cells(3, "%%spadebug\ntexts.map(float).sum()")
    notebook.page.evaluate("() => { jupyterapp.commands.execute('notebook:restart-run-all'); }")
    notebook.page.get_by_role("button", name="Confirm Kernel Restart").click()
    button(notebook.panel(3), "Resume").wait_for()
    expect(notebook.cell(3).locator(".jp-InputPrompt")).to_have_text("[4]:")
    expect(notebook.output(2)).to_contain_text("The total is 1200")
    expect(notebook.panel(2)).to_have_count(0)
    assert "Spa could not" not in json.dumps(notebook.save())


def test_the_palette_debugs_a_cell(notebook):
    notebook.replace_cells(2, "texts.map(parse).sum()")
    notebook.cell(2).locator(".cm-content").click()
    notebook.command("apputils:activate-command-palette")
    notebook.page.keyboard.type("Debug this cell with Spa")
    notebook.page.get_by_role("menuitem", name="Debug this cell with Spa").click()
    expect(notebook.panel(2).get_by_role("status")).to_contain_text("ValueError in parse")
    assert notebook.source(2) == "%%spadebug\ntexts.map(parse).sum()"
