"""Finds the CTE of a SQL text that leaves a column out."""

from spa_jupyter.spark.sql.text import Sql


def cte_without(text: str, offset: int, parts: list[str], in_tables: bool) -> str | None:
    """For a name that was not found at this offset. None unless one chain of CTEs leads there.

    `in_tables` says whether a table that the text reads has the column.
    """
    whole, name = Sql.of(text), parts[-1].lower()
    bodies: dict[str, Sql] = {}
    rest = whole[1:] if whole.words[:1] == ["WITH"] else whole[:0]
    while rest.words[1:3] == ["AS", "("]:
        bodies[rest.value.lower()], rest = rest[2:].inside, rest[3:].without(",")
    user = next(
        (e for e in (*bodies.values(), rest) if e and e.span[0] <= offset < e.span[1]), None
    )
    if user is None or (parts[:-1] and parts[-2].lower() not in bodies):
        return None
    dropper = None
    while not user.subqueries() and len(tables := _tables_of(user)) == 1:
        if (body := bodies.pop(tables[0], None)) is None:
            return dropper if in_tables else None
        items = [each.words for each in _items_of(body)]
        if any(each[-1:].value.lower() == name for each in _items_of(body)):
            return dropper
        dropper, user = dropper if any(each[-1] == "*" for each in items) else tables[0], body
    return None


def _items_of(query: Sql) -> list[Sql]:
    return query.split("FROM")[0].without("SELECT").without("DISTINCT").split(",")


def _tables_of(query: Sql) -> list[str]:
    words = query.words
    found = [query[at + 1 :] for at, word in enumerate(words) if word in ("FROM", "JOIN")]
    has_commas = any("," in each.words[1:4] for each in found)
    return [] if has_commas else [".".join(each.name.parts) for each in found]
