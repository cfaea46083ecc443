"""`spa explain`."""

import argparse
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any


def add_to(commands: Any) -> None:
    parser = commands.add_parser("explain", help="explain the last event log against the others")
    parser.add_argument(
        "logs",
        nargs="+",
        type=Path,
        metavar="EVENT_LOG",
        help="oldest first: a plain, zstd or gzip file, or a rolling log's folder",
    )
    parser.set_defaults(run=_explain)


def _explain(options: argparse.Namespace) -> None:
    from spa_jupyter.slowness.explaining import explained_logs
    from spa_jupyter.views import phrases
    from spa_jupyter.views.reports import slowness

    data = explained_logs(options.logs)
    for note in data.notes:
        print(f"spa: warning: {phrases.printable(note)}", file=sys.stderr)
    print(slowness.text(replace(data, notes=())))
