import argparse
import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_MODULES = (
    "applications",
    "overhead",
    "time_to_panel",
    "ignoring",
    "resuming",
    "sizes",
    "stepping",
    "batches",
    "jvm_errors",
    "lineage",
    "slowness",
    "checks",
)
_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_ROUNDS = 9
_HEAD = [
    "| Measured | Ratio | Target | Middle half | Control | Baseline |",
    "|---|---|---|---|---|---|",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("only", nargs="?", help="a pattern for the names of those to run")
    parser.add_argument("--module", action="append", choices=_MODULES)
    parser.add_argument("--rounds", type=int, default=_ROUNDS)
    options = parser.parse_args()
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable

    def wanted(name: str) -> bool:
        return bool(re.search(options.only or "", name, re.IGNORECASE))

    print(*_HEAD, sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        for module in options.module or _MODULES:
            measure, rows = import_module(f"benchmarks.{module}").measure, list(_HEAD)
            for result in measure(Path(folder), options.rounds, wanted):
                rows.append(result.row)
                print(result.row, flush=True)
            if not options.only and options.rounds >= _ROUNDS:
                _write_table(module, rows)


def _write_table(module: str, rows: list[str]) -> None:
    mark = f"<!-- benchmarks/{module}.py -->\n\n"
    table = mark + "\n".join(rows) + "\n"
    _PAGE.write_text(re.sub(rf"{re.escape(mark)}(\|.*\n)*", lambda _: table, _PAGE.read_text()))


if __name__ == "__main__":
    main()
