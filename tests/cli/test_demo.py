import json
import os
import socket
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from pathlib import Path

SPA = [sys.executable, "-c", "import sys, spa_jupyter.cli; sys.exit(spa_jupyter.cli.main())"]
TOUR = Path(__file__).parents[2] / "example_notebooks" / "tour.ipynb"


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def demo(folder):
    """Runs `spa demo` in a folder, and gives a function that reads from its server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    environment = {
        **os.environ,
        "JUPYTER_TOKEN": "for-this-test",
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
    }

    def read(path):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}/{path}?token=for-this-test") as response:
            return json.load(response)

    command = [*SPA, "demo", "--no-browser", "--port", str(port)]
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.PIPE, text=True
    ) as server:
        try:
            address = f"http://127.0.0.1:{port}/lab/tree/tour.ipynb"
            assert any(address in line for line in server.stderr)
            # Jupyter prints its address a moment before it listens.
            while not is_listening(port):
                assert server.poll() is None
                time.sleep(0.1)
            yield read
        finally:
            server.terminate()


def test_demo_serves_a_copy_of_the_tour_from_any_folder(tmp_path):
    with demo(tmp_path) as read:
        assert read("api/contents/tour.ipynb")["writable"]
    assert (tmp_path / "spa-demo" / "tour.ipynb").read_bytes() == TOUR.read_bytes()


def test_demo_keeps_the_users_edits(tmp_path):
    edited = {"cells": [], "metadata": {"mine": True}, "nbformat": 4, "nbformat_minor": 5}
    (tmp_path / "spa-demo").mkdir()
    (tmp_path / "spa-demo" / "tour.ipynb").write_text(json.dumps(edited))
    with demo(tmp_path) as read:
        assert read("api/contents/tour.ipynb")["content"]["metadata"] == {"mine": True}


def test_demo_without_java_says_so_in_one_line(tmp_path):
    environment = {name: text for name, text in os.environ.items() if name != "JAVA_HOME"}
    environment["PATH"] = str(tmp_path)
    result = subprocess.run(
        [*SPA, "demo", "--no-browser"],
        cwd=tmp_path,
        env=environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert result.returncode == 1
    (line,) = result.stderr.splitlines()
    assert "Java" in line
    assert not (tmp_path / "spa-demo").exists()
