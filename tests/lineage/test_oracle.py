"""Random pipelines, against plain lists in which every record carries the inputs behind it."""

from collections import defaultdict
from operator import add

import pytest
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa


def each(rows, function):
    return [(made, tags) for row, tags in rows for made in function(*row)]


def grouped(rows, key, result):
    groups = defaultdict(list)
    for row, tags in rows:
        groups[key(row)].append((row, tags))
    return [
        (result(k, [row[1] for row, _ in group]), frozenset().union(*(tags for _, tags in group)))
        for k, group in groups.items()
    ]


def summed(rows):
    return grouped(rows, lambda row: row[0], lambda k, values: (k, sum(values)))


def joined(left, right, outer=""):
    rows = [((k, v + w), a | b) for (k, v), a in left for (j, w), b in right if k == j]
    rows += unmatched(left, right) if "l" in outer else []
    return rows + (unmatched(right, left) if "r" in outer else [])


def unmatched(left, right):
    return [(row, tags) for row, tags in left if all(row[0] != other[0] for other, _ in right)]


def behind(rows, others, relates):
    """For each row, its own tags and those of the others that it relates to."""
    return [
        (row, tags.union(*(more for other, more in others if relates(row, other))))
        for row, tags in rows
    ]


ORACLE = {
    "map": lambda a, b: each(a, lambda k, v: [((k + v) % 3, v)]),
    "filter": lambda a, b: each(a, lambda k, v: [(k, v)] * (v % 4 != 0)),
    "explode": lambda a, b: each(a, lambda k, v: [(k, v), (k + 1, v + 1)]),
    "sum": lambda a, b: summed(a),
    "distinct": lambda a, b: grouped(a, lambda row: row, lambda row, _: row),
    "sort": lambda a, b: a,
    "repartition": lambda a, b: a,
    "union": lambda a, b: a + b,
    "join": joined,
    "left": lambda a, b: joined(a, b, "l"),
    "right": lambda a, b: joined(a, b, "r"),
    "full": lambda a, b: joined(a, b, "lr"),
    "anti": unmatched,
    "cogroup": lambda a, b: summed(a + b),
    "semi": lambda a, b: behind([r for r in a if r not in unmatched(a, b)], b, same_key),
    "rollup": lambda a, b: summed(a) + summed(each(a, lambda k, v: [(9, v)])),
    "window": lambda a, b: [
        ((k, sum(w for (j, w), _ in a if j == k and w <= v)), tags)
        for (k, v), tags in behind(a, a, lambda r, o: same_key(r, o) and o[1] <= r[1])
    ],
}


def same_key(row, other):
    return row[0] == other[0]


def rdd_join(method):
    return lambda a, b: getattr(a, method)(b, 1).mapValues(lambda p: (p[0] or 0) + (p[1] or 0))


def frame_join(how):
    total = (F.coalesce("v", F.lit(0)) + F.coalesce("w", F.lit(0))).alias("v")
    return lambda a, b: a.join(b.toDF("k", "w"), "k", how).select("k", total)


RDDS = {
    "map": lambda a, b: a.map(lambda r: ((r[0] + r[1]) % 3, r[1])),
    "filter": lambda a, b: a.filter(lambda r: r[1] % 4),
    "explode": lambda a, b: a.flatMap(lambda r: [r, (r[0] + 1, r[1] + 1)]),
    "sum": lambda a, b: a.reduceByKey(add, 1),
    "distinct": lambda a, b: a.distinct(1),
    "sort": lambda a, b: a.sortByKey(numPartitions=1),
    "repartition": lambda a, b: a.repartition(2),
    "union": lambda a, b: a.union(b),
    "join": rdd_join("join"),
    "left": rdd_join("leftOuterJoin"),
    "right": rdd_join("rightOuterJoin"),
    "full": rdd_join("fullOuterJoin"),
    "anti": lambda a, b: a.subtractByKey(b, 1),
    "cogroup": lambda a, b: a.cogroup(b, 1).mapValues(lambda p: sum(p[0]) + sum(p[1])),
}
FRAMES = {
    "map": lambda a, b: a.selectExpr("(k + v) % 3 k", "v"),
    "filter": lambda a, b: a.filter("v % 4 != 0"),
    "explode": lambda a, b: a.selectExpr("*", "explode(array(0, 1)) n").selectExpr(
        "k+n k", "v+n v"
    ),
    "sum": lambda a, b: a.groupBy("k").agg(F.sum("v").alias("v")),
    "distinct": lambda a, b: a.distinct(),
    "sort": lambda a, b: a.orderBy("v"),
    "repartition": lambda a, b: a.repartition(2),
    "union": lambda a, b: a.union(b),
    **{
        name: lambda a, b, name=name: frame_join(name.replace("join", "inner"))(a, b)
        for name in ("join", "left", "right", "full")
    },
    "anti": lambda a, b: a.join(b, "k", "left_anti"),
    "semi": lambda a, b: a.join(b, "k", "left_semi"),
    "rollup": lambda a, b: a.rollup("k").agg(F.sum("v").alias("v")).fillna(9),
    "window": lambda a, b: a.withColumn("v", F.sum("v").over(Window.partitionBy("k").orderBy("v"))),
}

