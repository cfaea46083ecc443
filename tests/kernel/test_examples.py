"""The notebooks that retell the study run from top to bottom, and reach the right answers."""

import ast
import json
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager
from nbclient import NotebookClient

EXAMPLES = Path(__file__).parents[2] / "example_notebooks"


def executed(name, new_manager):
    """The value of each cell that has one, and all that the cells showed."""
    notebook = nbformat.read(EXAMPLES / name, as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells)
    client = NotebookClient(notebook, km=new_manager(AsyncKernelManager), timeout=180)
    client.execute(cleanup_kc=True)
    for cell in cells:
        failed = any(output.output_type == "error" for output in cell.outputs)
        assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.source
    outputs = [output for cell in cells for output in cell.outputs]
    shown = json.dumps(outputs, ensure_ascii=False)
    assert "Spa could not" not in shown
    assert "0 still failing; 0 of" in shown
    assert "The code after the action did not run" not in shown
    values = (each for each in outputs if each.output_type == "execute_result")
    return [each.data["text/plain"] for each in values], shown


def test_k_means_finds_the_likes_that_the_tweets_were_made_from(new_manager):
    values, shown = executed("kmeans_tweets.ipynb", new_manager)
    assert values[0] == "1020"
    assert "cafÃ©" in ast.literal_eval(values[2])
    assert "meant: café" in shown
    assert ast.literal_eval(values[-1]) == {
        "coffee": pytest.approx([5, 60, 400], rel=0.02),
        "python": pytest.approx([10, 150, 900], rel=0.02),
        "spark": pytest.approx([20, 300, 2000], rel=0.02),
    }


def test_id3_finds_the_rule_that_the_reviews_were_made_by(new_manager):
    values, shown = executed("id3_reviews.ipynb", new_manager)
    assert values[0] == "4"
    assert isinstance(ast.literal_eval(values[2]), dict)
    assert "stars of the hits: {2}" in shown and "stars < 2 is False" in shown
    assert ast.literal_eval(values[-1]) == {
        "tone=critical": "helpful",
        "tone=glowing": {"length=long": "helpful", "length=short": "unhelpful"},
        "tone=lukewarm": "unhelpful",
    }
