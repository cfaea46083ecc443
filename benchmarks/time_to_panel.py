"""How long a failure takes to reach the front end, from a real kernel."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_client.manager import run_kernel

from benchmarks import jobs
from benchmarks.cluster import DRIVER_SETTINGS, running_cluster
from benchmarks.measuring import Result, Timed, compare

_TARGET = 0.70
_TARGET_FOR_MANY = 1.05
"""Where several tasks fail at once, on their first record."""
_SET_UP = """
%load_ext spa_jupyter
import json
import spa_jupyter as spa
from benchmarks import jobs
sc = jobs.start_spark({master!r}, {settings!r}).sparkContext
"""
_PARSE = 'sc.textFile({path!r}, {parts}).map(lambda line: len(json.loads(line)["text"])).sum()'
_FIRST_STAGE = """
tweets = sc.textFile({path!r}, 16).map(json.loads).map(lambda t: (t["id"], t["place"])).cache()
firsts = tweets.mapPartitions(lambda part: [list(part)[0][0]]).collect()
"""
_SECOND_STAGE = (
    "jobs.next_centres(tweets.map(lambda t: None if t[0] in bad else t[1]), jobs.FIRST_CENTRES)"
)
Wanted = Callable[[str], bool]


def measure(folder: Path, rounds: int, wanted: Wanted) -> Iterator[Result]:
    for experiment in (_in_parallel, _in_mid_parse, _on_a_cluster):
        yield from experiment(folder, rounds, wanted)


def _in_parallel(folder: Path, rounds: int, wanted: Wanted) -> Iterator[Result]:
    """All 16 tasks run at once. The first record of some is bad."""
    name = "K-means' second stage, {:,} tweets, {} of 16 tasks failing".format
    cases = {size: [n for n in (1, 4, 16) if wanted(name(size, n))] for size in jobs.SIZES}
    if not any(cases.values()):
        return
    with _kernel("local[16]") as kernel:
        for size, counts in cases.items():
            _run(kernel, _FIRST_STAGE.format(path=jobs.write_tweets(folder / "clean.json", size)))
            for count in counts:
                _run(kernel, f"bad = set(firsts[:{count}])")
                times, target = (rounds + 1) // 2, _TARGET if count == 1 else _TARGET_FOR_MANY
                yield _until_shown(kernel, name(size, count), target, _SECOND_STAGE, times)
            _run(kernel, "tweets.unpersist()")


def _in_mid_parse(folder: Path, rounds: int, wanted: Wanted) -> Iterator[Result]:
    names = {size: f"A failure in mid-parse, {size:,} tweets" for size in jobs.SIZES}
    if not any(map(wanted, names.values())):
        return
    with _kernel("local[2]") as kernel:
        for size, name in names.items():
            job = _PARSE.format(path=_with_bad_line(folder, size, 0.65), parts=4)
            yield _until_shown(kernel, name, _TARGET, job, rounds)
            replay = partial(_seconds_until, kernel, job, _is_error)
            name = f"From that panel to the stepper, against a replay, {size:,} tweets"
            yield compare(name, None, replay, partial(_opening, kernel, job), (rounds + 1) // 2)


def _on_a_cluster(folder: Path, rounds: int, wanted: Wanted) -> Iterator[Result]:
    if not wanted(name := "A failure on a cluster, with four attempts per task"):
        return
    job = _PARSE.format(path=_with_bad_line(folder, jobs.SIZES[1], 0.4), parts=2)
    with running_cluster(folder) as master, _kernel(master, DRIVER_SETTINGS) as kernel:
        yield _until_shown(kernel, name, 0.50, job, (rounds + 1) // 2)


def _with_bad_line(folder: Path, size: int, share: float) -> str:
    path = folder / "failing.json"
    lines = Path(jobs.write_tweets(path, size)).read_text().splitlines()
    lines[int(share * size)] = "{"
    path.write_text("\n".join(lines))
    return str(path)


@contextmanager
def _kernel(master: str, settings: dict[str, Any] | None = None) -> Iterator[Any]:
    with run_kernel(cwd=Path(__file__).parents[1]) as kernel:
        _run(kernel, _SET_UP.format(master=master, settings=settings))
        yield kernel


def _run(kernel: Any, cell: str) -> None:
    reply = kernel.execute_interactive(cell, output_hook=lambda message: None)["content"]
    if reply["status"] != "ok":
        raise AssertionError(reply["evalue"])


def _until_shown(kernel: Any, name: str, target: float, job: str, rounds: int) -> Result:
    def timed(cell: str, arrived: Callable[[dict[str, Any]], bool]) -> Timed:
        return partial(_seconds_until, kernel, cell, arrived)

    with_locals = timed(f"jobs.with_locals(sc, lambda: {job})", _is_error)
    armed = timed(f"%%spadebug\n{job}", _shows_record)
    return compare(name, target, timed(job, _is_error), armed, rounds, with_locals)


def _opening(kernel: Any, job: str) -> float:
    _seconds_until(kernel, f"%%spadebug\n{job}", _shows_record)
    started = time.perf_counter()
    _run(kernel, "spa.last_run().failures[0].checkpoints[0].replay().close()")
    return time.perf_counter() - started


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
