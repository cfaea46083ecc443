"""Runs the example notebooks and saves their outputs, less what belongs to this machine.

python example_notebooks/refresh.py [NOTEBOOK...]
"""

import os
import re
import sys
import sysconfig
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient
from nbclient.exceptions import CellExecutionComplete

EXAMPLES = Path(__file__).resolve().parent
WIDGET = "application/vnd.jupyter.widget-view+json"


class Client(NotebookClient):
    """As in JupyterLab, a paused cell that is resumed from a later one gets its own output."""

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        self._cells = {}

    async def _async_poll_output_msg(self, parent_msg_id, cell, cell_index):
        self._cells[parent_msg_id] = cell, cell_index
        while True:
            message = await self.kc.iopub_channel.get_msg(timeout=None)
            parent = message["parent_header"].get("msg_id")
            try:
                if parent in self._cells:
                    self.process_message(message, *self._cells[parent])
            except CellExecutionComplete:
                if parent == parent_msg_id:
                    return


def refresh(path):
    notebook = nbformat.read(path, as_version=4)
    metadata = nbformat.from_dict(notebook.metadata)
    # The JVM outlives its kernel by a moment, and tidies the same folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary).resolve()
        execute(notebook, folder)
    notebook.metadata = metadata
    for cell in notebook.cells:
        if cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if is_worth_keeping(output)]
    text = nbformat.writes(notebook)
    libraries = (Path(sysconfig.get_path(name)) for name in ("purelib", "stdlib"))
    text = re.sub(rf"{re.escape(folder.as_posix())}/tmp\w+/", "", text)
    for local in (folder, *libraries, EXAMPLES.parent):
        text = text.replace(f"{local.as_posix()}/", "")
    path.write_text(text + "\n", encoding="utf-8")


def execute(notebook, folder):
    """In this Python, with a history of runs and an IPython profile of its own."""
    environment = {
        **os.environ,
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "TMPDIR": str(folder),
        "SPA_HOME": str(folder / "spa"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    Client(
        notebook,
        km=AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[])),
        timeout=300,
        record_timing=False,
        store_widget_state=False,
    ).execute(cleanup_kc=True, cwd=str(folder), env=environment)


def is_worth_keeping(output):
    """Spark's log names the host, and each live panel is followed by its saved copy."""
    if output.output_type == "stream":
        return output.name == "stdout" or "SpaWarning" in output.text
    return output.output_type == "error" or (bool(output.data) and WIDGET not in output.data)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(EXAMPLES.glob("*.ipynb"))):
        print(path.name, flush=True)
        refresh(path)
