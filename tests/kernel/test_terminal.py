"""IPython in a terminal, where there is no kernel."""

import json
import subprocess
import sys


def test_terminal_pauses_and_knows_a_cell_by_its_source(tmp_path):
    cell = (
        "%%spadebug -o run\ntry: print('total', sc.parallelize([1, 0]).map(invert).sum())\n"
        "finally: print('left')"
    )
    cells = [
        "%load_ext spa_jupyter\nimport pyspark\nsc = pyspark.SparkContext('local[1]')",
        "def invert(n): return 1 / n",
        "%%spadebug --background\npass",
        cell,
        cell,
        "def invert(n): return n and 1 / n",
        "run.resume();",
        "def invert(n): return 1 / n",
        cell,
    ]
    script = (
        "import json, sys\nfrom IPython.terminal.interactiveshell import TerminalInteractiveShell\n"
        "shell = TerminalInteractiveShell.instance(simple_prompt=True)\n"
        "for cell in json.loads(sys.argv[1]): shell.run_cell(cell, store_history=True)"
    )
    result = subprocess.run(
        ["env", f"IPYTHONDIR={tmp_path}", sys.executable, "-c", script, json.dumps(cells)],
        capture_output=True,
        text=True,
        timeout=120,
    )
    said = [line for line in result.stdout.splitlines() if line.startswith(("left", "total"))]
    assert said == ["left", "total 1.0", "left"], result.stdout
    assert "--background needs" in result.stderr
    assert "Spa could not" not in result.stderr and "Traceback" not in result.stderr


def test_terminal_prints_the_run_as_text(tmp_path):
    script = tmp_path / "job.ipy"
    script.write_text(
        "%load_ext spa_jupyter\nfrom pyspark import SparkContext\nsc = SparkContext('local[1]')\n"
        "cell = '%%spadebug --find-all\\nsc.parallelize([1, 0]).map(lambda n: 1 / n).sum()'\n"
        "get_ipython().run_cell(cell, store_history=True)\n"
    )
    command = [sys.executable, "-m", "IPython", f"--ipython-dir={tmp_path}", str(script)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert "1 of 2 records failed (50%)" in result.stdout
    assert "org.apache.spark" not in result.stdout + result.stderr
    assert "Spa could not" not in result.stderr
