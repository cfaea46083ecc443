import os
import stat

import pytest

from spa_jupyter.model.files import replacing
from spa_jupyter.slowness.history import History


@pytest.fixture(autouse=True)
def usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def modes(folder):
    return {stat.S_IMODE(file.stat().st_mode) for file in folder.iterdir()}


def test_a_private_file_is_its_owners_from_the_start_whatever_it_replaces(tmp_path):
    with replacing(tmp_path / "file") as file:
        file.write("open")
    assert modes(tmp_path) == {0o644}
    with replacing(tmp_path / "file", private=True) as file:
        assert stat.S_IMODE(os.fstat(file.fileno()).st_mode) == 0o600
    assert modes(tmp_path) == {0o600}


@pytest.mark.parametrize("is_old", [False, True])
def test_the_history_and_its_journal_are_the_owners(tmp_path, monkeypatch, is_old):
    monkeypatch.setenv("SPA_HOME", str(tmp_path))
    history = History()
    if is_old:
        history.path.touch(0o644)
    with history._connected(writing=True) as database:
        database.execute("BEGIN IMMEDIATE")
        database.execute("CREATE TABLE any (n)")
        assert len(list(tmp_path.iterdir())) > 1
        assert modes(tmp_path) == {0o600}
