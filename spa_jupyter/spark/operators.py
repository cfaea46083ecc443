"""Moved to `plan/operators.py` and `datasets.py`."""

from spa_jupyter.spark.datasets import dataset_behind, is_dataset
from spa_jupyter.spark.plan.operators import Files, Operator, UdfCall, new_column

__all__ = ["Files", "Operator", "UdfCall", "dataset_behind", "is_dataset", "new_column"]
