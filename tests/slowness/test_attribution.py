import random
from dataclasses import replace
from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st

import spa_jupyter as spa
from spa_jupyter.slowness import baseline
from spa_jupyter.slowness.causal_graph import GRAPH, LEAVES, ROOT, Product, Sum, evaluated, scores
from spa_jupyter.slowness.explaining import explained
from spa_jupyter.slowness.history import Entry

LEAF_VALUES = st.fixed_dictionaries(dict.fromkeys(LEAVES, st.floats(0.1, 20)))


def shapley(graph, before, after):
    root, orders = next(iter(graph)), list(permutations(before))
    shares = dict.fromkeys(before, 0.0)
    for order in orders:
        values = dict(before)
        for leaf in order:
            old = evaluated(graph, values)[root]
            values[leaf] = after[leaf]
            shares[leaf] += (evaluated(graph, values)[root] - old) / len(orders)
    return shares


def test_each_leaf_of_the_graph_belongs_to_one_cause():
    children = {child for node in GRAPH.values() for child in node.children}
    assert sorted(LEAVES) == sorted(children - GRAPH.keys())


@given(LEAF_VALUES, LEAF_VALUES)
def test_the_leaves_scores_add_up_to_the_roots_change(before, after):
    score = scores(GRAPH, before, after)
    change = evaluated(GRAPH, after)[ROOT] - evaluated(GRAPH, before)[ROOT]
    assert sum(score[leaf] for leaf in LEAVES) == pytest.approx(change, rel=1e-6, abs=1e-6)


def test_a_leaf_on_several_prominent_paths_gets_its_exact_shapley_value():
    graph = {
        "total": Sum("wait", "read", "write"),
        "read": Product(rows=1, reading=1, cores=-1),
        "write": Product(rows=0.5, writing=1),
    }
    before = {"wait": 1, "rows": 10, "reading": 2, "cores": 4, "writing": 3}
    after = {"wait": 3, "rows": 90, "reading": 1, "cores": 2, "writing": 5}
    score = scores(graph, before, after)
    assert {leaf: score[leaf] for leaf in before} == pytest.approx(shapley(graph, before, after))


def test_causes_that_cancel_in_their_parent_keep_their_scores():
    graph = {"total": Product(work=1, cores=-1), "work": Sum("gc", "io")}
    score = scores(graph, {"gc": 1, "io": 5, "cores": 2}, {"gc": 5, "io": 1, "cores": 2})
    assert (score["gc"], score["io"]) == (2, -2)


SLOWER = (3.0,) * 8
PLANTED = [
    ("input_rows", 8, {"tasks": SLOWER, "rows": 3000}, "rows read rose from 1,000 to 3,000"),
    ("time_per_row", 8, {"tasks": SLOWER}, "rose from 8.0 ms to 24 ms"),
    ("cores", 4, {"slots": 1}, "tasks running at once fell from 2.0 to 1.0"),
    ("cores", 4, {"tasks": (8.0,)}, "tasks fell from 8 to 1"),
    ("cores", -3, {"slots": 8}, "executors' cores rose from 2 to 8"),
    ("skew", 3.3, {"tasks": (0.1, 7.3, *(0.1,) * 6)}, "partition 1 of stage 0"),
    ("idle", 5, {"idle": 5.5}, "5.5 s of it came before stage 0"),
    ("queuing", 2, {"queued": 2}, "rose from 0 s to 2.0 s"),
    ("retries", 1, {"failing": 2}, "failed tasks rose from 0 to 1"),
    ("gc", 8, {"tasks": SLOWER, "JVM GC Time": 2000}, "to 16.0 s"),
    ("starting", 8, {"tasks": SLOWER, "Executor Deserialize Time": 2000}, "to 16.0 s"),
    ("shuffle", 8, {"tasks": SLOWER, "Shuffle Read Metrics": {"Fetch Wait Time": 2000}}, "16.0 s"),
    ("spill", 4, {"tasks": (2.0,) * 8, "Disk Bytes Spilled": 50_000_000}, "to 400.0 MB"),
]


