"""An edited expression goes into the user's code only where that text is the very expression."""

import linecache
import sys

import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa
from spa_jupyter.notebook.panel.fixing_commands import FixingCommands
from tests.cells import run_cell

NEW = "try_cast(price AS int)"
EXPR = f'F.expr("{NEW}")'
NAMED = f'{EXPR}.alias("price")'


@pytest.fixture(params=["spark", "connect"])
def written(request, monkeypatch):
    """The source of a failing query with the edit written into it, or None."""
    spark, main = request.getfixturevalue(request.param), sys.modules["__main__"]
    items = spark.createDataFrame([("4", 1), ("n/a", 2)], "price string, sold int")
    for name, value in {"F": F, "items": items, "spark": spark, "column": "price"}.items():
        monkeypatch.setattr(main, name, value, raising=False)

    def written(source, sql=NEW):
        names = dict(vars(main))
        source = "".join(linecache.getlines(run_cell(f"query = {source}", names)))
        with pytest.raises(Exception, match="CAST_INVALID_INPUT"), spa.debug() as run:
            names["query"].collect()
        run.edit(run.find_all()[0], sql)
        commands = FixingCommands(run._session, lambda: None, lambda: None)
        commands.look_again()
        (code,) = commands.reply("edited_source", {"edit": 0}).values()
        text = commands._histories[0].in_cell
        return text and text.replaced_in(source, code).removeprefix("query = ")

    return written


@pytest.mark.parametrize(
    ("source", "old", "new"),
    [
        ("items.select(F.lit('é'), {}.alias('n'))", "F.col('price').cast('int')", EXPR),
        ("items.select({}).where('price > 1')", "F.col('price').cast('int')", NAMED),
        ("items.where({} > 1)", "items.price.cast(\n    'int')", EXPR),
        ("spark.sql('SELECT sold + {} FROM {{t}}', t=items)", "cast(price AS int)", NEW),
    ],
)
def test_the_expression_is_replaced_and_nothing_else(written, source, old, new):
    assert written(source.format(old)) == source.format(new)


@pytest.mark.parametrize(
    ("source", "sql"),
    [
        ("items.select(F.col(column).cast('int'))", NEW),
        ("items.selectExpr('cast(price AS int) AS n')", f"{NEW} -- for now"),
        ("items.selectExpr('price * sold')", "try_cast(price AS bigint)"),
        ("items.selectExpr('cast(price AS int)')", "try_cast(trim('$' FROM price) AS int)"),
    ],
)
@pytest.mark.parametrize("written", ["spark"], indirect=True)
def test_a_variable_an_implicit_cast_or_a_quote_leaves_it_to_the_user(written, source, sql):
    assert written(source, sql) is None


def test_the_text_of_a_sql_command_is_written_to(spark, tmp_path):
    spark.sql(f"CREATE TABLE rewritten (n int) USING parquet LOCATION '{tmp_path}'")
    cell = 'spark.sql("INSERT INTO rewritten SELECT {} FROM t")'
    spark.createDataFrame([("n/a",)], "price string").createOrReplaceTempView("t")
    try:
        with pytest.raises(Exception, match="CAST_INVALID_INPUT"), spa.debug() as run:
            run_cell(source := cell.format("cast(price AS int)"), {"spark": spark})
        run.edit(run.failures[0], NEW)
        run.resume()
    finally:
        spark.sql("DROP TABLE rewritten")
        spark.catalog.dropTempView("t")
    commands = FixingCommands(run._session, lambda: None, lambda: None)
    commands.look_again()
    assert commands.reply("edited_source", {"edit": 0}) == {"source": NEW}
    assert commands._histories[0].in_cell.replaced_in(source, NEW) == cell.format(NEW)
