"""The settings in generated tests, checks, alignments and traces. None of this needs Spark."""

import traceback
from operator import itemgetter
from types import SimpleNamespace

import numpy
import pandas
import pyarrow
import pytest

import spa_jupyter as spa
from spa_jupyter.api.checks import Alignment, _Findings
from spa_jupyter.checks.alignment.aligning import Aligned, Stage
from spa_jupyter.checks.alignment.comparing import Side, compare, lookalikes
from spa_jupyter.checks.alignment.sampling import Sample, checked_spec
from spa_jupyter.checks.probes import finding
from spa_jupyter.executor.by_value.ids import keyed
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.lineage import describing, tracing
from spa_jupyter.lineage.frame_selections import FrameNode
from spa_jupyter.model.lineage import TraceData, TraceStep
from spa_jupyter.model.masking import MASK, Masker
from spa_jupyter.model.privacy import shareable
from spa_jupyter.model.values import Value
from spa_jupyter.sharing import generated_tests
from spa_jupyter.sharing.batch_forms import BatchForm
from spa_jupyter.sharing.generated_tests import LiteralWriter
from spa_jupyter.views.reports.lineage import trace_bundle, trace_text

USERS = numpy.array([("ada", "pw1")], dtype=[("user", "U8"), ("password", "U8")])
COLUMN = "ssn"


def preview(value):
    return Masker().preview(Sketcher().sketch(value))


@pytest.mark.parametrize(
    "value",
    [
        USERS,
        USERS[0],
        USERS.reshape(1, 1),
        USERS.reshape(()),
        USERS.view(numpy.recarray),
        USERS.view(numpy.recarray)[0],
        numpy.array([(("ada", "pw1"),)], dtype=[("login", USERS.dtype)]),
    ],
)
def test_a_structured_array_is_masked_by_its_field_names(value):
    writer = LiteralWriter(Masker())
    for shown in (repr(preview(value)), writer.write(value) + "".join(writer.gaps)):
        assert f"user='ada', password={MASK}" in shown
        assert "pw1" not in shown


@pytest.mark.parametrize("settings_now", [{"mask": "patient"}, {"data": False}])
def test_findings_follow_settings_made_after_the_check(settings_now):
    values = [("record", [{"patient": "Zebulon"}]), ("one run", ["Dear Zebulon"]), ("another", [])]
    found = finding("nondeterministic", "map(greet) varies.", values, "Seed it.", "job.py line 1")
    findings = _Findings([found], ["map(other) had no input to try."])
    assert "'Dear Zebulon'" in found.message and "'Dear Zebulon'" in repr(findings)
    spa.configure(**settings_now)
    for shown in (repr(findings), findings._repr_mimebundle_()["text/html"], repr(findings[0])):
        assert "Zebulon" not in shown
        assert all(text in shown for text in ("map(greet)", "one run:", "(nothing)", "Seed it."))
    assert "map(other) had no input" in repr(findings)


@pytest.mark.parametrize("eval_type", [200, 204, 250, 251])
def test_a_batch_argument_is_masked_by_its_name(eval_type):
    column = pyarrow.array if eval_type >= 250 else pandas.Series
    step = Step("udf", Shape.UDF, lambda *columns: None, from_user=True)
    batch = BatchForm(step, (eval_type, [column([0])[:0], column([0])[:0]]), ())
    writer = generated_tests._TestWriter(Masker())
    written = generated_tests._batch_arguments(writer, batch, {"visits": 7, "password": 1234})
    given = eval(", ".join(written), {"pandas": pandas, "pyarrow": pyarrow})
    (parts,) = given if eval_type in (204, 251) else [given]
    assert [part.tolist() for part in parts] == [[7], [MASK]]
    assert writer.masked


def test_the_error_in_a_generated_test_follows_a_later_rule():
    captured = SimpleNamespace(
        wire={"error_type": "ValueError"},
        message="no bed for Zebulon",
        window=(Value(preview({"patient": "Zebulon"})),),
        frames=(),
    )
    spa.configure(mask="patient")
    assert generated_tests._error_of(captured, Masker()) == f"ValueError: no bed for {MASK}"


def first_digits(record):
    return record[COLUMN][:3]


@pytest.mark.parametrize(
    "key",
    [
        lambda r: r["ssn"],
        lambda r: first_digits(r),
        lambda r: r["ssn"][:3],
        lambda r: r[COLUMN],
        itemgetter("ssn"),
    ],
)
def test_ids_from_a_function_are_masked_by_the_field_that_it_reads(key, tmp_path):
    def sample(ssn):
        id, row = keyed(key)({"ssn": ssn})
        return Sample({id: [row]}, ("ssn",))

    before, after = sample("q-z1"), sample("Q-Z1")
    comparison = compare(before, after, 0)
    alike = lookalikes(comparison, Side(before, None), Side(after, None))
    stage = Stage("cleaned", after, before, comparison, alike)
    alignment = Alignment(Aligned(checked_spec(key, 100, "", "md5"), [stage], "the other"))
    assert "such as 'q-z" in repr(alignment)
    spa.configure(mask="ssn")
    alignment.save(tmp_path / "sample")
    assert "differs only in case" in repr(alignment)
    assert "q-z" not in (repr(alignment) + (tmp_path / "sample").read_text()).lower()


@pytest.mark.parametrize("settings_now", [{"mask": "Zeb.lon"}, {"data": False}])
def test_a_failed_trace_hides_the_message_in_its_whole_traceback(settings_now):
    connect = pytest.importorskip("pyspark.errors.exceptions.connect")
    error = connect.PythonException(
        "Traceback (most recent call last):\n  File 'job.py'\nKeyError: 'Zebulon'"
    )
    with pytest.raises(spa.SpaError, match="KeyError: 'Zebulon'") as told, tracing.replaying():
        raise error
    assert told.value.__cause__ is error
    spa.configure(**settings_now)
    with pytest.raises(spa.SpaError, match="that failed: KeyError: ") as told, tracing.replaying():
        raise error
    assert "Zebulon" not in "".join(traceback.format_exception(told.value))


def test_a_trace_without_data_keeps_its_functions_files_and_notes():
    steps = (
        TraceStep(0, "textFile", "users.csv", "", (), None, False),
        TraceStep(1, "map", "parse", "job.py line 2", (0,), "any record may be behind it", True),
    )
    found = describing.masked([describing.Counted(0, 1, ["Zebulon"], ["users.csv, line 1"])])
    spa.configure(data=False)
    data = shareable(TraceData(steps, ("Step 1 may differ from the job.",), found))
    for kept in ("textFile(users.csv)", "map(parse)", "line 1: <str of 7>", "Step 1 may differ"):
        assert kept in trace_text(data)
    assert data.steps == steps
    assert not any(text in str(trace_bundle(data)) for text in ("Zebulon", "withheld"))


def test_a_trace_without_data_drops_the_literals_of_a_plan():
    class Described(FrameNode):
        def __init__(self, name, detail, *parents):
            self.name, self.detail, self.parents = name, detail, parents

    Described.__abstractmethods__ = frozenset()
    last = Described("filter", "name IN (Zebulon)", Described("read.csv", "users.csv"))
    position = SimpleNamespace(pipeline=tracing.Pipeline(last), node=last)
    assert describing.steps_of(position)[1].detail == "name IN (Zebulon)"
    spa.configure(data=False)
    assert [step.detail for step in describing.steps_of(position)] == ["users.csv", ""]
