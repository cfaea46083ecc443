"""How long a failure takes to reach the front end, from a real kernel."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_client.manager import run_kernel

from benchmarks import jobs
from benchmarks.measuring import Result, compare

_SET_UP = """
%load_ext spa_jupyter
import json
from benchmarks.jobs import start_spark
sc = start_spark().sparkContext
"""
_JOB = 'sc.textFile({path!r}, 4).map(lambda line: len(json.loads(line)["text"])).sum()'
_CASES = {
    "A failure in the last tenth of a job: panel against stock error": 0.9,
    "A failure on a job's first record: panel against stock error": 0.0,
}


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    if not any(map(wanted, _CASES)):
        return
    lines = Path(jobs.write_tweets(folder / "failing.json", 400_000)).read_text().splitlines()
    with run_kernel(cwd=Path(__file__).parents[1]) as kernel:
        kernel.execute_interactive(_SET_UP, output_hook=lambda message: None)
        for name in filter(wanted, _CASES):
            at, path = int(_CASES[name] * len(lines)), folder / f"failing-{_CASES[name]}.json"
            path.write_text("\n".join([*lines[:at], "{", *lines[at:]]))
            job = _JOB.format(path=str(path))
            stock = partial(_seconds_until, kernel, job, _is_error)
            armed = partial(_seconds_until, kernel, f"%%spadebug\n{job}", _shows_record)
            yield compare(name, 1.15, stock, armed, rounds)


def _is_error(message: dict[str, Any]) -> bool:
    return bool(message["msg_type"] == "error")


def _shows_record(message: dict[str, Any]) -> bool:
    state = message["content"].get("data", {}).get("state", {})
    return bool(state.get("member"))


def _seconds_until(kernel: Any, cell: str, arrived: Callable[[dict[str, Any]], bool]) -> float:
    moments = []

    def note(message: dict[str, Any]) -> None:
        if arrived(message):
            moments.append(time.perf_counter())

    time.sleep(0.3)  # the tasks of the last failure are still dying
    started = time.perf_counter()
    kernel.execute_interactive(cell, output_hook=note, stop_on_error=False)
    return moments[0] - started
