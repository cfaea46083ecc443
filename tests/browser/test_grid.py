"""The data grid in real JupyterLab, on 10,000 rows of 200 columns, with no Spark."""

import csv
import json
from pathlib import Path

import nbformat
from playwright.sync_api import expect

from benchmarks.lab import notebook_opener

SET_UP = f"""
import sys
sys.path.insert(0, {str(Path(__file__).parents[1] / "views")!r})
from sample_tables import show_wide_failures
"""
OLD = Path(__file__).parents[1] / "sharing" / "samples" / "format-1.spa"


def cells_of(row, count):
    return row.get_by_role("gridcell").all_text_contents()[:count]


def test_wide_failures_are_paged_sorted_searched_exported_and_saved(lab, browser, tmp_path):
    with notebook_opener(lab, browser) as open_notebook:
        notebook = open_notebook(SET_UP, "panel = show_wide_failures()")
        notebook.run(0)
        notebook.run(1)
        page, records = notebook.page, notebook.panel(1).get_by_role("group", name="Records")
        grid, keys = records.get_by_role("grid"), page.keyboard

        def row(number):
            return grid.locator(f"[role=row][aria-rowindex='{number + 1}']")

        # The column at fault comes first, and only what is in view is drawn.
        expect(records).to_contain_text("10,000 rows")
        expect(grid).to_have_attribute("aria-colcount", "203")
        headings = grid.get_by_role("columnheader")
        expect(headings.nth(1)).to_have_text("delaystr, at fault")
        assert headings.count() < 20 and grid.get_by_role("row").count() < 40
        assert cells_of(row(1), 3) == ["'NA'", "flights.csv, line 2", "0"]
        firsts = [cells_of(row(number), 1)[0] for number in range(2, 6)]
        assert firsts == ["null", "''", "' 12  '", "'null'"]
        expect(row(4).locator(".spa-spaces")).to_have_count(2)
        expect(row(1)).to_contain_text("2013-01-01")
        notebook.panel(1).screenshot(path=tmp_path / "light.png")

        # By keyboard alone: choose a record, go to the last row and column, and sort.
        grid.focus()
        keys.press("ArrowDown")
        expect(notebook.panel(1)).to_contain_text("2 of the first 100")
        keys.press("End")
        expect(row(10_000)).to_contain_text("flights.csv, line 10,001")
        expect(records).to_contain_text("No run is behind this table. What follows is of")
        keys.press("Control+ArrowRight")
        expect(headings.last).to_have_text("error")
        expect(headings.nth(1)).to_be_in_viewport()
        for key in ("Control+ArrowLeft", "Home", "ArrowUp", *["ArrowRight"] * 3, "Enter", "Enter"):
            keys.press(key)
        expect(headings.nth(3)).to_have_attribute("aria-sort", "descending")
        expect(row(1)).to_contain_text("line 10,001")
        expect(page.locator(".jp-Notebook .jp-CodeCell")).to_have_count(2)

        # A search covers the rows that were never sent, but not what masking hides.
        search = records.get_by_role("searchbox")
        search.fill("Zq7pw")
        expect(records).to_contain_text("0 rows found")
        search.fill("needle")
        expect(records).to_contain_text("2 rows found")
        row(1).get_by_text("needle").click()
        expect(records.get_by_role("region", name="Whole value")).to_contain_text("x the end'")

        with page.expect_download() as download:
            records.get_by_role("button", name="CSV").click()
        with open(download.value.path(), encoding="utf-8-sig", newline="") as file:
            long, formula = csv.DictReader(file)
        assert len(long) == 203 and long["note"].endswith("x the end")
        assert formula["note"] == '\'=needle("a,b")\n<b>'
        assert (formula["id"], formula["password"]) == ("7000", "•••")

        search.fill("")
        expect(records).to_contain_text("10,000 rows")
        records.get_by_role("combobox", name="Go to column").select_option(index=150)
        expect(grid.locator("[role=columnheader][aria-colindex='151']")).to_be_in_viewport()
        notebook.set_theme("Dark")
        page.set_viewport_size({"width": 480, "height": 1400})
        page.wait_for_function(
            "panel => panel.clientWidth < 480 && panel.scrollWidth <= panel.clientWidth",
            arg=notebook.panel(1).element_handle(),
        )
        notebook.panel(1).screenshot(path=tmp_path / "dark.png")
        page.set_viewport_size({"width": 1280, "height": 1400})
        notebook.set_theme("Light")

        # With no kernel, the first page still sorts. So does a notebook from before the grid.
        copy = notebook.save().cells[1].outputs[1]
        assert "Zq7pw" not in json.dumps(copy)
        old = {"view": json.dumps(json.loads(OLD.read_text())["view"])}
        older = nbformat.v4.new_output("display_data", {"application/vnd.spa.run+json": old})
        cells = (nbformat.v4.new_code_cell("", outputs=[each]) for each in (copy, older))
        saved = open_notebook(*cells, in_notebook_7=True)
        records = saved.panel(0).get_by_role("group", name="Records")
        expect(records).to_contain_text("7 of 10,000 rows; 9,993 left out")
        grid = records.get_by_role("grid")
        grid.get_by_role("columnheader", name="delay").click()
        expect(row(1).get_by_role("gridcell").first).to_have_text("null")
        records.get_by_role("searchbox").fill("line 4")
        expect(records).to_contain_text("1 found in 7 of")
        expect(saved.panel(1).get_by_role("row", name="the failing record")).to_be_visible()
        # Notebook 7 gives this class to a long output.
        saved.cell(0).evaluate("cell => cell.classList.add('jp-mod-outputsScrolled')")
        assert saved.output(0).evaluate("box => box.scrollHeight <= box.clientHeight + 1")
        saved.page.screenshot(path=tmp_path / "saved.png")
