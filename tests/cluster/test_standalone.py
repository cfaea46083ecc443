import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="finds the executor in /proc")


@pytest.fixture(scope="module")
def seen(seen_by, master):
    return seen_by("driver.py", master)


def test_executors_need_no_spa(seen):
    assert seen["workers have spa"] == [False, False]
    assert seen["faults"] == []


def test_four_attempts_at_a_record_are_one_failure(seen):
    assert seen["captured"] == [1, {"text": "x"}]


def test_a_fix_is_resumed(seen):
    assert seen["resumed"] == [[0, 56], [1, 52]]


def test_a_udfs_row_is_ignored(seen):
    assert seen["udf"] == [15, 1]


def test_a_reloaded_module_reaches_every_executor(seen):
    assert seen["reloaded"] == [6, 60]


def test_records_count_once_though_an_executor_is_killed(seen):
    assert seen["killed"] == [True, [[0, 56], [1, 49]], 1, 16]
