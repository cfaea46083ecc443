"""The example notebooks as `make notebooks` leaves them."""

import re
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter

EXAMPLES = sorted((Path(__file__).parents[2] / "example_notebooks").glob("*.ipynb"))
ABSOLUTE_PATH = r"(?<![\w.<])/(?:tmp|home|Users|root|opt|usr|var|private|work)/[\w./-]*"


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_it_reads_in_a_plain_viewer_and_names_no_folder_of_its_author(path):
    notebook = nbformat.read(path, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert re.findall(ABSOLUTE_PATH, path.read_text(encoding="utf-8")) == []
    for cell in cells:
        assert len(nbformat.writes(nbformat.v4.new_notebook(cells=[cell])).encode()) < 200_000
    body = HTMLExporter(template_name="basic").from_notebook_node(notebook)[0]
    assert 'class="spa-' in body
    assert "<script" not in body
    assert "Spa could not" not in body
