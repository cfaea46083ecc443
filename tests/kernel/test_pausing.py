"""A %%spadebug cell pauses at a failed action, and goes on or is unwound."""

import pytest

BUGGY = "def number(text):\n    return int(text)"
FIXED = "def number(text):\n    return int(text) if text.isdigit() else 0"
TOTAL = "dirty.map(number).sum()"
RESUME_IN_A_THREAD = "import threading; threading.Thread(target=run.resume).start()"


@pytest.fixture(autouse=True)
def buggy_code(kernel):
    kernel.run(f"%reload_ext spa_jupyter\nlog = []\n{BUGGY}")


def paused_cells(kernel):
    return [line for line in kernel.run("%spa status").printed.splitlines() if "paused at" in line]


def fix_and_resume(kernel):
    return kernel.run(f"{FIXED}\nrun.resume()")


@pytest.mark.smoke
def test_cell_goes_on_from_the_failed_expression_with_its_output_in_place(kernel):
    cell = kernel.run(
        "%%spadebug -o run\n"
        "def totals():\n"
        "    for part in (dirty.filter(str.isdigit), dirty, sc.parallelize(['3'], 1)):\n"
        "        log.append(100 + part.map(number).sum())\n"
        "        print('total', log[-1])\n"
        "totals()\n"
        "display('shown')\n"
        "log"
    )
    assert (cell.status, cell.printed) == ("error", "total 144\n")
    assert cell.error.startswith("ValueError at cell")
    (line,) = paused_cells(kernel)
    assert "is paused at sum, cell" in line

    other = kernel.run(f"{FIXED}\nvalue = run.resume()\nprint(log)\nvalue")
    assert (other.status, other.value, other.texts) == ("ok", "44", [])
    assert other.printed.endswith("[144, 144, 103]\n") and "did not run" not in other.printed
    assert cell.printed == "total 144\ntotal 144\ntotal 103\n"
    assert (cell.value, cell.texts[-1]) == ("[144, 144, 103]", "'shown'")
    assert cell.texts[1].startswith("Spa: resumed.")
    assert cell.panel["run"]["status"] == "succeeded"
    counts = [each.of_type("execute_result")[0]["execution_count"] for each in (cell, other)]
    assert counts[0] == counts[1] - 2
    assert paused_cells(kernel) == []


def test_resume_from_a_thread_goes_on_on_the_main_one_and_may_pause_again(kernel):
    cell = kernel.run(
        f"%%spadebug -o run\nimport threading\ntotal = {TOTAL}\n"
        "print(total, threading.current_thread().name)\n"
        "def invert(n):\n    return 1 / n\n"
        "sc.parallelize([0, 2], 1).map(invert).sum()"
    )
    assert kernel.run("run.resume()").status == "error"
    assert len(cell.of_type("error")) == len(paused_cells(kernel)) == 1
    kernel.run(f"{FIXED}\n{RESUME_IN_A_THREAD}")
    kernel.wait_for(lambda: len(cell.of_type("error")) == 2)
    assert cell.printed == "44 MainThread\n"
    assert "ZeroDivisionError" in cell.outputs[-1]["traceback"][0]
    assert "'got 0'" in kernel.post_mortem("p f'got {n}'")
    kernel.run("run.resume(ignore=50)")
    assert (cell.value, cell.panel["run"]["status"]) == ("0.5", "succeeded")


def test_later_error_is_the_paused_cells_with_its_line_and_no_frame_of_spas(kernel):
    cell = kernel.run(f"%%spadebug -o run\ntotal = {TOTAL}\ntotal / 0")
    assert fix_and_resume(kernel).status == "ok"
    cell.outputs.remove(cell.of_type("error")[0])
    assert "----> 3 total / 0" in cell.error
    assert "kernel_magics" not in cell.error and "spa_jupyter" not in cell.error
    assert cell.panel["run"]["status"] == "failed"


