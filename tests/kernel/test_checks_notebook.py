import ast
import re


def test_the_notebook_finds_the_faults_that_it_plants(run_example):
    notebook = run_example("pipeline_checks")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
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
