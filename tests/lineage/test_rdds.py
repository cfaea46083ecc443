import gzip
import importlib.util
import os
import random
import subprocess
import sys
import time
from operator import add
from pathlib import Path

import pytest
from pyspark import RDD, cloudpickle

import spa_jupyter as spa
from spa_jupyter.lineage import minimizing, rdd_selections
from spa_jupyter.notebook.panel.live_panel import trace_to_inputs
from spa_jupyter.spark.classic.rdds.definitions import DEFINITION
from spa_jupyter.spark.classic.sources import text_behind

LINES = ["a,1", "é,2", "a,-90", "b,3", "é,4", "a,5"]


def parse(line):
    key, number = line.split(",")
    return key, int(number)


def positions(trace):
    return [record.position for record in trace.inputs()]


@pytest.mark.smoke
def test_text_is_named_by_file_line_and_offset(sc, tmp_path):
    content = "".join(f"{line}\r\n" for line in LINES).encode()
    (tmp_path / "a.txt").write_bytes(content)
    (tmp_path / "b.gz").write_bytes(gzip.compress(content))
    totals = sc.textFile(str(tmp_path), 4).map(parse).reduceByKey(add, 1)
    trace = spa.trace(totals, where=lambda pair: pair[0] == "é")
    assert [(Path(r.file).name, r.line, r.offset, r.value) for r in trace.inputs()] == [
        (name, line, content.index(text.encode()), text)
        for name in ("a.txt", "b.gz")
        for line, text in ((2, "é,2"), (5, "é,4"))
    ]
    assert trace.exact
    os.utime(tmp_path / "a.txt", (time.time() + 5,) * 2)
    with pytest.warns(spa.SpaWarning, match=r"a\.txt, changed"):
        trace.backward()
    with pytest.warns(spa.SpaWarning, match=r"a\.txt, changed"):
        spa.trace(sc.wholeTextFiles(str(tmp_path)))


def test_local_files_are_read_just_as_hadoop_reads_them(sc, tmp_path):
    content = b"\xef\xbb\xbfa\r\n\r\nb\rc\xe8me\n\xed\xa0\x80\xf0\x9f\n\n" + "é\u2028\r\nz".encode()
    (tmp_path / "a.txt").write_bytes(content)
    files = text_behind(sc.textFile(str(tmp_path), 10))
    assert files.are_plain_and_local
    assert files.lines.glom().collect() == files.lines_by_hadoop().glom().collect()


def test_a_trace_is_stepped_narrowed_minimized_replayed_and_drawn(sc):
    totals = sc.parallelize([*LINES, "<b>password=hunter22,-1"], 1).map(parse).reduceByKey(add)
    trace = spa.trace(totals, where=lambda pair: pair[1] < -5)
    assert [step.name for step in trace.steps] == ["parallelize", "map", "reduceByKey"]
    assert trace.backward().data.collect() == [("a", 1), ("a", -90), ("a", 5)]
    assert trace.backward().where(lambda pair: pair[1] == 5).outputs() == [("a", -84)]
    (culprit,) = trace.minimize()
    assert (culprit.value, culprit.source, culprit.position) == ("a,-90", "collection", 2)
    with trace.replay(culprit) as stepper:
        assert stepper.frames[-1].locals == {"line": "a,-90"}
    page = spa.trace(totals, lambda pair: pair[1] < 0)._repr_mimebundle_()["text/html"]
    assert page.count("<details") == 3 and "4 records" in page and "position 2" in page
    assert "&lt;b&gt;password" in page and "hunter22" not in page and "<script" not in page


def test_a_shuffle_is_replayed_with_the_values_that_it_was_defined_with(sc):
    counter, modulus, offset = sc.accumulator(0), 2, sc.broadcast(0)

    def keyed(number):
        counter.add(1)
        return (number + offset.value) % modulus, number

    sums = sc.range(6, numSlices=1).map(keyed).reduceByKey(add)
    sums.collect()
    modulus = 3
    with spa.debug() as run:
        assert positions(spa.trace(sums, lambda pair: pair[0] == 1)) == [1, 3, 5]
    assert counter.value == 6 and run._session.actions.count == 0


def test_inputs_are_as_they_were_before_a_function_altered_them(sc):
    popped = sc.parallelize([[1, 2], [3, 4]], 1).map(lambda row: row.pop())
    assert [r.value for r in spa.trace(popped, lambda last: last == 4).inputs()] == [[3, 4]]


def test_a_large_trace_stays_on_the_cluster(sc, monkeypatch):
    monkeypatch.setattr(rdd_selections, "MOST_ON_DRIVER", 1)
    sums = sc.range(9, numSlices=1).keyBy(lambda n: n % 3).reduceByKey(add)
    assert positions(spa.trace(sums, lambda pair: pair[0] > 0)) == [1, 2, 4, 5, 7, 8]


def test_ranks_are_traced_through_a_sort(sc):
    ranked = sc.parallelize([5, 9, 7], 1).sortBy(lambda n: -n).zipWithIndex()
    assert positions(spa.trace(ranked, lambda pair: pair[1] == 0)) == [1]


