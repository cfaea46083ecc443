"""Tells whether an error in the JVM is an expression's, by where it was raised and not its name."""

import re

from spa_jupyter.spark.errors import full_text

# Generated code is in this package too. A reader, a shuffle or a worker is called from it, and so
# has the nearer frame.
_EXPRESSIONS = "sql.catalyst.expressions."
_TELLING_FRAME = re.compile(
    r"^\s*at (?:\S*/)?org\.apache\.spark\."
    r"(sql\.catalyst\.(?:expressions|analysis)\.|sql\.execution\.|shuffle\.|storage\.|api\.)",
    re.MULTILINE,
)
# The SQL standard's classes for "cardinality violation" and "data exception".
_OF_DATA = re.compile(r"SQLSTATE: 2[12]|\[SCALAR_SUBQUERY_TOO_MANY_ROWS\]")


def is_raised_by_expression(error: BaseException) -> bool:
    text = full_text(error)
    # The JVM leaves out the frames that a cause shares with the error around it.
    for cause in reversed(text.split("\nCaused by: ")):
        if frame := _TELLING_FRAME.search(cause):
            return frame[1] == _EXPRESSIONS or bool(_OF_DATA.search(text))
    return bool(_OF_DATA.search(text))
