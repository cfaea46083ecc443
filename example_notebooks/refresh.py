"""Runs the example notebooks and saves their outputs, less what belongs to this machine.

python example_notebooks/refresh.py [NOTEBOOK...]
"""

import os
import sys
import sysconfig
import tempfile
from pathlib import Path

import nbformat
from jupyter_client import AsyncKernelManager
from jupyter_client.kernelspec import KernelSpecManager
from nbclient import NotebookClient

EXAMPLES = Path(__file__).resolve().parent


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
    for local in (folder, *libraries, EXAMPLES.parent):
        text = text.replace(f"{local.as_posix()}/", "")
    path.write_text(text + "\n", encoding="utf-8")


def execute(notebook, folder):
    """In this Python, with a history of runs and an IPython profile of its own."""
    environment = {
        **os.environ,
        "PYSPARK_PYTHON": sys.executable,
        "TMPDIR": str(folder),
        "SPA_HOME": str(folder / "spa"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    NotebookClient(
        notebook,
        km=AsyncKernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[])),
        timeout=300,
        record_timing=False,
        # Each panel is followed by its saved copy, which needs no widget.
        store_widget_state=False,
    ).execute(cleanup_kc=True, cwd=str(folder), env=environment)


def is_worth_keeping(output):
    """Spark's log names the host, and a display that Spa has emptied shows nothing."""
    if output.output_type == "stream":
        return output.name == "stdout" or "SpaWarning" in output.text
    return output.output_type == "error" or bool(output.data)


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:] or sorted(EXAMPLES.glob("*.ipynb"))):
        print(path.name, flush=True)
        refresh(path)
