import sys

import pytest
from pyspark import cloudpickle

from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.masking import Masker
from spa_jupyter.patching.modules import reload
from spa_jupyter.patching.patcher import Patcher
from spa_jupyter.spark.unpickling import load
from spa_jupyter.stepping.python.window import try_fix
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.stepper import Stepper


def failed(function, records):
    command, window = cloudpickle.dumps(function), cloudpickle.dumps(records)
    patcher = Patcher(lambda: {"f": load(command, None)}, Masker())

    def load_steps(current):
        steps = [Step("map", Shape.MAP, load(command, None), True)]
        return patcher.current(steps) if current else steps

    return Replayable(load_steps, lambda: load(window, None), 0, 0, 0, running=patcher.running)


def outcome(trial):
    groups = trial.cured, trial.still_failing, trial.changed
    return *([tried.value for tried in group] for group in groups), trial.unchanged


def test_each_record_is_sorted_once_by_what_the_fix_does_to_it(run_cell, capsys):
    source = failed(run_cell("def f(s): return int(s)").f, ["1", "2", "3", "4.5", "x"])
    run_cell("def f(s):\n    print(s)\n    return {'2': 0}.get(s, int(float(s))) // (s != '3')")
    assert outcome(try_fix([source, source])) == (["4.5"], ["x"], ["2", "3"], 1)
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(
    "result",
    [
        "float('nan')",
        "numpy.array([n, numpy.nan])",
        "(m for m in range(n))",
        "Box(n)",
        "{'a': [Box({n})]}",
        "random.random()",
    ],
)
def test_equal_results_are_unchanged_whatever_eq_says(run_cell, result):
    cell = """
        import numpy, random
        class Box:
            def __init__(self, n): self.n = n
            def version(self): return VERSION
        def f(n): return VERSION and RESULT
    """.replace("RESULT", result)
    source = failed(run_cell(cell.replace("VERSION", "1")).f, [1, 2])
    run_cell(cell.replace("VERSION", "2"))
    assert outcome(try_fix([source])) == ([], [], [], 2)


def test_records_of_a_redefined_class_get_its_methods(run_cell):
    cell = "class Row:\n    def get(self): return {}\n"
    notebook = run_cell(
        cell.format("1 / 0") + "f = lambda row: isinstance(row, Row) and row.get()\nrow = Row()"
    )
    source = failed(notebook.f, [notebook.row])
    run_cell(cell.format("1"))
    assert len(try_fix([source]).cured) == 1
    assert type(notebook.row) is not notebook.Row


@pytest.mark.parametrize("reloaded", [False, True])
def test_a_changed_module_is_tried_and_left_as_it_was(tmp_path, monkeypatch, reloaded):
    monkeypatch.syspath_prepend(tmp_path)
    (tmp_path / "tried.py").write_text("BY = 0\ndef f(n): return n and n / BY")
    module = __import__("tried")
    try:
        source = failed(module.f, [0, 1])
        (tmp_path / "tried.py").write_text("BY = 2\ndef f(n): return n and n // BY")
        if reloaded:
            reload([module])
        space, code = dict(vars(module)), module.f.__code__
        assert outcome(try_fix([source])) == outcome(try_fix([source])) == ([1], [], [], 1)
        assert (vars(module), module.f.__code__) == (space, code)
        stepper = Stepper(source)
        stepper.restart()
        assert stepper.to_action_result() == [0, 0]
        assert (vars(module), module.f.__code__) == (space, code)
    finally:
        del sys.modules["tried"]


def test_an_endless_record_leaves_time_for_the_others(run_cell):
    source = failed(run_cell("def f(n): return 1 / n").f, [0, 1])
    run_cell("def f(n):\n    while not n:\n        n = 0\n    return 1 / n")
    trial = try_fix([source], seconds=2)
    assert outcome(trial) == ([], [0], [], 1)
    assert trial.still_failing[0].after.error_type == "ReplayTimeout"


@pytest.mark.parametrize("use", ["price", "lambda n: price(n) + RATE", "Scale().apply"])
def test_restart_uses_the_notebooks_current_definitions(run_cell, use):
    cell = """
        RATE = {0}
        def price(n): return n * RATE + {0}
        class Scale:
            def apply(self, n): return price(n)
        function = {1}
    """
    function = run_cell(cell.format(1, use)).function
    old, stepper = function(5), Stepper(failed(function, [5]))
    new = run_cell(cell.format(10, use)).function(5)
    assert stepper.to_action_result() == [old]
    stepper.restart()
    assert stepper.to_action_result() == [new] != [old]
