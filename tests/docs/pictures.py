"""Takes the manual's pictures in real JupyterLab: `python -m tests.docs.pictures [NAME...]`.

A picture shows the output of the snippet before it, once the page has been run up to there.
The temporary folder's path reads `/data` in it.
"""

import re
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from benchmarks.lab import notebook_opener, running_browser, running_lab
from tests.docs.pages import INDEX, PAGES, README, ROOT, within
from tests.kernel.test_manual import CLEAR_UP, prelude_of

IMAGES = ROOT / "docs" / "images"
WIDTH, MOST_HEIGHT = 1000, 720
HEIGHTS = {"panel": 480}  # the README's commands must fit on its first screen
RENAME_FOLDER = """(output, folder) => {
    const texts = document.createTreeWalker(output, NodeFilter.SHOW_TEXT);
    while (texts.nextNode())
        texts.currentNode.data = texts.currentNode.data.replaceAll(folder, "/data");
}"""
START = """
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[2]").config("spark.sql.shuffle.partitions", 2)
builder.config("spark.ui.enabled", False).config("spark.ui.showConsoleProgress", False)
builder.getOrCreate().sparkContext.setLogLevel("OFF")
"""
# The button to press first, and the text that shows when it has done its work.
CLICKS = {
    "stepping": ("Step through", "Back"),
    "resuming": ("Use try_cast", "1 cured"),
}
# Where the reader sees another view than the snippet's own output.
SHOWN = {
    "sharing": ['spa.load("bug.spa")'],
    "extension": ["%%spadebug\nitems.count()", "%%spadebug\norders.map(parse).sum()"],
}


def pictures():
    """Each one's name, and the cells that lead to it."""
    for page in PAGES:
        for passage in within(page.tree, "inline"):
            for image in within(passage, "image"):
                name = Path(image.attrs["src"]).stem
                opening, parts = prelude_of(page)
                cells = [opening if page is README else f"{INDEX.snippets[0].text}\n{opening}"]
                for snippet in parts:
                    line = int(snippet.place.rpartition(":")[2])
                    # The README's picture comes first, and is of its first failure.
                    if snippet.language == "python" and (line < passage.map[0] or page is README):
                        cells.append(re.sub(r" +# (=>|raises) .*", "", snippet.text).strip())
                if page is README:
                    cells = cells[1:3]
                yield name, cells + SHOWN.get(name, [])


def take(notebook, cell, name, folder):
    output = notebook.output(cell)
    notebook.page.wait_for_timeout(2500)  # a search may still be filling the panel in
    if name in CLICKS:
        button, sign = CLICKS[name]
        output.get_by_role("button", name=button).first.click()
        expect(output.get_by_text(sign).first).to_be_visible()
        notebook.page.wait_for_timeout(500)
    output.evaluate(RENAME_FOLDER, str(folder))
    assert folder.parent.name not in output.inner_text(), f"{name} shows a path of this machine"
    notebook.page.mouse.move(0, 0)
    notebook.page.evaluate("() => document.activeElement.blur()")
    box, path = output.bounding_box(), IMAGES / f"{name}.png"
    prompt = output.locator(".jp-OutputPrompt").first.bounding_box()["width"]
    box |= {"x": box["x"] + prompt, "width": box["width"] - prompt}
    box["height"] = min(box["height"], HEIGHTS.get(name, MOST_HEIGHT))
    if name == "extension":
        box = show_whole_window(notebook)
    notebook.page.screenshot(path=path, clip=box)
    colours = Image.open(path).convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
    colours.save(path, optimize=True)


def show_whole_window(notebook):
    page = notebook.page
    notebook.cell(0).evaluate("cell => { cell.style.display = 'none'; }")
    notebook.command("spa:show-runs")
    page.wait_for_timeout(1000)
    top = page.locator(".jp-NotebookPanel-toolbar").bounding_box()["y"]
    return {"x": 0, "y": top - 28, "width": WIDTH, "height": 480}


def main(names):
    with (
        tempfile.TemporaryDirectory() as folder,
        running_lab(Path(folder)) as lab,
        running_browser() as browser,
        notebook_opener(lab, browser) as open_notebook,
    ):
        notebook = open_notebook(START)
        notebook.page.set_viewport_size({"width": WIDTH, "height": 2400})
        notebook.run(0)
        notebook.page.set_default_timeout(45_000)
        expect.set_options(timeout=30_000)
        for name, cells in pictures():
            if name in names or not names:
                notebook.replace_cells(0, *cells, CLEAR_UP)
                for cell in range(len(cells)):
                    notebook.run(cell)
                take(notebook, len(cells) - 1, name, lab.root)
                notebook.page.evaluate("() => jupyterapp.shell.collapseRight()")
                notebook.run(len(cells))
                print(name, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
