"""A failure is saved here, and carried on elsewhere."""

import importlib
import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.model import spa_file

LINES = ["a,1", "b,2", "c,<b>x</b>", "d,4"]
RATE = 10


def parse(line):
    name, price = line.split(",")
    return name, int(price) * RATE


@dataclass
class Order:
    price: str

    def total(self):
        return int(self.price) * RATE


@pytest.fixture
def run(sc, failing):
    with failing() as run:
        sc.parallelize(LINES, 1).map(parse).collect()
    return run


def carried(run, path):
    with pytest.warns(spa.SpaWarning, match="not masked"):
        run.save(path / "run.spa", live=True)
    return spa.load(path / "run.spa", trust=True)


def first(run):
    return run.failures[0].checkpoints[0]


@pytest.mark.smoke
def test_a_loaded_run_reads_as_the_run_did(run, tmp_path):
    run.save(tmp_path / "run.spa")
    loaded = spa.load(tmp_path / "run.spa")
    assert isinstance(loaded, spa.Run)
    assert str(loaded) == str(run)
    assert loaded._repr_mimebundle_() == run._repr_mimebundle_()
    for name in ("error_type", "message", "hint", "count", "exact"):
        assert getattr(loaded.failures[0], name) == getattr(run.failures[0], name)
    for name in ("record", "row", "arguments", "partition", "index", "window", "frames"):
        assert getattr(first(loaded), name) == getattr(first(run), name)
    whole = json.loads((tmp_path / "run.spa").read_text())
    assert (whole["format"], whole["version"]) == ("spa-run", 1)
    assert "live" not in whole
    assert "pickled" not in json.dumps(whole)


def test_a_page_keeps_markup_as_text_and_takes_no_live_values(run, tmp_path):
    run.save(tmp_path / "run.html")
    page = (tmp_path / "run.html").read_text()
    assert "ValueError" in page
    assert "<b>x" not in page
    with pytest.raises(spa.SpaError, match="cannot hold live values"):
        run.save(tmp_path / "run.html", live=True)
    with pytest.raises(spa.SpaError, match="Open it in a browser"):
        spa.load(tmp_path / "run.html")


