"""Takes the query, and the columns that it goes into, out of a SQL command that writes one."""

from dataclasses import dataclass

from spa_jupyter.spark.sql.text import Sql


@dataclass(frozen=True)
class WrittenQuery:
    text: str
    table: str | None = None
    """If it is inserted into one that exists."""
    columns: tuple[str, ...] = ()
    """Those that the statement lists."""
    constants: tuple[str, ...] = ()
    """The partition columns that get their values from the statement."""
    by_name: bool = False


def written_query(command: str) -> WrittenQuery | None:
    """None unless it is one INSERT into one place, or one CREATE TABLE AS."""
    sql = Sql.of(command)
    if not (pieces := sql.query_of_command()):
        return None
    ctes, query = pieces
    is_nested = ctes and query.words[0] == "WITH"
    text = f"{ctes.text} ({query.text})" if is_nested else f"{ctes.text} {query.text}".strip()
    head = Sql.of(command[: query.span[0]]).after("INSERT").without("WITH SCHEMA EVOLUTION")
    target = head[1:].without("TABLE")
    if target.name.words in ([], ["DIRECTORY"], ["LOCAL"], ["IDENTIFIER"]):
        return WrittenQuery(text)
    clauses = target[len(target.name) :]
    pairs = enumerate(zip(["", *clauses.words], clauses.words, strict=False))
    lists = [at for at, (last, word) in pairs if word == "(" and last in ("", "(", "EXISTS")]
    listed = clauses[lists[0] :].inside.split(",") if lists else []
    partitions = clauses.after("PARTITION", before="(").inside.split(",")
    return WrittenQuery(
        text,
        target.name.text,
        tuple(each.value for each in listed),
        tuple(each.value for each in partitions if "=" in each.words),
        bool(clauses.after("BY", before="NAME")),
    )
