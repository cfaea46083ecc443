import pytest

from spa_jupyter.api.stepper import Stepper
from spa_jupyter.executor.rdd.pipeline import Shape, Step
from spa_jupyter.model.errors import Refused
from spa_jupyter.stepping.replayable import Replayable


def price(row):
    password = row["token"]
    return int(row["price"]) + len(password)


def stepper_on(function, records, index=0):
    steps = [Step("map", Shape.MAP, function, from_user=True)]
    return Stepper(Replayable(lambda current: steps, lambda: list(records), 0, index, 0))


ROWS = [{"price": "<b>x</b>", "token": "hunter" + "2222"}, {"price": "5", "token": ""}]


def test_steps_chain_and_frames_hold_the_real_values():
    stepper = stepper_on(price, ROWS)
    assert stepper.step_over().step_back().step_into() is stepper
    (frame,) = stepper.frames
    assert (frame.function, frame.locals["password"]) == ("price", "hunter2222")
    assert isinstance(stepper.step_out().error, ValueError)
    assert (stepper.next_record().index, stepper.transformation) == (1, "map")
    assert stepper.restart().evaluate("row['price']") == "<b>x</b>"
    assert stepper.to_action_result() == [5]


def test_displays_where_it_stands_masked_and_escaped():
    stepper = stepper_on(price, ROWS).step_over()
    assert repr(stepper).startswith("Record 0 in map(price): before line ")
    assert "\n* password = •••" in repr(stepper)
    bundle = stepper.step_over()._repr_mimebundle_(include=None, exclude=None)
    assert "<mark>int(row[&#34;price&#34;])</mark>" in bundle["text/html"]
    assert "<b>x" not in bundle["text/html"]
    assert "hunter2222" not in repr(bundle)


def test_displays_a_built_in_and_the_end():
    stepper = stepper_on(int, ["7"])
    assert repr(stepper) == "Record 0 in map(int): before the call\n  value = '7'"
    assert "returned <code>7</code>" in stepper.step_over()._repr_mimebundle_()["text/html"]
    assert "end of the window" in stepper.step_over()._repr_mimebundle_()["text/html"]


def test_with_block_closes_it_and_it_still_prints():
    with stepper_on(price, ROWS) as stepper:
        stepper.step_over()
    assert stepper._repr_mimebundle_() == {"text/plain": repr(stepper)}
    with pytest.raises(Refused, match="closed"):
        stepper.step_over()
