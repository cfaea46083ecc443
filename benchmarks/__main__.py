import argparse
import os
import re
import sys
import tempfile
from importlib import import_module
from pathlib import Path

_MODULES = (
    "overhead",
    "resuming",
    "time_to_panel",
    "sizes",
    "stepping",
    "batches",
    "jvm_errors",
    "lineage",
    "slowness",
    "checks",
)
_PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
_HEAD = [
    "| Measured | Ratio | Target | Middle half | Control | Baseline |",
    "|---|---|---|---|---|---|",
]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks")
    parser.add_argument("only", nargs="?", help="a pattern for the names of those to run")
    parser.add_argument("--module", action="append", choices=_MODULES)
    parser.add_argument("--rounds", type=int, default=12)
    options = parser.parse_args()
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    os.environ["PYSPARK_PYTHON"] = sys.executable

    def wanted(name: str) -> bool:
        return bool(re.search(options.only or "", name, re.IGNORECASE))

    rows = list(_HEAD)
    print(*rows, sep="\n")
    with tempfile.TemporaryDirectory() as folder:
        for module in options.module or _MODULES:
            for result in import_module(f"benchmarks.{module}").measure(
                Path(folder), options.rounds, wanted
            ):
                rows.append(result.row)
                print(result.row, flush=True)
    if not (options.only or options.module):
        table = "\n".join(rows) + "\n"
        _PAGE.write_text(re.sub(r"(?m)(^\|.*\n)+", lambda _: table, _PAGE.read_text(), count=1))


if __name__ == "__main__":
    main()
