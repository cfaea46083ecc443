"""The parts of a classic plan that may give another result. `Suspects.java` finds and runs them."""

import json
from collections.abc import Sequence
from typing import Any

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.bridge import new_instance
from spa_jupyter.spark.errors import SPARK_ERRORS
from spa_jupyter.spark.plan.protocol import Suspect


def suspects_in(dataframe: DataFrame, origins: Sequence[object]) -> list[Suspect]:
    session = dataframe.sparkSession
    java = new_instance(session.sparkContext, "Suspects")
    for origin in origins:
        java.claim(origin)

    def suspect(number: int, keys: int, **facts: Any) -> Suspect:
        def inputs() -> DataFrame | None:
            names = [f"c{n}" for n in range(len(facts["columns"]))] + [f"k{n}" for n in range(keys)]
            try:
                return DataFrame(java.inputs(number), session).toDF(*names)
            except SPARK_ERRORS:
                return None

        def trials(rows: DataFrame) -> tuple[DataFrame, DataFrame]:
            forwards, backwards = java.trials(number, rows._jdf)
            return DataFrame(forwards, session), DataFrame(backwards, session)

        def function() -> tuple[bytes, list[Any]]:
            command, broadcasts = java.function(number)
            return bytes(command), list(broadcasts)

        return Suspect(inputs=inputs, trials=trials, function=function, **facts)

    return [suspect(n, **facts) for n, facts in enumerate(json.loads(java.find(dataframe._jdf)))]
