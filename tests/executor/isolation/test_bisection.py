import math
from statistics import mean, pstdev

import pytest
from hypothesis import given
from hypothesis import strategies as st

from spa_jupyter.executor.isolation.searching import culprits


def blamed(function, values, until=math.inf, first_only=False):
    def attempt(positions):
        try:
            function([values[position] for position in positions])
        except Exception as error:
            return error
        return None

    found = culprits(len(values), attempt, until, first_only)
    return None if found is None else list(found)


@given(st.lists(st.booleans(), max_size=60).filter(any))
def test_exactly_the_bad_records_are_blamed(bad):
    values, expected = ["x" if each else "1" for each in bad], [n for n, b in enumerate(bad) if b]
    assert blamed(lambda texts: list(map(int, texts)), values) == expected
    assert blamed(lambda texts: list(map(int, texts)), values, first_only=True) == expected[:1]


@pytest.mark.parametrize("size", [5, 9, 200])
def test_no_record_is_blamed_for_being_alone(size):
    values = ["1", "x", *["1"] * (size - 2)]
    assert blamed(lambda texts: (texts[1], list(map(int, texts))), values) == [1]


def test_an_outlier_is_blamed_though_it_passes_alone():
    def z_scores(numbers):
        middle, spread = mean(numbers), pstdev(numbers) or 1
        assert all(abs(number - middle) / spread < 5 for number in numbers)

    assert blamed(z_scores, [*range(150), 10**6, *range(49)]) == [150]


def unique(numbers):
    assert len(set(numbers)) == len(numbers)


def small(numbers):
    assert len(numbers) < 40


@pytest.mark.parametrize("function", [unique, small, lambda numbers: 1 / 0, lambda numbers: None])
def test_nothing_is_blamed_when_no_one_record_is_at_fault(function):
    assert blamed(function, [*range(39), 3]) is None


def test_a_record_that_leans_on_an_earlier_one_is_not_blamed():
    def link(nodes):
        seen = {None}
        for node, parent in nodes:
            assert parent in seen
            seen.add(node)

    nodes = [(n, None) for n in range(30)] + [(30, 20), (31, "nobody")]
    assert blamed(link, nodes) in (None, [31])
    assert blamed(link, nodes, first_only=True) in (None, [31])


def test_nothing_is_blamed_once_time_is_up():
    assert blamed(lambda texts: list(map(int, texts)), ["1", "x"], until=0) is None


@pytest.mark.parametrize("first_only", [False, True])
@pytest.mark.parametrize("size", [3, 5, 11, 101])
@pytest.mark.parametrize("fails_alone", [False, True])
def test_no_record_is_blamed_for_an_odd_length(size, first_only, fails_alone):
    def paired(values):
        if len(values) % 2 and (fails_alone or len(values) > 1):
            raise ValueError

    assert blamed(paired, list(range(size)), first_only=first_only) is None


def test_an_error_whose_class_is_defined_in_the_function_is_one_error():
    def parse(texts):
        class Unparsable(Exception):
            pass

        if "x" in texts:
            raise Unparsable

    assert blamed(parse, ["1", "x", "2", "x"]) == [1, 3]
