"""Finds the rows behind a DataFrame's failure. It asks only `Plan`, so it serves both back ends."""

from spa_jupyter.spark.rows.search import Offender, Offenders, offending_rows
from spa_jupyter.spark.rows.udf_rows import group_keys, whole_rows

__all__ = ["Offender", "Offenders", "group_keys", "offending_rows", "whole_rows"]
