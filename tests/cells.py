"""Runs source as a notebook's cell, with no kernel."""

import linecache
from itertools import count
from textwrap import dedent

_numbers = count()


def run_cell(source, names):
    """Gives the name of the cell's file, whose lines are to be found in `linecache` alone."""
    source, file = dedent(source).lstrip("\n"), f"<test-cell-{next(_numbers)}>"
    linecache.cache[file] = len(source), None, source.splitlines(keepends=True), file
    exec(compile(source, file, "exec"), names)
    return file
