"""What a Connect session's views are made of, and the values of SQL text's parameters."""

import re
from contextlib import suppress

from pyspark.errors import PySparkException

from spa_jupyter.spark.connect.definitions import views_of
from spa_jupyter.spark.connect.plan.expression_text import literal_text
from spa_jupyter.spark.connect.plan.nodes import Relation, copy_of
from spa_jupyter.spark.sql.text import Sql

_VIEW_TEXT = re.compile(r"^View Text: (.*?)\n(?=View [A-Z][\w ]+: )", re.MULTILINE | re.DOTALL)


def definition_of(view: Relation, name: str) -> Relation | None:
    """Of the view that a relation reads. None for a table, or unless it means the same today.

    A view keeps the meaning that its names and its settings had when it was made.
    """
    with suppress(PySparkException):
        made = views_of(view.session.client).get(".".join(Sql.of(name).parts))
        if made is not None and _is_same(view, found := Relation(copy_of(made), view.session)):
            # The view has its own list of files, and another read would list them anew.
            reads_files = any(each.kind in ("read", "sql") for each in found.walk())
            if not reads_files or set(view.frame.inputFiles()) == set(found.frame.inputFiles()):
                return found
        if (text := _text_of(view, name)) and _is_same(view, found := view.new("sql", query=text)):
            return found
    return None


def _is_same(view: Relation, definition: Relation) -> bool:
    if (schema := view.schema) is None or (own := definition.schema) is None:
        return False
    return own.names == schema.names and view.frame.sameSemantics(definition.frame)


def _text_of(view: Relation, name: str) -> str | None:
    *database, table = Sql.of(name).split(".")
    if not re.fullmatch(r"\w+", table.value):
        return None
    place = f"IN {'.'.join(each.text for each in database)}" if database else ""
    asked = view.new("sql", query=f"SHOW TABLE EXTENDED {place} LIKE '{table.value}'")
    rows = sorted(asked.frame.collect(), key=lambda row: not row.isTemporary)
    found = _VIEW_TEXT.search(rows[0].information) if rows else None
    return found[1] if found else None


def bound_text(sql: Relation) -> str | None:
    """Its text with each parameter's value in its place. None if a value has no simple text."""
    body, text = sql.body, Sql.of(sql.body.query)
    if not (body.pos_arguments or body.named_arguments):
        return None if body.args or body.pos_args else str(body.query)
    positional, values = iter(body.pos_arguments), []
    for each in text.parameters():
        given = body.named_arguments.get(each[1:].value) if each[1:] else next(positional, None)
        if given is None or (value := literal_text(given.literal)) is None:
            return None
        values.append((each, value))
    return text.replaced(values)
