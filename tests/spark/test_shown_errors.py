import pytest

from spa_jupyter.spark.errors import clean, describe


def test_a_connect_error_keeps_its_class_after_a_notebook_has_shown_it():
    exceptions = pytest.importorskip("pyspark.errors.exceptions.connect", exc_type=ImportError)
    error = exceptions.NumberFormatException("[CAST_INVALID_INPUT] The value 'NA' is malformed.")
    before = describe(error)
    clean(error, str, lambda: "CAST_INVALID_INPUT: The value 'NA' is malformed.")
    error._render_traceback_()
    assert str(error).startswith("CAST_INVALID_INPUT: ")
    assert describe(error).error_class == before.error_class == "CAST_INVALID_INPUT"
