"""The samples were written by the first release of format 1. They must load for good."""

import base64
import json
import os
import zlib
from functools import reduce
from operator import getitem
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import spa_jupyter as spa
from spa_jupyter.model.spa_file import LARGEST_FILE, THIS_PYTHON

PLAIN, LIVE = (Path(__file__).parent / "samples" / f"format-1{end}.spa" for end in ("", "-live"))
VIEW_2 = PLAIN.with_name("format-1-view-2.spa")
RECORD = "c,<b>x</b>"


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("loading") / "run.spa"


def load(file, contents, **options):
    file.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())
    return spa.load(file, **options)


def use(run):
    """All that a reader can do with a run that is not live."""
    checkpoints = [*run.hits, *(each for group in run.failures for each in group.checkpoints)]
    for shown in (run, run.ignored, *run.failures, *checkpoints):
        assert "\x1b" not in str(shown) + repr(shown)
        assert shown._repr_mimebundle_()["text/html"].encode()
    for each in checkpoints:
        repr((each.record, each.row, each.arguments, each.window, each.frames))


@pytest.mark.smoke
@pytest.mark.parametrize("sample", [PLAIN, LIVE, VIEW_2], ids=["plain", "live", "view-2"])
def test_format_1_loads(sample):
    run = spa.load(sample)
    assert [(each.error_type, each.count, each.exact) for each in run.failures] == [
        ("ValueError", 1, True)
    ] * 2
    checkpoint = run.failures[0].checkpoints[0]
    assert (checkpoint.record, checkpoint.index) == (RECORD, 2)
    assert checkpoint.frames[0].locals == {"line": RECORD, "name": "c", "price": "<b>x</b>"}
    assert "2 of 5 records failed" in str(run)
    assert "<b>x" not in run._repr_mimebundle_()["text/html"]


@pytest.mark.smoke
def test_live_format_1_steps_on_its_own_python_and_is_shown_on_others(file):
    whole = json.loads(LIVE.read_text())
    if whole["live"]["python"] == THIS_PYTHON:
        run = spa.load(LIVE, trust=True)
        checkpoint = run.failures[0].checkpoints[0]
        assert checkpoint.replay().step_over().evaluate("price, RATE") == ("<b>x</b>", 10)
        run.edit(checkpoint.frames[0], "def parse(line):\n    return line, RATE")
        assert run.try_fix().cured == [RECORD, "e"]
        whole["live"]["python"] = "3.10"
    with pytest.warns(spa.SpaWarning, match=f"saved by Python {whole['live']['python']}"):
        checkpoint = load(file, whole, trust=True).failures[0].checkpoints[0]
    assert checkpoint.record == RECORD
    with pytest.raises(spa.NotLive, match=f"this Python {THIS_PYTHON}"):
        checkpoint.replay()


def test_what_needs_spark_or_live_values_raises_not_live(file):
    run = spa.load(PLAIN, trust=True)
    checkpoint = run.failures[0].checkpoints[0]
    for call in (
        *(run.find_all, run.resume, run.discard, run.explain, run.ignored.to_pandas),
        *(checkpoint.fetch, checkpoint.locate, checkpoint.trace),
        lambda: run.skip(checkpoint),
        lambda: run.substitute(checkpoint, "c,3"),
    ):
        with pytest.raises(spa.NotLive, match="Spark job"):
            call()
    for call in (
        *(run.try_fix, run.changes, checkpoint.replay),
        lambda: run.edit(checkpoint.frames[0], "lambda line: line"),
        lambda: run.save(file, live=True),
    ):
        with pytest.raises(spa.NotLive, match="live=True"):
            call()


def test_saving_a_loaded_run_drops_its_live_values(file):
    spa.load(LIVE).save(file)
    assert "live" not in json.loads(file.read_text())
    assert str(spa.load(file)) == str(spa.load(LIVE))


def test_a_run_too_large_for_a_file_keeps_fewer_checkpoints(file, monkeypatch):
    whole = json.loads(PLAIN.read_text())
    whole["run"]["groups"][0]["members"] *= 100
    run = load(file, whole)
    monkeypatch.setattr("spa_jupyter.model.spa_file.LARGEST_FILE", 40_000)
    with pytest.warns(spa.SpaWarning, match="no more than 10 "):
        run.save(file)
    assert len(spa.load(file).failures[0].checkpoints) == 10


def test_fields_from_a_later_release_are_passed_over(file):
    whole = json.loads(PLAIN.read_text())
    whole["later"] = whole["run"]["later"] = whole["run"]["groups"][0]["later"] = [1]
    assert str(load(file, whole)) == str(spa.load(PLAIN))


