import subprocess
import sys
from dataclasses import replace

import pytest
from sample_runs import PARSE, failed_run, group, member, running_run, value

from spa_jupyter.model.failures import CheckpointData, Finding, FrameData, Span
from spa_jupyter.model.runs import RunData, Status
from spa_jupyter.views.text import checkpoint_text, group_text, headline, run_text

NO_RECORD = CheckpointData("0", "boom", 0, None, changed_locals=({}, {}))


@pytest.mark.parametrize(
    ("run", "sentence"),
    [
        (
            failed_run(
                groups=(group(members=(member(17, window=(value("x"),), window_start=17),)),)
            ),
            "ValueError in parse, cell 4 line 7, on record 'x'",
        ),
        (
            failed_run(groups=(group(members=(NO_RECORD,)),)),
            "ValueError in parse, cell 4 line 7, not tied to a record",
        ),
        (failed_run(groups=()), "Spa: collect failed, with no Python error in a task"),
        (running_run(), "Spa: running collect"),
        (
            RunData("r", Status.SUCCEEDED, actions=2, seconds=1.34),
            "Spa: 2 actions, no failures, 1.3 s",
        ),
        (
            RunData(
                "r", Status.SUCCEEDED, actions=1, seconds=75, findings=(Finding("k", "m", ""),)
            ),
            "Spa: 1 action, no failures, 1 finding, 1 min 15 s",
        ),
        (
            RunData("r", Status.INTERRUPTED, action="count", seconds=2),
            "Spa: count interrupted after 2.0 s",
        ),
    ],
)
def test_headline_says_how_the_run_stands(run, sentence):
    assert headline(run) == sentence


def test_headline_is_one_short_line_whatever_the_record():
    huge = member(17, window=(value("line\n" * 5000),), window_start=17)
    sentence = headline(failed_run(groups=(group(members=(huge,), error_type="E\n" * 999),)))
    assert len(sentence) < 350
    assert "\n" not in sentence


def test_counts_are_lower_bounds_until_the_whole_input_was_seen():
    assert "At least 4 records failed, in 2 groups" in run_text(failed_run())
    scanned = run_text(failed_run(groups=(group(count=34, exact=True),), scanned=200))
    assert "34 of 200 records failed (17%)" in scanned
    assert "at least" not in scanned.lower()


def test_carets_stand_under_the_sub_expression_after_wide_characters():
    place = replace(PARSE, source='f("日本", int(x))', source_line=7, span=Span(7, 8, 7, 14))
    shown = group_text(group(stack=(FrameData(place, {}),) * 2))
    assert '7 | f("日本", int(x))\n        |           ^^^^^^\n' in shown


def test_mark_far_along_a_line_stays_in_view():
    place = replace(PARSE, source=" " * 900 + "int(x)", source_line=7, span=Span(7, 900, 7, 906))
    lines = group_text(group(stack=(FrameData(place, {}),) * 2)).splitlines()
    at = next(number for number, line in enumerate(lines) if "^" in line)
    assert lines[at - 1][lines[at].index("^") :] == "int(x)"


def test_checkpoint_shows_its_own_locals_and_marks_its_record():
    shown = checkpoint_text(group(), group().members[1])
    assert "likes = '1.2k'" in shown
    assert "(cannot be pickled)" in shown
    assert "\n> 40  ('user40'" in shown


def test_control_characters_are_escaped():
    shown = checkpoint_text(group(), member(17, message="\x1b[2J\r\u202e\ud800"))
    assert r"\x1b[2J\r\u202e\ud800" in shown


def test_text_and_static_views_do_not_load_the_widget_library():
    code = "import sys, spa_jupyter.views.static; sys.exit('anywidget' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
