import re

import pandas
import pytest
from pyspark.sql import Row

import spa_jupyter as spa
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.model.masking import MASK, Masker
from spa_jupyter.model.privacy import shape_of, shareable
from spa_jupyter.sharing.generated_tests import LiteralWriter

PATIENT = {"patientName": "Zebulon Q", "note": "card 4111-1111", "visits": {"clinic-north": 98765}}
RULES = ["patient_name", r"\d{4}-\d{4}"]


def admit(patient):
    fallback = "9999-8888"
    print(patient)
    raise ValueError(f"{patient['patientName']} paid with {patient['note']}")


@pytest.fixture
def fail(sc, failing):
    def fail():
        with failing() as run:
            sc.parallelize([PATIENT], 1).map(admit).collect()
        return run

    return fail


def all_that_is_kept(run, folder):
    checkpoint = run.failures[0].checkpoints[0]
    stepper = checkpoint.replay().step_over().step_over().step_over()
    assert isinstance(stepper.error, ValueError)
    for name in ("run.spa", "run.html"):
        run.save(folder / name)
    assert spa.load(folder / "run.spa")._data().recordings
    shown = run, run.failures[0], checkpoint, spa.load(folder / "run.spa")
    texts = [text for each in shown for text in (str(each), str(each._repr_mimebundle_()))]
    return "\n".join([*texts, *(file.read_text() for file in folder.iterdir())])


@pytest.mark.parametrize("configured", ["before the run", "after it"])
def test_masks_reach_values_messages_source_and_files(fail, tmp_path, configured):
    spa.configure(mask=RULES if configured == "before the run" else ())
    run = fail()
    spa.configure(mask=RULES)
    kept = all_that_is_kept(run, tmp_path)
    assert not re.findall(r"Zebulon|4111-1111|9999-8888", kept)
    assert "clinic-north" in kept
    assert run.failures[0].checkpoints[0].record == PATIENT


def test_no_data_keeps_shapes_and_types(fail, tmp_path):
    run = fail()
    spa.configure(data=False)
    kept = all_that_is_kept(run, tmp_path)
    assert not re.findall(r"Zebulon|4111-1111|clinic-north|98765\b", kept)
    assert "patient = <dict of 3>" in kept
    with pytest.raises(spa.SpaError, match="set to save none"):
        run.save(tmp_path / "run.spa", live=True)


def preview(value, name=""):
    return Masker().preview(Sketcher().sketch(value), name)


@pytest.mark.parametrize(
    ("rule", "masked", "shown"),
    [
        ("ssn", ["ssn", "user_ssn", "userSSN", "ssn2"], ["classname"]),
        ("home_*", ["home_phone", "homeAddress"], ["home"]),
        (re.compile(r"col\d"), ["col1"], ["column"]),
    ],
)
def test_a_name_is_matched_by_its_words(rule, masked, shown):
    spa.configure(mask=rule)
    assert [name for name in masked + shown if preview(7, name).text == MASK] == masked
    assert preview("x", "password").text == MASK
    spa.configure()
    assert preview(7, masked[0]).text == "7"


def test_masking_again_changes_only_what_a_new_rule_hides():
    values = [1, 2], (3,), {4}, {"a": ["b" * 900], 5: None}, Row(a=1, pin=2), list(range(500))
    before = preview([*values, {"password": None}])
    spa.configure(mask="other")
    assert shareable(before) == before
    spa.configure(mask="pin")
    assert shareable(before) == preview([*values, {"password": None}]) != before


def test_a_shape_keeps_field_names_and_not_keys():
    shape = shape_of(preview(Row(totals={"ann": 1}, note=None)))
    (totals, inner), (note, nothing) = shape.children
    assert (totals, inner.text, note, nothing.text) == ("totals", "<dict of 1>", "note", "None")
    assert "ann" not in repr(shape)


@pytest.mark.parametrize(
    "value",
    [
        pandas.Series({"Zebulon": 1}),
        pandas.Series({"Zebulon": 1}, name="visits"),
        pandas.DataFrame({"visits": [1]}, index=["Zebulon"]),
    ],
)
def test_a_shape_drops_a_pandas_index(value):
    assert "Zebulon" in repr(preview(value))
    assert "Zebulon" not in repr(shape_of(preview(value)))
    assert ("visits" in repr(shape_of(preview(value)))) == ("visits" in repr(value))


@pytest.mark.parametrize(
    ("series", "cells"),
    [
        (pandas.Series([1234, 5678], name="pin"), [MASK, MASK]),
        (pandas.Series({"pin": 1234, "visits": 7}), [MASK, 7]),
    ],
)
def test_a_generated_test_hides_a_short_secret_in_a_series(series, cells):
    spa.configure(mask="pin")
    assert eval(LiteralWriter(Masker()).write(series), {"pandas": pandas}).tolist() == cells


@pytest.mark.parametrize("bad", [{"mask": ["("]}, {"mask": [""]}, {"mask": 5}, {"data": "no"}])
def test_bad_settings_are_refused_and_change_nothing(bad):
    spa.configure(mask="pin")
    with pytest.raises(spa.SpaError):
        spa.configure(**bad)
    assert preview(7, "pin").text == MASK