def test_a_save_that_fails_leaves_the_earlier_file(run, tmp_path, monkeypatch):
    (tmp_path / "run.spa").write_text("earlier")

    def full(descriptor):
        raise OSError(28, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(spa.SpaError, match="No space left"):
        patch.setattr(os, "fsync", full)
        run.save(tmp_path / "run.spa")
    with monkeypatch.context() as patch, pytest.raises(spa.SpaError, match="smaller window"):
        patch.setattr(spa_file, "LARGEST_FILE", 100)
        run.save(tmp_path / "run.spa")
    for path in (tmp_path, tmp_path / "none" / "run.spa", "s3://bucket/run.spa", None):
        with pytest.raises(spa.SpaError):
            run.save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


class Tripwire:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return tripped, (self.path,)


def tripped(path):
    open(path, "w").close()
    return Tripwire(path)


def test_nothing_runs_without_trust(sc, failing, tmp_path):
    wire = Tripwire(str(tmp_path / "ran"))
    with failing() as run:
        sc.parallelize([1], 1).map(lambda number: number + wire).collect()
    carried(run, tmp_path)
    (tmp_path / "ran").unlink()
    loaded = spa.load(tmp_path / "run.spa")
    assert isinstance(first(loaded).frames[0].locals["wire"], spa.Placeholder)
    with pytest.raises(spa.NotLive, match="trust=True"):
        first(loaded).replay()
    assert not (tmp_path / "ran").exists()
    spa.load(tmp_path / "run.spa", trust=True)
    assert (tmp_path / "ran").exists()


PRICING = """
SCALE = 100

class Price:
    def __init__(self, text):
        self.text = text

    def cents(self):
        return int(self.text) * SCALE

def cents(text):
    return Price(text).cents()
"""

LAPTOP = """
import json, sys
import spa_jupyter as spa

run = spa.load(sys.argv[1], trust=True)
checkpoint = run.failures[0].checkpoints[0]
stepper = checkpoint.replay()
seen = {"record": checkpoint.record, "source": stepper.frames[-1].source}
while stepper.error is None:
    stepper.step_into()
seen["stack"] = [frame.function for frame in stepper.frames]
seen["text"] = stepper.evaluate("self.text")
seen["result"] = stepper.to_action_result()
seen["before"] = run.try_fix().still_failing
run.edit(checkpoint.frames[-1], "def cents(self):\\n    return int(float(self.text) * SCALE)")
seen["diff"] = run.changes()[0].diff
seen["cured"] = run.try_fix().cured
seen["restarted"] = stepper.restart().to_action_result()
print(json.dumps(seen))
"""


def test_a_colleague_steps_and_fixes_with_no_spark_and_none_of_the_files(
    sc, failing, tmp_path, monkeypatch
):
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "carried_pricing.py").write_text(PRICING)
    sc.addPyFile(str(tmp_path / "src" / "carried_pricing.py"))
    monkeypatch.syspath_prepend(tmp_path / "src")
    pricing = importlib.import_module("carried_pricing")
    fee, seen = sc.broadcast({"fee": 5}), sc.accumulator(0)

    def charge(text):
        seen.add(1)
        return pricing.cents(text) + fee.value["fee"]

    with failing() as run:
        sc.parallelize(["1", "2.5", "3"], 1).map(charge).sum()
    carried(run, tmp_path)
    laptop = subprocess.run(
        [sys.executable, "-W", "error::UserWarning", "-c", LAPTOP, tmp_path / "run.spa"],
        env={"PATH": "", "PYTHONPATH": os.environ.get("PYTHONPATH", "")},
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert laptop.returncode == 0, laptop.stderr
    found = json.loads(laptop.stdout)
    assert "def charge(text):" in found.pop("source")
    assert "+    return int(float(self.text) * SCALE)" in found.pop("diff")
    assert found == {
        "record": "2.5",
        "stack": ["charge", "cents", "cents"],
        "text": "2.5",
        "result": 410,
        "before": ["2.5"],
        "cured": ["2.5"],
        "restarted": 665,
    }


def test_the_readers_own_definitions_are_tried_as_a_fix(run, tmp_path):
    carried(run, tmp_path)
    notebook = {"spa": spa, "path": tmp_path / "run.spa"}
    exec("run = spa.load(path, trust=True)", notebook)
    loaded = notebook["run"]
    assert loaded.changes() == []
    fix = """
        def digits(text):
            return int(text) if text.isdigit() else 0

        def parse(line):
            name, price = line.split(",")
            return name, digits(price) * RATE
    """
    exec(compile(textwrap.dedent(fix), "<cell>", "exec"), notebook)
    trial = loaded.try_fix()
    assert (trial.cured, trial.still_failing, trial.changed) == ([LINES[2]], [], [])
    exec("RATE = 2", notebook)
    assert len(loaded.try_fix().changed) == 3
    assert first(loaded).replay().restart().to_action_result()[0] == ("a", 2)
    assert run.changes() == []


def test_a_loaded_class_leaves_the_original_alone(sc, failing, tmp_path):
    with failing() as run:
        sc.parallelize(["1", "x"], 1).map(Order).map(lambda order: order.total()).collect()
    method = Order.total
    loaded = carried(run, tmp_path)
    checkpoint = first(loaded)
    assert checkpoint.arguments[0].price == "x"
    loaded.edit(checkpoint.frames[0], "lambda order: len(order.price) * 10")
    assert loaded.try_fix().cured == ["x"]
    assert Order.total is method


def test_a_pandas_udfs_failure_is_carried(spark, failing, tmp_path):
    ratio = F.pandas_udf(lambda a, b: (a / b).astype(int), "long")
    with failing() as run:
        spark.range(0, 3, 1, 1).select(ratio("id", F.col("id") - 1)).collect()
    loaded = carried(run, tmp_path)
    assert first(loaded).record == {"a": 1, "b": 0}
    assert first(loaded).replay().evaluate("a.item(), b.item()") == (1, 0)
    loaded.edit(first(loaded).frames[0], "lambda a, b: a // b.replace(0, 1)")
    assert loaded.try_fix().cured == [{"a": 1, "b": 0}]


def test_ignored_records_and_hits_are_carried(sc, tmp_path):
    stop = spa.Breakpoint(parse, when="line == 'b,2'")
    block = spa.debug(sc, mode="ignore-and-debug", breakpoints=[stop])
    with pytest.warns(spa.SpaWarning, match="ignored"), block as run:
        sc.parallelize(LINES, 1).map(parse).collect()
    loaded = carried(run, tmp_path)
    assert (loaded.ignored.count, loaded.ignored.total) == (1, 4)
    assert loaded.ignored.records == [first(loaded).record] == [LINES[2]]
    assert str(loaded.ignored) == str(run.ignored)
    assert loaded.hits[0].replay().evaluate("line") == "b,2"
