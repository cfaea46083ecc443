"""What both back ends build their probes from: limits, and parts of queries.

A probe is a query of Spa's own over a part of the user's plan.
"""

from pyspark.sql import Column, DataFrame, Window
from pyspark.sql import functions as F
from pyspark.sql.types import StringType, StructField, StructType

from spa_jupyter.executor.udf.eval_types import EVAL_TYPES, Style


class Unclear(Exception):
    """A later step may or may not evaluate a column, and no probe can tell."""


# Spark lifts a repeated subexpression out of a `try`, but not out of `coalesce`'s later arguments.
# So every `try` follows this null, which the optimizer cannot tell from a value. Spark interprets
# `zip_with`, and so does not compile a whole stage of tries into one huge method.
UNFOLDABLE_NULL = "get(zip_with(array(0), array(0), (_spa_a, _spa_b) -> NULL), 0)"

# A failing row costs an exception in the JVM, so a search stops after this many.
MOST_ROWS = 10_000
# Of the distinct values on which one expression fails, the most frequent are kept.
MOST_VALUES = 1000

# The JVM holds a group whole while it is compared.
MOST_GATHERED = 100_000
NO_SCHEMA = StructType([StructField("_spa_any", StringType())])
"""For JSON whose schema could not be inferred: every record that parses fits it."""


def is_aggregate(eval_type: int) -> bool:
    return eval_type in EVAL_TYPES and EVAL_TYPES[eval_type].style is Style.AGGREGATE


def in_small_groups(rows: DataFrame, keys: list[Column], largest: int) -> DataFrame:
    """The rows of groups up to that size. A window spills to disk, where `gathered` cannot."""
    sized = rows.withColumn("_spa_size", F.count(F.lit(1)).over(Window.partitionBy(*keys)))
    return sized.filter(F.col("_spa_size") <= largest).drop("_spa_size")


def gathered(arguments: list[Column]) -> Column:
    """A group's arguments, as an array of rows."""
    fields = (each.alias(f"_spa_{place}") for place, each in enumerate(arguments))
    return F.collect_list(F.struct(*fields)).alias("_spa_group")
