"""What `flow`, `why_not` and `why_null` cost, over the plain query."""

import statistics
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import spa_jupyter as spa
from benchmarks import jobs, tpch
from benchmarks.lineage import seconds
from benchmarks.measuring import Result, compare

SCALE = 0.1
REVENUE = """
SELECT c_custkey AS customer, n_name AS nation, sum(l_extendedprice * (1 - l_discount)) AS revenue
FROM lineitem
JOIN orders ON l_orderkey = o_orderkey
JOIN customer ON o_custkey = c_custkey
LEFT JOIN (SELECT * FROM nation WHERE n_regionkey > 0) ON c_nationkey = n_nationkey
WHERE c_mktsegment != 'BUILDING'
GROUP BY 1, 2
"""


def plain(spark: Any, text: str) -> float:
    return seconds(lambda: spark.sql(text).collect())


def answered(ask: Callable[[Any, str], list[spa.Finding]], spark: Any, about: str) -> None:
    if not ask(spark.sql(REVENUE), about):
        raise AssertionError("nothing was found")


def flows(spark: Any) -> Iterator[Result]:
    """Each query runs once each way, after the others have warmed the JVM."""
    queries = tpch.queries()
    for text in (queries[3], queries[21]):
        plain(spark, text)
        spa.flow(spark.sql(text))
    usual, ratios = {}, {}
    for number, text in queries.items():
        usual[number] = plain(spark, text)
        ratios[number] = seconds(lambda: spa.flow(spark.sql(text))) / usual[number]  # noqa: B023
    worst = max(ratios, key=ratios.__getitem__)
    typical = f"{statistics.mean(usual.values()):.2f} s"
    yield Result("Flow: mean of TPC-H's 22 queries", 3, statistics.mean(ratios.values()), typical)
    yield Result(
        "Flow: the worst of them", 6, ratios[worst], f"query {worst}, {usual[worst]:.2f} s"
    )


def measure(folder: Path, rounds: int, wanted: Callable[[str], bool]) -> Iterator[Result]:
    spark = jobs.start_spark()
    spark.conf.set("spark.sql.shuffle.partitions", jobs.PARTITIONS)
    tpch.create_views(spark, tpch.write_tables(folder / "tpch-flow", SCALE))
    if wanted("Flow: mean of TPC-H's 22 queries, and the worst"):
        yield from flows(spark)
    questions = (spa.why_not, "customer = 1"), (spa.why_null, "nation")
    for ask, about in questions:
        if wanted(name := f"Flow: {ask.__name__}"):
            work = partial(seconds, partial(answered, ask, spark, about))
            yield compare(name, 3, partial(plain, spark, REVENUE), work, max(rounds // 3, 2))
    spark.stop()
