"""PySpark's own examples, armed."""

import doctest
import sys
import tempfile

import pytest
from pyspark import RDD
from pyspark.sql import functions, udf

import spa_jupyter as spa

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")


def examples():
    rdd_module = sys.modules[RDD.__module__]
    for owner, module in ((RDD, rdd_module), (udf, udf), (functions.udf, functions)):
        for test in doctest.DocTestFinder().find(owner, module=module, globs=vars(module)):
            if test.examples:
                yield test


class Outcomes(doctest.DocTestRunner):
    """Lists the examples whose output is not the documented one, with its last line."""

    def __init__(self):
        super().__init__(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
        self.unexpected = []

    def report_failure(self, out, test, example, got):
        self.unexpected.append((example.source, got.splitlines()[-1:]))

    def report_unexpected_exception(self, out, test, example, exc_info):
        self.unexpected.append((example.source, exc_info[0].__name__))


def outcomes(test, spark):
    names = {**test.globs, "__name__": "__main__", "tempfile": tempfile}
    names.update(spark=spark, sc=spark.sparkContext)
    runner = Outcomes()
    runner.run(doctest.DocTest(test.examples, names, test.name, None, 0, None))
    return runner.unexpected


@pytest.mark.parametrize("test", list(examples()), ids=lambda test: test.name)
def test_example_has_the_same_outcome_armed_as_plain(spark, test):
    with spa.debug(spark):
        armed = outcomes(test, spark)
    # Where the armed run gave what PySpark documents, a plain run has nothing to add.
    assert armed == [] or armed == outcomes(test, spark)
    for rdd in spark.sparkContext._jsc.getPersistentRDDs().values():
        rdd.unpersist()