@pytest.mark.parametrize(
    ("contents", "reason"),
    [
        (b"\x80\x04cos\nsystem\n.", "not a .spa file"),
        ({"cells": [], "nbformat": 4}, "not a .spa file"),
        (b"[" * 100_000, "not a .spa file"),
        ({"format": "spa-run", "version": 2}, "newer Spa: it is in format 2"),
        ({"format": "spa-run", "version": "1"}, "damaged: it has no version"),
        ({"format": "spa-run", "version": 1, "run": {"id": 5}}, "run.id should be str"),
    ],
    ids=range(6),
)
def test_a_refusal_gives_its_reason(file, contents, reason):
    with pytest.raises(spa.SpaError, match=reason):
        load(file, contents, trust=True)


def test_what_is_too_large_or_no_file_is_refused_unread(tmp_path):
    with (tmp_path / "large.spa").open("wb") as large:
        large.truncate(LARGEST_FILE + 1)
    with pytest.raises(spa.SpaError, match="65 MB, and the limit is 64 MB"):
        spa.load(tmp_path / "large.spa")
    os.mkfifo(tmp_path / "pipe")
    for path in (tmp_path, tmp_path / "pipe", tmp_path / "none.spa", None, 0):
        with pytest.raises(spa.SpaError, match="path of a"):
            spa.load(path)
    with pytest.raises(spa.SpaError, match="True or False"):
        spa.load(LIVE, trust="no")


@given(st.integers(0, LIVE.stat().st_size - 1))
def test_a_file_cut_anywhere_is_refused(file, length):
    with pytest.raises(spa.SpaError, match="cut short"):
        load(file, LIVE.read_bytes()[:length], trust=True)


@settings(max_examples=60)
@given(st.integers(PLAIN.read_bytes().rindex(b'"run":{"id"'), PLAIN.stat().st_size), st.binary())
def test_stray_bytes_give_a_refusal_or_a_usable_run(file, at, stray):
    contents = PLAIN.read_bytes()
    try:
        run = load(file, contents[:at] + stray + contents[at + len(stray) :])
    except spa.SpaError as refusal:
        assert "damaged" in str(refusal)
    else:
        use(run)


def paths_in(part, path):
    yield path
    if isinstance(part, dict | list):
        for key in part if isinstance(part, dict) else range(len(part)):
            yield from paths_in(part[key], (*path, key))


GONE = object()
PATHS = [path for path in paths_in(json.loads(PLAIN.read_text()), ()) if path and path[0] != "view"]
NUMBERS = st.sampled_from([-1, 0, 1, 7, 10**9, -(10**18), 10**400, 0.5, float("nan")])
TEXTS = st.sampled_from(["", "x", "\x1b[2J", "\ud800", "'", "dict", "(" * 999, "\n\n"])
ANYTHING = NUMBERS | TEXTS | st.sampled_from([GONE, None, True, [], {}, [[]], [{}], {"a": None}])


@settings(max_examples=250)
@given(st.sampled_from(PATHS), st.data())
def test_a_wrong_value_anywhere_gives_a_refusal_or_a_usable_run(file, path, data):
    whole = json.loads(PLAIN.read_text())
    holder = reduce(getitem, path[:-1], whole)
    # One of the right type gets further.
    alike = {int: NUMBERS, str: TEXTS}.get(type(holder[path[-1]]), ANYTHING)
    holder[path[-1]] = data.draw(alike if data.draw(st.booleans()) else ANYTHING)
    if holder[path[-1]] is GONE:
        del holder[path[-1]]
    try:
        run = load(file, whole)
    except spa.SpaError as refusal:
        assert str(file) in str(refusal)
    else:
        use(run)


@settings(max_examples=30)
@given(st.floats(0, 0.99), st.integers(1, 255))
def test_damaged_live_values_are_refused_before_they_run(file, share, flipped):
    whole = json.loads(LIVE.read_text())
    packed = bytearray(base64.b64decode(whole["live"]["data"]))
    packed[int(share * len(packed))] ^= flipped
    whole["live"] = {"python": THIS_PYTHON, "data": base64.b64encode(packed).decode()}
    assert load(file, whole).failures
    with pytest.raises(spa.SpaError, match="damaged"):
        load(file, whole, trust=True)


def test_live_values_that_inflate_past_the_limit_are_refused(file, monkeypatch):
    monkeypatch.setattr("spa_jupyter.model.spa_file.LARGEST_LIVE_DATA", 2**20)
    data = base64.b64encode(zlib.compress(b" " * 2**21)).decode()
    whole = {**json.loads(LIVE.read_text()), "live": {"python": THIS_PYTHON, "data": data}}
    with pytest.raises(spa.SpaError, match="over 1 MB"):
        load(file, whole, trust=True)
