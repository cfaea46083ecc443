import json
import random
import sys
import threading
from contextlib import contextmanager

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spa_jupyter.executor.rdd.pipeline import Shape
from spa_jupyter.model.errors import BadOption, Refused
from spa_jupyter.model.stepping import Fate, StopKind
from spa_jupyter.stepping.python import recording
from spa_jupyter.stepping.python.threads import ReplayFailed
from spa_jupyter.stepping.replayable import Expected


def number(text):
    value = int(text)
    return value  # noqa: RET504 (a line to step to)


def parse(line):
    fields = line.split(",")
    price = number(fields[1])
    fields.append(price)
    return price * 2


def halves(n):
    yield n // 2
    yield n - n // 2


def careful(n):
    try:
        return 12 // n
    except ZeroDivisionError:
        return sum(part for part in halves(5))


LINES = ["a,1", "b,x", "c,3"]
SPLIT = ("flatMap", Shape.FLAT_MAP, str.split)
SUM = ("sum", Shape.PARTITION, lambda _, values: [sum(values)])


def at(stepper):
    """The innermost function, and the text of its line or marked sub-expression."""
    place = stepper.frames[-1].place
    text = place.source.splitlines()[place.line - place.source_line]
    span = place.span
    return place.function, text[span.column : span.end_column] if span else text.strip()


def until(stepper, kind):
    while stepper.data.stop.kind not in (kind, StopKind.END):
        stepper.step_over()
    return stepper.data.stop


def test_starts_before_the_failing_function_with_earlier_steps_applied(replay):
    stepper = replay([str.upper, parse], LINES, index=1, failing_step=1)
    assert at(stepper) == ("parse", 'fields = line.split(",")')
    assert (stepper.frames[0].locals, stepper.index) == ({"line": "B,X"}, 1)


def test_steps_into_and_out_of_a_call_and_marks_what_changed(replay):
    stepper = replay([parse], LINES)
    stepper.step_over()
    stepper.step_into()
    assert at(stepper) == ("number", "value = int(text)")
    stepper.step_out()
    stop = stepper.data.stop
    assert at(stepper) == ("parse", "fields.append(price)")
    assert (stop.returned.value.text, stop.frames[0].changed) == ("1", {"price"})
    stepper.step_over()
    assert stepper.data.stop.frames[0].changed == {"fields"}
    stepper.step_back()
    assert stepper.frames[0].locals["fields"] == ["a", "1"]


@pytest.mark.parametrize("move", ["step_over", "step_into", "step_out"])
def test_an_exception_is_one_step_in_the_frame_that_raised(replay, move):
    stepper = replay([parse], LINES, index=1, expected=Expected("ValueError"))
    while stepper.error is None:
        getattr(stepper, move)()
    assert at(stepper) == ("number", "int(text)")
    assert stepper.evaluate("text") == "x"
    getattr(stepper, move)()
    assert (stepper.error, stepper.index, stepper.data.divergence) == (None, 2, None)


def test_a_lambda_steps_by_sub_expression(replay):
    stepper = replay([lambda line: int(line.split(",")[1]) + 1], LINES)
    seen = []
    for _ in range(4):
        stepper.step_over()
        seen.append(at(stepper)[1])
    split = 'line.split(",")'
    assert seen == [split, f"{split}[1]", f"int({split}[1])", f"int({split}[1]) + 1"]


def test_a_built_in_is_stepped_as_a_call_and_its_outcome(replay):
    stepper = replay([int], ["1", "x"])
    assert (stepper.frames, stepper.evaluate("value")) == ([], "1")
    stepper.step_into()
    assert stepper.data.stop.returned.value.text == "1"
    assert until(stepper, StopKind.EXCEPTION).error.error_type == "ValueError"


def test_libraries_are_entered_only_when_asked(replay):
    def load(text):
        return json.loads(text)

    stepper = replay([load], ["1"])
    stepper.step_into()
    assert stepper.data.stop.kind is StopKind.RETURN
    stepper.step_back()
    stepper.step_into(libraries=True)
    assert (stepper.frames[-1].place.function, stepper.frames[-1].place.library) == ("loads", True)


def test_next_record_and_transformation_pass_over_an_exception(replay):
    stepper = replay([parse, ("filter", Shape.FILTER, lambda n: n > 0)], LINES, index=1)
    stepper.next_record()
    assert stepper.frames[0].locals == {"line": "c,3"}
    stepper.next_transformation()
    assert (stepper.transformation, stepper.frames[0].locals) == ("filter", {"n": 6})


def test_next_transformation_stops_where_the_record_raises(replay):
    stepper = replay([parse, careful, str], LINES, index=1)
    stepper.next_transformation()
    assert (type(stepper.error), at(stepper)) == (ValueError, ("number", "int(text)"))
    handled = replay([careful, str], [0])
    handled.next_transformation()
    assert (handled.data.stop.step, handled.error) == (1, None)


