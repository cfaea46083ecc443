"""A real JupyterLab on loopback with Spa's wheel installed, and a browser to drive it.

The browser tests use it too.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
import urllib.request
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import installer
import nbformat
from hatchling.builders.wheel import WheelBuilder
from installer.destinations import SchemeDictionaryDestination
from installer.sources import WheelFile
from playwright.sync_api import expect, sync_playwright

from benchmarks.cluster import free_port

# Generous, because a cell may start Spark on a busy machine. No test passes by waiting.
PATIENCE_SECONDS = 180

SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    # Cells off the screen stay in the page, where tests can find them.
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@dataclass(frozen=True)
class Lab:
    url: str
    token: str
    root: Path
    home: Path

    def enable_extension(self, enabled):
        """It holds from the next page that is loaded."""
        file = self.home / "config" / "labconfig" / "page_config.json"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps({"disabledExtensions": {"spa-jupyter": not enabled}}))

    def request(self, path, method="GET"):
        headers = {"Authorization": f"token {self.token}"}
        request = urllib.request.Request(f"{self.url}/{path}", headers=headers, method=method)
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=PATIENCE_SECONDS) as response:
            return json.loads(response.read() or "null")


class Notebook:
    """An open notebook. Cells are numbered from 0."""

    def __init__(self, page, path):
        self.page = page
        self.path = path

    def cell(self, number):
        return self.page.locator(".jp-Notebook:visible .jp-Cell").nth(number)

    def source(self, number):
        return self.page.evaluate(
            "at => jupyterapp.shell.currentWidget.model.cells.get(at).sharedModel.getSource()",
            number,
        )

    def replace_cells(self, first, *sources):
        """Put these in place of every cell from `first` on."""
        self.page.evaluate(
            """([first, sources]) => {
                const cells = jupyterapp.shell.currentWidget.model.sharedModel;
                const old = cells.cells.length;
                cells.insertCells(old, sources.map((source) => ({ cell_type: "code", source })));
                cells.deleteCellRange(first, old);
            }""",
            [first, list(sources)],
        )

    def output(self, number):
        return self.cell(number).locator(".jp-OutputArea")

    def panel(self, number):
        return self.cell(number).get_by_role("region", name="Spa debugger")

    def start(self, number):
        """Run a cell, and return while it runs."""
        self.page.evaluate(
            """number => {
                jupyterapp.shell.currentWidget.content.activeCellIndex = number;
                jupyterapp.commands.execute("notebook:run-cell");
            }""",
            number,
        )

    def run(self, number):
        """Run a cell to its end, or to its error."""
        prompt = self.cell(number).locator(".jp-InputPrompt")
        before = prompt.text_content()
        self.start(number)
        self.page.wait_for_function(
            r"([prompt, before]) => /\d/.test(prompt.textContent) && prompt.textContent != before",
            arg=[prompt.element_handle(), before],
        )
        self.wait_for_idle()

    def wait_for_idle(self):
        self.page.wait_for_function(
            """() => window.jupyterapp?.shell.currentWidget?.sessionContext
                ?.kernelDisplayStatus == "idle" """
        )

    def reload(self):
        self.page.reload()
        self.wait_for_idle()
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def command(self, name, **arguments):
        self.page.evaluate(
            "async ([name, args]) => { await jupyterapp.commands.execute(name, args); }",
            [name, arguments],
        )

    def set_theme(self, name):
        """`name` is "Light" or "Dark"."""
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute(
            "data-jp-theme-name", f"JupyterLab {name}"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def save(self):
        self.page.evaluate("() => jupyterapp.shell.currentWidget.context.save()")
        return nbformat.read(self.path, as_version=4)


def install_wheel(prefix):
    """Build the checkout's wheel and install it there. Its dependencies stay where they are."""
    builder = WheelBuilder(str(Path(__file__).parents[1]))
    (wheel,) = builder.build(directory=str(prefix / "dist"), versions=["standard"])
    folders = {"purelib": prefix / "lib", "scripts": prefix / "bin", "data": prefix}
    scheme = {name: str(folder) for name, folder in folders.items()}
    with WheelFile.open(wheel) as source:
        installer.install(source, SchemeDictionaryDestination(scheme, sys.executable, "posix"), {})


