"""The `spa` command. Each module adds its subcommands, whose `run` may return an exit code."""

import argparse
import sys
from collections.abc import Sequence

from spa_jupyter.model.errors import SpaError
from spa_jupyter.model.privacy import SETTINGS


def main(argv: Sequence[str] | None = None) -> int:
    # The magics import `flags`, and should not pay for the commands.
    from spa_jupyter.cli import demo, doctor, reports, run

    parser = argparse.ArgumentParser(prog="spa", description="A debugger for PySpark in Jupyter.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for command in (demo, run, reports, doctor):
        command.add_to(commands)
    try:
        options = parser.parse_args(argv)
        SETTINGS.require_policy()
        return options.run(options) or 0
    except (SpaError, OSError) as error:
        print(f"spa: {error}", file=sys.stderr)
        return 1
