"""The panel stays true while cells are edited, run again, resumed and reloaded. One kernel."""

import re

import pytest
from playwright.sync_api import expect

from benchmarks.lab import notebook_opener

SET_UP = """%load_ext spa_jupyter
import os, time
import spa_jupyter as spa
from pyspark.sql import SparkSession, functions as F
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
sc = spark.sparkContext
texts = sc.parallelize(["1", "2", "x", "4", None, "y", "7", "8", "9", "10"], 1)"""
PARSE = """def parse(text):
    digits = text.strip()
    return int(digits)"""
JOB = "%%spadebug -o run\nprint('The total is', texts.map(parse).map(lambda n: n * 10).sum())"
LENIENT = "def parse(text):\n    return len(text or '')"
INLINE = "%%spadebug\nprint('The total is', texts.map(lambda text: {}).sum())"


@pytest.fixture(scope="module")
def on_spark(lab, browser):
    with notebook_opener(lab, browser) as open_notebook:
        notebook = open_notebook(SET_UP)
        notebook.run(0)
        yield notebook


@pytest.fixture
def notebook(on_spark):
    on_spark.replace_cells(1, PARSE, JOB, "pass")
    on_spark.run(1)
    return on_spark


@pytest.fixture
def panel(notebook):
    notebook.run(2)
    expect(button(notebook.panel(2), "Resume")).to_be_enabled()
    return notebook.panel(2)


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def write(notebook, cell, source):
    notebook.page.evaluate(
        """([at, source]) => jupyterapp.shell.currentWidget.model.cells.get(at)
            .sharedModel.setSource(source)""",
        [cell, source],
    )


def run(notebook, cell, source):
    write(notebook, cell, source)
    notebook.run(cell)
    return notebook.output(cell)


def edit(panel, source):
    button(panel, "Edit").click()
    editor = panel.get_by_role("textbox", name="Source of")
    expect(editor).to_be_focused()
    editor.fill(source)
    button(panel, "Apply").click()
    expect(editor).to_have_count(0)


def test_progress_makes_way_for_the_failure(notebook):
    gate = notebook.path.with_suffix(".gate")
    waits = f"def wait(text):\n    while not os.path.exists({str(gate)!r}): time.sleep(0.02)"
    run(notebook, 3, f"{waits}\n    return text")
    write(notebook, 2, "%%spadebug\ntexts.map(wait).map(parse).sum()")
    notebook.start(2)
    expect(notebook.panel(2).get_by_role("progressbar")).to_be_visible()
    gate.touch()
    expect(notebook.panel(2)).to_have_attribute("data-status", "failed")
    expect(notebook.panel(2).get_by_role("status")).to_contain_text("ValueError in parse")
    expect(notebook.output(2).get_by_role("progressbar")).to_have_count(0)
    assert "running" not in notebook.output(2).inner_text()


def test_a_udfs_whole_row_comes_unasked(notebook):
    rooms = "spark.createDataFrame([('hall', '2'), ('attic', '-')], 'room string, beds string')"
    query = "rooms.withColumn('n', F.udf(parse, 'int')('beds')).groupBy('room').sum('n')"
    run(notebook, 2, f"%%spadebug\nrooms = {rooms}\n{query}.collect()")
    expect(notebook.panel(2)).to_contain_text("attic")


def test_the_headline_follows_the_choice_and_the_offered_limit_passes(notebook, panel):
    headline, limit = panel.get_by_role("status").first, panel.get_by_label("Percent to ignore")
    expect(limit).to_have_value("100")
    button(panel, "Find all").click()
    expect(limit).to_have_value("30")
    expect(headline).to_contain_text("ValueError in parse")
    panel.get_by_role("button", name=re.compile("^Next (record|failure|one)")).click()
    expect(headline).to_contain_text("on record 'y'")
    panel.get_by_role("option", name="AttributeError").click()
    expect(headline).to_have_text(re.compile("AttributeError in parse.* on record None"))

    panel.get_by_role("checkbox", name="ignoring up to").check()
    button(panel, "Resume").click()
    expect(notebook.output(2)).to_contain_text("The total is 410")
    assert "paused" not in notebook.output(2).inner_text()


def test_a_limit_that_was_exceeded_is_offered_high_enough(notebook):
    run(notebook, 2, JOB.replace("-o run", "--ignore 5"))
    panel = notebook.panel(2)
    panel.get_by_role("checkbox", name="ignoring up to").check()
    expect(panel.get_by_label("Percent to ignore")).to_have_value("30")
    button(panel, "Resume").click()
    expect(notebook.output(2)).to_contain_text("The total is 410")


def test_the_stepper_stops_on_the_exception_and_counts_an_assignment(panel):
    button(panel, "Step through").click()
    replay, keys = panel.get_by_role("group", name="Replay"), panel.page.keyboard
    expect(replay.locator(".spa-current")).to_contain_text("text.strip()")
    keys.type("t")
    expect(replay).to_contain_text("invalid literal for int() with base 10: 'x'")
    keys.type("b")
    expect(replay.locator(".spa-current")).to_contain_text("text.strip()")
    keys.type("etext = '100'\n")
    expect(replay.get_by_role("log")).to_contain_text("text = '100'")
    button(replay, "To action result").click()
    expect(replay.get_by_role("tree", name="Action result")).to_contain_text("1410")


