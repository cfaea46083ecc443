"""Stepping, breakpoints and ignored records in real JupyterLab, with no Spark."""

from pathlib import Path

from playwright.sync_api import expect

SET_UP = f"""
import json, sys, time
sys.path.insert(0, {str(Path(__file__).parents[1] / "views")!r})
from sample_kernel import *
from sample_runs import *
calls = []

def count(likes):
    return json.loads(likes) if likes.isdigit() else int(likes)

def parse(tweet):
    calls.append(tweet)
    user, text, likes = tweet
    print("parsing", user)
    return {{"user": user, "score": count(likes) * 2}}

def replay_of(checkpoint):
    return replayable(parse, lambda row: row["score"] > 90)
"""
SHOW = "kernel = Kernel({})\nkernel"


def test_steps_forwards_and_back_and_evaluates_by_button_and_by_key(showing):
    notebook, panel = showing("replayable_run(), replay_of", "len(calls)")
    keys, replay = notebook.page.keyboard, panel.get_by_role("group", name="Replay")
    line = replay.locator(".spa-current")
    panel.get_by_role("row", name="user15").click()
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user15")
    notebook.run(2)
    expect(notebook.output(2).locator("pre")).to_have_text("0")

    expect(panel).to_contain_text("side effects repeat")
    panel.get_by_role("button", name="Step through").click()
    expect(line).to_contain_text("calls.append(tweet)")
    keys.type("nnn")
    expect(replay.get_by_role("group", name="Output")).to_contain_text("parsing user17")
    replay.get_by_role("button", name="Back").click()
    expect(line).to_contain_text('print("parsing", user)')
    expect(replay.get_by_role("treeitem", name="likes")).to_contain_text("changed")
    expect(replay.get_by_role("group", name="Output")).to_have_count(0)
    keys.type("nss")
    expect(replay.locator("mark")).to_have_text("int(likes)")
    expect(replay).to_contain_text("ValueError: invalid literal")

    replay.get_by_role("option", name="parse").click()
    expect(replay.get_by_role("treeitem", name="user = ")).to_be_visible()
    keys.type("euser.upper()\nnothing\n")
    expect(replay.get_by_role("log")).to_contain_text("'USER17'")
    expect(replay.get_by_role("log")).to_contain_text("NameError")
    for key in ("ArrowUp", "ArrowUp", "ArrowDown"):
        keys.press(key)
    expect(replay.get_by_role("textbox", name="Evaluate")).to_have_value("nothing")

    keys.press("Escape")
    keys.press("Shift+R")
    expect(line).to_contain_text("calls.append(tweet)")
    keys.type("nnelikes = '70'\n")
    keys.press("Escape")
    keys.type("r")
    expect(replay.get_by_role("tree", name="Returned")).to_contain_text("'score': 140")
    keys.type("tn")
    expect(replay.locator("mark")).to_have_text('row["score"]')
    keys.type("a")
    expect(replay.get_by_role("group", name="Action result")).to_contain_text("'score': 140")
    keys.type("q")
    expect(replay).to_have_count(0)
    keys.type("abr")
    expect(panel.locator("mark")).to_have_text("int(likes)")
    expect(notebook.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(3)


def test_window_and_grid_replay_a_record_and_a_divergence_shows_the_captured_frames(showing):
    notebook, panel = showing("replayable_run(), replay_of", "count = len")
    keys, replay = notebook.page.keyboard, panel.get_by_role("group", name="Replay")
    panel.get_by_role("button", name="Step through").click()
    replay.get_by_role("button", name="Show grid").click()
    grid = replay.get_by_role("grid")
    expect(grid.get_by_role("row", name="user17")).to_contain_text("ValueError")
    grid.get_by_role("gridcell", name="filtered out").first.click()
    expect(replay).to_contain_text("Record 14 in filter(<lambda>)")
    for key in ("ArrowDown", "ArrowLeft", "Enter"):
        keys.press(key)
    expect(replay).to_contain_text("Record 15 in map(parse)")
    keys.type("nnnsls")
    expect(replay.get_by_role("option", name="loads")).to_be_visible()

    notebook.run(2)
    panel.get_by_role("row", name="the failing record").click()
    expect(replay).to_contain_text("Record 17 in map(parse)")
    expect(panel.get_by_role("tree", name="Locals", exact=True)).to_have_count(0)
    keys.type("j")
    expect(replay.get_by_role("note", name="differs")).to_contain_text("Here it did not fail")
    expect(panel.get_by_role("tree", name="Locals", exact=True)).to_contain_text("'n/a'")


def test_gutter_sets_conditions_and_hits_are_browsable_while_the_cell_runs(showing):
    notebook, panel = showing(
        "replayable_run()",
        "kernel.show(status=Status.RUNNING, groups=(), hits=hits())\ntime.sleep(600)",
        "kernel.show(status=Status.SUCCEEDED)",
    )
    keys, listed = notebook.page.keyboard, panel.get_by_role("list", name="Breakpoints")
    panel.get_by_role("button", name="Breakpoint at line 7").click()
    expect(panel.get_by_role("button", name="line 7", pressed=True)).to_be_visible()
    expect(panel).to_contain_text("Takes effect when the cell is run again")
    keys.press("ArrowUp")
    keys.type("clen(tweet) >\n")
    expect(panel).to_contain_text("The condition is not Python")
    keys.type(" 3\n")
    expect(listed).to_contain_text("when len(tweet) > 3")
    expect(panel.get_by_role("button", name="line 6", pressed=True)).to_be_focused()
    keys.press("Enter")
    expect(listed.get_by_role("listitem")).to_have_count(1)
    listed.get_by_role("button", name="Remove").click()
    expect(listed).to_have_count(0)

    notebook.start(2)
    expect(panel.get_by_role("status")).to_contain_text("Breakpoint hit at least 2 times in parse")
    panel.get_by_role("button", name="Next hit").click()
    expect(panel.get_by_role("tree", name="Locals")).to_contain_text("user30")
    panel.get_by_role("option", name="Watchpoint").click()
    panel.get_by_role("grid", name="matched").get_by_role("row", name="record 21").click()
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user21")
    expect(notebook.cell(2).locator(".jp-InputPrompt")).to_contain_text("*")
    notebook.command("notebook:interrupt-kernel")
    expect(notebook.output(2)).to_contain_text("KeyboardInterrupt")
    notebook.wait_for_idle()
    notebook.run(3)
    expect(panel.get_by_role("status")).not_to_contain_text("still running")
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user21")


def test_mode_is_set_from_a_quiet_line_and_ignored_records_show_against_their_limit(showing):
    notebook, panel = showing(
        "finished_run(next_mode=FailureMode())",
        "kernel.show(ignored=ignored())\nkernel.run.next_mode",
        "kernel.show(status=Status.FAILED, ignored=ignored(loss(64), loss(1)))",
    )
    assert panel.bounding_box()["height"] < 30
    panel.get_by_role("button", name="debug mode").click()
    panel.get_by_role("combobox", name="When a record fails").select_option("ignore")
    threshold = panel.get_by_role("textbox", name="Threshold")
    threshold.fill("120")
    expect(panel.get_by_role("alert")).to_contain_text("0 to 100")
    threshold.fill("2.5%")
    threshold.press("Enter")
    expect(threshold).to_have_value("2.5")
    notebook.run(2)
    expect(notebook.output(2)).to_contain_text("'ignore'>, threshold=2.5")

    meter = panel.get_by_role("meter")
    expect(meter).to_have_attribute(
        "aria-valuetext", "18 of 3,200 records (0.562%), within the limit of 1%"
    )
    panel.get_by_role("option", name="ValueError").click()
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user5")
    expect(panel.get_by_role("note")).to_contain_text("Ignore-and-debug mode also keeps")
    expect(panel.get_by_role("button", name="Step through")).to_have_count(0)
    notebook.run(3)
    expect(panel.get_by_role("status")).to_contain_text("IgnoreLimitExceeded: 64 of 3,200")
    expect(meter).to_have_count(1)
    expect(panel).to_contain_text("worst of 2")
