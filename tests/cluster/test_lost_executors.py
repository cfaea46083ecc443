"""Of 24,000 sales, 240 have no amount and 2,400 no kiosk. Each job loses its executor."""

import pytest

from benchmarks.cluster import SPARK_ENVIRONMENT


@pytest.fixture(scope="module")
def seen(seen_by):
    return seen_by("killing_driver.py", **SPARK_ENVIRONMENT)


def test_an_executor_was_killed_in_each_job_and_spa_met_no_fault(seen):
    assert seen["kills"] == [name for name in seen if name not in ("faults", "kills", "resume")]
    assert seen["faults"] == []


def test_find_all_counts_each_row_once(seen):
    assert seen["find all"] == [[240, "amount", [["n/a", 240]]]]


def test_a_resume_makes_lost_work_again(seen):
    assert seen["resume"] == 47_520


def test_written_rows_and_rejects_add_up(seen):
    assert seen["ignoring"] == [47_520, 240, 24_000, 240, 240]


def test_the_free_counts_leave_out_repeated_tasks(seen):
    line, findings = seen["free counts"]
    assert "24,011 rows in, 9 out" in line
    assert findings == []


def test_a_flow_leaves_out_repeated_tasks(seen):
    assert [rows for rows, _ in seen["flow"]] == [24_000, 11, 11, 21_600, 21_600, 9]
    assert seen["flow"][3][1] == [2_400, 2, 21_600]


def test_nulls_lost_rows_and_inputs_count_once(seen):
    assert seen["why null"] == [["nulled", 240]]
    assert seen["why not"] == [2_400]
    assert seen["trace"] == 2_401


def test_a_batch_at_its_limit_is_committed(seen):
    assert seen["stream"] == [47_520, 240, 24_000]
