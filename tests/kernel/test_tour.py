import json
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

TOUR = Path(__file__).parents[2] / "example_notebooks" / "tour.ipynb"


def test_tour_is_committed_without_outputs():
    assert not any(cell.get("outputs") for cell in nbformat.read(TOUR, as_version=4).cells)


def test_tour_runs_and_fails_only_where_it_says(new_manager, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    tour = nbformat.read(TOUR, as_version=4)
    NotebookClient(tour, km=new_manager(AsyncKernelManager), timeout=180).execute(cleanup_kc=True)

    for cell in tour.cells:
        failed = any(output.output_type == "error" for output in cell.get("outputs", ()))
        assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.source
    outputs = json.dumps([cell.get("outputs") for cell in tour.cells])
    for said in (
        "1,700 of 10,000 records failed (17%), in 3 groups",
        "900 x ValueError",
        "over the limit of 5%",
        "800 of 10000 ignored",
        "Breakpoint hit",
        "Watchpoint hit",
    ):
        assert said in outputs
    assert "Spa could not" not in outputs
    (rejects,) = tmp_path.glob("spa-tour-*/rejects.jsonl")
    assert len(rejects.read_text().splitlines()) == 800
    assert len(nbformat.writes(tour)) < 1_500_000
