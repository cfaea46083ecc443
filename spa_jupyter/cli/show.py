"""`spa show`."""

import argparse
import sys
from typing import Any

from spa_jupyter.api.run import data_of
from spa_jupyter.api.sharing import load
from spa_jupyter.views.terminal import print_report


def add_to(commands: Any) -> None:
    show = commands.add_parser("show", help="print a saved run; nothing in the file is run")
    show.add_argument("file", metavar="FILE.spa")
    show.set_defaults(run=_show)


def _show(options: argparse.Namespace) -> None:
    print_report(data_of(load(options.file)), sys.stdout)
