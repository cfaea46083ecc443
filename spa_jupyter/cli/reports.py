"""`spa show` and `spa explain`, which print a report of what is in files."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from spa_jupyter.api.run import data_of
from spa_jupyter.api.sharing import load
from spa_jupyter.views.terminal import print_report


def add_to(commands: Any) -> None:
    show = commands.add_parser("show", help="print a saved run; nothing in the file is run")
    show.add_argument("file", metavar="FILE.spa")
    show.set_defaults(run=_show)
    explain = commands.add_parser("explain", help="explain the last event log against the others")
    explain.add_argument(
        "logs",
        nargs="+",
        type=Path,
        metavar="EVENT_LOG",
        help="oldest first: a plain, zstd or gzip file, or a rolling log's folder",
    )
    explain.set_defaults(run=_explain)


def _show(options: argparse.Namespace) -> None:
    print_report(data_of(load(options.file)), sys.stdout)


def _explain(options: argparse.Namespace) -> None:
    from spa_jupyter.slowness.explaining import explained_logs
    from spa_jupyter.views import phrases
    from spa_jupyter.views.reports import slowness

    data = explained_logs(options.logs)
    for note in data.notes:
        print(f"spa: warning: {phrases.printable(note)}", file=sys.stderr)
    print(slowness.text(replace(data, notes=())))