def test_error_on_the_driver_pauses_with_the_users_traceback(kernel):
    kernel.run("def add(a, b):\n    return a + b")
    cell = kernel.run("%%spadebug -o run\nsc.parallelize([1, '2'], 2).reduce(add)")
    assert "----> 2 sc.parallelize" in cell.error and "return a + b" in cell.error
    assert "kernel_magics" not in cell.error and "spa_jupyter" not in cell.error
    assert len(paused_cells(kernel)) == 1


def test_paused_cell_leaks_nothing_and_gets_it_all_back(kernel):
    state = (
        "sc.getLocalProperty('spark.jobGroup.id'), sc.getLocalProperty('spark.job.description'), "
        "sc.getJobTags()"
    )
    cell = kernel.run(
        "%%spadebug -o run\nimport contextlib, io\n"
        "sc.setJobGroup('mine', 'my job'); sc.addJobTag('tag')\n"
        f"with contextlib.redirect_stdout(io.StringIO()) as held:\n    print({TOTAL})\n"
        f"held.getvalue(), {state}"
    )
    assert kernel.run(f"print({state})").printed == "None None set()\n"
    assert (
        kernel.value(
            "n = run._session.actions.count; dirty.count(); run._session.actions.count - n"
        )
        == "0"
    )
    other = kernel.run(f"{FIXED}\nsc.setJobDescription('theirs')\nrun.resume()\n{state}")
    kernel.run("sc.setJobDescription(None)")
    assert other.value == "(None, 'theirs', set())"
    assert cell.value == r"('44\n', 'mine', 'my job', {'tag'})"


def test_cell_keeps_its_semicolon_time_magic_and_context(kernel):
    quiet = kernel.run(f"%%spadebug -o first\n{TOTAL};")
    timed = kernel.run(f"%%time\n%%spadebug -o run\n{TOTAL}")
    kernel.run(f"{FIXED}\nfirst.resume()")
    kernel.run("%%capture\nrun.resume();")
    assert quiet.of_type("execute_result") == [] and quiet.panel["run"]["status"] == "succeeded"
    assert timed.value == "44" and "Wall time" in timed.printed

    kernel.run("import contextvars; setting = contextvars.ContextVar('setting', default=0)")
    kernel.run("setting.set(1)")
    lasts = kernel.value("setting.get()") == "1"
    kernel.run("%%spadebug\nfrom math import *\nsetting.set(2)")
    assert kernel.value("setting.get(), floor(pi)") == ("(2, 3)" if lasts else "(0, 3)")


@pytest.mark.parametrize(
    ("body", "pauses"),
    [
        (f"try:\n    {TOTAL}\nexcept KeyError:\n    pass", False),
        (f"def f():\n    {TOTAL}\ntry:\n    f()\nexcept Exception:\n    raise", False),
        (f"try:\n    def f():\n        with nothing: {TOTAL}\nexcept:\n    pass\nf()", True),
        (f"try:\n    1 / 0\nexcept ZeroDivisionError:\n    {TOTAL}", True),
        (f"try:\n    pass\nexcept:\n    pass\nelse:\n    {TOTAL}\nfinally:\n    pass", True),
        (f"with contextlib.suppress(Exception):\n    {TOTAL}", True),
        (f"stack = contextlib.ExitStack()\nstack.callback(lambda: {TOTAL})\nstack.close()", False),
        (f"@contextlib.contextmanager\ndef f():\n    yield {TOTAL}\nwith f(): pass", True),
        (f"import asyncio\nawait asyncio.sleep(0)\n{TOTAL}", False),
        (f"%%capture\n{TOTAL}", False),
        (f"with spa.debug(): {TOTAL}", False),
        (f"with ThreadPoolExecutor(1) as pool: pool.submit(lambda: {TOTAL}).result()", False),
    ],
)
def test_whether_a_failed_action_pauses_depends_on_what_is_around_it(kernel, body, pauses):
    kernel.run(
        "import contextlib; from concurrent.futures import ThreadPoolExecutor\n"
        "nothing = contextlib.nullcontext()"
    )
    kernel.run(f"%%spadebug\n{body}")
    assert kernel.value("spa.last_run().failures[0].error_type") == "'ValueError'"
    assert len(paused_cells(kernel)) == pauses


