"""What runs put in a notebook, and how the panel and `%spa` steer later ones."""

import json

FAILS = "dirty.map(parse).sum()"


def press_and_wait(kernel, panel, command, **arguments):
    kernel.press(panel, command, **arguments)
    kernel.wait_for(lambda: not (panel["run"]["activity"] or {}).get("busy"))


def test_slow_clean_job_shows_progress_and_leaves_one_line(kernel):
    code = "%%spadebug\ndirty.map(lambda text: time.sleep(0.25)).count()"
    cell = kernel.start(code)
    kernel.wait_for(lambda: cell.panels and cell.panel["run"]["stages"])
    panel = cell.panel
    kernel.finish(cell)
    assert panel["closed"]
    assert len(json.dumps(panel)) < 5000
    assert [output["type"] for output in cell.outputs] == ["display_data", "execute_result"]
    assert cell.texts[0].startswith("Spa: 1 action")

    widgets = len(kernel.widgets)
    assert len(kernel.run(code, allow_stdin=False).texts) == 1
    assert len(kernel.widgets) == widgets


def test_find_all_updates_the_static_copy_and_a_rerun_closes_the_panel(kernel):
    cell = kernel.run(f"%%spadebug\n{FAILS}", cell_id="again")
    press_and_wait(kernel, cell.panel, "find_all", side_effects=False)
    kernel.wait_for(lambda: "2 of 10 records failed" in cell.texts[0])
    kernel.press(cell.panel, "step_through", checkpoint=cell.panel["member"]["id"])
    kernel.wait_for(lambda: cell.panel["stop"])
    kernel.run("pass", cell_id="again")
    assert cell.panel["closed"]


def test_locate_says_when_it_finds_nothing(kernel):
    cell = kernel.run("%%spadebug\ndirty.repartition(2).map(parse).count()")
    press_and_wait(kernel, cell.panel, "locate", checkpoint=cell.panel["member"]["id"])
    assert "cannot tell where" in cell.panel["run"]["activity"]["text"]


def test_stop_ends_find_all(kernel):
    cell = kernel.run(
        "%%spadebug\nsc.parallelize([0, 60], 1).map(lambda n: time.sleep(n) or 1 / n).count()"
    )
    kernel.press(cell.panel, "find_all", side_effects=False)
    kernel.wait_for(lambda: any(stage["running"] for stage in cell.panel["run"]["stages"]))
    press_and_wait(kernel, cell.panel, "stop")
    assert cell.panel["run"]["activity"] == {"text": "Stopped.", "busy": False, "failed": False}
    assert [group["errorType"] for group in cell.panel["groups"]] == ["ZeroDivisionError"]


def test_spa_on_is_silent_in_cells_with_no_action_and_keeps_the_last_run(kernel):
    kernel.run("%spa on --ignore 20% -o latest --break later")
    cell = kernel.run(FAILS)
    assert (cell.value, cell.printed) == ("44", "")
    assert "ignored 2 of 10 records" in cell.texts[0]
    assert cell.panel["run"]["findings"] == []
    assert kernel.run("x = 1").outputs == []
    assert [output["type"] for output in kernel.run("1 / 0").outputs] == ["error"]
    assert kernel.value("latest is spa.last_run(), latest.ignored.count") == "(True, 2)"
    assert kernel.run("%spa last").panel["run"]["ignoredTally"] == "2 of 10 records ignored"
    assert kernel.run(f"%%spadebug --mode debug\n{FAILS}").status == "error"
    cell = kernel.run("def later(text):\n    return text\ndirty.map(later).count()")
    assert cell.panel["run"]["hitTally"] == "10 hits"


