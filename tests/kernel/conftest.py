"""A real kernel, and what a notebook would keep of each cell that it runs."""

import json
import os
import re
import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import nbformat
import pytest
from jupyter_client import AsyncKernelManager, KernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

PATIENCE_SECONDS = 120
EXAMPLES = Path(__file__).parents[2] / "example_notebooks"
WIDGET = "application/vnd.jupyter.widget-view+json"
# Spark logs these as the tasks of a failed job die, so they land in whichever cell runs by then.
STRAGGLERS = re.compile(
    r"[\d/]{8} [\d:]{8} WARN (BlockManager:|.*(TaskKilled|Incomplete task)).*\n"
)

START_SPARK = """
import time
from pyspark.sql import SparkSession
import spa_jupyter as spa
spark = SparkSession.builder.master("local[2]").config("spark.ui.enabled", False).getOrCreate()
sc = spark.sparkContext
dirty = sc.parallelize(["1", "2", "x", "4", "5", "6", "7", "y", "9", "10"], 2)

def parse(text):
    number = int(text)
    return number
"""


@dataclass
class Cell:
    kernel: "Kernel"
    id: str
    outputs: list = field(default_factory=list)
    status: str | None = None

    def of_type(self, kind):
        return [output for output in self.outputs if output["type"] == kind]

    @property
    def printed(self):
        text = "".join(output["text"] for output in self.of_type("stream"))
        return STRAGGLERS.sub("", text)

    @property
    def value(self):
        (result,) = self.of_type("execute_result")
        return result["data"]["text/plain"]

    @property
    def error(self):
        (error,) = self.of_type("error")
        return re.sub(r"\x1b\[[\d;]*m", "", "\n".join(error["traceback"]))

    @property
    def texts(self):
        """Of the displays that are neither widgets nor empty."""
        shown = (output["data"] for output in self.of_type("display_data"))
        return [data["text/plain"] for data in shown if data and WIDGET not in data]

    @property
    def panels(self):
        shown = (output["data"] for output in self.of_type("display_data"))
        return [self.kernel.widgets[data[WIDGET]["model_id"]] for data in shown if WIDGET in data]

    @property
    def panel(self):
        (panel,) = self.panels
        return panel

    @property
    def saved(self):
        return json.dumps([self.outputs, self.panels], ensure_ascii=False)


class Kernel:
    def __init__(self, manager):
        self.manager, self.client = manager, manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(PATIENCE_SECONDS)
        self.widgets, self.cells, self._idle = {}, {}, set()

    def start(self, code, cell_id=None, **options):
        content = {"code": code, "silent": False, "allow_stdin": True, "stop_on_error": False}
        request = self.client.session.msg("execute_request", {**content, **options})
        request["metadata"] = {"cellId": cell_id or request["msg_id"]}
        self.client.shell_channel.send(request)
        self.cells[request["msg_id"]] = Cell(self, request["msg_id"])
        return self.cells[request["msg_id"]]

    def finish(self, cell):
        self.wait_for(lambda: cell.id in self._idle)
        while cell.status is None:
            reply = self.client.get_shell_msg(timeout=PATIENCE_SECONDS)
            if reply["parent_header"]["msg_id"] == cell.id:
                cell.status = reply["content"]["status"]
        return cell

    def run(self, code, cell_id=None, **options):
        return self.finish(self.start(code, cell_id, **options))

    def value(self, code):
        cell = self.run(code)
        assert cell.status == "ok", cell.outputs
        return cell.value

    def post_mortem(self, command):
        """What `%debug` prints for one command."""
        cell = self.start("%debug")
        for answer in (command, "quit"):
            self.client.get_stdin_msg(timeout=60)
            self.client.input(answer)
        return self.finish(cell).printed

    def press(self, panel, command, **arguments):
        data = {"method": "custom", "content": {"command": command, "arguments": arguments}}
        message = self.client.session.msg("comm_msg", {"comm_id": panel["id"], "data": data})
        self.client.shell_channel.send(message)
        self.wait_for(lambda: message["msg_id"] in self._idle)

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE_SECONDS
        while not condition():
            self._take(self.client.get_iopub_msg(timeout=max(0, deadline - time.monotonic())))

    def _take(self, message):
        kind, content = message["msg_type"], message["content"]
        parent = message["parent_header"].get("msg_id")
        assert "Spa could not" not in content.get("text", ""), content["text"]
        if kind == "status" and content["execution_state"] == "idle":
            self._idle.add(parent)
        elif kind in ("comm_open", "comm_msg", "comm_close"):
            widget = self.widgets.setdefault(content["comm_id"], {"id": content["comm_id"]})
            widget.update(content["data"].get("state", {}), closed=kind == "comm_close")
        elif kind == "update_display_data":
            for output in (output for cell in self.cells.values() for output in cell.outputs):
                if output.get("transient") == content["transient"]:
                    output["data"] = content["data"]
        elif kind in ("stream", "display_data", "execute_result", "error") and parent in self.cells:
            self.cells[parent].outputs.append({"type": kind, **content})


@pytest.fixture(scope="session")
def new_manager(tmp_path_factory):
    """For this Python's own kernel, whichever kernels and profile the user has."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", str(tmp_path_factory.mktemp("ipython")))
        yield lambda kind=KernelManager: kind(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))


@pytest.fixture
def run_example(new_manager):
    """Gives the executed notebook, which has failed in just the cells that are tagged to."""

    def run_example(name):
        notebook = nbformat.read(EXAMPLES / f"{name}.ipynb", as_version=4)
        client = NotebookClient(notebook, km=new_manager(AsyncKernelManager), timeout=180)
        client.execute(cleanup_kc=True)
        for cell in notebook.cells:
            outputs = cell.get("outputs", ())
            failed = any(output.output_type == "error" for output in outputs)
            assert failed == ("raises-exception" in cell.metadata.get("tags", ())), cell.source
            assert "Spa could not" not in str(outputs)
        return notebook

    return run_example


@contextmanager
def started(manager, folder):
    # Under pytest, ipykernel would leave the JVM's log out of the cells.
    environment = {name: text for name, text in os.environ.items() if name != "PYTEST_CURRENT_TEST"}
    manager.start_kernel(cwd=str(folder), env=environment)
    try:
        kernel = Kernel(manager)
        yield kernel
        kernel.client.stop_channels()
    finally:
        manager.shutdown_kernel(now=True)


@pytest.fixture
def bare_kernel(new_manager, tmp_path):
    """One with no Spark, in which nothing has run."""
    with started(new_manager(), tmp_path) as kernel:
        yield kernel


@pytest.fixture(scope="session")
def shared_kernel(new_manager, tmp_path_factory):
    with started(new_manager(), tmp_path_factory.mktemp("kernel")) as kernel:
        kernel.run("%load_ext spa_jupyter")
        # The very cell that starts Spark may be a debugged one.
        cell = kernel.run(f"%%spadebug{START_SPARK}dirty.count()")
        assert cell.value == "10", cell.outputs
        yield kernel


@pytest.fixture
def kernel(shared_kernel):
    yield shared_kernel
    shared_kernel.run("%spa off")
