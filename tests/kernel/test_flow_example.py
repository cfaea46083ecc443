def test_the_flights_notebook_finds_its_three_bugs_and_mends_them(run_example):
    outputs = (
        each for cell in run_example("silent_bugs").cells for each in cell.get("outputs", ())
    )
    results = [each.data["text/plain"] for each in outputs if each.output_type == "execute_result"]
    faulty, missing, nulls, mended = results
    assert all(kind in faulty for kind in ("3 findings", "join_fanout", "join_unmatched", "nulled"))
    assert "no partner on the right by `tailnum`" in " ".join(missing.split())
    assert "null_in_source" in nulls and "nulled" in nulls
    assert "no findings" in mended
