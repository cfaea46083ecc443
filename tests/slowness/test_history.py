import random
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pytest

import spa_jupyter as spa
from spa_jupyter.slowness import history
from spa_jupyter.slowness.history import History, HistoryUnusable

VERSION_1 = Path(__file__).parent / "samples" / "history_version_1.sql"


@pytest.fixture
def run(made_up_run):
    return made_up_run()


def test_a_run_comes_back_as_it_went_in(run):
    assert History().add("job", run) == []
    entries = History().entries("job")
    assert list(History().runs(entries).values()) == [run]
    assert History().entries("another") == []


def test_a_history_of_version_1_can_be_read_and_added_to(history_file, run):
    history_file.parent.mkdir()
    with closing(sqlite3.connect(history_file)) as database:
        database.executescript(VERSION_1.read_text(encoding="utf-8"))
    cause = spa.explain("prices").causes[0]
    assert (cause.name, cause.source) == ("time_per_row", "time.sleep(0.25)")
    assert "map(look_up)" in cause.evidence
    assert len(History().add("prices", run)) == 3


def test_it_is_bounded_for_each_name_and_in_all(run, monkeypatch):
    monkeypatch.setattr(history, "RUNS_PER_NAME", 3)
    monkeypatch.setattr(history, "RUNS_IN_ALL", 5)
    for number, name in enumerate("aaaaabbbb"):
        History().add(name, replace(run, seconds=float(number)))
    assert [[e.seconds for e in History().entries(name)] for name in "ab"] == [[3, 4], [6, 7, 8]]


def test_several_writers_at_once_lose_nothing(run, monkeypatch):
    monkeypatch.setattr(history, "_SECONDS_TO_WAIT", 60)
    with ThreadPoolExecutor(6) as pool:
        earlier = list(pool.map(lambda _: History().add("job", run), range(48)))
    assert sorted(map(len, earlier)) == list(range(48))


def test_a_damaged_file_is_put_aside_and_a_new_one_begins(history_file, run):
    history_file.parent.mkdir()
    history_file.write_bytes(b"no database" * 100)
    with pytest.raises(spa.SpaError, match="cannot read its history"):
        spa.explain("job")
    with pytest.raises(HistoryUnusable, match="a new one has begun"):
        History().add("job", run)
    assert len(History().entries("job")) == 1
    assert history_file.with_suffix(".damaged").read_bytes().startswith(b"no database")


def test_a_damaged_row_is_passed_over(history_file, run):
    for _ in range(3):
        History().add("job", run)
    with closing(sqlite3.connect(history_file)) as database, database:
        database.execute("""UPDATE runs SET run = '{"seconds": []' WHERE id = 2""")
    assert "from 1 earlier run" in repr(spa.explain("job"))


def test_a_row_that_is_no_text_is_passed_over(history_file, run):
    for _ in range(3):
        History().add("job", run)
    history_file.write_bytes(history_file.read_bytes().replace(b'"metrics"', b'"\xffetrics"', 1))
    assert "from 1 earlier run" in repr(spa.explain("job"))


def test_damage_anywhere_in_the_file_raises_none_but_spas_own_error(history_file, made_up_run):
    runs = [made_up_run(), made_up_run(), made_up_run(slots=1, tasks=(1.0, 5.0))]
    for run in runs:
        History().add("job", run)
    whole, chance, outcomes = history_file.read_bytes(), random.Random(0), set()
    in_use = [at for at, byte in enumerate(whole) if byte]
    for at in chance.sample(in_use, 150):
        history_file.write_bytes(whole[:at] + chance.choice([b"\xff", b"7"]) + whole[at + 1 :])
        for use in (lambda: spa.explain("job"), lambda: History().add("job", runs[0])):
            try:
                outcomes.add(type(use()))
            except spa.SpaError as error:
                outcomes.add(type(error))
    assert {spa.Explanation, list, HistoryUnusable} <= outcomes


def test_a_newer_history_is_left_alone(history_file, run):
    History().add("job", run)
    with closing(sqlite3.connect(history_file)) as database:
        database.execute("PRAGMA user_version = 2")
    before = history_file.read_bytes()
    with pytest.raises(HistoryUnusable, match="Upgrade Spa"):
        History().add("job", run)
    assert history_file.read_bytes() == before
