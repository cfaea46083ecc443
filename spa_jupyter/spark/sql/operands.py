"""Splits the text of a SQL expression at its outermost operator or call."""

from spa_jupyter.spark.sql.text import Sql

# Those that bind least come first.
ARITHMETIC = (
    ("=", "==", "!=", "<>", "<", "<=", ">", ">=", "<=>"),
    ("|",),
    ("^",),
    ("&",),
    ("+", "-", "||"),
    ("*", "/", "%", "DIV"),
)
"""With the comparisons."""
_PREDICATES = ("IS", "IN", "BETWEEN", "LIKE", "ILIKE", "RLIKE", "REGEXP")
_OPERATORS = (("OR",), ("AND",), _PREDICATES, *ARITHMETIC, ("::",))
NO_OPERATOR = len(_OPERATORS)
_INFIX = {word for words in _OPERATORS for word in words} | {"NOT"}
_OF_CASE = ("WHEN", "THEN", "ELSE")
_CASTS = ("cast", "try_cast")


def precedence(word: str) -> int:
    """The higher, the tighter it binds."""
    return next((rank for rank, signs in enumerate(_OPERATORS) if word in signs), NO_OPERATOR)


def operands(sql: Sql) -> tuple[str, list[Sql]]:
    """The operator or function, in lower case, and what it is given. No name for a plain value."""
    words, outer = sql.words, _outside_cases(sql)
    for signs in _OPERATORS:
        if signs is _PREDICATES and words[:1] == ["NOT"]:
            return "not", [sql[1:]]
        places = [at for at in outer if at and words[at] in signs and _is_infix(words, outer, at)]
        if places:
            at = places[-1]
            left = sql[: at - (words[at - 1] == "NOT")]
            right = {"IS": [], "IN": [], "::": [], "BETWEEN": sql[at + 1 :].split("AND")}
            return words[at].lower(), [left, *right.get(words[at], [sql[at + 1 :]])]
    if words[:1] == ["CASE"] and words[-1] == "END":
        inside = sql[1:-1]
        cuts = [at for at in _outside_cases(inside) if inside.words[at] in _OF_CASE]
        spans = zip([-1, *cuts], [*cuts, len(inside)], strict=True)
        pieces = [piece for start, end in spans if (piece := inside[start + 1 : end])]
        return "when" if words[1] == "WHEN" else "case", pieces
    if len(words) > 1 and words[0] in ("-", "+", "~"):
        return words[0], [sql[1:]]
    if len(words) > 1 and words[-1] == "[":
        return "[]", [sql[:-1], sql[-1:].inside]
    if len(words) == 2 and words[1] == "(" and sql.name:
        name, inside = sql.value.lower(), sql[1:].inside.without("DISTINCT")
        given = inside.split("AS")[:1] if name in _CASTS else inside.split(",")
        return name, [
            each for each in given if not ({"->", "FROM"} & {*each.words} or each.is_star)
        ]
    return "", []


def unbracketed(sql: Sql) -> Sql:
    while sql.words == ["("] and not {",", "SELECT"} & set(sql.inside.words):
        sql = sql.inside
    return sql


def _outside_cases(sql: Sql) -> list[int]:
    places, depth = [], 0
    for at, word in enumerate(sql.words):
        depth += word == "CASE"
        places += [] if depth else [at]
        depth -= word == "END" and depth > 0
    return places


def _is_infix(words: list[str], outer: list[int], at: int) -> bool:
    if words[at] == "AND":
        earlier = [words[each] for each in outer if each < at and words[each] in ("AND", "BETWEEN")]
        return earlier[-1:] != ["BETWEEN"]
    return words[at] not in ("+", "-") or words[at - 1] not in _INFIX
