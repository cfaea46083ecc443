"""`--background` leaves the kernel free while a cell's actions run."""

import pytest


@pytest.fixture
def gate(kernel, tmp_path):
    """Tasks over `gated` wait until this file exists."""
    file = tmp_path / "open"
    kernel.run(
        "import os\n"
        f"def wait(text):\n    while not os.path.exists({str(file)!r}): time.sleep(0.02)\n"
        "    return text\n"
        "gated = dirty.coalesce(1).map(wait)"
    )
    yield file
    file.touch()


def test_kernel_is_free_and_unarmed_and_the_cell_goes_on_in_its_own_output(kernel, gate):
    cell = kernel.run(
        "%%spadebug --background --ignore 20\nsc.setJobGroup('slow', 'a slow job')\n"
        "print(gated.map(parse).sum())\ndirty.count()"
    )
    assert cell.status == "ok"
    kernel.wait_for(lambda: cell.panels and cell.panel["run"]["stages"])
    assert "running in the background" in kernel.run("%spa status").printed
    assert kernel.value("len(sc.statusTracker().getJobIdsForGroup('slow'))") == "1"
    assert kernel.value("dirty.count(), sc.getLocalProperty('spark.jobGroup.id')") == "(10, None)"
    gate.touch()
    kernel.wait_for(lambda: cell.panels and cell.panel["run"]["status"] == "succeeded")
    assert (cell.printed, cell.value) == ("44\n", "10")
    assert kernel.value("spa.last_run()._session.actions.count") == "2"


def test_failure_pauses_the_cell(kernel):
    cell = kernel.run("%%spadebug --background -o run\n1 + dirty.map(parse).sum()")
    kernel.wait_for(lambda: cell.of_type("error"))
    assert cell.error.startswith("ValueError at cell")
    kernel.run("run.resume(ignore=20)")
    assert (cell.value, cell.panel["run"]["status"]) == ("45", "succeeded")


def test_stop_ends_the_cell_in_one_line(kernel, gate):
    cell = kernel.run("%%spadebug --background\ngated.count()\nprint('not reached')")
    kernel.wait_for(lambda: cell.panels and cell.panel["run"]["stages"])
    kernel.press(cell.panel, "stop")
    kernel.wait_for(lambda: cell.of_type("error") and cell.texts)
    assert cell.error == "KeyboardInterrupt: the Spark job was cancelled."
    assert "not reached" not in cell.printed and "interrupted" in cell.texts[0]


def test_rerun_cancels_the_job_despite_a_bare_except(kernel, gate):
    cell = kernel.run(
        "%%spadebug --background\nwhile True:\n    try: gated.count()\n    except: pass", "loop"
    )
    kernel.wait_for(lambda: cell.panels and cell.panel["run"]["stages"])
    kernel.run("pass", "loop")
    assert "background" not in kernel.run("%spa status").printed
    assert kernel.value("time.sleep(0.5); len(sc.statusTracker().getActiveJobsIds())") == "0"


@pytest.mark.parametrize(
    "code",
    [
        "%spa on --background",
        "%%spadebug --background\nimport asyncio\nawait asyncio.sleep(0)\nprint('ran')",
        "get_ipython().run_cell_magic('spadebug', '--background', 'print(1)')",
    ],
)
def test_it_is_refused_where_a_cell_cannot_pause(kernel, code):
    (line,) = kernel.run(code).printed.splitlines()
    assert line.startswith("UsageError: --background needs a cell that can pause")
