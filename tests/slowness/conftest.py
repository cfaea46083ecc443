"""Made-up applications, as the scheduler would tell of them."""

import heapq
import json

import pytest

from spa_jupyter.slowness.event_logs import read_event_log

EPOCH = 1_700_000_000_000


def log_events(tasks=(1.0,) * 8, slots=2, rows=1000, idle=0.5, queued=0.0, failing=0.0, **metrics):
    """One job of one stage. `tasks` are in seconds, and `metrics` go into each task's."""

    def event(kind, **fields):
        named = {name.replace("_", " "): value for name, value in fields.items()}
        return {"Event": f"SparkListener{kind}", **named}

    start = EPOCH + round(idle * 1000)
    stage = {"Stage ID": 0, "Stage Name": "count at /jobs/daily.py:7", "Submission Time": start}
    yield event("LogStart", Spark_Version="4.0.0")
    yield event("ApplicationStart", Timestamp=EPOCH)
    yield event(
        "ExecutorAdded", Timestamp=EPOCH, Executor_ID="1", Executor_Info={"Total Cores": slots}
    )
    yield event("JobStart", Job_ID=0, Submission_Time=start, Stage_IDs=[0])
    yield event("StageSubmitted", Stage_Info=stage)
    free, ended = [start + round(queued * 1000)] * slots, []
    for index, seconds in [*([(0, failing)] if failing else []), *enumerate(tasks)]:
        launch, millis = heapq.heappop(free), round(seconds * 1000)
        heapq.heappush(free, launch + millis)
        reason = "ExceptionFailure" if failing and not ended else "Success"
        ended.append((launch + millis, launch, index, reason))
    for finish, launch, index, reason in sorted(ended):
        figures = {
            "Executor Run Time": finish - launch - metrics.get("Executor Deserialize Time", 0),
            "Input Metrics": {"Records Read": rows // len(tasks)},
            **metrics,
        }
        info = {"Index": index, "Launch Time": launch, "Finish Time": finish}
        why = {"Reason": reason}
        yield event(
            "TaskEnd", Stage_ID=0, Task_End_Reason=why, Task_Info=info, Task_Metrics=figures
        )
    yield event("StageCompleted", Stage_Info=stage)
    yield event("JobEnd", Job_ID=0, Completion_Time=max(free))
    yield event("ApplicationEnd", Timestamp=max(free))


@pytest.fixture(scope="session")
def log_text():
    return lambda **options: "".join(f"{json.dumps(e)}\n" for e in log_events(**options)).encode()


@pytest.fixture(scope="session")
def made_up_log(log_text, tmp_path_factory):
    def write(**options):
        path = tmp_path_factory.mktemp("log") / "app"
        path.write_bytes(log_text(**options))
        return path

    return write


@pytest.fixture(scope="session")
def made_up_run(made_up_log):
    return lambda **options: read_event_log(made_up_log(**options))


@pytest.fixture(autouse=True)
def history_file(tmp_path, monkeypatch):
    monkeypatch.setenv("SPA_HOME", str(tmp_path / "home"))
    return tmp_path / "home" / "history.sqlite3"
