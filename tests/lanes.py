"""Runs the tests in parts, two at a time: `python -m tests.lanes [PYTEST ARGUMENTS]`.

Each part is a pytest process with one JVM at a time. So the tests that use the shared session, or
the shared kernel, are kept apart from those that may start a JVM of their own. A test is always in
the same part and after the same tests, and `pytest --part NAME` runs one part again.
"""

import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from xml.etree import ElementTree

import pyspark
import pytest

LANES = 2
# The longest first, so that both lanes end at about the same time.
PARTS = (
    "browser",
    "session-ignoring",
    "notebooks",
    "session-others",
    "session-spark",
    "session-debugging",
    "others",
    "session-lineage",
    "session-streams",
    "shared-kernel",
    "cluster",
)
DEEP_PARTS = ("even-seeds", "odd-seeds")


def parts_of(path):
    """For a test here: its part if it uses the shared session or kernel, and its part if not."""
    folders = set(path.relative_to(Path(__file__).parent).parts)
    if "kernel" in folders:
        return "shared-kernel", "notebooks"
    if "browser" in folders:
        return "browser", "browser"
    if "cluster" in folders:
        return "cluster", "cluster"
    if "streams" in folders:
        return "session-streams", "others"
    if folders & {"flow", "lineage"}:
        return "session-lineage", "others"
    if "debugging" in folders:
        is_ignoring = folders & {"ignoring", "resume"}
        return "session-ignoring" if is_ignoring else "session-debugging", "others"
    return "session-spark" if folders & {"spark", "stress"} else "session-others", "others"


def runs_alone(part, arguments):
    # Jupyter keeps dialling the ports of kernels that it ended. If another lane's Spark gets one
    # for a result, it serves the first caller alone, and `collect` is refused.
    results_go_over_tcp = pyspark.__version__ < "4.1" or "--stock-spark" in arguments
    return part == "cluster" or (part == "browser" and results_go_over_tcp)


@dataclass(frozen=True)
class Outcome:
    part: str
    lane: int
    seconds: float
    code: int
    tests: Counter

    def __str__(self):
        verdict = f"FAILED with exit code {self.code}" if self.code else "ok"
        return (
            f"{self.part:18} lane {self.lane} {self.seconds:5.0f} s  {told(self.tests)}: {verdict}"
        )


class RunningPart:
    def __init__(self, part, lane, arguments, folder):
        self.part, self.lane, self._began = part, lane, time.monotonic()
        self._log, self._report = Path(folder, f"{part}.log"), Path(folder, f"{part}.xml")
        options = [f"--part={part}", f"--junitxml={self._report}", "--durations=10"]
        # A file, since a pipe would stay open for as long as any process that a test left behind.
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "pytest", *options, *arguments],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=subprocess.STDOUT,
            )

    def show_output(self):
        print(f"\n== {self.part}\n{self._log.read_text(errors='replace')}", flush=True)

    def outcome(self):
        tests = Counter()
        for case in (
            ElementTree.parse(self._report).iter("testcase") if self._report.exists() else ()
        ):
            tags = {each.tag for each in case}
            failed = tags & {"failure", "error"}
            tests["failed" if failed else "skipped" if "skipped" in tags else "passed"] += 1
        seconds = time.monotonic() - self._began
        return Outcome(self.part, self.lane, seconds, self.process.returncode, tests)


def told(tests):
    return ", ".join(f"{count:,} {name}" for name, count in sorted(tests.items())) or "no tests"


def run_parts(parts, lanes, arguments, folder):
    """Gives the outcome of each that had tests to run, as it ends."""
    waiting, running = list(parts), {}
    try:
        while waiting or running:
            for lane in range(1, lanes + 1):
                if lane in running and running[lane].process.poll() is not None:
                    ended = running.pop(lane)
                    if ended.process.returncode != pytest.ExitCode.NO_TESTS_COLLECTED:
                        ended.show_output()
                        yield ended.outcome()
                if lane not in running and waiting:
                    running[lane] = RunningPart(waiting.pop(0), lane, arguments, folder)
            time.sleep(0.2)
    finally:
        for each in running.values():
            each.process.terminate()
            each.process.wait()
            each.show_output()


def main(arguments):
    began, is_deep = time.monotonic(), any(each.startswith("--deep") for each in arguments)
    parts = DEEP_PARTS if is_deep else PARTS
    alone = [part for part in parts if runs_alone(part, arguments)]
    print(f"Each part's output comes when it ends: {', '.join(parts)}.", flush=True)
    with tempfile.TemporaryDirectory() as folder:
        outcomes = [
            *run_parts([part for part in parts if part not in alone], LANES, arguments, folder),
            *run_parts(alone, 1, arguments, folder),
        ]
    print("== Summary", *outcomes, sep="\n")
    for lane in sorted({each.lane for each in outcomes}):
        print(f"Lane {lane}: {sum(each.seconds for each in outcomes if each.lane == lane):.0f} s")
    total = sum((each.tests for each in outcomes), Counter())
    unit = "Random pipelines" if is_deep else "Tests"
    print(f"{unit}: {told(total)}, in {time.monotonic() - began:.0f} s")
    return int(not outcomes or any(each.code for each in outcomes))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
