"""Makes random pipelines, as lines of a notebook.

`data` always holds pairs `(k, v)` of whole numbers, and no step depends on their order. One or two
steps call `parse(v)`, in which a test can plant a fault.
"""

from dataclasses import dataclass, replace

PRELUDE = """
import re
from collections.abc import Iterator
from operator import add
import pandas as pd, pyarrow as pa
from pyspark.sql import Window, functions as F

def in_order(rows):
    return sorted(map(tuple, rows))
def row_udf(arrow=False):
    return F.udf(lambda v: parse(v), "long", useArrow=arrow)
def parsed(column="v"):
    return "(" + re.sub(r"\\bv\\b", column, failure.format(bad)) + ")"
def csv_file(pairs):
    path = folder / "input.csv"
    path.write_text("".join(f"{k},{v}\\n" for k, v in pairs))
    return str(path)
def registered(udf):
    spark.udf.register("random_parse", udf)
    return "random_parse"
def parse_series(values: pd.Series) -> pd.Series:
    return values.map(parse).astype("int64")
def parse_batches(batches: Iterator[pd.Series]) -> Iterator[pd.Series]:
    return (parse_series(each) for each in batches)
def parse_frame(frame):
    return frame.assign(v=parse_series(frame.v))
def parse_arrow(batches):
    for each in batches:
        values = pa.array(map(parse, each["v"].to_pylist()), pa.int64())
        yield pa.record_batch([each["k"], values], ["k", "v"])
def parse_and_sum(values: pd.Series) -> int:
    return sum(map(parse, values))
class Unparsable(Exception):
    pass
class Parser:
    def __call__(self, pair):
        return pair[0], parse(pair[1])
class ParseTwice:
    def eval(self, k, v):
        yield k, v
        yield k, parse(v)
"""


@dataclass(frozen=True)
class Step:
    expression: str
    # For one that calls `parse`: `data` less what `is_bad`, or the SQL condition `bad`, picks.
    without_bad: str | None = None


@dataclass(frozen=True)
class Action:
    expression: str
    comparable: str = "value"


@dataclass(frozen=True)
class Pipeline:
    steps: tuple[Step, ...]
    action: Action

    def assignments(self, without_bad=False):
        """As pairs of a name and an expression. The last one sets `result`."""
        for step in self.steps:
            if without_bad and step.without_bad:
                yield "data", step.without_bad
            yield "data", step.expression
        yield "value", self.action.expression
        yield "result", self.action.comparable


@dataclass(frozen=True)
class Grammar:
    sources: tuple[str, ...]
    steps: tuple[str, ...]
    parsing: tuple[Step, ...]
    actions: tuple[Action, ...]

    def pipeline(self, random):
        size = random.randint(4, 24)
        pairs = [(random.randint(0, 5), random.randint(0, 30)) for _ in range(size)]
        source = random.choice(self.sources).format(
            size=size,
            pairs=pairs,
            values=", ".join(f"({k}L, {v}L)" for k, v in pairs),
            partitions=random.choice([1, 2, 2, 3]),
        )
        steps = [
            *map(Step, random.choices(self.steps, k=random.randint(1, 3))),
            *random.choices(self.parsing, k=random.choice([1, 1, 1, 2])),
        ]
        random.shuffle(steps)
        return Pipeline((Step(source), *steps), random.choice(self.actions))


def steps_after(without_bad, *expressions):
    return tuple(Step(expression, without_bad) for expression in expressions)