@pytest.mark.parametrize(("name", "delay", "change", "evidence"), PLANTED)
def test_a_lone_cause_gets_the_whole_delay(made_up_log, name, delay, change, evidence):
    logs = [made_up_log(), made_up_log(**change)]
    explanation = spa.explain(logs)
    cause = explanation.causes[0]
    assert (cause.name, cause.seconds) == (name, pytest.approx(delay, abs=0.01))
    assert explanation.delay == pytest.approx(delay, abs=0.01)
    assert evidence in cause.evidence
    assert (cause.stage, cause.where) == (0, "daily.py line 7")
    assert bool(cause.advice) == (delay > 0)
    assert explanation.anomalous is None
    assert spa.explain(logs).causes == explanation.causes


def test_work_that_piles_up_in_a_heavy_partition_is_skew_and_slower_code_is_not(made_up_run):
    def with_heavy_partition(*tasks):
        run = made_up_run(tasks=tasks)
        (stage,) = run.stages
        heavy = replace(stage.tasks[0], rows=50 * stage.tasks[0].rows)
        return replace(run, stages=(replace(stage, tasks=(heavy, *stage.tasks[1:])),))

    skewed, slower = (with_heavy_partition(20 * pace, *[pace] * 7) for pace in (1.0, 3.0))
    for earlier in ([], [made_up_run()]):
        data = explained(skewed, earlier)
        assert data.causes[0].name == "skew"
        assert sum(cause.seconds for cause in data.causes) == pytest.approx(data.delay)
    assert explained(slower, [skewed]).causes[0].name == "time_per_row"


def test_a_tasks_fixed_cost_does_not_make_two_huge_causes_of_more_data(made_up_log):
    explanation = spa.explain([made_up_log(), made_up_log(tasks=SLOWER, rows=1_000_000)])
    assert explanation.causes[0].name == "input_rows"
    assert explanation.causes[0].seconds == pytest.approx(explanation.delay)


def test_the_first_run_is_no_baseline_unless_it_is_the_only_one(made_up_log):
    first, usual = made_up_log(idle=60.5), made_up_log()
    assert spa.explain([first, usual, usual]).delay == pytest.approx(0)
    assert spa.explain([first, usual]).delay == pytest.approx(-60)


def test_with_no_earlier_run_the_causes_add_up_to_the_whole(made_up_log):
    explanation = spa.explain([made_up_log()])
    assert {cause.name: round(cause.seconds, 3) for cause in explanation.causes} == {
        "time_per_row": 4,
        "idle": 0.5,
    }


def test_a_claim_needs_four_earlier_runs(made_up_log):
    usual, slow = made_up_log(), made_up_log(idle=9)
    assert spa.explain([*[usual] * 3, slow]).anomalous is None
    assert spa.explain([*[usual] * 4, slow]).anomalous is True
    assert spa.explain([usual] * 5).anomalous is False
    assert spa.explain([*[slow] * 4, usual]).anomalous is False


def test_a_new_session_alone_is_no_reason_to_call_a_run_slow(made_up_run):
    warm = [replace(made_up_run(), cold=False)] * 5
    assert explained(made_up_run(tasks=SLOWER), warm).anomalous is None
    assert explained(made_up_run(slots=1), warm).anomalous is True


def test_cold_runs_are_left_out_of_a_warm_runs_baseline(made_up_run):
    cold, warm = made_up_run(idle=9.5), replace(made_up_run(), cold=False)
    assert explained(warm, [cold, cold, cold, warm]).delay == pytest.approx(0)


@pytest.mark.parametrize("noise", [0.05, 0.15, 0.3])
def test_steady_histories_seldom_raise_an_alarm(noise):
    chance, alarms = random.Random(0), 0
    for _ in range(2000):
        *earlier, now = (Entry(0, "", 0, 10 * chance.gauss(1, noise), False) for _ in range(11))
        alarms += baseline.is_slow(now.seconds, earlier, cold=False)
    assert alarms <= 0.05 * 2000
