import linecache

import pytest

from spa_jupyter.model.failures import InputRecord, LinkedError
from spa_jupyter.model.fixing import FixData, Tried
from spa_jupyter.model.json_form import Misfit, from_json, to_json
from spa_jupyter.model.runs import RunData
from spa_jupyter.model.values import Preview, Raised, Value

RUN = {"id": "r", "status": "failed"}


def test_real_values_and_defaults_are_not_written():
    assert to_json(Value(Preview("str", "'a'"), b"real")) == {
        "preview": {"type": "str", "text": "'a'"}
    }
    assert to_json(FixData(skipped=frozenset("cab"))) == {"skipped": ["a", "b", "c"]}


def test_a_file_cannot_supply_what_is_never_written():
    preview = {"type": "str", "text": "'a'"}
    assert from_json(Value, {"preview": preview, "pickled": "planted"}).pickled is None
    assert from_json(InputRecord, {"value": 1, "source": "f", "position": 0}).value is None


def test_either_of_two_classes_is_read_back():
    tried = Tried(0, 1, Preview("int", "1"), Raised("ValueError", "no"), Preview("int", "2"))
    assert from_json(Tried, to_json(tried)) == tried


@pytest.mark.parametrize(
    ("kind", "json", "problem"),
    [
        (RunData, {"id": "r"}, "lacks status"),
        (RunData, {**RUN, "status": "\x1b[2J"}, "status is none of the known choices"),
        (RunData, {**RUN, "actions": "3"}, "actions should be int, not str"),
        (RunData, {**RUN, "seconds": float("nan")}, "seconds is out of range"),
        (RunData, {**RUN, "fix": {"notes": "abc"}}, "fix.notes should be list, not str"),
        (RunData, {**RUN, "fix": {"substituted": [[]]}}, "fix.substituted.0 should have 2 items"),
        (RunData, {**RUN, "ignored": []}, "ignored should be dict, not list"),
        (LinkedError, {"relation": "other"}, "relation is none of the known choices"),
    ],
)
def test_a_misfit_is_named_by_its_path_and_never_converted(kind, json, problem):
    with pytest.raises(Misfit) as raised:
        from_json(kind, json)
    assert str(raised.value) == problem


def test_generated_code_is_not_taken_for_the_users():
    to_json(from_json(RunData, RUN))
    assert not [name for name in linecache.cache if name.startswith("<cattrs")]
