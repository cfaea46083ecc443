import json
from dataclasses import replace

import pytest
from sample_runs import PARSE, failed_run, group

from spa_jupyter.model.failures import (
    CheckpointData,
    Finding,
    FrameData,
    GroupKind,
    InputRecord,
    LinkedError,
)
from spa_jupyter.model.ignoring import IgnoredData, Loss
from spa_jupyter.model.runs import RunData, Status, TracedInput, TracedInputs
from spa_jupyter.model.values import Preview, Value
from spa_jupyter.views.static import MIME_TYPE, checkpoint_bundle, group_bundle, static_bundle


def run_made_of(text, size=1):
    """A run with this text wherever a user's text can be, and `size` of everything."""
    record = Value(Preview(text, text, ((text, Preview(text, text)),) * 12), missing=text)
    source = "\n".join([text] * size)
    place = replace(PARSE, function=text, label=text, source=source, source_line=7)
    frames = (FrameData(place, {f"{n}{text}": record for n in range(size)}),) * size
    member = CheckpointData(
        id=text,
        message=text,
        partition=0,
        index=0,
        window=(record,) * size,
        arguments=(record,) * size,
        changed_locals=({},) * size,
        chain=(LinkedError("raised from it", text, text, frames),) * size,
        location=InputRecord(None, text, 0),
    )
    failures = group(
        error_type=text, message=text, hint=text, stack=frames, members=(member,) * size
    )
    findings = (Finding(text, text, text),) * size
    watched = replace(failures, kind=GroupKind.WATCHPOINT)
    dropped = IgnoredData(1, 1, True, (failures,), (Loss(text, text, 1, 1, 0, True, text, text),))
    groups = (failures,) * 10 * size
    return failed_run(id=text, groups=groups, findings=findings, hits=(watched,), ignored=dropped)


def bundles(run):
    first = run.groups[0]
    return [static_bundle(run), group_bundle(first), checkpoint_bundle(first, first.members[0])]


def test_markup_stays_text_everywhere():
    for bundle in bundles(run_made_of('"><blink>', size=2)):
        assert "<blink" not in bundle["text/html"]
        assert "&lt;blink&gt;" in bundle["text/html"]


@pytest.mark.parametrize("text", ["word ", '"', "😀", "1+"])
def test_size_is_bounded_for_a_thousand_groups_of_a_hundred(text):
    for bundle in bundles(run_made_of(text * 300, size=100)):
        assert len(json.dumps(bundle, ensure_ascii=False).encode()) < 200_000


def test_failure_is_marked_without_any_style_sheet():
    html = static_bundle(failed_run())["text/html"]
    assert "<mark>→&nbsp;17</mark>" in html
    assert "<mark>int(likes)</mark>" in html


def test_pickles_are_never_written():
    assert "pickled-and-unmasked" not in json.dumps(bundles(failed_run()))


def test_success_is_one_quiet_line():
    bundle = static_bundle(RunData("r", Status.SUCCEEDED, actions=2, seconds=1.3))
    assert bundle["text/plain"] == "Spa: 2 actions, no failures, 1.3 s"
    assert bundle["text/plain"] in bundle["text/html"]
    assert len(bundle["text/html"].splitlines()) == 1


def test_findings_that_are_not_listed_are_counted():
    bundle = static_bundle(failed_run(findings=(Finding("retried", "Cured.", "cell 1"),) * 62))
    *listed, last = json.loads(bundle[MIME_TYPE]["view"])["run"]["findings"]
    assert (len(listed), last["message"]) == (50, "12 more findings: see run.findings.")


def test_a_trace_says_where_it_falls_short():
    found = (TracedInput("tweets.csv, line 3", Preview("str", "'n/a'")),)
    trace = TracedInputs("1:17", found, notes=("It stops at a shuffle.",))
    bundle = static_bundle(failed_run(traces=(trace,)))
    assert "<p>It stops at a shuffle.</p>" in bundle["text/html"]
    assert json.loads(bundle[MIME_TYPE]["view"])["traces"][0]["notes"] == list(trace.notes)