def test_panels_mode_holds_for_cells_that_name_none_until_spa_on_or_off(kernel):
    panel = kernel.run(f"%%spadebug\n{FAILS}").panel
    kernel.press(panel, "set_mode", mode="ignore", threshold=500)
    assert panel["run"]["activity"]["failed"]
    kernel.press(panel, "set_mode", mode="ignore", threshold=25)
    assert "ignore mode, up to 25% (chosen in a panel)" in kernel.run("%spa status").printed
    assert kernel.value(f"%%spadebug\n{FAILS}") == "44"
    own = kernel.run(f"%%spadebug --ignore 5\n{FAILS}")
    assert own.error.startswith("IgnoreLimitExceeded")
    assert own.panel["run"]["nextMode"] is None
    kernel.run("%spa on --ignore 3")
    assert panel["run"]["nextMode"] == {"mode": "ignore-and-debug", "threshold": 3}
    kernel.run("%spa off")
    assert panel["run"]["nextMode"] == {"mode": "debug", "threshold": 100}


def test_gutter_conditions_are_checked_and_masked(kernel):
    panel = kernel.run(f"%%spadebug\n{FAILS}").panel
    frame = panel["group"]["stack"][-1]
    line = next(line["number"] for line in frame["lines"] if line["current"])
    place = {"file": frame["file"], "line": line}
    kernel.press(panel, "set_breakpoint", **place, when="text ==")
    assert (panel["run"]["activity"]["failed"], panel["run"]["gutter"]) == (True, [])
    kernel.press(panel, "set_breakpoint", **place, when="text == 'db://me:hunter2@host'")
    shown = panel["run"]["gutter"][0]["when"] + kernel.run("%spa status").printed
    kernel.press(panel, "clear_breakpoint", **place)
    assert shown.count("@host") == 2 and "hunter2" not in shown
    assert panel["run"]["gutter"] == []


def test_blocks_in_a_loop_share_one_line_and_a_few_panels(kernel):
    cell = kernel.run("for _ in range(5):\n    with spa.debug(): dirty.count()")
    assert len(cell.outputs) == 1
    assert cell.texts[0].startswith("Spa: 5 runs, 5 actions, no failures")
    cell = kernel.run(
        f"for mode in ['ignore'] * 5 + ['debug']:\n    with spa.debug(mode=mode): {FAILS}"
    )
    assert [panel["run"]["status"] for panel in cell.panels] == ["succeeded"] * 2 + ["failed"]
    assert "Spa: 3 more runs without a panel: 6 records ignored" in cell.texts


def test_batches_of_a_stream_show_under_their_with_statement(kernel):
    home = kernel.run(
        "batches = []\n"
        "def each(batch, number):\n"
        "    with spa.debug(mode='ignore'):\n"
        f"        dirty.count() if number else {FAILS}\n"
        "    batches.append(number)"
    )
    kernel.run(
        "rows = spark.readStream.format('rate-micro-batch').option('rowsPerBatch', 1).load()\n"
        "query = rows.writeStream.foreachBatch(each).start()"
    )
    other = kernel.run("while len(batches) < 3 and query.isActive: time.sleep(0.1)\nquery.stop()")
    assert other.of_type("display_data") == []
    assert home.panel["run"]["ignoredTally"] == "2 of 10 records ignored"
    assert len(home.texts) == 1


def test_find_all_lists_the_header_and_the_titles_with_commas(kernel, outside_data):
    movies = outside_data("data/dirty/movies.csv")
    cell = kernel.run(
        f"%%spadebug -o run\nsc.textFile({str(movies)!r})"
        ".map(lambda line: int(line.split(',')[6])).sum()"
    )
    press_and_wait(kernel, cell.panel, "find_all", side_effects=False)
    assert cell.panel["run"]["tally"].startswith("21 of 1,795 records failed")
    lines = movies.read_text().splitlines()
    bad = [line for line in lines if not line.split(",")[6].isdecimal()]
    found = "sorted(each.record for each in run.failures[0].checkpoints)"
    assert kernel.value(f"{found} == {sorted(bad)!r}") == "True"
    assert kernel.value("[run.failures[0].checkpoints[n].locate().line for n in (0, 1, -1)]") == (
        "[1, 339, 1653]"
    )
