"""Values that are drawn as tables: pandas and Arrow frames."""

from spa_jupyter.model.quantities import counted
from spa_jupyter.model.values import Preview


def is_table(value: Preview) -> bool:
    """Its children are rows, and theirs are columns."""
    return value.type == "DataFrame" and bool(value.children and value.children[0][1].children)


def tables_in(value: Preview) -> list[Preview]:
    """The value itself, or those of its parts that are tables, as a group's rows are."""
    parts = [value] if is_table(value) else [part for _, part in value.children]
    return [part for part in parts if is_table(part)]


def brief(value: Preview) -> str:
    """The value's text; for a table, whose text takes many lines, its size and its columns."""
    if not is_table(value):
        return value.text
    rows = value.size or len(value.children)
    columns = ", ".join(name for name, _ in value.children[0][1].children)
    return f"{counted(rows, 'row')} of {columns}"
