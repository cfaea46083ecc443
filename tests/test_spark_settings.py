"""The tests run on the worker daemon that they say they run on."""

import sys

import pytest


@pytest.mark.smoke
def test_the_daemon_is_sparks_own_just_when_that_is_asked_for(sc, pytestconfig):
    daemon = sc.range(1).map(lambda _: sys.modules["__main__"].__spec__.name).first()
    assert daemon == ("pyspark.daemon" if pytestconfig.option.stock_spark else "quick_daemon")
