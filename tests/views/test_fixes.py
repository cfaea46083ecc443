import json
from dataclasses import replace

import pytest
from sample_runs import LIBRARY, failed_run, forms_of, group, library_group, member, preview, value

from spa_jupyter.model.failures import FrameData
from spa_jupyter.model.fixing import Change, FixData, Outcome, Scope, TrialData, Tried
from spa_jupyter.model.runs import Status
from spa_jupyter.views import static, text
from spa_jupyter.views.widget import Panel

CHANGE = Change("parse", "--- a\n+++ b\n@@ -1,2 +1,2 @@\n def parse(t):\n-  int(t)\n+  '<b>'")
OUTCOME = Outcome("collect", Scope.FAILED, 15, (CHANGE,))


def panel_of(run, on_question=None):
    return Panel(run, lambda command, arguments: None, on_question)


def test_outcome_takes_the_headline_and_shows_its_diff():
    bundle = static.static_bundle(failed_run(status=Status.SUCCEEDED, outcomes=(OUTCOME,)))
    assert bundle["text/plain"].startswith(
        "Resumed collect, keeping 15 finished tasks.\n\n"
        "Applied to parse:\n   def parse(t):\n  -  int(t)\n  +  '<b>'\n\nBefore the resume:"
    )
    assert "<strong>Resumed</strong> collect" in bundle["text/html"]
    assert "+  &#39;&lt;b&gt;&#39;" in bundle["text/html"]


def test_next_failure_takes_the_headline_back():
    said = text.run_text(failed_run(outcomes=(OUTCOME,), fix=FixData(changes=(CHANGE,))))
    assert said.startswith("ValueError in parse")
    assert "Earlier: Resumed collect" in said
    assert "A resume would change parse:" in said


def test_large_trial_is_counted_in_full_and_listed_in_part():
    changed = tuple(Tried(0, n, preview(n), preview(1), preview(2), "raw") for n in range(500))
    trial = panel_of(failed_run(fix=FixData(trial=TrialData(changed=changed)))).fix["trial"]
    assert trial["sentence"] == "0 cured, 0 still failing; 500 of 500 good records changed."
    assert (trial["changed"]["count"], len(trial["changed"]["rows"])) == (500, 20)
    assert "raw" not in json.dumps(trial)


def test_source_and_editor_go_by_message_and_never_into_the_state():
    panel, sent = panel_of(failed_run(fix=FixData()), lambda *_: {"source": "unmasked"}), []
    panel.send = sent.append
    for question in ("open_editor", "editor_code"):
        panel._handle_custom_msg({"command": question, "arguments": {}, "ticket": "t"}, [])
    assert sent[0] == {"source": "unmasked", "ticket": "t"}
    assert "cm-scroller" in sent[1]["code"]
    state = json.dumps(panel.get_state())
    assert "unmasked" not in state
    assert "cm-scroller" not in state


@pytest.mark.parametrize(("record", "verbatim"), [("a", True), ("a•••", False), ("a…", False)])
def test_substitute_never_starts_from_a_masked_or_cut_record(record, verbatim):
    only = member(17, window=(value(record),), window_start=17)
    assert panel_of(failed_run(groups=(group(members=(only,)),))).member["verbatim"] is verbatim


def test_groups_that_differ_only_in_a_library_name_the_frame():
    one = library_group()
    elsewhere = FrameData(replace(LIBRARY, function="scan", line=355), {})
    other = replace(one, id="other", stack=(*one.stack[:2], elsewhere))
    run = failed_run(groups=(group(), one, other))
    apart = [listed["distinction"] for listed in panel_of(run).groups]
    assert apart[0] is None
    assert apart[2] == "via scan, decoder.py line 355"
    assert apart[1] != apart[2]
    assert all(apart[2] in shown for shown in forms_of(static.static_bundle(run)))
