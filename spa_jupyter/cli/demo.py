"""`spa demo`."""

import argparse
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from spa_jupyter.spark.session import require_java

_TOUR = "tour.ipynb"


def add_to(commands: Any) -> None:
    demo = commands.add_parser("demo", help="open the tour notebook in JupyterLab")
    demo.add_argument("--no-browser", action="store_true", help="only print the address")
    demo.add_argument("--port", type=_port, help="the default is the first free one from 8888")
    demo.set_defaults(run=_demo)


def _port(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) < 2**16):
        raise argparse.ArgumentTypeError(f"give a number from 1 to 65535, not {text!r}")
    return int(text)


def _demo(options: argparse.Namespace) -> None:
    require_java()
    tour = _writable_tour()
    print(f"Opening {tour}", flush=True)
    command = [sys.executable, "-m", "jupyterlab", "--ip=127.0.0.1"]
    command += [f"--ServerApp.root_dir={tour.parent}", f"--LabApp.default_url=/lab/tree/{_TOUR}"]
    # Containers often have no other user, and Jupyter would refuse to start there.
    command += ["--allow-root"]
    command += ["--no-browser"] if options.no_browser else []
    # Whoever names a port has forwarded that one, so no other will do.
    command += [f"--port={options.port}", "--ServerApp.port_retries=0"] if options.port else []
    # The environment need not be active, yet its kernel and Spark's workers must use its Python.
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    environment = {"PYSPARK_PYTHON": sys.executable, **os.environ, "PATH": path}
    os.execve(sys.executable, command, environment)


def _writable_tour() -> Path:
    """The user's own copy of the tour. One that is there already may hold edits, so it stays."""
    package = Path(__file__).resolve().parents[1]
    in_checkout = package.parent / "example_notebooks" / _TOUR
    if in_checkout.exists() and Path.cwd().samefile(package.parent):
        return in_checkout
    folder = Path.cwd() if os.access(Path.cwd(), os.W_OK) else Path.home()
    copy = folder / "spa-demo" / _TOUR
    if not copy.exists():
        copy.parent.mkdir(exist_ok=True)
        shutil.copyfile(package / _TOUR if (package / _TOUR).exists() else in_checkout, copy)
    return copy
