"""The parts of a DataFrame's plan that may give another result, and trials of each."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.classic.dataset_origins import Origin
from spa_jupyter.spark.classic.probing import context_of


@dataclass(frozen=True)
class Suspect:
    """A part of a plan that may give another result. `Suspects.java` finds them."""

    number: int
    kind: str
    """An "expression", a "udf", or a "node" that may depend on the order of its rows."""
    name: str
    """Catalyst's class."""
    text: str
    code: str
    """Tells it from others of that text, but not from the copy that a self-join makes."""
    origin: int
    """Which of the DataFrames first had it."""
    columns: list[str]
    """Those that it reads."""
    keys: int
    """How many more columns its inputs have: those that put rows in one group."""
    after_shuffle: bool
    seed: int | None = None
    eval_type: int = 0
    keywords: Sequence[str] = ()
    """The names that a UDF's last arguments are passed by."""


class Plan:
    def __init__(self, dataframe: Any, origins: Sequence[Origin]) -> None:
        """`origins` are the DataFrames that it was made from, oldest first, and its own."""
        self._session = dataframe.sparkSession
        self._java = new_instance(context_of(dataframe), "Suspects", needs=("Plans",))
        for origin in origins:
            self._java.claim(origin.java)
        found = json.loads(self._java.find(dataframe._jdf))
        self.suspects = [Suspect(number, **entry) for number, entry in enumerate(found)]

    def inputs(self, suspect: Suspect) -> DataFrame:
        """Its columns as c0, c1..., and then its keys as k0, k1..."""
        names = [f"c{n}" for n in range(len(suspect.columns))]
        names += [f"k{n}" for n in range(suspect.keys)]
        return DataFrame(self._java.inputs(suspect.number), self._session).toDF(*names)

    def trials(self, suspect: Suspect, rows: Any) -> tuple[DataFrame, DataFrame]:
        """Runs `rows`, and gives the suspect's result for them in that order and in reverse."""
        forwards, backwards = self._java.trials(suspect.number, rows._jdf)
        return DataFrame(forwards, self._session), DataFrame(backwards, self._session)

    def function(self, suspect: Suspect) -> tuple[bytes, list[Any]]:
        """A UDF's pickle, and the JVM broadcasts that it reads."""
        command, broadcasts = self._java.function(suspect.number)
        return bytes(command), list(broadcasts)
