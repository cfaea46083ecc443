"""A few rows in the driver's JVM, by which a DataFrame is filtered. See `RowSet.java`."""

import json
from collections.abc import Mapping

from pyspark.sql import DataFrame

from spa_jupyter.spark.classic.bridge import new_instance


class ClassicRowSet:
    def __init__(self, checkpointed: DataFrame, most: int) -> None:
        self._columns = checkpointed.columns
        self._java = new_instance(checkpointed.sparkSession.sparkContext, "RowSet")
        self.size: int = self._java.take(checkpointed._jdf, most)

    def keep(self, rows: DataFrame, columns: Mapping[str, str]) -> DataFrame:
        names = rows.columns
        pairs = [(names.index(theirs), self._columns.index(own)) for theirs, own in columns.items()]
        return DataFrame(self._java.keep(rows._jdf, json.dumps(pairs)), rows.sparkSession)
