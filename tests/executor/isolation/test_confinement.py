"""A confined fork computes and reads, and is stopped at anything that others could notice."""

import asyncio
import ctypes
import mmap
import os
import socket
import sqlite3
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow.fs
import pytest

from spa_jupyter.executor.capture.blame import ReachedOutside
from spa_jupyter.executor.isolation.confinement import can_confine
from spa_jupyter.executor.isolation.forks import answer_of_fork

pytestmark = [
    pytest.mark.skipif(not can_confine(), reason="it needs Linux"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]


def confined(work):
    return answer_of_fork(work, 60, None, may_fork=False)


@pytest.fixture
def world(tmp_path):
    """Things that were opened before the fork."""
    (path := tmp_path / "data").write_bytes(b"one\ntwo\n")
    with ExitStack() as stack:
        server = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        yield SimpleNamespace(
            path=str(path),
            new=str(tmp_path / "new"),
            reader=stack.enter_context(path.open("rb", buffering=0)),
            log=stack.enter_context(path.open("ab", buffering=0)),
            editor=stack.enter_context(path.open("r+b", buffering=0)),
            address=server.getsockname(),
            connection=stack.enter_context(socket.create_connection(server.getsockname())),
        )
    assert (os.listdir(tmp_path), path.read_bytes()) == (["data"], b"one\ntwo\n")


EFFECTS = {
    "append": lambda world: open(world.path, "a").write("x"),  # noqa: SIM115
    "open file": lambda world: world.log.write(b"x"),
    "file open for both": lambda world: world.editor.write(b"x"),
    "new map": lambda world: mmap.mmap(world.editor.fileno(), 0).write(b"x"),
    "delete": lambda world: os.remove(world.path),
    "truncate": lambda world: os.truncate(world.path, 0),
    "mkdir": lambda world: os.mkdir(world.new),
    "connect": lambda world: socket.create_connection(world.address),
    "send": lambda world: world.connection.sendall(b"x"),
    "receive": lambda world: world.connection.recv(1),
    "process": lambda world: subprocess.run(["touch", world.new], check=False),
    "signal": lambda world: os.kill(os.getppid(), 0),
    "sqlite": lambda world: sqlite3.connect(world.new).execute("CREATE TABLE t (n)"),
    "Arrow delete": lambda world: pyarrow.fs.LocalFileSystem().delete_file(world.path),
    "Arrow write": lambda world: pyarrow.OSFile(world.new, "wb"),
    "C system": lambda world: ctypes.CDLL(None).system(f"touch {world.new}".encode()),
}


@pytest.mark.parametrize("effect", EFFECTS)
def test_a_side_effect_is_stopped_even_if_the_code_swallows_errors(world, effect):
    def work():
        with suppress(BaseException):
            EFFECTS[effect](world)
        return "went on"

    with pytest.raises(ReachedOutside):
        confined(work)


def test_a_write_to_a_mapped_file_is_stopped(world):
    with mmap.mmap(world.editor.fileno(), 0) as mapped, pytest.raises(ReachedOutside):
        confined(lambda: mapped.write(b"x"))


def nameless_file(world):
    with tempfile.TemporaryFile() as file:
        return file.write(b"four")


HARMLESS = {
    "read": lambda world: len(pd.read_csv(world.path, header=None)) * 2,
    "print": lambda world: os.write(2, b"four"),
    "import": lambda world: __import__("colorsys") and 4,
    "BLAS": lambda world: int((np.ones((400, 4)) @ np.ones((4, 400)))[0, 0]),
    "Arrow": lambda world: pyarrow.table({"n": [4]}).to_pandas()["n"].item(),
    "asyncio": lambda world: asyncio.run(asyncio.sleep(0, 4)),
    "database in memory": lambda world: (
        sqlite3.connect(":memory:").execute("SELECT 4").fetchone()[0]
    ),
    "folder that exists": lambda world: (
        os.makedirs(os.path.dirname(world.path), exist_ok=True) or 4
    ),
    "nameless file": nameless_file,
}


@pytest.mark.parametrize("work", HARMLESS)
def test_harmless_code_runs(world, work):
    assert confined(lambda: HARMLESS[work](world)) == 4


def test_reading_an_open_file_does_not_move_it_for_the_parent(world):
    world.reader.read(4)
    assert (confined(world.reader.read), world.reader.read()) == (b"two\n", b"two\n")


def test_a_thread_pool_that_the_parent_has_used_still_works():
    with ThreadPoolExecutor(1) as pool:
        pool.submit(int).result()
        assert confined(lambda: pool.submit(abs, -4).result()) == 4
