"""SQL text is taken apart into pieces that are spelled as the user spelled them."""

import subprocess
import sys

import pytest

from spa_jupyter.spark.sql.operands import operands
from spa_jupyter.spark.sql.text import Sql


def texts(pieces):
    return [piece.text for piece in pieces]


def test_commas_in_strings_comments_and_brackets_split_nothing():
    items = ["int(a)", "1L", r"r'\'", "'x,''y'", "`a,``b`", "f(a, b)[c]", "call + 1.5BD"]
    assert texts(Sql.of(" /* , /* , */ , */ ,-- ,\n".join(items)).split(",")) == items


@pytest.mark.parametrize(
    "parts",
    [
        ["a BETWEEN 1 AND 2", "(b AND c)", "t.and = 'AND'", "d NOT BETWEEN e AND f"],
        ["a AND b OR c"],
        ["CASE WHEN a AND b THEN c END"],
    ],
)
def test_a_condition_is_split_only_where_each_part_must_hold(parts):
    assert texts(Sql.of(" and ".join(parts)).conjuncts()) == parts


@pytest.mark.parametrize(
    ("item", "value", "alias"),
    [
        ("CAST(a AS INT) AS n", "CAST(a AS INT)", "n"),
        ("int(a) `my n`", "int(a)", "my n"),
        ("a day", "a", "day"),
        ("get_json_object(a, 'no path') n", "get_json_object(a, 'no path')", "n"),
        ("a:b.c AS n", "a:b.c", "n"),
        *((item, item, None) for item in ("a + INTERVAL 1 MONTH", "sum(a) OVER w", "a ILIKE b")),
        *((item, item, None) for item in ("CASE WHEN a THEN b END", "NOT a", "t.a", "a:b.c")),
    ],
)
def test_an_alias_is_told_from_the_end_of_an_expression(item, value, alias, caplog):
    bare, name = Sql.of(item).unaliased()
    assert (bare.text, name, caplog.records) == (value, alias, [])


def test_columns_are_not_functions_types_or_strings():
    assert Sql.of("f(CAST(`My a` AS INT), s.b[c], 'd', 1L)").columns == {"my a", "s", "b", "c"}


def test_tables_are_found_at_every_depth():
    query = "SELECT 1 FROM db.`a b` x, 2020_t JOIN (SELECT 'FROM no' FROM c) USING (id)"
    assert Sql.of(query).tables == {"db.`a b`", "2020_t", "c"}


@pytest.mark.parametrize(
    "query",
    ["TABLE t", "FROM t SELECT a", "FROM t |> WHERE a > 0", "WITH c AS (TABLE t) VALUES (a)"],
)
def test_a_query_may_begin_with_its_table(query):
    assert Sql.of(query).tables == {"t"}


def test_a_backslash_carries_a_comment_on():
    assert Sql.of("SELECT a -- not \\\n FROM bob's\nFROM t").tables == {"t"}


def test_a_clause_begins_only_at_its_keyword():
    query = "SELECT a IS DISTINCT FROM 1, offset FROM c -- why\nGROUP BY window(t, '1 day') LIMIT 3"
    assert {key: each.text for key, each in Sql.of(query).clauses().items() if each} == {
        "SELECT": "a IS DISTINCT FROM 1, offset",
        "FROM": "c",
        "GROUP BY": "window(t, '1 day')",
        "LIMIT": "3",
    }


@pytest.mark.parametrize(
    ("command", "pieces"),
    [
        ("INSERT INTO TABLE db.t (a) SELECT 1;", ["", "SELECT 1"]),
        ("WITH c AS (TABLE u) INSERT OVERWRITE t (TABLE c)", ["WITH c AS (TABLE u)", "(TABLE c)"]),
        (
            "CREATE TABLE t USING csv AS WITH c AS (TABLE u) TABLE c",
            ["", "WITH c AS (TABLE u) TABLE c"],
        ),
        ("FROM u INSERT INTO a SELECT 1 INSERT INTO b SELECT 2", []),
        ("CREATE TABLE t (a INT)", []),
    ],
)
def test_the_query_of_a_command_is_found(command, pieces):
    assert texts(Sql.of(command).query_of_command()) == pieces


def test_text_that_cannot_be_read_stays_whole_and_may_mean_any_column():
    sql = Sql.of("a AND 'b")
    assert (texts(sql.conjuncts()), sql.is_star) == (["a AND 'b"], True)


def test_importing_spa_does_not_import_sqlglot():
    code = "import sys, spa_jupyter.spark.writes; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("text", "operator", "given"),
    [
        ("a = b IS NULL", "is", ["a = b"]),
        ("a < b IN (true)", "in", ["a < b"]),
        ("a || b NOT LIKE c", "like", ["a || b", "c"]),
        ("a BETWEEN b AND c + 1", "between", ["a", "b", "c + 1"]),
        ("NOT a IS NULL", "not", ["a IS NULL"]),
        ("a & b + c", "&", ["a", "b + c"]),
    ],
)
def test_operators_bind_as_in_sparks_grammar(text, operator, given):
    found, pieces = operands(Sql.of(text))
    assert (found, texts(pieces)) == (operator, given)
