import argparse
import os
import re
import sys
import tempfile
from importlib import import_module
from itertools import takewhile
from pathlib import Path

_MODULES = (
    "applications",
    "overhead",
    "plans",
    "time_to_panel",
    "ignoring",
    "resuming",
    "sizes",
    "lightness",
    "stepping",
    "batches",
    "jvm_errors",
    "boundaries",
    "lineage",
    "flow",
    "slowness",
    "checks",
    "streams",
    "connect",
)
_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_ROUNDS = 9
_HEAD = [
    "| Measured | Ratio | Target | Middle half | Control | Rounds | Baseline |",
    "|---|---|---|---|---|---|---|",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("only", nargs="?", help="a pattern for the names of those to run")
    parser.add_argument("--module", action="append", choices=_MODULES)
    parser.add_argument("--rounds", type=int, default=_ROUNDS)
    parser.add_argument("--write", action="store_true", help=f"put the rows into {_PAGE.name}")
    options = parser.parse_args()
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable

    def wanted(name: str) -> bool:
        return bool(re.search(options.only or "", name, re.IGNORECASE))

    print(*_HEAD, sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        for module in options.module or _MODULES:
            measure, rows = import_module(f"benchmarks.{module}").measure, []
            for result in measure(Path(folder), options.rounds, wanted):
                rows.append(result.row)
                print(result.row, flush=True)
            if options.write:
                _write_table(module, rows, keeps_others=bool(options.only))


def _write_table(module: str, rows: list[str], keeps_others: bool) -> None:
    before, mark, after = _PAGE.read_text().partition(f"<!-- benchmarks/{module}.py -->\n\n")
    lines = after.split("\n")
    old = list(takewhile(lambda line: line.startswith("|"), lines))
    kept = old[len(_HEAD) :] if keeps_others else []
    by_name = {row.split(" | ")[0]: row for row in kept + rows}
    rest = lines[len(old) :] if old else ["", *lines]
    _PAGE.write_text(before + mark + "\n".join([*_HEAD, *by_name.values(), *rest]))


if __name__ == "__main__":
    main()