def test_an_assignment_counts_in_the_actions_result(replay):
    stepper = replay([parse, SUM], [*LINES, "d,y"], index=1, action="sum")
    stepper.evaluate("line = 'b,10'")
    assert (stepper.to_action_result(), stepper.data.result.left_out) == (28, 1)
    stepper.next_record()
    stepper.step_over()
    stepper.evaluate("fields[1] = '100'")
    assert stepper.to_action_result() == 222
    assert stepper.evaluate("fields") == ["c", "100"]


def test_an_assignment_in_a_partition_function_needs_the_whole_window(replay):
    def scaled(_, values):
        factor = 1
        for value in values:
            yield value * factor

    stepper = replay([("mapPartitions", Shape.PARTITION, scaled)], [1, 2], index=1)
    stepper.evaluate("factor = 5")
    with pytest.raises(Refused, match="replay record 0"):
        stepper.to_action_result()
    stepper.replay_record(0)
    stepper.step_over()
    stepper.evaluate("factor = 5")
    assert stepper.to_action_result() == [5, 10]


def test_steps_on_into_a_partition_function(replay):
    def doubled(_, values):
        for value in values:
            yield value * 2

    stepper = replay([parse, ("mapPartitions", Shape.PARTITION, doubled)], LINES)
    stepper.next_transformation()
    assert (stepper.transformation, stepper.evaluate("value")) == ("mapPartitions", 2)


def test_after_a_flat_map_it_starts_on_the_value_at_fault(replay):
    failed = replay([SPLIT, number], ["1 2 x 4"], failing_step=1, expected=Expected("ValueError"))
    hit = replay([SPLIT, number], ["1 2 x 4"], failing_step=1, load_arguments=lambda: ("2",))
    assert [each.evaluate("text") for each in (failed, hit)] == ["x", "2"]


