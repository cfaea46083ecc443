import re
from dataclasses import replace
from pathlib import Path

from sample_runs import failed_run, forms_of, group, hits, ignored, member, value
from sample_tables import wide_failures

from spa_jupyter.model import spa_file
from spa_jupyter.model.fixing import Change, FixData, Outcome, TrialData
from spa_jupyter.views.content.failures import Fact, GroupView, MemberView
from spa_jupyter.views.static import static_bundle
from spa_jupyter.views.widget import Interactive, Panel

ROOT = Path(__file__).parents[2]


def table_of(records, index=0, most_rows=100):
    checkpoint = member(index, window=tuple(map(value, records)), window_start=0)
    return MemberView(group(), checkpoint).window(most_rows)


def test_records_of_one_shape_become_columns():
    table = table_of([{"id": 1, "n": 2}, {"id": 3, "n": 4}])
    assert table.columns == ["id", "n"]
    assert [row.cells for row in table.rows] == [["1", "2"], ["3", "4"]]


def test_record_of_another_shape_spans_the_columns():
    table = table_of([(1, 2), None, (3, 4)])
    assert table.columns == ["[0]", "[1]"]
    assert table.rows[1].cells == ["None"]


def test_records_with_no_common_shape_stay_whole():
    assert table_of([(1,), (1, 2), "text"]).columns == []


def test_cut_window_keeps_the_failing_record():
    rows = table_of(range(100), index=99, most_rows=3).rows
    assert [(row.index, row.failing) for row in rows] == [(97, False), (98, False), (99, True)]


def keys_in(part):
    if isinstance(part, dict):
        return {*part, *keys_in(list(part.values()))}
    return set().union(*map(keys_in, part)) if isinstance(part, list) else set()


def test_the_front_end_declares_every_fact_that_is_sent():
    run = spa_file.read(ROOT / "tests/sharing/samples/format-1.spa").run
    fix = FixData(trial=TrialData(), skipped=frozenset("a"))
    outcome = Outcome("collect", None, 1, (Change("parse", "+a"),))
    panel = Panel(replace(run, hits=hits(), ignored=ignored(), fix=fix, outcomes=(outcome,)), print)
    panel.show_replay(run.recordings[0])
    of_replay = Interactive.class_own_traits(sync=True)
    sent = panel.get_state([*Panel.class_own_traits(sync=True), *of_replay])
    types = (ROOT / f"labextension/src/{name}.ts" for name in ("view", "fix", "replay", "reserve"))
    declared = set(re.findall(r"(\w+)\??:", "".join(file.read_text() for file in types)))
    group_lists = {"failures", "hits", "ignored"}  # of `GroupListName`
    assert {"errorType", "canGoBack", "stillFailing", *group_lists} <= keys_in(sent)
    assert keys_in(sent) - declared <= group_lists


def test_a_new_fact_about_a_failure_reaches_html_and_text(monkeypatch):
    monkeypatch.setattr(GroupView, "facts", [Fact("Column", "domgross")])
    html, text = forms_of(static_bundle(failed_run()))
    assert "<b>Column:</b> domgross" in html
    assert "Column: domgross" in text


def test_a_wide_reject_leads_with_the_column_that_its_error_quotes():
    (found,) = wide_failures(1)[0].groups
    first = replace(found.members[0], message="The value 'NA' cannot be cast.")
    reject = replace(found, values=(), expression="id / CAST(delay AS day)", members=(first,))
    assert reject.columns_at_fault == ("delay",)
    assert MemberView(reject, first).headline.record.startswith("Row(delay='NA', id=0, ")
    unquoted = replace(reject, members=found.members, expression="id / nvl(`delay`, 'note')")
    assert unquoted.columns_at_fault == ("id", "delay")
