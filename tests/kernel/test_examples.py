"""The example notebooks run from top to bottom, and reach the right answers."""

import ast
import json
import re

import nbformat
import pytest


def outputs_of(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def fixed_and_resumed(notebook):
    """The value of each cell that has one, and all that the cells showed."""
    outputs = outputs_of(notebook)
    shown = json.dumps(outputs, ensure_ascii=False)
    assert "0 still failing; 0 of" in shown
    assert "Applied to" in shown
    assert "The code after the action did not run" not in shown
    values = (each for each in outputs if each.output_type == "execute_result")
    return [each.data["text/plain"] for each in values], shown


def test_k_means_finds_the_likes_that_the_tweets_were_made_from(run_example):
    values, shown = fixed_and_resumed(run_example("kmeans_tweets"))
    assert values[0] == "1020"
    assert "cafÃ©" in ast.literal_eval(values[2])
    assert "meant: café" in shown
    assert ast.literal_eval(values[-1]) == {
        "coffee": pytest.approx([5, 60, 400], rel=0.02),
        "python": pytest.approx([10, 150, 900], rel=0.02),
        "spark": pytest.approx([20, 300, 2000], rel=0.02),
    }


def test_id3_finds_the_rule_that_the_reviews_were_made_by(run_example):
    values, shown = fixed_and_resumed(run_example("id3_reviews"))
    assert values[0] == "4"
    assert isinstance(ast.literal_eval(values[2]), dict)
    assert "stars of the hits: {2}" in shown and "stars < 2 is False" in shown
    assert ast.literal_eval(values[-1]) == {
        "tone=critical": "helpful",
        "tone=glowing": {"length=long": "helpful", "length=short": "unhelpful"},
        "tone=lukewarm": "unhelpful",
    }


def test_the_tour_shows_what_it_says(run_example, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    tour = run_example("tour")
    outputs = json.dumps(outputs_of(tour))
    for said in (
        "12 x CAST_INVALID_INPUT",
        "8 x DIVIDE_BY_ZERO",
        "sold - returned -> 0",
        "8 cured, 12 still failing",
        "12 of 2000 ignored",
        "|north|",
        "1,700 of 10,000 records failed (17%), in 3 groups",
        "900 x ValueError",
        "over the limit of 5%",
        "800 of 10000 ignored",
        "Breakpoint hit",
        "Watchpoint hit",
    ):
        assert said in outputs
    (rejects,) = tmp_path.glob("spa-tour-*/rejects.jsonl")
    assert len(rejects.read_text().splitlines()) == 800
    # nbclient stores each panel's code too, which does not depend on the run.
    (widgets,) = tour.metadata["widgets"].values()
    code = [
        each["state"].pop(name, "")
        for each in widgets["state"].values()
        for name in ("_esm", "_css")
    ]
    assert max(map(len, code)) < 250_000
    assert max(len(json.dumps(cell.get("outputs"))) for cell in tour.cells) < 200_000
    assert len(nbformat.writes(tour)) < 1_100_000


def test_each_planted_ride_is_named(run_example):
    notebook = run_example("dataframes")
    cells = [json.dumps(cell.outputs) for cell in notebook.cells if cell.cell_type == "code"]
    _, division, row, batch, resumed, group, silent, records = cells
    assert "try_divide" in division and "ride=940" in row
    assert "2024-02-30" in batch and "ignored 1 of 2,000" in batch + resumed
    assert "new dock" in group
    assert "null" in silent and "90.0" in records
    assert "QueryContextLogger" not in division


def test_the_checks_notebook_finds_the_faults_that_it_plants(run_example):
    notebook = run_example("pipeline_checks")
    outputs = outputs_of(notebook)
    results = [each.data for each in outputs if each.output_type == "execute_result"]
    assert all("text/html" in each for each in results[1:])
    sampled, stages, rounded, tolerated, faulty, mended = (each["text/plain"] for each in results)

    size, equal = ast.literal_eval(sampled)
    assert 900 < size < 1100 and equal
    assert stages.startswith("The data stops lining up at 'cleaned'")
    assert "differ only in case" in stages and re.search(r"joined .* \d+ duplicated", stages)
    assert "'pricing 1'" in rounded and "Columns that changed: total" in rounded
    assert "could have been missed" in tolerated
    assert re.findall(r"^(\w+), cell 6 line (\d+)", faulty, re.MULTILINE) == [
        ("nondeterministic", "7"),
        ("order_dependent", "8"),
        ("recomputed", "7"),
    ]
    assert mended == "No findings"


def test_the_lineage_notebook_leads_to_the_line_that_it_planted(run_example):
    notebook = run_example("lineage")
    outputs = outputs_of(notebook)
    assert "SpaWarning" not in str(outputs)
    results = [output.data for output in outputs if output.output_type == "execute_result"]
    _, graph, culprit, _, _, inputs, reached = results
    assert "250 records" in graph["text/html"] and "rain.csv, line 3" in graph["text/html"]
    assert ast.literal_eval(culprit["text/plain"])[:2] == ("G0166,basin2,-9999", 167)
    assert ast.literal_eval(inputs["text/plain"]) == [
        (167, ("G0166", "basin2", -9999)),
        (None, ("basin2", "south")),
    ]
    assert "region='north'" in reached["text/plain"]


def test_the_slow_runs_notebook_explains_more_data_slower_code_and_skew(run_example):
    notebook = run_example("slow_runs")
    outputs = outputs_of(notebook)
    *views, answer = (each.data for each in outputs if each.output_type == "execute_result")
    data, code, skew = (" ".join(view["text/plain"].split("\n\n")[1].split()) for view in views)
    assert "input_rows rows read rose from 200 to 1,600" in data[:60]
    assert code.split()[2] == "time_per_row"
    assert "mapValues(price)" in code and "the fraud check" in code
    assert "heaviest keys are 'north' (750 rows), 'south' (30 rows)" in skew
    assert answer["text/plain"] == "('skew', True)"
    assert all("spa-waterfall" in view["text/html"] for view in views)
    lines = [each.data.get("text/plain", "") for each in outputs if "data" in each]
    assert any(line.startswith("Slower than usual") and "input_rows" in line for line in lines)
