import json
from dataclasses import replace

import pytest
from sample_runs import failed_run, finished_run, forms_of, hits, ignored, loss, member, running_run

from spa_jupyter.model.ignoring import IgnoredData
from spa_jupyter.model.runs import Status
from spa_jupyter.views.content.runs import IgnoredView
from spa_jupyter.views.static import ignored_bundle, static_bundle
from spa_jupyter.views.text import headline, ignored_text
from spa_jupyter.views.widget import Panel


@pytest.mark.parametrize(
    ("run", "start"),
    [
        (finished_run(hits=hits()), "Breakpoint hit at least 2 times in parse, cell 4 line 7"),
        (finished_run(hits=hits()[1:]), "Watchpoint hit 3 times in cell 3 line 2, first on record"),
        (failed_run(hits=hits()), "ValueError in parse"),
        (finished_run(ignored=ignored()), "Spa: 1 action, 18 of 3,200 records ignored, 1.3 s"),
        (
            finished_run(status=Status.FAILED, ignored=ignored(loss(64))),
            "IgnoreLimitExceeded: 64 of 3,200 records failed in sum (2%), over the limit of 1%",
        ),
    ],
)
def test_headline_speaks_of_hits_and_losses_unless_something_failed(run, start):
    assert headline(run).startswith(start)


def test_every_actions_loss_is_stated_with_its_causes():
    dropped = ignored(*(loss(count) for count in range(1, 300)))
    for bundle in (static_bundle(failed_run(ignored=dropped)), ignored_bundle(dropped)):
        for shown in forms_of(bundle):
            assert all(each.sentence in shown for each in dropped.losses)
            assert "That is over the limit of 1%" in shown
            assert "invalid literal" in shown


def test_a_loops_repeats_are_stated_once_and_counted():
    shown = ignored_text(ignored(*[loss()] * 200))
    assert shown.count(loss().sentence) == 1
    assert "200 times" in shown
    assert ignored_text(IgnoredData()) == "No records ignored"


def test_saved_hits_show_their_condition_locals_and_records():
    for shown in forms_of(static_bundle(finished_run(hits=hits()))):
        assert all(part in shown for part in ("when likes ==", "weights", "cell 3 line 2"))
    for shown in forms_of(static_bundle(finished_run(hits=hits()[1:]))):
        assert "user21" in shown


def test_a_loop_is_one_bar_at_its_worst_and_those_over_the_limit_come_first():
    losses = [*(loss(count, action="count") for count in (3, 16, 9)), loss(64), loss(5, 100)]
    over, loop, unlimited = IgnoredView(ignored(*losses)).bars
    assert over.over and over.filled > over.limit
    assert (loop.calls, loop.filled / loop.limit) == (3, pytest.approx(0.5))
    assert (unlimited.limit, unlimited.verdict) == (None, "no limit")


def test_ignored_records_open_by_themselves_only_over_the_limit():
    panel = Panel(finished_run(ignored=ignored()), print)
    assert panel.member is None
    panel.show(finished_run(status=Status.FAILED, ignored=ignored(loss(64))))
    assert panel.member["id"] == "ignored:5"


def test_hits_are_sent_ahead_within_bounds_and_only_while_the_cell_runs():
    stopped, watched = hits()
    many = replace(stopped, members=tuple(member(index) for index in range(17, 517)))
    panel = Panel(replace(running_run(), hits=(many, watched)), print)
    assert {"1:18", "watch:21"} <= {spare["id"] for spare in panel.spare_members}
    assert len(json.dumps(panel.spare_members)) < 520_000
    panel.show(finished_run(hits=(many, watched)))
    assert (panel.spare_groups, panel.spare_members) == ([], [])
