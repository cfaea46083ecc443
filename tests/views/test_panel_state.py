import json

from sample_runs import failed_run, group, library_group, member, running_run

from spa_jupyter.model.runs import Activity
from spa_jupyter.views.widget import Panel


def panel_of(run):
    return Panel(run, lambda command, arguments: None)


def test_progress_does_not_send_the_checkpoint_again():
    panel, changed = panel_of(failed_run()), []
    panel.observe(lambda change: changed.append(change["name"]), list(panel.keys))
    panel.show(failed_run(stages=running_run().stages))
    assert changed == ["run"]


def test_only_the_chosen_member_travels_in_full():
    many = group(members=tuple(member(index) for index in range(17, 117)))
    panel = panel_of(failed_run(groups=(many,) * 1000))
    state = json.dumps(panel.get_state(["run", "groups", "group", "member"]))
    assert len(state) < 70_000
    assert "pickled-and-unmasked" not in state


def test_find_all_keeps_the_record_that_was_on_show():
    panel = panel_of(failed_run())
    panel.show(failed_run(), Activity("Scanning", busy=True))
    panel.show(failed_run(groups=(library_group(), group(members=(member(5), member(17))))))
    assert (panel.group["id"], panel.member["id"]) == ("ints", "1:17")


def test_failure_that_a_retry_cured_leaves_the_panel():
    panel = panel_of(failed_run())
    panel.show(running_run())
    assert (panel.groups, panel.group, panel.member) == ([], None, None)
