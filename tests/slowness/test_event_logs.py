import gzip
import json
import tracemalloc
import warnings

import pytest
import zstandard

import spa_jupyter as spa
from spa_jupyter.cli import main
from spa_jupyter.slowness import collector
from spa_jupyter.slowness.event_logs import read_event_log

CODECS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}


@pytest.mark.parametrize("codec", CODECS)
def test_a_log_reads_the_same_however_it_is_stored(codec, log_text, made_up_run, tmp_path):
    lines, expected = log_text().splitlines(keepends=True), made_up_run().metrics
    (tmp_path / "single").write_bytes(b"".join(map(CODECS[codec], lines)))
    rolling = tmp_path / "eventlog_v2_app"
    rolling.mkdir()
    (rolling / "appstatus_app").touch()
    for number, line in enumerate(lines, 1):
        (rolling / f"events_{number}_app").write_bytes(CODECS[codec](line))
    for path in (tmp_path / "single", rolling):
        run = read_event_log(path)
        assert (run.metrics, run.notes) == (expected, ())
    assert len(expected) >= 40


@pytest.mark.parametrize("codec", CODECS)
def test_a_cut_log_is_read_as_far_as_it_goes(codec, log_text, tmp_path):
    whole = CODECS[codec](log_text(tasks=(1.0,) * 3000))
    (tmp_path / "cut").write_bytes(whole[: len(whole) // 2])
    with pytest.warns(spa.SpaWarning, match="ends in the middle of a job"):
        explanation = spa.explain([tmp_path / "cut"])
    assert 300 < explanation.delay < 1200
    assert sum(cause.seconds for cause in explanation.causes) == pytest.approx(explanation.delay)


def test_a_log_can_be_cut_at_any_byte_after_its_first_event(log_text, tmp_path):
    whole = log_text(tasks=(1.0, 2.0))
    for length in range(whole.index(b"\n"), len(whole) - 1, 7):
        (tmp_path / "cut").write_bytes(whole[:length])
        with pytest.warns(spa.SpaWarning):
            assert "read as far as it goes" in " ".join(
                repr(spa.explain([tmp_path / "cut"])).split()
            )


@pytest.mark.parametrize(("codec", "length"), [("zstd", 200), ("gzip", 12)])
def test_a_log_cut_within_its_first_block_is_said_to_be_cut(codec, length, log_text, tmp_path):
    (tmp_path / "cut").write_bytes(CODECS[codec](log_text())[:length])
    with pytest.raises(spa.SpaError, match="is cut or damaged"):
        spa.explain([tmp_path / "cut"])


def test_a_rolling_log_that_lacks_a_part_says_so(log_text, tmp_path):
    for number, line in enumerate(log_text().splitlines(keepends=True), 1):
        if number != 8:
            (tmp_path / f"events_{number}_app").write_bytes(line)
    with pytest.warns(spa.SpaWarning, match=r"lacks some of its parts \(1\)"):
        spa.explain([tmp_path])


def test_a_damaged_line_is_passed_over_with_a_warning(log_text, tmp_path):
    (tmp_path / "log").write_bytes(log_text().replace(b'"Task Info"', b"\xff", 1))
    with pytest.warns(spa.SpaWarning, match=r"lines that cannot be read \(1\)"):
        spa.explain([tmp_path / "log"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "not a Spark event log"),
        (b"id,name\n1,a\n", "not a Spark event log"),
        (b'{"id": 1}\n', "not a Spark event log"),
        (b'{"Event": "login", "user": 1}\n', "not a Spark event log"),
        (bytes(range(256)), "not a Spark event log"),
        (gzip.compress(b"hello\n"), "not a Spark event log"),
        (b"LZ4Block\x00", "compressed with lz4"),
        (b"PK\x03\x04", "Unzip it"),
    ],
    ids=range(8),
)
def test_what_is_no_event_log_gets_a_clear_error(content, message, tmp_path):
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(spa.SpaError, match=message):
        spa.explain([tmp_path / "file"])


def test_bad_arguments_get_clear_errors(tmp_path):
    for argument, message in [
        ([], "at least one event log"),
        ([tmp_path / "gone"], "no event log at"),
        (["s3://logs/app-1"], "copy the log here"),
        (["x" * 5000], "cannot be read"),
        ([tmp_path], "no rolling event log"),
        (7, "a run's name or event logs' paths"),
        ("nightly", "no run named 'nightly'"),
    ]:
        with pytest.raises(spa.SpaError, match=message):
            spa.explain(argument)


def test_memory_does_not_grow_with_the_log(log_text, tmp_path, monkeypatch):
    monkeypatch.setattr(collector, "_MOST_SPANS", 100)
    lines = log_text(tasks=(1.0,) * 6).splitlines()

    def later(value, job, name=""):
        if isinstance(value, dict):
            return {name: later(each, job, name) for name, each in value.items()}
        return value + job * 3000 if name.endswith("Time") and value > 1e12 else value

    def peak(jobs):
        events = (later(json.loads(line), job) for job in range(jobs) for line in lines[3:-1])
        text = [*lines[:3], *(json.dumps(event).encode() for event in events)]
        (tmp_path / "log").write_bytes(b"\n".join(text))
        tracemalloc.start()
        run = read_event_log(tmp_path / "log")
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert (run.metrics["tasks"], run.metrics["execution"]) == (6 * jobs, 3 * jobs)
        return most

    assert peak(600) < 1.3 * peak(150)


def test_the_command_prints_the_causes_and_warns_once(made_up_log, capsys):
    usual, cut = made_up_log(), made_up_log(slots=1)
    cut.write_bytes(cut.read_bytes()[:-60])
    assert main(["explain", str(usual), str(cut)]) == 0
    printed = capsys.readouterr()
    assert "+4.0 s  cores" in printed.out
    assert "as far as it goes" in printed.err
    assert "as far as it goes" not in printed.out
    assert main(["explain", __file__]) == 1
    assert "not a Spark event log" in capsys.readouterr().err


def test_real_logs_from_spark_2_to_3_5_load(outside_data):
    real_logs = outside_data("data/eventlogs")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", spa.SpaWarning)
        found = {path.name.partition("_")[0]: spa.explain([path]) for path in real_logs.iterdir()}
    assert len(found) == 9
    for explanation in found.values():
        assert sum(each.seconds for each in explanation.causes) == pytest.approx(explanation.delay)

    def evidence(log, name):
        return next(cause.evidence for cause in found[log].causes if cause.name == name)

    assert "stage 3 (saveAsTable) took 18.3 s, against a median of 3.0 s" in evidence(
        "attempt", "skew"
    )
    assert "spilled to disk: 118.9 MB" in evidence("aqeshuffle", "spill")
    assert "executors lost: 2" in evidence("tasks", "retries")
