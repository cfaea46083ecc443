"""Workers have no Spa, so what they are sent must bring all that it needs."""

import pickle
import subprocess
import sys

from pyspark import cloudpickle

from spa_jupyter.executor.by_value.lines import at_rows
from spa_jupyter.spark.shipping import shell_around


def printed_without_spa(script, pickled):
    start = "import pickle, sys; sys.modules['spa_jupyter'] = None\n"
    load = "sent = pickle.load(sys.stdin.buffer)\n"
    command = [sys.executable, "-c", start + load + script]
    done = subprocess.run(command, input=pickled, capture_output=True, check=True)
    return done.stdout.decode().strip(), done.stderr.decode()


def test_a_shell_loads_the_guards_that_it_needs_and_no_others():
    script = "print(sent, *sorted(n.partition('.')[2] for n in sys.modules if '_spa_exec' in n))"
    printed, errors = printed_without_spa(script, shell_around(pickle.dumps("command"), {}))
    command, *loaded = printed.split()
    assert (command, errors) == ("command", "")
    assert "shell" in loaded and "rdd" not in loaded


def test_a_function_for_spas_own_jobs_travels_by_value():
    script = "print(sent({0}, range(-1, 1), str.strip, [(0, 'name'), (5, ' '), (7, 'ann')]))"
    assert printed_without_spa(script, cloudpickle.dumps(at_rows))[0] == "(3, [(2, 7, 0)])"
