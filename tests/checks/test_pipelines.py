"""Faulty pipelines and sound ones that look like them: no miss, and no false alarm."""

import inspect
import random
import time
import uuid
from datetime import date, datetime
from functools import reduce
from operator import add

import pytest
from pyspark import StorageLevel
from pyspark.ml.feature import VectorAssembler
from pyspark.sql import Window
from pyspark.sql import functions as F

import spa_jupyter as spa

FAULTY, SOUND = [], []


def faulty(kind, says):
    """The line to blame ends in `# !`."""
    return lambda build: FAULTY.append(pytest.param(build, kind, says, id=build.__name__))


def sound(build):
    SOUND.append(pytest.param(build, id=build.__name__))


class Data:
    def __init__(self, spark):
        self.spark, self.sc = spark, spark.sparkContext
        self.lines = self.sc.parallelize([f"w{n} x{n % 7} y{n % 3} z" for n in range(40)], 1)
        self.pairs = self.sc.parallelize([(n % 4, n) for n in range(40)], 1)
        self.table = spark.range(40, numPartitions=2).selectExpr("id", "id % 4 k", "id / 7 v")


@faulty("nondeterministic", "random numbers")
def random_filter(d):
    return d.pairs.filter(lambda pair: random.random() < 0.5)  # !


@faulty("nondeterministic", "such as the clock")
def timestamps_before_a_shuffle(d):
    stamped = d.pairs.mapValues(lambda _: time.time())  # !
    return stamped.reduceByKey(max)


@faulty("nondeterministic", "the date or the time")
def age_in_years(d):
    return d.pairs.map(lambda pair: date.today().year - pair[1])  # !


@faulty("nondeterministic", "order of a set")
def joined_set(d):
    return d.lines.map(lambda line: " ".join(set(line.split())))  # !


@faulty("nondeterministic", "keeps state")
def seen_before(d):
    seen = set()
    return d.pairs.filter(lambda pair: not (pair[0] in seen or seen.add(pair[0])))  # !


@faulty("nondeterministic", "mapPartitions")
def ids_by_partition(d):
    return d.pairs.mapPartitions(lambda pairs: ((uuid.uuid4(), p) for p in pairs))  # !


@faulty("nondeterministic", "no seed")
def unseeded_sample(d):
    return d.pairs.sample(False, 0.5)  # !


@faulty("order_dependent", "values reversed")
def mean_of_means(d):
    return d.pairs.reduceByKey(lambda a, b: (a + b) / 2)  # !


@faulty("order_dependent", "in two partitions")
def zero_that_is_not_neutral(d):
    return d.pairs.aggregateByKey(100, add, add)  # !


@faulty("order_dependent", "mapValues")
def first_of_a_group(d):
    return d.pairs.groupByKey().mapValues(lambda values: next(iter(values)))  # !


@faulty("order_dependent", "reduce(<lambda>)")
def difference_in_an_action(d):
    numbers = d.pairs.values()
    numbers.reduce(lambda a, b: a - b)  # !
    return numbers


@faulty("nondeterministic", "rand() can give")
def random_column(d):
    noisy = d.table.withColumn("noise", F.rand())  # !
    return noisy.where("id > 3")


@faulty("nondeterministic", "reads the clock")
def clock_in_sql(d):
    return d.spark.sql("WITH t AS (SELECT 1 id) SELECT id, current_timestamp() FROM t")  # !


@faulty("nondeterministic", "where a row is")
def ids_by_position_in_an_rdd(d):
    numbered = d.table.withColumn("n", F.monotonically_increasing_id())  # !
    return numbered.rdd


@faulty("nondeterministic", "{'id': 0}")
def udf_with_the_clock(d):
    stamp = F.udf(lambda id: f"{id} {datetime.now():%Y-%m}")
    return d.table.select(stamp("id"))  # !


@faulty("nondeterministic", "random numbers")
def second_lambda_on_a_column(d):
    steady, noisy = F.udf(lambda n: n), F.udf(lambda n: n + random.random())
    return d.table.select(steady("id"), noisy("id"))  # !


@faulty("order_dependent", "limit() after orderBy()")
def top_rows_with_ties(d):
    return d.table.groupBy("k").count().orderBy("count").limit(2)  # !


@faulty("order_dependent", "batched")
def pandas_udf_centred_on_its_batch(d):
    centred = F.pandas_udf(lambda v: v - v.mean(), "double")
    return d.table.select(centred("v"))  # !


@faulty("order_dependent", "first(v) depends")
def first_in_a_group(d):
    firsts = d.table.groupBy("k").agg(F.first("v"), F.sum("id"))  # !
    return firsts.orderBy("k")


@faulty("order_dependent", "breaks the ties")
def row_number_with_ties(d):
    return d.table.withColumn("n", F.row_number().over(Window.partitionBy("k").orderBy("k")))  # !


@faulty("order_dependent", "which row to keep")
def duplicates_that_differ(d):
    return d.table.dropDuplicates(["k"])  # !


@faulty("recomputed", "2 actions")
def two_actions_and_no_cache(d):
    words = d.lines.flatMap(str.split)  # !
    words.count(), words.distinct().collect()
    return words


@faulty("unused_cache", "never filled")
def cache_never_filled(d):
    return d.table.where("id > 3").cache()  # !


@faulty("unused_cache", "never reused")
def cache_never_reused(d):
    keys = d.pairs.keys().cache()  # !
    keys.count()
    return keys


@faulty("unused_cache", "defined before cache()")
def child_before_cache(d):
    keys = d.pairs.keys()
    child = keys.distinct()
    keys.cache()  # !
    return child


