"""By default each size just crosses the limit that it tests. SPA_FULL_STRESS=1 goes far beyond."""

import os

import pytest


@pytest.fixture
def size():
    return lambda usual, full: full if os.environ.get("SPA_FULL_STRESS") == "1" else usual
