"""Tests a text column's cast to a number by `try_cast`.

Spark cannot compile a query that holds a general `try`, and it then runs several times slower.
"""

import re

from spa_jupyter.spark.connect.plan.nodes import Expression, Relation, from_text
from spa_jupyter.spark.connect.plan.parts import Part
from spa_jupyter.spark.connect.plan.tries import Tries, any_of, applied

_MOST_COMPILED = 20
_NUMBER = r"(?:tiny|small|big)?int|integer|long|short|byte|float|double|decimal\([\d, ]+\)"
_COLUMN = r"(?P<column>[a-z_]\w*|`[^`]+`)"
_IN_TEXT = (
    re.compile(rf"cast\(\s*{_COLUMN}\s+as\s+(?P<type>{_NUMBER})\s*\)", re.I),
    re.compile(rf"(?P<type>(?:tiny|small|big)?int|float|double)\(\s*{_COLUMN}\s*\)", re.I),
)


class _TryCasts(Tries):
    def __init__(self, general: Tries) -> None:
        vars(self).update(vars(general))

    def fails(self, value: Expression) -> Expression:
        if value.function == "struct":
            fields = [Part(each).unaliased().value for each in value.children]
            if len(fields) <= _MOST_COMPILED and all(map(_as_try_cast, fields)):
                return any_of([*map(self.fails, fields)])
        general = super().fails(value)
        if (found := _as_try_cast(value)) is None:
            return general
        column, tried = found
        failed = applied("if", applied("isnull", column), "false", applied("isnull", tried))
        return _if_text(column, failed, general)

    def caught(self, value: Expression, for_probes: bool = False) -> Expression:
        general, found = super().caught(value, for_probes), _as_try_cast(value)
        return general if for_probes or found is None else _if_text(*found, general)


def _if_text(column: Expression, value: Expression, otherwise: Expression) -> Expression:
    """The optimizer keeps only one of the two."""
    is_text = applied("equal_null", applied("typeof", column), "'string'")
    return applied("if", is_text, value, otherwise)


def _as_try_cast(value: Expression) -> tuple[Expression, Expression] | None:
    """The column that it casts, and the same cast with a null for an error."""
    for pattern in _IN_TEXT if value.sql else ():
        if found := pattern.fullmatch(value.sql.text.strip()):
            return from_text(found["column"]), from_text(
                f"try_cast({found['column']} AS {found['type']})"
            )
    cast = value.message.cast
    kind, column = cast.type_str or cast.type.WhichOneof("kind") or "", Expression(cast.expr)
    is_plain = value.kind == "cast" and getattr(cast, "eval_mode", None) == 0
    if not (is_plain and Part(column).path and re.fullmatch(f"{_NUMBER}|decimal", kind, re.I)):
        return None
    tried = value.copy()
    tried.message.cast.eval_mode = cast.EVAL_MODE_TRY
    return column, tried


def with_try_casts(tries: Tries, root: Relation) -> Tries:
    """Without ANSI mode, a cast gives null where it would fail."""
    is_ansi = str(root.session.conf.get("spark.sql.ansi.enabled")).lower() == "true"
    return _TryCasts(tries) if is_ansi else tries
