"""The page on limits keeps up with the code."""

from importlib import import_module
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs" / "limits.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("row", "constant"),
    [
        ("locals of a frame", "executor.capture.checkpoints._MOST_LOCALS"),
        ("frames with locals", "executor.capture.checkpoints._INNER_FRAMES_WITH_LOCALS"),
        ("chain of causes", "executor.capture.exception_chains._LONGEST_CHAIN"),
        ("an error's message", "executor.capture.packing._LONGEST_MESSAGE"),
        ("groups", "views.content.runs._MOST_GROUPS"),
        ("a group's Spa checkpoints", "debugging.failures.groups.MOST_MEMBERS"),
        ("`ignored.records`", "executor.wire.SHOWN_REJECTS"),
        ("rejects that a run keeps", "debugging.ignoring.counts.KEPT_REJECTS"),
        ("hits", "debugging.failures.groups.HITS_PER_TASK"),
        ("other failed actions", "debugging.actions.lifecycle.MOST_KEPT"),
        ("one move", "stepping.python.replay.MOST_TICKS"),
        ("Back", "stepping.python.recording.MOST_STOPS"),
    ],
)
def test_a_stated_limit_is_the_codes(row, constant):
    module, _, name = constant.rpartition(".")
    (line,) = (line for line in PAGE.splitlines() if line.startswith(f"| {row} "))
    stated = [word.rstrip(",;") for word in line.split()]
    assert f"{getattr(import_module(f'spa_jupyter.{module}'), name):,}" in stated