def test_limit_pauses_only_when_debugging(kernel):
    kernel.run(f"%%spadebug --mode ignore --ignore 5\n{TOTAL}")
    assert paused_cells(kernel) == []
    cell = kernel.run(f"%%spadebug --ignore 5 -o run\n{TOTAL}")
    assert cell.error.startswith("IgnoreLimitExceeded")
    kernel.run("run.resume(ignore=20)")
    assert cell.value == "44"


def test_resume_with_no_paused_cell_updates_the_panel_and_its_copy(kernel):
    kernel.run("%spa on -o run")
    cell = kernel.run(f"{TOTAL}\nprint('not reached')")
    kernel.run("%spa off")
    before = cell.texts[0]
    other = fix_and_resume(kernel)
    assert other.value == "44" and "did not run" in other.printed
    assert (cell.printed, cell.panel["run"]["status"]) == ("", "succeeded")
    assert len(cell.texts) == 1 and cell.texts[0] != before


@pytest.mark.parametrize(
    ("code", "cell_id"),
    [("run.discard()", None), ("pass", "paused"), ("%reload_ext spa_jupyter", None)],
)
def test_giving_up_runs_finally_blocks_and_frees_spark(kernel, code, cell_id):
    kernel.run("before = set(sc._jsc.getPersistentRDDs())")
    held = "len(set(sc._jsc.getPersistentRDDs()) - before)"
    cell = kernel.run(
        f"%%spadebug -o run\ntry:\n    {TOTAL}\nfinally:\n    log.append(dirty.count())\n"
        "log.append('went on')",
        cell_id="paused",
    )
    assert kernel.value("log") == "[]" and kernel.value(held) != "0"
    assert kernel.run(code, cell_id).outputs == []
    assert (kernel.value("log"), kernel.value(held), paused_cells(kernel)) == ("[10]", "0", [])
    assert len(cell.of_type("error")) == 1
    assert cell.texts[-1].startswith("Spa: discarded")


def test_cell_that_swallows_everything_cannot_stay_alive(kernel):
    kernel.run(
        "%%spadebug -o run\nimport contextlib\n"
        f"with contextlib.suppress(BaseException): {TOTAL}\nlog.append('went on')"
    )
    kernel.run("run.discard()")
    kernel.run(
        "%%spadebug -o run\nwhile True:\n"
        f"    with contextlib.suppress(BaseException): log.append({TOTAL})"
    )
    assert kernel.value(f"{FIXED}\nrun.discard(); log") == "[]"
    assert paused_cells(kernel) == []


def test_only_the_latest_paused_cells_are_kept(kernel):
    code = "%%spadebug\ntry: sc.parallelize('x', 1).map(int).count()\nfinally: log.append({})"
    cells = [kernel.run(code.format(number)) for number in range(9)]
    assert (kernel.value("log"), len(paused_cells(kernel))) == ("[0]", 8)
    assert "only the latest 8" in cells[0].texts[-1]


def test_cell_that_went_on_by_itself_can_be_interrupted(kernel):
    cell = kernel.run(f"%%spadebug -o run\n{TOTAL}\nprint('on', flush=True)\ntime.sleep(60)")
    kernel.run(f"{FIXED}\n{RESUME_IN_A_THREAD}")
    kernel.wait_for(lambda: cell.printed)
    kernel.manager.interrupt_kernel()
    kernel.wait_for(lambda: cell.panel["run"]["status"] == "interrupted")
    assert cell.of_type("error")[-1]["ename"] == "KeyboardInterrupt"
    assert kernel.value("1 + 1") == "2"
