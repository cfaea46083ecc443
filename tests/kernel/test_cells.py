"""A %%spadebug cell behaves as any cell."""

import re

import pytest

FAILS = "dirty.map(parse).collect()"


@pytest.mark.smoke
def test_failing_cell_has_a_panel_a_static_copy_and_one_short_error(kernel):
    cell = kernel.run(f"%%spadebug -o run\n{FAILS}\nprint('not reached')")
    assert cell.status == "error"
    # A slow job also leaves an emptied display, where its progress was.
    shown = [output["type"] for output in cell.outputs if output.get("data") != {}]
    assert shown == ["display_data"] * 2 + ["error"]
    assert re.fullmatch(r"ValueError at cell .* line 2. The panel explains it.", cell.error)
    saved = cell.outputs[-1]["evalue"]
    assert saved.startswith("ValueError: invalid literal") and len(saved) < 400
    assert cell.panel["run"]["status"] == "failed"
    assert f"on record {cell.panel['run']['headline']['record']}" in saved
    assert "ValueError in parse" in cell.texts[0]
    assert "still running" not in cell.texts[0]
    assert kernel.value("run is spa.last_run(), run.failures[0].error_type") == (
        "(True, 'ValueError')"
    )


def test_clean_cell_keeps_its_value_magics_and_await_and_adds_one_line(kernel):
    cell = kernel.run(
        "%%spadebug\nimport asyncio\nawait asyncio.sleep(0)\n!echo shell\n%pwd\ndirty.count()"
    )
    assert (cell.value, cell.printed.strip(), cell.panels) == ("10", "shell", [])
    (line,) = cell.texts
    assert re.fullmatch(r"Spa: 1 action, no failures, [\d.]+ s", line)


def test_line_numbers_are_the_editors_even_after_blank_lines(kernel):
    cell = kernel.run("\n\n%%spadebug\n\ndirty.map(lambda text:\n    int(text)).count()")
    saved = cell.outputs[-1]["evalue"]
    assert re.search(r"in <lambda>, cell \d+ line 6\n  under count, cell \d+ line 6", saved)
    assert re.search(r" at cell \d+ line 6\.", cell.error)


def test_plain_python_error_is_left_to_ipython(kernel):
    cell = kernel.run("%%spadebug\ndirty.count()\n1 / 0")
    assert (cell.status, cell.panels, cell.texts) == ("error", [], [])
    assert "----> 3 1 / 0" in cell.error


def test_cell_after_a_debugged_one_is_stock_sparks(kernel):
    kernel.run("%%spadebug --ignore 100\nnot valid python")
    kernel.run("%%spadebug --ignore 100\npass", silent=True)
    cell = kernel.run(f"sc.setLogLevel('OFF')\n{FAILS}")
    kernel.run("time.sleep(0.5); sc.setLogLevel('WARN')")
    assert (cell.status, cell.panels) == ("error", [])
    assert "Traceback (most recent call last)" in cell.error


def test_magic_can_be_called_with_its_body_or_stacked_with_others(kernel):
    body = "dirty.map(parse).sum()"
    for code in (
        f"get_ipython().run_cell_magic('spadebug', '--ignore 20', {body!r})",
        f"%%time\n%%spadebug --ignore 20\n{body}",
        f"%%spadebug --ignore 20\n%%time\n{body}",
    ):
        cell = kernel.run(code)
        assert cell.value == "44"
        assert cell.panel["run"]["ignoredTally"] == "2 of 10 records ignored"
    cell = kernel.run(f"get_ipython().run_cell_magic('spadebug', '', {FAILS!r})")
    assert (cell.status, cell.panel["run"]["status"]) == ("error", "failed")


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ("--ignor 5", "Did you mean --ignore?"),
        ("--ignore", "expected one argument"),
        ("--ignore 101", "from 0 to 100"),
        ("--ignore nan", "from 0 to 100"),
        ("--mode skip", "Choose debug, ignore"),
        ("--window 2.5", "number of records"),
        ("--if x", "follows its own --break"),
        ("--break prase", "Did you mean parse?"),
        ("--break parse --if text ==", "not a Python expression"),
        ("--break parse --if txet", "cannot see"),
        ("-o 2nd", "name of a variable"),
    ],
)
def test_bad_option_is_one_line_and_nothing_runs(kernel, options, advice):
    cell = kernel.run(f"%%spadebug {options}\nprint('ran')")
    (line,) = cell.printed.splitlines()
    assert cell.status == "error"
    assert line.startswith("UsageError") and advice in line