def isolated_environment(home):
    installed = home / "installed"
    install_wheel(installed)
    packages = [str(installed / "lib"), os.getenv("PYTHONPATH")]
    for plugin, values in SETTINGS.items():
        file = home / "settings" / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    kernel = home / "data" / "kernels" / "tested" / "kernel.json"
    kernel.parent.mkdir(parents=True)
    argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    kernel.write_text(json.dumps({"argv": argv, "display_name": "Python 3", "language": "python"}))
    return {
        **os.environ,
        # Both come before the checkout's editable install.
        "PYTHONPATH": os.pathsep.join(filter(None, packages)),
        "JUPYTER_PATH": str(installed / "share" / "jupyter"),
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "JUPYTERLAB_SETTINGS_DIR": str(home / "settings"),
        "JUPYTERLAB_WORKSPACES_DIR": str(home / "workspaces"),
        "IPYTHONDIR": str(home / "ipython"),
        "SPA_HOME": str(home / "spa"),
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }


@contextmanager
def running_lab(folder):
    home, root = folder / "jupyter", folder / "notebooks"
    home.mkdir()
    root.mkdir()
    port = free_port()
    lab = Lab(f"http://127.0.0.1:{port}", secrets.token_hex(), root, home)
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        f"--port={port}",
        "--ServerApp.port_retries=0",
        f"--ServerApp.root_dir={lab.root}",
        f"--IdentityProvider.token={lab.token}",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.extension_manager=readonly",
    ]
    log = home / "server.log"
    with log.open("w") as sink:
        server = subprocess.Popen(
            [sys.executable, "-m", "jupyterlab", *options],
            env=isolated_environment(home),
            cwd=root,
            stdout=sink,
            stderr=sink,
        )
    try:
        deadline = time.monotonic() + PATIENCE_SECONDS
        while True:
            try:
                lab.request("api/status")
                break
            except OSError:
                assert server.poll() is None and time.monotonic() < deadline, log.read_text()
                time.sleep(0.2)
        yield lab
    finally:
        server.terminate()
        server.wait(PATIENCE_SECONDS)


@contextmanager
def running_browser():
    installed = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    expect.set_options(timeout=PATIENCE_SECONDS * 1000 / 3)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=next(filter(None, installed), None),
            args=[
                "--disable-background-networking",
                "--no-proxy-server",
                "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            ],
        )
        yield browser
        browser.close()


@contextmanager
def notebook_opener(lab, browser, extension=True):
    """Gives a function that opens a notebook of cells: sources, or nbformat cells with outputs."""
    lab.enable_extension(extension)
    context = browser.new_context(viewport={"width": 1280, "height": 1400})
    context.set_default_timeout(PATIENCE_SECONDS * 1000)
    addresses = []
    context.on("request", lambda request: addresses.append(request.url))

    def open_notebook(*cells, in_notebook_7=False):
        name = f"notebook-{secrets.token_hex(4)}"
        path = lab.root / f"{name}.ipynb"
        content = nbformat.v4.new_notebook(
            cells=[nbformat.v4.new_code_cell(c) if isinstance(c, str) else c for c in cells],
            metadata={"kernelspec": {"name": "tested", "display_name": "Python 3"}},
        )
        nbformat.write(content, path)
        page = context.new_page()
        app = "notebooks" if in_notebook_7 else f"lab/workspaces/{name}/tree"
        page.goto(f"{lab.url}/{app}/{path.name}?token={lab.token}")
        notebook = Notebook(page, path)
        notebook.wait_for_idle()
        expect(page.locator("#jupyterlab-splash")).to_have_count(0)
        page.evaluate("() => jupyterapp.shell.collapseLeft()")
        return notebook

    yield open_notebook
    context.close()
    for session in lab.request("api/sessions"):
        lab.request(f"api/sessions/{session['id']}", "DELETE")
    assert [url for url in addresses if not url.startswith((lab.url, "blob:", "data:"))] == []