def test_it_says_where_it_is_a_superset_stops_or_may_differ(sc):
    numbers = sc.parallelize(range(4), 2)
    with pytest.warns(spa.SpaWarning, match=r"Step 1 \(mapPartitions.*superset"):
        trace = spa.trace(numbers.mapPartitions(list), lambda n: n == 3)
    assert positions(trace) == [2, 3] and not trace.exact
    with pytest.warns(spa.SpaWarning, match="nondeterministic"):
        spa.trace(numbers.map(lambda n: random.random()))
    earlier = numbers.keyBy(bool).reduceByKey(add)
    delattr(earlier, DEFINITION)
    with pytest.warns(spa.SpaWarning, match="ends the trace.*import"):
        spa.trace(earlier.keys())


def test_bad_requests_are_refused_clearly(sc):
    numbers = sc.parallelize([0], 1)
    for request, message in [
        (lambda: spa.trace([1]), "takes an RDD"),
        (lambda: spa.trace(numbers, "n < 0"), "function of one record"),
        (lambda: spa.trace(numbers, to=sc.range(1)), "not computed from"),
        (lambda: spa.trace(numbers).backward(), "is a source"),
        (lambda: spa.trace(numbers.map(str)).backward(branch=1), "no branch"),
        (lambda: spa.trace(numbers).inputs(0), "limit"),
        (lambda: spa.trace(numbers, lambda n: 1 / n).inputs(), "ZeroDivisionError"),
    ]:
        with pytest.raises(spa.SpaError, match=message):
            request()


def test_a_failure_after_a_shuffle_leads_to_its_lines(sc, failing):
    totals = sc.parallelize(LINES, 1).map(parse).reduceByKey(add)
    with failing() as run:
        totals.map(lambda pair: 1 / (pair[1] - 6)).collect()
    trace = run.failures[0].checkpoints[0].trace()
    assert positions(trace) == [1, 4]
    assert [record.value for record in trace.minimize()] == ["é,2", "é,4"]


def test_the_panel_is_told_where_its_trace_is_a_superset(sc, failing):
    totals = sc.parallelize(LINES, 1).map(parse).mapPartitions(list).reduceByKey(add)
    with failing() as run:
        totals.map(lambda pair: 1 / (pair[1] - 6)).collect()
    with pytest.warns(spa.SpaWarning):
        trace_to_inputs(run._session, run.failures[0].checkpoints[0]._captured)
    (traced,) = run._session.saved_replays.traces
    assert len(traced.inputs) == len(LINES) and "superset" in traced.notes[0]


def test_executors_need_no_spa(sc, monkeypatch, tmp_path):
    module, commands = sys.modules[RDD.__module__], []
    prepare = module._prepare_for_python_RDD

    def noting(context, command):
        commands.append(cloudpickle.dumps(command))
        return prepare(context, command)

    monkeypatch.setattr(module, "_prepare_for_python_RDD", noting)
    (tmp_path / "lines").write_text("\n".join(LINES), encoding="utf-8")
    pairs = sc.textFile(str(tmp_path / "lines"), 1).map(parse)
    assert positions(spa.trace(pairs.join(pairs.reduceByKey(add), 1), lambda r: r[0] == "b")) == [3]
    (tmp_path / "commands").write_bytes(cloudpickle.dumps(commands))
    load = (
        "import pickle, sys; sys.modules['spa_jupyter'] = None; "
        "[pickle.loads(each) for each in pickle.load(open('commands', 'rb'))]"
    )
    subprocess.run([sys.executable, "-c", load], cwd=tmp_path, check=True)


def test_minimizing_finds_records_that_are_wrong_only_together():
    assert minimizing.smallest(10_000, lambda chosen: {17, 9000} <= set(chosen)) == [17, 9000]
    assert len(minimizing.smallest(100, lambda chosen: len(chosen) > 40)) == 41


@pytest.mark.parametrize(
    ("name", "action", "is_wrong", "is_culprit"),
    [
        ("silent_bad_encoding", "countByValue", lambda dish: "\ufffd" in dish, lambda _: True),
        ("silent_sentinel_in_total", "collectAsMap", lambda p: p[1] < 0, lambda p: p[1] < 0),
    ],
)
def test_silent_cases_lead_to_their_planted_lines(
    spark, monkeypatch, name, action, is_wrong, is_culprit, outside_data
):
    cases = outside_data("cases/wrong_result")
    spec = importlib.util.spec_from_file_location(name, cases / f"{name}.py")
    case = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(case)
    datasets, stock = [], getattr(RDD, action)
    monkeypatch.setattr(RDD, action, lambda rdd: datasets.append(rdd) or stock(rdd))
    case.job(spark)
    trace = spa.trace(datasets[0], where=is_wrong)
    found = trace.backward().where(is_culprit).inputs()
    assert all(map(str.startswith, [r.value for r in found], case.CULPRITS)) and len(found) == 2
    assert trace.minimize() == found[:1]
