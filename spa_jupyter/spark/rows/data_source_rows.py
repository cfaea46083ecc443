"""Finds the rows of a Python data source that do not fit its schema, by reading it once more.

Spark converts them after the user's code has returned, in a function that cannot be armed.
"""

import pickle
from collections import Counter, defaultdict
from functools import partial
from typing import Any

from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spa_jupyter.executor.by_value.misfits import refused_in_partition, source_partitions
from spa_jupyter.spark.inputs import PythonSource
from spa_jupyter.spark.rows.local_rows import hint_for_type, with_names
from spa_jupyter.spark.rows.misfits import MOST_NAMED, Misfit, Misfits


def refused_rows(session: SparkSession, source: PythonSource) -> list[Misfits]:
    schema = source.schema
    plan = partial(source_partitions, source.pickled, dict(source.options), schema)
    read = partial(refused_in_partition, schema, MOST_NAMED)
    # Nondeterministic, or Spark might call them twice.
    listed = F.udf(lambda: plan(), "array<binary>", useArrow=False).asNondeterministic()
    tried = F.udf(lambda part: read(bytes(part)), "binary", useArrow=False).asNondeterministic()
    partitions = session.range(0, 1, 1, 1).select(F.posexplode(listed()).alias("number", "part"))
    tasks = int(session.conf.get("spark.sql.shuffle.partitions") or 1)
    results = partitions.repartition(tasks).select("number", tried("part")).collect()

    members: dict[tuple[str | None, str], list[Misfit]] = defaultdict(list)
    counts: dict[tuple[str | None, str], Counter[str]] = defaultdict(Counter)
    samples: dict[str, Any] = {}
    for _, pickled in sorted(results):
        for key, (named, own_counts, own_samples) in pickle.loads(pickled).items():
            members[key] += [Misfit(with_names(row, schema.names), text) for row, text in named]
            counts[key] += own_counts
            samples |= own_samples
    found = []
    for (column, error_type), counted in counts.items():
        ranked = [(samples[text], n) for text, n in counted.most_common(MOST_NAMED + 1) if text]
        hint = hint_for_type(column, schema, f"the schema of {source.name}")
        named = members[column, error_type][:MOST_NAMED]
        values = ranked[:MOST_NAMED] if column else []
        found.append(Misfits(error_type, column, hint, counted.total(), True, named, values))
    return found
