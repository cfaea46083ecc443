import pickle

import pytest
from pyspark import cloudpickle

from spa_jupyter.executor.pipeline import Shape, Step
from spa_jupyter.stepping.current_code import with_current_code
from spa_jupyter.stepping.replayable import Replayable
from spa_jupyter.stepping.stepper import Stepper

CELL = """
from functools import partial
RATE = {0}
def helper(n): return n * RATE + {0}
def price(n): return helper(n)
def twice(f): return lambda n: 2 * f(n)
@twice
def decorated(n): return n * {0}
def make(k):
    def add(n): return n + k * {0}
    return add
class Scale:
    def apply(self, n): return n * {0}
"""


def copy(value):
    return pickle.loads(cloudpickle.dumps(value))


@pytest.mark.parametrize(
    "expression",
    [
        "price",
        "lambda n: helper(n) + RATE",
        "partial(price)",
        "decorated",
        "make(2)",
        "Scale().apply",
        "twice(price)",
    ],
)
def test_restart_uses_the_notebooks_current_definitions(run_cell, expression):
    notebook = run_cell(CELL.format(1) + f"function = {expression}")
    pickled, old = cloudpickle.dumps(notebook.function), notebook.function(5)

    def load_steps(current):
        steps = [Step("map", Shape.MAP, pickle.loads(pickled), True)]
        return with_current_code(steps, copy) if current else steps

    stepper = Stepper(Replayable(load_steps, lambda: [5], 0, 0, 0))
    new = run_cell(CELL.format(10) + f"function = {expression}").function(5)
    assert stepper.to_action_result() == [old]
    stepper.restart()
    assert stepper.to_action_result() == [new] != [old]