def test_a_udf_gets_positional_and_keyword_arguments(replay):
    udf = ("udf", Shape.UDF, lambda a, *, by: a // by)
    rows = [{"a": 6, "by": 0}, {"a": 6, "by": 2}]
    assert replay([udf], rows, keywords=frozenset({"by"})).to_action_result() == [3]


def test_assignment_in_an_outer_frame_survives_stepping_back(replay):
    stepper = replay([parse], LINES)
    stepper.step_over()
    stepper.step_into()
    stepper.evaluate("fields = ['z']", frame=0)
    stepper.step_out()
    stepper.step_over()
    stepper.step_back()
    assert stepper.evaluate("[field * price for field in fields]") == ["z"]
    stepper.evaluate("price = 50")
    assert until(stepper, StopKind.RETURN).returned.value.text == "100"


def test_going_back_and_forward_repeats_no_side_effect(replay):
    calls = []

    def log(n):
        calls.append(n)
        return n

    stepper = replay([log], [1])
    for move in (stepper.step_over, stepper.step_back, stepper.step_into):
        move()
    assert calls == [1]


def test_going_back_never_passes_a_later_state_off_as_the_old_one(replay):
    def grow(n):
        large, small = list(range(3000)), [n]
        large[0] = small[0] = -1
        return n

    stepper = replay([grow], [1])
    for move in (stepper.step_over, stepper.step_over, stepper.step_back):
        move()
    values = stepper.frames[-1].locals
    assert (values["small"], values["large"].reason) == ([1], "a later step changed it")
    assert stepper.evaluate("large[0]") == 0


def test_replay_draws_the_same_random_numbers_and_spares_the_notebooks(replay):
    def draw(_):
        first = random.random()
        return first  # noqa: RET504 (a line to step to)

    state = random.getstate()
    stepper = replay([draw], [1])
    stepper.step_over()
    drawn = stepper.evaluate("first")
    stepper.step_over()
    stepper.step_back()
    assert (stepper.evaluate("first"), random.getstate()) == (drawn, state)


def test_prints_land_in_the_recording_and_other_threads_print_as_before(replay, capsys):
    def talk(n):
        print("mine", n)
        other = threading.Thread(target=print, args=["theirs"])
        other.start()
        other.join()

    stdout, stepper = sys.stdout, replay([talk], [1])
    stepper.step_out()
    stepper.evaluate("print(n + 1)")
    assert (stepper.data.stop.printed, stepper.data.console[0].printed) == ("mine 1\n", "2\n")
    assert (capsys.readouterr().out, sys.stdout) == ("theirs\n", stdout)


def test_the_context_holds_only_while_code_runs(replay):
    inside = []

    @contextmanager
    def context():
        inside.append(True)
        yield
        inside.pop()

    stepper = replay([lambda _: len(inside)], [1], context=context)
    assert inside == []
    assert until(stepper, StopKind.RETURN).returned.value.text == "1"


def test_secrets_are_masked_in_all_that_is_shown(replay):
    def connect(row):
        password = row["token"]
        print(password)
        raise ValueError(password)

    stepper = replay([connect], [{"token": "hunter" + "2222"}])
    until(stepper, StopKind.EXCEPTION)
    assert stepper.evaluate("password") == "hunter2222"
    assert "hunter2222" not in repr((stepper.data, stepper.grid()))


def test_console_errors_are_raised_and_kept(replay):
    stepper = replay([parse], LINES)
    for source, frame, error in [("1 +", -1, SyntaxError), ("1", 3, BadOption)]:
        with pytest.raises(error):
            stepper.evaluate(source, frame)
        assert stepper.data.console[-1].error.error_type == error.__name__


def test_says_when_the_replay_ends_otherwise_than_the_executor(replay):
    stepper = replay([parse], LINES, expected=Expected("KeyError", "job.py", 3))
    stepper.next_record()
    assert "raised KeyError at job.py line 3. Here it did not fail" in stepper.data.divergence


def test_any_record_of_the_window_can_be_replayed(replay):
    stepper = replay([("filter", Shape.FILTER, lambda n: n), careful], [0, 1], 1, 1)
    stepper.replay_record(0)
    assert (stepper.index, stepper.transformation) == (0, "filter")
    stepper.replay_record(0, step=1)
    assert stepper.data.stop.note == "Record 0 does not get as far as map."
    with pytest.raises(BadOption, match="0 to 1"):
        stepper.replay_record(2)


def test_the_recording_is_bounded_and_still_evaluates(replay, monkeypatch):
    monkeypatch.setattr(recording, "MOST_STOPS", 3)
    stepper = replay([number], list("0123456"))
    for move in [stepper.next_record] * 6 + [stepper.step_back] * 6:
        move()
    assert (stepper.data.forgotten, stepper.evaluate("text")) == (4, "4")
    assert stepper.data.stop.note.startswith("Only the latest 3 stops")


def test_action_result_leaves_out_records_that_fail(replay):
    stepper = replay([parse, SUM], LINES, action="sum")
    assert (stepper.to_action_result(), stepper.data.result.left_out) == (8, 1)
    with pytest.raises(ReplayFailed, match="first"):
        replay([parse], ["x"], action="first").to_action_result()


def test_a_combiners_bad_first_value_costs_only_itself(replay):
    def combine(_, pairs):
        totals = {}
        for key, value in pairs:
            totals[key] = totals[key] + value if key in totals else value
        return totals.items()

    pairs = [("a", None), ("a", 1), ("a", 2)]
    stepper = replay([tuple, ("reduceByKey", Shape.PARTITION, combine)], pairs)
    assert stepper.to_action_result() == [("a", 3)]


def test_grid_shows_what_each_step_made_of_each_record(replay):
    steps = [number, ("filter", Shape.FILTER, bool), ("flatMap", Shape.FLAT_MAP, range), SUM]
    rows = replay(steps, ["x", "0", "9" * 12]).grid().rows
    assert [[cell.fate for cell in row.cells] for row in rows] == [
        [Fate.FAILED, Fate.NOT_REACHED, Fate.NOT_REACHED],
        [Fate.PASSED, Fate.FILTERED, Fate.NOT_REACHED],
        [Fate.PASSED] * 3,
    ]
    assert (rows[2].cells[2].cut, len(rows[2].cells[2].values)) == (True, 10)


STEPS = [
    ("map", Shape.MAP, careful),
    ("map", Shape.MAP, abs),
    ("map", Shape.MAP, lambda n: 6 // (n - 1)),
    ("filter", Shape.FILTER, lambda n: n % 3),
    ("flatMap", Shape.FLAT_MAP, halves),
]
MOVES = ["step_into", "step_over", "step_out", "next_record", "next_transformation"]
pipelines = st.lists(st.sampled_from(STEPS), min_size=1, max_size=3)
windows = st.lists(st.integers(-3, 6), min_size=1, max_size=4)
moves = st.lists(st.sampled_from(MOVES), max_size=12)
quick = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def plainly(steps, values):
    for _, shape, function in steps:
        given, values = values, []
        for value in given:
            try:
                result = function(value)
            except ZeroDivisionError:
                continue
            if shape is Shape.FILTER:
                values += [value] if result else []
            else:
                values += result if shape is Shape.FLAT_MAP else [result]
    return values


@quick
@given(pipelines, windows, moves)
def test_stepping_to_the_end_gives_what_plain_execution_gives(replay, steps, records, names):
    collected = []
    stepper = replay([*steps, collected.append], records)
    for name in names:
        getattr(stepper, name)()
    until(stepper, StopKind.END)
    stepper.close()
    assert collected == plainly(steps, records) == replay(steps, records).to_action_result()


@quick
@given(pipelines, windows, moves)
def test_back_undoes_forward(replay, steps, records, names):
    stepper = replay(steps, records)
    for name in names:
        before = stepper.data.stop, stepper.frames
        if before[0].kind is StopKind.END:
            break
        getattr(stepper, name)()
        after = stepper.data.stop
        stepper.step_back()
        assert (stepper.data.stop, stepper.frames) == before
        if stepper.frames and "n" in stepper.frames[-1].locals:
            assert stepper.evaluate("n") == before[1][-1].locals["n"]
        getattr(stepper, name)()
        assert (stepper.data.stop, stepper.data.divergence) == (after, None)
    stepper.close()