def test_breakpoint_may_name_the_cells_own_newer_function(kernel):
    kernel.run("def twice(text): return text")
    cell = kernel.run(
        "%%spadebug --break twice:3 --if doubled == 'xx'  # a remark\n"
        "def twice(text):\n    doubled = text * 2\n    return doubled\ndirty.map(twice).count()"
    )
    assert cell.value == "10"
    assert cell.panel["run"]["headline"]["record"] == "'x'"


def test_find_all_option_counts_before_the_cell_ends(kernel):
    cell = kernel.run(f"%%spadebug --find-all\n{FAILS}")
    assert cell.status == "error"
    assert "2 of 10 records failed (20%)" in cell.texts[0]


def test_record_timeout_option_names_the_record_that_hangs(kernel):
    hangs = "dirty.map(lambda text: time.sleep(60 * (text == 'x'))).count()"
    (shown,) = kernel.run(f"%%spadebug --record-timeout 1\n{hangs}").texts
    assert shown.startswith("RecordTimeout") and "on record 'x'" in shown


@pytest.mark.parametrize("opening", ["%%spadebug\n", "with spa.debug(): "])
def test_post_mortem_opens_in_the_executors_frames(kernel, opening):
    kernel.run(f"{opening}dirty.filter(lambda text: text != 'y').map(parse).count()")
    assert "'got x'" in kernel.post_mortem("p 'got ' + text")


def test_interrupt_cancels_the_job(kernel):
    cell = kernel.start("%%spadebug\ndirty.map(lambda text: time.sleep(60)).count()")
    kernel.wait_for(lambda: cell.panels and cell.panel["run"]["stages"])
    kernel.manager.interrupt_kernel()
    kernel.finish(cell)
    active = kernel.value("time.sleep(1); len(sc.statusTracker().getActiveJobsIds())")
    kernel.run("sc.cancelAllJobs()")  # or a failure here would hold up every later test
    assert (cell.status, cell.panels) == ("error", [])
    assert cell.error == "KeyboardInterrupt: the Spark job was cancelled."
    assert "Traceback" not in cell.printed
    assert "interrupted" in cell.texts[0]
    assert active == "0"


def test_secrets_reach_no_output(kernel):
    kernel.run(
        "def log_in(text):\n    db_password = 'hunter' + str(2 * 1111)\n"
        "    raise PermissionError('refused ' + db_password)"
    )
    cell = kernel.run("%%spadebug\ndirty.map(log_in).count()")
    assert "refused •••" in cell.outputs[-1]["evalue"]
    assert "hunter2222" not in cell.saved


def test_loading_imports_neither_pandas_nor_the_analyses(bare_kernel):
    bare_kernel.run(
        "%load_ext spa_jupyter\n"
        "import sys, threading\n"
        "[each.join() for each in threading.enumerate() if each.name == 'spa-warm']"
    )
    loaded = set(bare_kernel.run("print(*sys.modules)").printed.split())
    assert "spa_jupyter.notebook.panel.live_panel" in loaded
    analyses = {f"spa_jupyter.{name}" for name in ("lineage", "slowness", "checks")}
    assert loaded & {"pandas", *analyses} == set()


def test_without_spark_or_java_one_line_says_what_to_do(bare_kernel):
    kernel = bare_kernel
    kernel.run("%load_ext kernel_magics\nimport os")
    (line,) = kernel.run("%%spadebug\nprint('ran')").printed.splitlines()
    assert "There is no Spark session" in line
    assert "--ignore PCT" in kernel.value("get_ipython().object_inspect_text('%%spadebug')")
    assert kernel.run("%%spadebug?").status == "ok"
    kernel.run("os.environ['JAVA_HOME'] = os.getcwd()")
    (line,) = kernel.run("%%spadebug\nspark = make_session()").printed.splitlines()
    assert "Java" in line


def test_extension_can_be_loaded_twice_reloaded_and_unloaded(kernel):
    kernel.run("%load_ext kernel_magics\n%spa on\n%reload_ext spa_jupyter")
    assert len(kernel.run("%%spadebug\ndirty.count()").texts) == 1
    kernel.run("%spa on")
    assert kernel.run("%unload_ext spa_jupyter").outputs == []
    assert kernel.run("dirty.count()").texts == []
    assert "not found" in kernel.run("%%spadebug\npass").printed
    kernel.run("%load_ext spa_jupyter")
    assert "Spa is off" in kernel.run("%spa status").printed