RDDS = Grammar(
    sources=(
        "sc.range(0, {size}, 1, {partitions}).map(lambda n: (n % 5, n))",
        "sc.parallelize({pairs}, {partitions})",
        "sc.parallelize({pairs}, 1).union(sc.parallelize([], 1))",
        "sc.textFile(csv_file({pairs}), {partitions}).map(lambda s: tuple(map(int, s.split(','))))",
    ),
    steps=(
        "data.mapValues(lambda v: v * 2 + 1)",
        "data.map(lambda pair: (sum(pair) % 4, pair[1]))",
        "data.filter(lambda pair: pair[0] != 2)",
        "data.flatMap(lambda pair: [pair, (pair[0] + 1, pair[1] + 2)])",
        "data.flatMapValues(lambda v: range(v, v + v % 3))",
        "data.mapPartitions(lambda pairs: ((k, v + k) for k, v in pairs))",
        "data.glom().flatMap(lambda pairs: pairs)",
        "data.reduceByKey(add, 2)",
        "data.aggregateByKey(0, max, max, 1)",
        "data.groupByKey(2).mapValues(max)",
        "data.partitionBy(2)",
        "data.distinct(1)",
        "data.union(data)",
        "data.union(sc.parallelize([(1, 7), (9, 8)], 1))",
        "data.sortByKey(numPartitions=2)",
        "data.coalesce(1)",
        "data.repartition(2)",
        "data.cache()",
        "data.join(data.reduceByKey(min, 1), 1).mapValues(sum)",
        "data.leftOuterJoin(sc.parallelize([(1, 7)], 1), 1).mapValues(lambda p: p[1] or p[0])",
        "data.subtractByKey(sc.parallelize([(3, 0)], 1), 1)",
        "data.cartesian(sc.parallelize([1, 2], 1)).map(lambda p: (p[0][0], p[0][1] * p[1]))",
    ),
    parsing=steps_after(
        "data.filter(lambda pair: not is_bad(pair[1]))",
        "data.mapValues(parse)",
        "data.map(lambda pair: (pair[0], parse(pair[1])))",
        "data.map(Parser())",
        "data.filter(lambda pair: parse(pair[1]) % 7)",
        "data.flatMap(lambda pair: [(pair[0], parse(pair[1]))] * 2)",
        "data.flatMap(lambda pair: ParseTwice().eval(*pair))",
        "data.flatMapValues(lambda v: [v, parse(v)])",
        "data.keyBy(lambda pair: parse(pair[1]) % 4).mapValues(sum)",
        "data.groupBy(lambda pair: parse(pair[1]) % 4, 2).mapValues(len)",
        "data.sortBy(lambda pair: parse(pair[1]), numPartitions=2)",
        "data.mapPartitions(lambda pairs: [(k, parse(v)) for k, v in pairs])",
        "data.mapPartitionsWithIndex(lambda _, pairs: ((k, parse(v)) for k, v in pairs))",
    ),
    actions=(
        Action("data.collect()", "in_order(value)"),
        Action("data.take(10_000)", "in_order(value)"),
        Action("data.count()"),
        Action("data.values().sum()"),
        Action("data.values().fold(0, add)"),
        Action("data.aggregate(0, lambda total, pair: total + sum(pair), add)"),
        Action("data.countByValue()"),
        Action("data.reduceByKeyLocally(add)"),
        Action("data.takeOrdered(5)"),
        Action("data.saveAsTextFile(output)", "sorted(sc.textFile(output).collect())"),
    ),
)

