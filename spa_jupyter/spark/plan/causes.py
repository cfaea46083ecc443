"""What both back ends say of a failure that Spark's own message leaves unexplained."""

from collections.abc import Sequence

from spa_jupyter.model.quantities import counted, listed

SUBQUERY_ROWS = "SCALAR_SUBQUERY_TOO_MANY_ROWS"
FEWEST_TO_BLAME_CODE = 5
"""A few rows may all be bad."""
_ONE = "Remove the duplicates from its table, or choose one with an aggregate such as max."
SUBQUERYS_OWN_ROWS = f"The subquery gives these rows, and one is wanted. {_ONE}"
_OWN_CHECKS = ("raise_error", "assert_true")
_MOST_NAMES = 5


def failing_always(function: str, rows: int, columns: Sequence[str]) -> str | None:
    """Of an expression that gave no row a value. None if the rows may yet be at fault."""
    if function.lower() in _OWN_CHECKS or (columns and rows < FEWEST_TO_BLAME_CODE):
        return None
    if not columns:
        return "No row is at fault: this expression reads no column, and always fails. Correct it."
    return (
        f"No row is at fault: this expression failed on all {counted(rows, 'row')} that gave it a "
        f"value. Check that it is meant for {listed(columns, _MOST_NAMES)}, and that its type, "
        "format or pattern fits those values."
    )


def crossed_union(pairs: Sequence[tuple[str, str]]) -> str:
    met = listed([f"{theirs} under {ours}" for ours, theirs in pairs], _MOST_NAMES)
    return (
        f"No row is at fault: a union pairs columns by position, and this one puts {met}. "
        "Use unionByName, or select the columns in the same order on both sides."
    )


def subquery_rows(columns: Sequence[str]) -> str:
    """`columns` are those of the outer row that the subquery reads."""
    if not columns:
        return f"No row is at fault: the subquery gives several rows, and one is wanted. {_ONE}"
    names = listed(columns, _MOST_NAMES)
    return f"The subquery gives several rows for these values of {names}. {_ONE}"


def refused_by(transformer: str, columns: Sequence[str]) -> str:
    return f"{transformer} cannot take these values of {listed(columns, _MOST_NAMES)}."


def is_refused_by_cast(message: str, value: object) -> bool:
    """Whether this is the text that an error of a cast quotes."""
    if not isinstance(value, str):
        return False
    literal = value.replace("\\", "\\\\").replace("'", "\\'")
    return f"The value '{literal}' of the type" in message
