import warnings

import pytest

import spa_jupyter as spa


@pytest.fixture(autouse=True)
def unexpected_warnings_fail():
    with warnings.catch_warnings():
        warnings.simplefilter("error", spa.SpaWarning)
        yield