TABLES = [[(0, 1), (1, 2), (0, 1), (2, 5), (3, 3)], [(1, 1), (2, 3), (2, 2)]]
OPENING = [("explode", 0), ("full", 0), ("union", 1)]


def random_tables(random):
    sizes = random.randint(3, 6), random.randint(3, 6)
    return [[(random.randint(0, 3), random.randint(0, 6)) for _ in range(size)] for size in sizes]


def random_program(random, operations):
    """Each step reads the one before it and, if it has two sides, any earlier one."""
    names = random.choices(list(operations), k=random.randint(2, 4))
    return [(name, random.randint(0, 5)) for name in names]


def run(operations, sources, program):
    results = list(sources)
    for name, other in program:
        results.append(operations[name](results[-1], results[other % len(results)]))
    return results[-1]


def check(operations, sources, tables, program, conditions):
    print(tables, program)
    tagged = [
        [(row, frozenset([(n, row, i)])) for i, row in enumerate(t)] for n, t in enumerate(tables)
    ]
    expected, result = run(ORACLE, tagged, program), run(operations, sources, program)
    odd, first_key = conditions

    inputs = {tag for (_, v), tags in expected if v % 2 for tag in tags}
    found = [(tuple(r.value), r.position) for r in spa.trace(result, odd).inputs()]
    assert sorted(found) == sorted((row, position) for _, row, position in inputs)

    reached = [row for row, tags in expected if any(n == 1 and r[0] <= 1 for n, r, _ in tags)]
    assert sorted(map(tuple, spa.trace(sources[1], first_key, to=result).outputs())) == sorted(
        reached
    )


def check_rdds(sc, tables, program):
    sources = [sc.parallelize(table, 1) for table in tables]
    check(RDDS, sources, tables, program, (lambda row: row[1] % 2, lambda row: row[0] <= 1))


def check_dataframes(spark, tables, program):
    rows = [", ".join(f"({k}L, {v}L)" for k, v in table) for table in tables]
    # The filter that keeps all makes the two tables differ, even where their rows are the same.
    sources = [
        spark.sql(f"SELECT k, v FROM VALUES {each}, (-1L, {n}L) t(k, v) WHERE k >= 0")
        for n, each in enumerate(rows)
    ]
    check(FRAMES, sources, tables, program, ("v % 2 = 1", "k <= 1"))


def test_an_rdd_is_traced_through_a_full_join_a_union_and_distinct(sc):
    check_rdds(sc, TABLES, [*OPENING, ("distinct", 0)])


def test_a_dataframe_is_traced_through_a_full_join_a_union_and_a_rollup(spark):
    check_dataframes(spark, TABLES, [*OPENING, ("rollup", 0)])


@pytest.mark.seeds(usual=6, deep=40)
def test_rdd_traces_agree_with_tagging_every_record(sc, random):
    check_rdds(sc, random_tables(random), random_program(random, RDDS))


@pytest.mark.seeds(usual=4, deep=20)
def test_dataframe_traces_agree_with_tagging_every_record(spark, random):
    check_dataframes(spark, random_tables(random), random_program(random, FRAMES))
