import json
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "example_notebooks" / "dataframes.ipynb"


def test_each_planted_ride_is_named(new_manager):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    client = NotebookClient(notebook, km=new_manager(AsyncKernelManager), timeout=180)
    client.execute(cleanup_kc=True)
    cells = [json.dumps(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"]
    _, division, row, batch, resumed, group, silent, records = cells
    assert "try_divide" in division and "ride=940" in row
    assert "2024-02-30" in batch and "ignored 1 of 2,000" in batch + resumed
    assert "new dock" in group
    assert "null" in silent and "90.0" in records
    assert "Spa could not" not in "".join(cells)
    assert "QueryContextLogger" not in division
