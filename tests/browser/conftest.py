import pytest

from benchmarks.lab import notebook_opener, running_browser, running_lab


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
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
