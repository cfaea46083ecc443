"""What decides whether a row is given a line. `stress/test_text_files.py` has real files."""

import pytest

from spa_jupyter.executor.by_value.lines import at_rows
from spa_jupyter.spark.lines import ReaderOptions


@pytest.mark.parametrize(
    ("format", "options", "expected"),
    [
        ("csv", {}, True),
        ("csv", {"encoding": "ISO-8859-1"}, True),
        ("csv", {"encoding": "x-MacRoman"}, True),
        ("csv", {"charset": "UTF-16"}, False),
        ("json", {"encoding": "UTF-32LE"}, False),
        ("json", {"encoding": "UTF-16LE", "linesep": "\n"}, True),
        ("json", {"multiline": "True"}, False),
        ("text", {"linesep": ";"}, False),
        ("parquet", {}, False),
    ],
)
def test_rows_are_lines_only_where_hadoop_splits_as_the_reader_does(format, options, expected):
    assert ReaderOptions(format, options).rows_are_lines == expected


def test_no_line_is_given_unless_a_splits_rows_are_as_many_as_spark_read():
    lines = [(0, "a"), (2, ""), (3, "b")]
    assert at_rows({1}, range(2), bool, lines) == (3, [(2, 3, 1)])
    assert at_rows({1}, range(3), bool, lines) == (3, [])


@pytest.mark.parametrize("encoding", ["UTF-16", "UTF-32"])
@pytest.mark.parametrize(("mark", "order"), [("", "BE"), ("\ufeff", "BE"), ("\ufeff", "LE")])
def test_text_with_no_byte_order_mark_is_big_endian_as_for_spark(encoding, mark, order):
    header = f"{mark}name,password".encode(f"{encoding}-{order}")
    assert ReaderOptions("csv", {"encoding": encoding}).decode(header) == "name,password"
