"""A query that Spark refuses is explained in the user's own names, at their line and column."""

import re

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import functions as F

import spa_jupyter as spa
from tests.cells import run_cell

TABLES = """
    loans = spark.sql("SELECT 1 AS id, 'May' AS day, 5 AS due, 800 AS `engine.rpm`, array(1) AS xs")
    members = spark.sql("SELECT 1 AS id, 'June' AS day")
    loans.createOrReplaceTempView("loans")
    members.createOrReplaceTempView("members")
"""
# The code, what is underlined in it, and the hint.
CASES = {
    "ambiguous": (
        "both = loans.filter('due > 0').join(members, 'id')\nboth.limit(5).select('day').collect()",
        "'day'",
        "`day` is on both sides of the join at * line 1: one from loans (sql, * line 1), and one "
        "from members (sql, * line 2).*",
    ),
    "ambiguous in a condition": (
        "loans.join(members, F.col('day') == 'May').collect()",
        "F.col('day')",
        '* Write loans["day"] or members["day"], or rename or drop one before the join.',
    ),
    "ambiguous in SQL": (
        "spark.sql('''\n  SELECT due,\n  day FROM loans l JOIN members m USING (id)''').collect()",
        "day",
        "* from loans (*) and from members (*). Write l.day or m.day.",
    ),
    "self-join": (
        "loans.join(loans.limit(1), 'id').select('due').collect()",
        "'due'",
        "* both have it from loans (*alias*",
    ),
    "dropped": (
        "few = loans.drop('due')\nfew.distinct().select(F.col('due') > 0).limit(1).count()",
        "F.col('due')",
        "`due` was dropped by drop at * line 1.*",
    ),
    "renamed": (
        "loans.withColumnRenamed('due', 'owed').select('id', 'due').collect()",
        "'due'",
        "`due` was renamed to `owed` by withColumnRenamed at *",
    ),
    "aliased": (
        "loans.select(F.col('due').alias('owed')).selectExpr('owed', '1 + due').collect()",
        "due",
        "`due` was renamed to `owed` by select at *",
    ),
    "aggregated": (
        "totals = loans.groupBy('id').sum('due')\ntotals.select(totals.due).collect()",
        "totals.due",
        "`due` was dropped by sum at *. Its aggregate is called `sum(due)`.",
    ),
    "renamed in SQL": (
        "spark.sql('WITH t AS (SELECT due AS owed FROM loans) SELECT t.due FROM t').collect()",
        "t.due",
        "This query renames `due` to `owed`.*",
    ),
    "left out by a CTE": (
        "spark.sql('WITH a AS (SELECT id, due FROM loans), b AS (SELECT id FROM a),"
        "  c AS (SELECT * FROM b) SELECT c.due FROM c').collect()",
        "c.due",
        "`due` is left out by the CTE `b`.*",
    ),
    "a join's key": (
        "loans.join(members.select('day'), 'id').collect()",
        "'id'",
        "`id` was dropped by select at *",
    ),
    "a group's key": (
        "loans.select('id').groupBy('day').count().collect()",
        "'day'",
        "`day` was dropped by select at *",
    ),
    "not grouped": ("spark.sql('SELECT id, due FROM loans GROUP BY id').collect()", "due", ""),
    "dot": ("loans.select('engine.rpm').collect()", "'engine.rpm'", '* as in "`engine.rpm`"*'),
    "misspelt": ("loans.select('dues').collect()", "'dues'", "* The nearest is `due`."),
    "union": (
        "loans.union(members).collect()",
        "union(members)",
        "Only loans has `due`, `engine.rpm`, `xs`. *allowMissingColumns*",
    ),
    "crossed union": (
        "loans.select('id', 'xs').union(loans.select('xs', 'id')).collect()",
        "union(loans.select('xs', 'id'))",
        "`id` (int) of the first side meets `xs` (array<int>) of the second side.*unionByName.",
    ),
    "union in SQL": (
        "spark.sql('SELECT id, nvl(day, day) AS twice FROM loans UNION SELECT 1 id').collect()",
        "SELECT",
        "Only the first side has `twice`.*",
    ),
    "syntax": ("spark.sql('SELECT id FROM loans WHERE due = = 1')", "=", ""),
}


def explained(code, names):
    with pytest.raises((PySparkException, AttributeError)), spa.debug(names["spark"]) as run:
        run_cell(code, names)
    (group,) = run.failures
    place = group._group.data().stack[0].place
    line = place.source.split("\n")[place.line - place.source_line]
    return group, line[place.span.column : place.span.end_column]


@pytest.mark.smoke
@pytest.mark.parametrize("session", ["spark", "connect"])
def test_a_refused_query_is_explained_where_it_was_written(session, request):
    run_cell(TABLES, names := {"spark": request.getfixturevalue(session), "F": F})
    wrong = {}
    for name, (code, marked, hint) in CASES.items():
        group, found = explained(code, names)
        pattern = ".*".join(map(re.escape, hint.split("*")))
        if found != marked or not re.fullmatch(pattern, group.hint or ""):
            wrong[name] = found, group.hint
        assert "+- " not in group.message and group.checkpoints[0].record is spa.NO_RECORD
    assert not wrong


def test_sql_that_the_source_does_not_spell_out_gets_its_own_line_and_column(spark):
    run_cell(TABLES, names := {"spark": spark, "query": "SELECT id,\n  zone FROM loans"})
    group, marked = explained("spark.sql(query)", names)
    assert marked == "sql(query)" and group.hint.endswith("line 2, column 3 of the SQL text.")


@pytest.mark.parametrize(
    ("code", "hint"),
    [
        ("spark.range(1).select(udf(lambda n: round(n / 3, 2))('id')).collect()", "builtins.round"),
        ("spark.sparkContext.range(1).map(lambda n: max(n, 2)).collect()", "builtins.max"),
        ("total = sum([1, 2])", "builtins.sum"),
        ("del max\nmax(col('id'))", "use pyspark.sql.functions.max"),
    ],
)
def test_a_builtin_that_a_star_import_hid_is_named(spark, code, hint):
    with pytest.raises(Exception), spa.debug(spark) as run:  # noqa: B017
        run_cell(f"from pyspark.sql.functions import *\n{code}", {"spark": spark})
    assert hint in run.failures[0].hint


def test_another_error_of_the_driver_is_left_to_python(spark):
    with pytest.raises(TypeError), spa.debug(spark) as run:
        run_cell("sum([1, 'two'])", {})
    assert not run.failures
    with pytest.raises(AttributeError), spa.debug(spark) as run:
        spark.range(1).selct("id")
    assert not run.failures