@faulty("storage_level", "ignores the storage level DISK_ONLY")
def second_level(d):
    table = d.table.cache()
    table.persist(StorageLevel.DISK_ONLY)  # !
    table.count(), table.collect()
    return table


@sound
def word_count(d):
    return d.lines.flatMap(lambda line: set(line.split())).map(lambda w: (w, 1)).reduceByKey(add)


@sound
def float_sums_that_cancel(d):
    return d.pairs.mapValues(lambda n: (1e12, 0.1, -1e12)[n % 3]).foldByKey(0.0, add)


@sound
def means_rounded_to_cents(d):
    prices = d.sc.parallelize([(n // 4, n * n % 997 / 100) for n in range(400)], 1)
    return prices.groupByKey().mapValues(lambda group: round(reduce(add, group) / 4, 2))


@sound
def mean_by_sum_and_count(d):
    def merge(a, b):
        return a[0] + b[0], a[1] + b[1]

    totals = d.pairs.combineByKey(lambda v: (v / 7, 1), lambda a, v: merge(a, (v / 7, 1)), merge)
    return totals.mapValues(lambda total: total[0] / total[1])


@sound
def lists_that_are_then_sorted(d):
    return d.pairs.mapValues(lambda n: [n]).reduceByKey(add).mapValues(sorted)


@sound
def groups_summed_and_joined(d):
    return d.pairs.groupByKey().mapValues(lambda vs: sum(v / 7 for v in vs)).join(d.pairs)


@sound
def seeded_by_record_and_sampled_with_a_seed(d):
    return d.pairs.map(lambda pair: random.Random(pair[1]).random()).sample(False, 0.5, 7)


@sound
def memo_and_a_clock_that_changes_nothing(d):
    memo = {}

    def square(pair):
        started = time.time()
        moment = datetime(2020, 1, 1 + pair[0])
        return memo.setdefault(pair[0], pair[0] ** 2), isinstance(moment, date), started > 0

    return d.pairs.map(square)


@sound
def objects_and_records_changed_in_place(d):
    class Visit:
        def __init__(self, words):
            words.append("seen")
            self.words, self.nothing = set(words), float("nan")

    return d.lines.map(str.split).map(Visit)


@sound
def partial_sums_with_a_broadcast(d):
    factor = d.sc.broadcast(3)
    return d.pairs.values().mapPartitions(lambda values: [sum(values) * factor.value])


@sound
def sums_and_sorted_lists(d):
    lists = d.table.groupBy("k").agg(F.sum("v"), F.collect_list("id").alias("ids"))
    return lists.withColumn("ids", F.sort_array("ids"))


@sound
def first_of_equal_values_and_equal_duplicates(d):
    names = d.table.selectExpr("k", "k * 2 name")
    return names.groupBy("k").agg(F.first("name").alias("name")).union(names.dropDuplicates(["k"]))


@sound
def running_sum_in_a_full_order(d):
    window = Window.partitionBy("k").orderBy("id")
    return d.table.select(F.row_number().over(window), F.sum("v").over(window))


@sound
def seeded_noise_and_the_top_rows(d):
    return d.table.withColumn("noise", F.rand(20240101120000)).sample(0.5, 3).orderBy("id").limit(5)


@sound
def plain_udfs(d):
    doubled = F.pandas_udf(lambda v: v * 2, "double")
    words = F.udf(lambda k: ",".join(sorted({"a", "b", str(k)})))
    return d.table.groupBy("k").agg(doubled(F.sum("v")), words("k"))


@sound
def assembled_features(d):
    return VectorAssembler(inputCols=["id", "v"], outputCol="features").transform(d.table)


@sound
def top_groups_in_a_full_order(d):
    return d.table.groupBy("k").count().orderBy("count", "k").limit(2)


@sound
def an_action_s_reducer_once_corrected(d):
    numbers = d.pairs.values().cache()
    numbers.fold(1, add), numbers.aggregate(0.0, lambda total, n: total + n / 7, add)
    return numbers


@sound
def cached_and_broadcast(d):
    small = d.table.where("id < 4").cache()
    small.count(), d.spark.range(9).join(F.broadcast(small), "id").collect()
    return small


@sound
def cached_behind_both_sides_of_a_union(d):
    table = d.table.where("id > 3").cache()
    ids = spa.sample(table, "id", 50).select("id")
    ids.union(ids).collect()
    return table


@sound
def cached_and_reused(d):
    keys = d.pairs.keys().cache()
    keys.count(), keys.collect()
    return keys


@sound
def cached_and_read_through_a_view(d):
    table = d.table.where("id > 3").cache()
    table.createOrReplaceTempView("checked")
    table.count(), d.spark.sql("SELECT * FROM checked").count()
    return table


@sound
def a_look_and_then_one_action(d):
    table = d.table.groupBy("k").count()
    table.take(1), table.limit(1).collect(), table.collect()
    return table


@pytest.mark.parametrize(("build", "kind", "says"), FAULTY)
def test_a_faulty_pipeline_gives_one_finding_on_its_line(spark, build, kind, says):
    lines, first = inspect.getsourcelines(build)
    (line,) = (n for n, text in enumerate(lines, first) if text.endswith("# !\n"))
    findings = spa.check(build(Data(spark)))
    assert [(each.kind, each.where) for each in findings] == [
        (kind, f"test_pipelines.py line {line}")
    ]
    assert says in findings[0].message


@pytest.mark.parametrize("build", SOUND)
def test_a_sound_pipeline_gives_none_and_nothing_is_left_out(spark, build):
    findings = spa.check(build(Data(spark)))
    assert (findings, repr(findings)) == ([], "No findings")
