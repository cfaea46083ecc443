from dataclasses import replace

from bs4 import BeautifulSoup

import spa_jupyter as spa
from spa_jupyter.model.slowness import Site
from spa_jupyter.slowness.explaining import explained
from spa_jupyter.views.reports import slowness


def page(explanation):
    return BeautifulSoup(explanation._repr_mimebundle_()["text/html"], "html.parser")


def test_the_view_has_a_waterfall_a_history_and_a_timeline_and_no_script(made_up_log):
    shown = page(spa.explain([*[made_up_log()] * 4, made_up_log(slots=1, idle=2.5)]))
    labels = [cell.text for cell in shown.select(".spa-waterfall th")]
    assert labels == ["Baseline", "Cores", "Idle", "This run"]
    assert len(shown.select(".spa-history [title]")) == 5
    assert len(shown.select('.spa-timeline [title^="partition"]')) == 8
    assert not shown.select("script, svg")


def test_the_waterfall_steps_from_the_baseline_to_this_run(made_up_run):
    data = explained(made_up_run(slots=8, idle=6), [made_up_run()])
    steps = slowness.waterfall(data, data.causes)
    bars = [
        (round(step.bar.gap), round(step.bar.length)) for step in steps if abs(step.seconds) > 0.01
    ]
    assert bars == [(0, 45), (45, 55), (70, 30), (0, 70)]


def test_a_short_task_beside_a_long_one_has_a_lane_of_its_own(made_up_run):
    run = made_up_run(tasks=(0.2, 9.0))
    long, short = run.stages[0].tasks
    stage = replace(run.stages[0], tasks=(replace(long, start=long.start + 0.001), short))
    (row,) = slowness.timeline(replace(run, stages=(stage,)))
    assert [len(lane) for lane in row.lanes] == [1, 1]


def test_tasks_too_short_to_draw_to_scale_stay_by_their_stage(made_up_run):
    (row,) = slowness.timeline(made_up_run(tasks=(0.01,) * 30, slots=1, idle=100))
    assert all(bar.length > 0.2 for lane in row.lanes for bar in lane)
    assert max(sum(bar.gap + bar.length for bar in lane) for lane in row.lanes) < 100.5


def test_users_text_stays_text_and_secrets_stay_hidden(made_up_run):
    run = made_up_run(idle=9)
    stage = replace(run.stages[0], site=Site("<b>.py", 1, 'go("<img src=x>", token="hunter22")'))
    named = replace(run, name="<script>\x1b[31m", stages=(stage,))
    explanation = spa.Explanation(explained(named, [made_up_run()]))
    shown = page(explanation)
    assert not shown.select("script, img")
    assert "<img src=x>" in shown.text and "<script>" in shown.text
    for text in (shown.text, repr(explanation)):
        assert "hunter22" not in text and "\x1b" not in text


def test_a_huge_stage_makes_a_small_view(made_up_log):
    explanation = spa.explain([made_up_log(tasks=(*(1.0,) * 3000, 50.0), slots=200)])
    assert len(explanation._repr_mimebundle_()["text/html"]) < 40_000
    assert page(explanation).select('[title^="partition 3000: 50.0 s"]')
