import pytest
from playwright.sync_api import expect

from benchmarks.lab import notebook_opener, running_browser, running_lab


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    # Not for the session: Jupyter keeps dialling a port of each kernel that it ended. When Spark
    # gets that port for a result, it serves the first caller alone, and `collect` is refused.
    with running_lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def browser():
    # Not for the session: Playwright keeps an event loop running, which other tests would meet.
    with running_browser() as browser:
        yield browser


@pytest.fixture
def open_notebook(lab, browser):
    """Without the extension, as in any other host of widgets."""
    with notebook_opener(lab, browser, extension=False) as open_notebook:
        yield open_notebook


@pytest.fixture
def showing(open_notebook, request):
    """Runs the module's SET_UP, and then its SHOW with these arguments."""

    def showing(arguments, *more_cells):
        module = request.module
        notebook = open_notebook(module.SET_UP, module.SHOW.format(arguments), *more_cells)
        notebook.run(0)
        notebook.run(1)
        expect(notebook.panel(1)).to_be_visible()
        return notebook, notebook.panel(1)

    return showing
