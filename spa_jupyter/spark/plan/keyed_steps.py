"""A step that brings all the rows of a key together."""

from dataclasses import dataclass

from pyspark.sql import DataFrame

from spa_jupyter.spark.call_sites import CallSite


@dataclass(frozen=True)
class KeyedStep:
    kind: str
    """ "join", "aggregate", "window" or "repartition"."""
    site: CallSite | None
    names: list[str]
    """Those of its key's parts. With none, all its rows are one group."""
    inputs: list[DataFrame]
    """For each input, every row's key as k0, k1..."""
    is_lowest: bool
    """Whether no other such step lies beneath it."""
    broadcast: int | None = None
    """The input that the user asked Spark to broadcast."""