def test_an_edit_shows_as_a_diff_and_is_not_lost_silently(notebook, panel):
    edit(panel, LENIENT)
    changes = run(notebook, 3, "run.changes()")
    expect(changes.locator(".spa-static-added")).to_have_text("+    return len(text or '')")
    notebook.run(2)
    lost = notebook.output(2).locator(".spa-lost-edit")
    expect(lost).to_contain_text("your edit of parse was never written to cell")
    expect(lost.locator("pre")).to_have_text(LENIENT)


def test_only_true_statements_outlast_a_resume_or_a_discard(notebook, panel):
    notebook.command("spa:show-runs")
    runs = notebook.page.get_by_role("navigation", name="Spa runs").locator(".spa-run")
    stale = re.compile("paused|failed again|would change|Resume to go on|lives in this kernel")
    button(panel, "Resume").click()
    expect(panel).to_contain_text("failed again")
    run(notebook, 3, "run.resume(ignore=50)")
    expect(notebook.output(2)).to_contain_text("The total is 410")
    expect(notebook.output(2)).not_to_contain_text(stale)
    expect(runs).to_have_text([re.compile("Resumed sum")])

    notebook.run(2)
    notebook.run(2)
    expect(runs).to_have_text([re.compile("ValueError in parse")])
    edit(panel, LENIENT)
    button(panel, "Discard").click()
    button(panel, "Discard it").click()
    expect(notebook.output(2)).to_contain_text("The rest of the cell did not run")
    expect(notebook.output(2)).not_to_contain_text(stale)
    expect(panel).to_contain_text("no later run uses it")
    expect(runs).to_have_count(1)
    notebook.page.evaluate("() => jupyterapp.shell.collapseRight()")


def test_a_lambda_is_edited_twice_written_and_held_to_its_test(notebook):
    run(notebook, 2, INLINE.format("int(text)"))
    panel = notebook.panel(2)
    button(panel, "Turn it into a test").click()
    expect(panel).to_contain_text("Spa ran this test, and it fails with ValueError")
    button(panel, "Add as a cell").click()
    expect(notebook.cell(3)).to_contain_text("def test_")
    button(panel, "Close the test").click()
    test = notebook.source(3)
    test += f"\n{re.search(r'def (test_[^(]+)', test)[1]}()\nprint('passed')"
    expect(run(notebook, 3, test)).to_contain_text("invalid literal for int() with base 10: 'x'")

    edit(panel, "lambda text: len(text)")
    button(panel, "Resume").click()
    expect(panel.get_by_role("status").first).to_contain_text("TypeError")
    edit(panel, "lambda text: len(text or 'none')")
    edit(panel, "lambda text: len(text or '')")
    button(panel, "Write to cell").click()
    expect(panel).to_contain_text("was written into")
    assert notebook.source(2) == INLINE.format("len(text or '')")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("The total is 10")
    expect(notebook.output(2).locator(".spa-lost-edit")).to_have_count(0)
    notebook.run(3)
    expect(notebook.output(3)).to_have_text("passed")


def test_a_gutter_breakpoint_moves_with_its_line_or_is_said_to_be_lost(notebook, panel):
    panel.get_by_role("button", name="Breakpoint at line 2").click()
    points = panel.get_by_role("list", name="Breakpoints")
    expect(points).to_contain_text("line 2")
    run(notebook, 1, "# Prices.\n" + PARSE.replace("):\n", "):\n    text = text or '0'\n"))
    expect(points).to_contain_text("line 4")
    run(notebook, 3, "%%spadebug\nsc.parallelize(['1', '2'], 1).map(parse).sum()")
    expect(notebook.panel(3).get_by_role("status")).to_contain_text("Breakpoint hit 2 times")
    expect(notebook.panel(3).locator(".spa-current")).to_contain_text("digits = text.strip()")
    expect(run(notebook, 1, "def parse(text):\n    pass")).to_contain_text("line 4 was removed")
    expect(points).to_have_count(0)


def test_an_explanation_names_its_cell_and_its_labels_stand_apart(notebook):
    write(notebook, 2, "%%spadebug\nspark.range(9).collect();")
    for _ in range(3):
        notebook.run(2)
    shown = run(notebook, 3, "spa.last_run().explain()")
    expect(shown).to_contain_text(re.compile(rf"Cell \d+ of {notebook.path.name} took"))
    notebook.page.set_viewport_size({"width": 700, "height": 1400})
    overlapping = shown.evaluate(
        """output => {
            const texts = document.createTreeWalker(output, NodeFilter.SHOW_TEXT), boxes = [];
            while (texts.nextNode()) {
                const text = texts.currentNode, range = document.createRange();
                if (!text.data.trim() || !text.parentElement.checkVisibility()) continue;
                range.selectNode(text);
                boxes.push(...[...range.getClientRects()].map((box) => [text.data, box]));
            }
            const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1
                && a.top < b.bottom - 3 && b.top < a.bottom - 3;
            return boxes.filter(([, a], at) => boxes.slice(0, at).some(([, b]) => meet(a, b)))
                .map(([text]) => text);
        }"""
    )
    notebook.page.set_viewport_size({"width": 1280, "height": 1400})
    assert overlapping == []


def test_a_page_that_is_reloaded_unsaved_gets_its_paused_panel_back(notebook):
    notebook.save()
    notebook.run(2)
    panel = notebook.panel(2)
    expect(button(panel, "Resume")).to_be_enabled()
    notebook.page.on("dialog", lambda leaving: leaving.accept())
    notebook.reload()
    panel.get_by_role("checkbox", name="ignoring up to").check()
    button(panel, "Resume").click()
    expect(notebook.output(2)).to_contain_text("The total is 410")
    expect(panel).to_have_count(1)
