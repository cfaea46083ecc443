import ast


def test_the_notebook_leads_to_the_line_that_it_planted(run_example):
    notebook = run_example("lineage")
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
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
