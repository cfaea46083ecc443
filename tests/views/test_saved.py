"""The view that a notebook keeps of a run."""

import json

import nbformat
from sample_kernel import replayable
from sample_runs import failed_run

from spa_jupyter.api.stepper import Stepper
from spa_jupyter.debugging.saved_replays import SavedReplays
from spa_jupyter.views.static import MIME_TYPE, static_bundle


def churn(tweet):
    password = "hunter" + "2222"
    for n in range(1000):
        table = {key: f'{n * key}😀"' * 20 for key in range(20)}
    return int(tweet[2])


def test_long_replays_keep_their_ends_and_the_failure_stays_under_200_kb():
    saved_replays = SavedReplays()
    with Stepper(replayable(churn), saved_replays.recorder("1:17")) as stepper:
        for _ in range(600):
            stepper.step_over()
        stepper.step_out()
    bundle = static_bundle(failed_run(recordings=saved_replays.recordings * 5), "a request")

    output = nbformat.v4.new_output("display_data", bundle)
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(outputs=[output])])
    saved = nbformat.writes(notebook)
    assert len(saved.encode()) < 200_000
    assert "hunter2222" not in saved

    view = json.loads(bundle[MIME_TYPE]["view"])
    assert view["remark"].startswith("To keep it small")
    assert [group["id"] for group in view["details"]] == ["ints", "json"]
    latest = view["recordings"][-1]
    moments = [latest["moments"][at] for at, _ in latest["stops"]]
    assert (moments[0]["kind"], moments[-1]["kind"]) == ("line", "exception")
    assert any("did not fit" in moment.get("note", "") for moment in moments)
