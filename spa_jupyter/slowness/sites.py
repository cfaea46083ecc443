"""Turns a file and a line into a place that still means something when the kernel has gone."""

import linecache
import re

from spa_jupyter.model.masking import Masker
from spa_jupyter.model.slowness import Site
from spa_jupyter.model.source import label_of

_CALL_SITE = re.compile(r"(\S+) at (.+):(\d+)")
_LONGEST_LINE = 160


def site_of(file: str, line: int) -> Site:
    source = Masker().source(linecache.getline(file, line)).strip()
    return Site(label_of(file), line, source[:_LONGEST_LINE])


def call_site(stage_name: str) -> tuple[str, str, int]:
    """The operation, file and line in a stage's name. The line is 0 if it is none of the user's."""
    if not (site := _CALL_SITE.fullmatch(stage_name)):
        return Masker().text(stage_name)[:_LONGEST_LINE], "", 0
    operation, file, line = site.groups()
    is_sparks = operation.startswith("$") or file.endswith((".java", "PythonRDD.scala"))
    return "query" if operation.startswith("$") else operation, file, 0 if is_sparks else int(line)
