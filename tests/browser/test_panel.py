"""The panel in real JupyterLab, on runs built by hand."""

from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

SET_UP = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1] / "views")!r})
from sample_runs import *
from spa_jupyter.model.failures import InputRecord
from spa_jupyter.model.fixing import FixData, OldWork, TrialData
from spa_jupyter.model.runs import Activity
from spa_jupyter.views.widget import Panel
from spa_jupyter.views.static import static_bundle

def show(run):
    global panel
    panel = Panel(run, answer)
    display(panel)
    display(static_bundle(run), raw=True)

def answer(command, arguments):
    if command == "locate":
        found = member(17, location=InputRecord(None, "data", 58, "tweets.csv", 59))
        panel.show(failed_run(groups=(group(members=(found,)),)))
    elif command != "look_again":  # sent on focus, and never a reason to be busy
        panel.show(failed_run(), Activity(f"{{command}} {{arguments}}", busy=command != "stop"))
"""
SHOW = "show({})"


def test_panel_opens_on_the_failing_record_and_stands_in_for_the_static_copy(showing):
    notebook, panel = showing(
        "failed_run()", "display(static_bundle(failed_run()), raw=True)", "panel.close()"
    )
    expect(panel.get_by_role("status")).to_contain_text("ValueError in parse, cell 4 line 7")
    expect(panel.get_by_role("option", name="at least 3 records")).to_be_visible()
    expect(panel.locator("mark")).to_have_text("int(likes)")
    expect(panel.get_by_role("treeitem", name="likes")).to_contain_text("varies")
    expect(panel.get_by_role("treeitem", name="weights")).to_contain_text("2 shown of 5,000")
    expect(panel.get_by_role("treeitem", name="lock")).to_contain_text("cannot be pickled")
    expect(panel.get_by_role("row", name="the failing record")).to_contain_text("$<b>6</b>")
    expect(panel.locator("b")).to_have_count(0)

    copy = notebook.output(1).locator(".spa-static")
    expect(copy).to_be_attached()
    expect(copy).to_be_hidden()
    notebook.run(2)
    expect(notebook.output(2).locator(".spa-static")).to_be_visible()
    notebook.run(3)
    expect(copy).to_be_visible()


def test_keyboard_drives_the_panel_and_not_the_notebook(showing):
    notebook, panel = showing(
        "failed_run()",
        "panel.show(failed_run(seconds=2, scanned=9, groups=failed_run().groups[::-1]))",
    )
    keys = notebook.page.keyboard
    panel.get_by_role("option", name="ValueError").click()
    keys.press("ArrowDown")
    expect(panel.get_by_role("note", name="Hint")).to_contain_text("not JSON")
    expect(panel.get_by_role("button", name="Show 2 library frames")).to_be_visible()
    keys.press("ArrowUp")
    expect(panel.locator("mark")).to_have_text("int(likes)")
    for key in (*["Tab"] * 4, "ArrowDown"):
        keys.press(key)
    expect(panel.get_by_role("treeitem", name="likes")).to_contain_text("'1.2k'")

    panel.get_by_role("tree", name="Locals").get_by_role("treeitem").first.focus()
    keys.press("ArrowRight")
    expect(panel.get_by_role("tree", name="Locals").get_by_role("treeitem", level=2)).to_have_count(
        3
    )
    panel.get_by_role("row", name="the failing record").click()
    keys.press("ArrowDown")
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user41")

    keys.type("abddxm")
    keys.press("Home")
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user37")
    expect(notebook.page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(3)

    notebook.run(2)
    expect(panel.get_by_role("option").first).to_contain_text("JSONDecodeError")
    expect(panel.get_by_role("treeitem", name="likes")).to_contain_text("'1.2k'")
    expect(panel.get_by_role("tree", name="Chosen record")).to_contain_text("user37")


def test_buttons_send_their_commands_and_side_effects_need_consent(showing):
    _, panel = showing("failed_run(repeats_side_effects=True)")
    panel.get_by_role("button", name="Find all").click()
    expect(panel.get_by_role("button", name="Cancel")).to_be_focused()
    panel.get_by_role("button", name="Run it again").click()
    expect(panel).to_contain_text("find_all {'side_effects': True}")
    expect(panel.get_by_role("button", name="Locate")).to_be_disabled()
    panel.get_by_role("button", name="Stop").click()
    panel.get_by_role("row", name="partition 1, record 52").click()
    panel.get_by_role("button", name="Fetch the rest").click()
    expect(panel).to_contain_text("fetch {'checkpoint': '1:52'}")
    panel.get_by_role("button", name="Stop").click()
    panel.get_by_role("button", name="Locate").click()
    expect(panel).to_contain_text("tweets.csv, line 59")


def test_panel_shows_progress_follows_the_theme_and_fits_a_narrow_column(showing):
    notebook, panel = showing("running_run()", "panel.show(failed_run())")
    expect(panel.get_by_role("progressbar", name="collect")).to_have_attribute("aria-valuenow", "5")
    notebook.run(2)
    expect(panel).to_have_css("background-color", "rgb(255, 255, 255)")
    expect(panel.get_by_role("progressbar")).to_have_count(0)
    notebook.set_theme("Dark")
    expect(panel).to_have_css("background-color", "rgb(33, 33, 33)")
    notebook.set_theme("Light")
    notebook.page.set_viewport_size({"width": 420, "height": 1400})
    notebook.page.wait_for_function(
        "panel => panel.clientWidth < 420 && panel.scrollWidth <= panel.clientWidth",
        arg=panel.element_handle(),
    )


def test_static_copy_reads_in_an_untrusted_notebook(showing, open_notebook):
    notebook, _ = showing("failed_run()")
    copy = notebook.save().cells[1].outputs[1]
    output = open_notebook(nbformat.v4.new_code_cell("", outputs=[copy])).output(0)
    expect(output.locator("pre mark:visible")).to_have_text("int(likes)")
    expect(output.locator("tr:has(mark):visible")).to_contain_text("costs $5, or $<b>6</b>")
    expect(output.locator("style")).to_have_count(0)
    expect(output).not_to_contain_text("spa-static")


@pytest.mark.parametrize(("name", "scope"), [("Keep it and resume", "failed"), ("Resume", None)])
def test_only_the_offer_after_a_trial_keeps_the_old_codes_tasks(showing, name, scope):
    trial = "TrialData(unchanged=10, old_work=OldWork(tasks=7, seconds=90))"
    _, panel = showing(f"failed_run(fix=FixData(trial={trial}))")
    expect(panel).to_contain_text("saves about 90.0 s: 10 good records were found unchanged")
    panel.get_by_role("button", name=name, exact=True).click()
    expect(panel).to_contain_text(f"resume {{'scope': {scope!r}, 'ignore': None}}")
