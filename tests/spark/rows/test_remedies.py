"""A hint is tried on the captured rows before it is given, and names the user's line."""

from datetime import date, datetime, timedelta
from decimal import Decimal

import pytest
from pyspark.errors import PySparkException
from pyspark.sql import Row
from pyspark.sql import functions as F
from pyspark.sql import types as T

import spa_jupyter as spa
from spa_jupyter.spark.classic_names import Py4JJavaError
from spa_jupyter.spark.rows.remedies import BadRows, _literal, replacements_for, tried_remedy
from tests.cells import run_cell

ITEMS = """
    items = spark.sql('''FROM VALUES ('4', 0, '2024-3-7'), ('n/a', 1, '2024-03-08'),
        ('n/a', 2, '2024-03-09') AS items(price, sold, day) SELECT *''').repartition(2)
"""


@pytest.fixture
def session(session):
    yield session
    session.conf.unset("spark.sql.legacy.timeParserPolicy")


def groups_of(session, code):
    run_cell(ITEMS, names := {"spark": session, "F": F})
    with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(session) as run:
        run_cell(code, names)
    return [group._data() for group in run.find_all()]


def marked(group):
    place = group.stack[0].place
    line = place.source.split("\n")[place.line - place.source_line]
    return place.line, line[place.span.column : place.span.end_column]


@pytest.mark.smoke
def test_a_replacement_that_cures_the_rows_is_offered_with_its_cost(session):
    code = """
        price = F.col("price").cast("int")
        items.select(F.col("sold").cast("long"), price).count(), items.select(price).show()
    """
    (group,) = groups_of(session, code)
    assert group.replacement.lower() == "try_cast(price as int)"
    assert group.hint.startswith(f"Use {group.replacement}: 2 values become null. spark.sql.ansi")
    assert marked(group) == (1, 'F.col("price").cast("int")') and "select, " in group.where


def test_a_cast_that_the_user_never_wrote_is_told_from_one_that_they_did(session):
    code = """
        sold = items.sold.cast("long")
        items.select(sold + items.price).collect()
    """
    (added,) = groups_of(session, code)
    assert "try_cast(price as bigint)" in added.replacement.lower() and added.column == "price"
    (written,) = groups_of(session, 'items.filter("int(price) > 0").collect()')
    assert added.hint.startswith("Spark adds this cast") and written.hint.startswith("Use try_cast")


def test_of_two_columns_of_one_name_the_bad_one_is_tried(session):
    code = """
        other = spark.sql("SELECT explode(array(0, 1, 2)) AS sold, '7' AS price")
        other.join(items, "sold").select(items.price.cast("int")).collect()
    """
    (group,) = groups_of(session, code)
    assert "2 values become null" in group.hint


def test_an_expression_of_sql_is_marked_within_its_text(session):
    code = """
        spark.sql('''
            SELECT 6 / i.sold FROM {items} i''', items=items).collect()
    """
    (group,) = groups_of(session, code)
    assert group.replacement.startswith("try_divide(") and "1 value becomes null" in group.hint
    assert marked(group) == (2, "6 / i.sold")


def test_a_command_and_a_write_have_their_lines_too(session, tmp_path):
    (group,) = groups_of(session, f'items.select(1 / items.sold).write.orc("{tmp_path}/a")')
    assert marked(group) == (1, "1 / items.sold")
    code = f"""
        items.createOrReplaceTempView("sales")
        spark.sql('''INSERT OVERWRITE DIRECTORY '{tmp_path}/b' USING orc
            SELECT 6 / sold FROM sales''')
    """
    run_cell(ITEMS, names := {"spark": session})
    with pytest.raises((PySparkException, Py4JJavaError)), spa.debug(session) as run:
        run_cell(code, names)
    assert marked(run.failures[0]._data()) == (3, "6 / sold")


def test_a_replacement_that_fails_too_gives_way_to_the_setting_that_works(session):
    session.conf.set("spark.sql.legacy.timeParserPolicy", "EXCEPTION")
    (group,) = groups_of(session, 'items.select(F.to_date("day", "yyyy-MM-dd")).collect()')
    assert group.replacement is None and "try_" not in group.hint
    assert "Set spark.sql.legacy.timeParserPolicy to LEGACY: no value becomes null" in group.hint
    assert session.conf.get("spark.sql.legacy.timeParserPolicy") == "EXCEPTION"
    assert marked(group) == (1, 'F.to_date("day", "yyyy-MM-dd")')


def test_a_replacement_that_cures_only_some_rows_is_not_offered(session):
    schema = T.StructType().add("a.b", "string").add("n", "integer")
    rows = [Row("x'; --${a}", 0), Row("1", 0)]

    def remedy(rows):
        bad = BadRows(
            "CAST(t.`a.b` AS INT) + size(array(1 DIV (n + length(`a.b`) - 1)))", schema, rows, 1
        )
        return tried_remedy(session, bad, "CAST_INVALID_INPUT", "")

    assert "try_cast" in remedy(rows[:1]).replacement
    assert remedy(rows) is None


def test_a_value_reaches_its_trial_as_it_was(spark):
    kinds = "a double, b binary, c date, d timestamp, e decimal(9,2), f interval day to second, "
    kinds += "g map<string, array<struct<`x y`: boolean>>>, h int"
    when, nested = datetime(2024, 3, 7, 1, 2, 3, 4), {"é\\": [Row(True), None]}
    row = (
        float("-inf"),
        b"\xff",
        date(1, 1, 1),
        when,
        Decimal("1E+3"),
        -timedelta(0, 1, 5),
        nested,
        None,
    )
    frame = spark.createDataFrame([row], kinds)
    literals = map(_literal, frame.first(), (field.dataType for field in frame.schema))
    assert spark.sql(f"SELECT {', '.join(literals)}").first() == frame.first()


@pytest.mark.parametrize(
    ("expression", "replacement"),
    [
        ("((a - 1) / -b)", "try_divide((a - 1), -b)"),
        ("a * b + `c+d`", "try_add(a * b, `c+d`)"),
        ("xs[n + 1]", "get(xs, n + 1)"),
        ("int(price)", "try_cast(price AS int)"),
        ("price::int", "try_cast(price AS int)"),
        ("url_decode(f(')'))", "try_url_decode(f(')'))"),
    ],
)
def test_the_outermost_operation_is_the_one_replaced(expression, replacement):
    assert next(replacements_for(expression)) == replacement
