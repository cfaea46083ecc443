"""Finds the rows behind a DataFrame's failure. It asks only `Plan`, so it serves both back ends."""

from spa_jupyter.spark.jvm_errors import JvmFault, describe
from spa_jupyter.spark.rows.search import Offender, Offenders, offending_rows, stand_in_for_json
from spa_jupyter.spark.rows.udf_rows import group_keys, whole_rows

__all__ = [
    "JvmFault",
    "Offender",
    "Offenders",
    "describe",
    "group_keys",
    "offending_rows",
    "stand_in_for_json",
    "whole_rows",
]
