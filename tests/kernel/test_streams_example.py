def test_the_streams_notebook_names_its_record_and_goes_on(run_example):
    shown = str([cell.get("outputs") for cell in run_example("streams").cells])
    assert "invalid literal for int()" in shown and "3 batches, 60 rows read" in shown
    assert "1 cured" in shown and "'text/plain': '60'" in shown
    assert "|  P14|     --|CAST_INVALID_INPUT|" in shown
