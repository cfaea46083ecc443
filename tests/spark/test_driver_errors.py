"""The path to what cannot be pickled."""

import sys
import threading
from functools import partial
from types import SimpleNamespace

import pytest
from pyspark import cloudpickle
from pyspark.serializers import CloudPickleSerializer
from pyspark.sql import functions as F

from spa_jupyter.spark.driver_errors import unpicklable_path

GUARD = threading.Lock()


class Slotted:
    __slots__ = ("guard", "itself")

    def __init__(self):
        self.itself, self.guard = self, threading.Lock()

    def price(self, cost):
        return cost


def found_for(action):
    with pytest.raises(Exception, match=r"(?i)pickl|serializ|driver") as raised:
        action()
    return unpicklable_path(raised.value)


def closing_over(pricer):
    return lambda cost: cost + pricer.markup


@pytest.mark.parametrize(
    ("function", "path"),
    [
        (closing_over(SimpleNamespace(cache=Slotted())), "pricer.cache.guard"),
        (closing_over({"a": [1, GUARD]}), "pricer['a'][1]"),
        (closing_over(partial(print, file=GUARD)), "pricer.keywords['file']"),
        (lambda cost: [GUARD for _ in cost], "GUARD"),
        (lambda cost, lock=GUARD: cost, "lock"),
        (Slotted().price, "self.guard"),
    ],
)
def test_the_path_is_named(function, path):
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    found = found_for(lambda: CloudPickleSerializer().dumps((function, None)))
    assert (found.path, found.type_name) == (path, "lock")
    assert path in found.hint


def test_another_error_has_no_path():
    assert unpicklable_path(TypeError("no")) is None


@pytest.mark.smoke
def test_actions_and_broadcasts_name_the_path(sc):
    numbers, pricer = sc.parallelize([1]), SimpleNamespace(cache=Slotted())
    assert found_for(numbers.map(closing_over(pricer)).sum).path == "pricer.cache.guard"
    assert found_for(lambda: sc.broadcast(pricer)).path == "value.cache.guard"
    nested = found_for(numbers.map(lambda _: numbers.count()).collect)
    assert (nested.path, nested.function) == ("numbers", "<lambda>")
    assert "only on the driver" in nested.hint


def test_a_udf_on_connect_names_the_path(connect):
    udf = F.udf(closing_over(SimpleNamespace(cache=Slotted())))
    assert (
        found_for(lambda: connect.range(1).select(udf("id")).collect()).path == "pricer.cache.guard"
    )