_WITHOUT_BAD_ROWS = "data.where(f'NOT ({bad})')"
DATAFRAMES_ON_CONNECT = Grammar(
    sources=(
        "spark.range(0, {size}, 1, {partitions}).selectExpr('id % 5 AS k', 'id AS v')",
        "spark.createDataFrame({pairs}, 'k long, v long')",
        "spark.sql('SELECT * FROM VALUES {values} t(k, v)')",
        "spark.read.csv(csv_file({pairs}), 'k long, v long')",
    ),
    steps=(
        "data.withColumn('v', F.col('v') * 2 + 1)",
        "data.selectExpr('(k + v) % 4 AS k', 'v')",
        "data.where('k != 2')",
        # These two would show a null in place of a dropped row.
        "data.where('v IS NULL OR v > 4')",
        "data.withColumn('v', F.coalesce('v', F.lit(99)))",
        "data.select('k', F.explode(F.array('v', F.col('v') + 2)).alias('v'))",
        "data.withColumn('v', F.udf(lambda k, v: k + v, 'long')('k', 'v'))",
        "data.groupBy('k').agg((F.sum('v') + F.count('*')).alias('v'))",
        "data.rollup('k').agg(F.max('v').alias('v')).fillna(9)",
        "data.withColumn('v', F.sum('v').over(Window.partitionBy('k')))",
        "data.distinct()",
        "data.union(data)",
        "data.unionByName(spark.range(3).selectExpr('id AS v', 'id AS k'))",
        "data.orderBy('v', 'k').limit(9)",
        "data.coalesce(1)",
        "data.repartition(2, 'k')",
        "data.cache()",
        "data.join(spark.range(4).toDF('k'), 'k', 'right').fillna(0)",
        "data.join(spark.range(2).toDF('k'), 'k', 'left_anti')",
        "data.join(data.groupBy('k').agg(F.count('v').alias('n')), 'k')"
        ".selectExpr('k', 'v + n AS v')",
    ),
    parsing=(
        *steps_after(
            _WITHOUT_BAD_ROWS,
            "data.withColumn('v', row_udf()('v'))",
            "data.withColumn('v', row_udf(arrow=True)('v'))",
            "data.withColumn('v', F.udf(abs, 'long')(row_udf()('v')) + F.col('v'))",
            "data.where(row_udf()('v') % 7 != 0)",
            "data.groupBy('k').agg(F.sum(row_udf()('v')).alias('v'))",
            "data.groupBy((row_udf()('v') % 4).alias('k')).agg(F.sum('v').alias('v'))",
            "data.withColumn('v', F.pandas_udf(parse_series, 'long')('v'))",
            "data.withColumn('v', F.pandas_udf(parse_batches, 'long')('v'))",
            "data.mapInPandas(lambda frames: map(parse_frame, frames), 'k long, v long')",
            "data.mapInArrow(parse_arrow, 'k long, v long')",
        ),
        *steps_after(
            "data.where(f'k > 2 OR NOT ({bad})')",
            "data.where('k > 2').union(data.where('k <= 2').withColumn('v', row_udf()('v')))",
        ),
        # A group is dropped whole.
        *steps_after(
            "data.withColumn('bad', F.expr(f'any({bad}) OVER (PARTITION BY k)'))"
            ".where('NOT bad').drop('bad')",
            "data.groupBy('k').applyInPandas(parse_frame, 'k long, v long')",
            "data.groupBy('k').agg(F.pandas_udf(parse_and_sum, 'long')('v').alias('v'))",
        ),
    ),
    # Each reads `v`, since Spark calls no UDF whose column is not read.
    actions=(
        Action("data.collect()", "in_order(value)"),
        Action("data.take(10_000)", "in_order(value)"),
        Action("data.toPandas()", "in_order(value.values.tolist())"),
        Action("data.agg(F.sum('v'), F.sum('k'), F.count('*')).first()"),
        Action("data.where('v % 3 != 1').count()"),
        Action(
            "data.write.json(output)", "in_order(spark.read.json(output, data.schema).collect())"
        ),
    ),
)
# Connect has no RDDs, and drops no row in SQL text.
DATAFRAMES = replace(
    DATAFRAMES_ON_CONNECT,
    steps=(
        *DATAFRAMES_ON_CONNECT.steps,
        "spark.sql('SELECT k, v + (SELECT min(k + v) FROM {data}) AS v FROM {data}', data=data)",
    ),
    parsing=(
        *DATAFRAMES_ON_CONNECT.parsing,
        *steps_after(
            _WITHOUT_BAD_ROWS,
            "spark.sql('SELECT k, ' + registered(row_udf()) + '(v) AS v FROM {data}', data=data)",
            "data.rdd.map(Parser()).toDF('k long, v long')",
        ),
    ),
)
# The fault is in one of Spark's own expressions. Each gives `v + 1`, unless the condition holds.
FAILURES = (
    "cast(if({}, 'x', string(v + 1)) AS long)",
    "(v + 1) div if({}, 0L, 1L)",
    "element_at(array(v + 1), if({}, 2, 1))",
)
_IN_EXPRESSIONS = steps_after(
    _WITHOUT_BAD_ROWS,
    "data.withColumn('v', F.expr(parsed()))",
    "data.where(f'{parsed()} % 7 != 0')",
    "data.groupBy('k').agg(F.sum(F.expr(parsed())).alias('v'))",
    "data.groupBy((F.expr(parsed()) % 4).alias('k')).agg(F.sum('v').alias('v'))",
    "data.withColumn('v', F.max(F.expr(parsed())).over(Window.partitionBy('k')))",
    "spark.sql('SELECT k, ' + parsed() + ' AS v FROM {data}', data=data)",
)
MENDED = replace(DATAFRAMES, parsing=_IN_EXPRESSIONS)
MENDED_ON_CONNECT = replace(DATAFRAMES_ON_CONNECT, parsing=_IN_EXPRESSIONS)
# A row that fails later is gone before these see it, which is for `SOURCE_ROWS` to try.
_SEEING_EARLY = (".limit(", "unionByName")
EXPRESSIONS = replace(
    DATAFRAMES,
    steps=tuple(e for e in DATAFRAMES.steps if not any(word in e for word in _SEEING_EARLY)),
    parsing=(
        *_IN_EXPRESSIONS,
        *steps_after(
            _WITHOUT_BAD_ROWS,
            "data.selectExpr('k', f'explode(array(v, {parsed()})) AS v')",
            "data.selectExpr('k', f'transform(array(v), x -> {parsed(\"x\")})[0] AS v')",
            "data.join(spark.range(0, 60, 2), F.expr(f'{parsed()} = id'), 'left').drop('id')",
            "data.withColumn('v', row_udf()(F.expr(parsed())))",
        ),
    ),
)
# Each row of the source has a `v` of its own, which the steps keep. `w` is what they compute.
SOURCE_ROWS = Grammar(
    sources=(
        "spark.range(0, {size}, 1, {partitions}).selectExpr('id % 5 AS k', 'id AS v', '0L AS w')"
        ".where(is_kept)",
        "spark.read.csv(csv_file((k, v) for v, (k, _) in enumerate({pairs})), 'k long, v long')"
        ".where(is_kept).withColumn('w', F.col('k'))",
    ),
    steps=(
        "data.where('k != 2')",
        "data.orderBy(F.desc('v')).limit(7)",
        "data.repartition(2, 'k')",
        "data.withColumn('w', F.sum(F.col('w') + 1).over(Window.partitionBy('k')))",
        "data.withColumn('n', F.row_number().over(Window.partitionBy('k').orderBy('v')))"
        ".where('n <= 2').drop('n')",
        "data.join(spark.range(4).toDF('k'), 'k')",
        "data.join(spark.range(1, 3).toDF('k'), 'k', 'left_anti')",
        "data.join(data.groupBy('k').agg(F.count('*').alias('n')), 'k')"
        ".selectExpr('k', 'v', 'w + n AS w')",
        "spark.sql('SELECT k, v, w + (SELECT count(*) FROM {data}) AS w FROM {data}', data=data)",
        "data.where('k < 2').union(data.where('k > 2'))",
    ),
    parsing=tuple(
        map(
            Step,
            (
                "data.withColumn('w', F.col('w') + F.expr(parsed()))",
                "data.where(f'{parsed()} % 7 != 0')",
                "data.withColumn('w', F.max(F.expr(parsed())).over(Window.partitionBy('k')))",
            ),
        )
    ),
    actions=(
        Action("data.collect()", "in_order(value)"),
        Action("data.agg(F.sum('w'), F.count('*')).first()"),
        Action(
            "data.write.json(output)", "in_order(spark.read.json(output, data.schema).collect())"
        ),
    ),
)
