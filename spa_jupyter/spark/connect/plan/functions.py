"""Spark's functions that are no plain function of one row. A client knows them only by name."""

import re

from spa_jupyter.spark.sql.text import Sql

AGGREGATE = re.compile(
    r"(try_)?(sum|avg)|mean|(min|max)(_by)?|count(_if|_min_sketch)?|(first|last|any)(_value)?"
    r"|collect_\w+|median|mode|(approx_)?percentile\w*|approx_(count_distinct|top_k)|std\w*|corr"
    r"|(co)?var_(pop|samp)|variance|regr_\w+|skewness|kurtosis|product|some|every|bool_(and|or)"
    r"|bit_(and|or|xor)|\w+_agg(_\w+)?|listagg\w*|histogram_numeric|grouping(_id)?|sum_distinct"
)
GENERATOR = re.compile(r"((pos)?explode|inline)(_outer)?|stack|json_tuple")
TIME_WINDOWS = ("window", "session_window")
CONDITIONAL = re.compile(
    r"when|case|if|ifnull|nullif|nvl2?|coalesce|nanvl|decode|and|or|in|try_\w+"
)
"""These may leave an argument uncomputed, or hide its error."""
OF_NUMBERS = re.compile(r"sum|avg|mean|std\w*|(co)?var_\w+|variance|corr|skewness|kurtosis|median")
"""The aggregates that cast text to a double."""
VARYING = frozenset(
    "rand randn random randstr uniform uuid shuffle monotonically_increasing_id".split()  # noqa: SIM905
)


def aggregates_in(sql: Sql) -> list[Sql]:
    """The calls that aggregate a group's rows, as opposed to a window's."""
    calls = (each for each in sql.applications() if "OVER" not in each.words[2:])
    return [each for each in calls if AGGREGATE.fullmatch(each.value.lower())]
