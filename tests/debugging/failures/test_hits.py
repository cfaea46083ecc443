import pytest
from pyspark.sql import functions as F

import spa_jupyter as spa


def price(amount):
    net = amount - 5
    return net * 2


@pytest.mark.smoke
def test_a_conditional_breakpoint_leaves_checkpoints_and_the_job_goes_on(sc):
    stop = spa.Breakpoint("price:3", when="net % 40 == 0")
    with spa.debug(breakpoints=[stop], window=2) as run:
        assert sc.range(100, numSlices=2).map(price).sum() == sum(map(price, range(100)))
    assert [hit.record for hit in run.hits] == [5, 45, 85]
    hit = run.hits[2]
    assert (hit.partition, hit.index, hit.window) == (1, 35, [84, 85, 86])
    assert hit.frames[-1].locals == {"amount": 85, "net": 80}
    assert hit.frames[-1].line == price.__code__.co_firstlineno + 2
    assert (hit.replay().frames[-1].locals, run.failures) == ({"amount": 85}, [])


def test_hits_are_capped_for_each_task_and_count_once(sc):
    with spa.debug(breakpoints=[spa.Breakpoint(price)]) as run:
        sc.range(100, numSlices=2).sortBy(price).count()
    assert [hit.record for hit in run.hits if hit.record is not spa.NO_RECORD][:20] == [
        *range(10),
        *range(50, 60),
    ]


@pytest.mark.parametrize("arrow", [False, True])
@pytest.mark.parametrize("action", ["collect", "show"])
def test_a_breakpoint_in_a_udf_knows_its_row(spark, arrow, action):
    prices = spark.range(30).select(F.udf(price, "long", useArrow=arrow)("id"))
    with spa.debug(breakpoints=[spa.Breakpoint(price, "amount == 4")]) as run:
        getattr(prices, action)()
    assert [hit.record for hit in run.hits] == [{"amount": 4}]


def test_calling_breakpoint_counts_in_generators_and_whole_partitions_too(sc):
    def words(line):
        for word in line.split():
            if word == "odd":
                breakpoint()
            yield word

    def total(values):
        count = sum(1 for _ in values)
        breakpoint()
        yield count

    with spa.debug() as run:
        assert (
            sc.parallelize(["a b", "an odd one"], 1).flatMap(words).mapPartitions(total).sum() == 5
        )
    in_words, in_total = run.hits
    assert (in_words.record, in_words.frames[-1].locals["word"]) == ("an odd one", "odd")
    assert (in_total.record, in_total.frames[-1].locals["count"]) == (spa.NO_RECORD, 5)


def test_hits_before_a_failure_arrive_with_it(sc, failing):
    with failing(breakpoints=[spa.Breakpoint(price, "amount == 2")]) as run:
        sc.parallelize([1, 2, None], 1).map(price).count()
    assert [hit.record for hit in run.hits] == [2]


def test_a_condition_that_raises_is_a_finding_and_changes_nothing(sc):
    with spa.debug(breakpoints=[spa.Breakpoint(price, "1 / amount > 0.9")]) as run:
        assert sc.parallelize([0, 1], 1).map(price).collect() == [-10, -8]
    assert [hit.record for hit in run.hits] == [1]
    assert "ZeroDivisionError" in run.findings[0].message


def test_a_worker_keeps_no_breakpoint_after_the_block(sc):
    prices = sc.range(4, numSlices=2).map(price)
    with spa.debug(breakpoints=[price]):
        prices.count()
    with spa.debug() as run:
        prices.count()
    assert run.hits == []


@pytest.mark.smoke
def test_an_rdd_watchpoint_gathers_the_values_at_its_place(sc):
    watched = spa.watch(sc.range(100, numSlices=2).map(price), lambda n: 9 // n and n < 0, limit=3)
    plain = watched.collect()
    with spa.debug(window=2) as run:
        assert watched.collect() == plain == list(map(price, range(100)))
    assert [hit.record for hit in run.hits] == [-10, -8, -6]
    assert run.hits[1].window == [-10, -8, -6]


def test_a_watchpoints_hit_steps_through_what_follows(sc):
    with spa.debug() as run:
        spa.watch(sc.range(9, numSlices=1), lambda n: n == 6).map(price).collect()
    assert run.hits[0].replay().frames[-1].locals == {"amount": 6}


@pytest.mark.parametrize("action", ["collect", "count", "show"])
def test_a_dataframe_watchpoint_gathers_whole_rows(spark, action):
    rows = spark.range(100).withColumn("half", F.col("id") / 2)
    with spa.debug() as run:
        getattr(spa.watch(rows, "id % 40 = 1").filter("id > 50"), action)()
    assert [tuple(hit.record) for hit in run.hits] == [(1, 0.5), (41, 20.5), (81, 40.5)]


def test_a_watched_condition_that_raises_does_not_fail_the_job(spark):
    fails_on_one = F.when(F.col("id") == 1, F.raise_error(F.lit("no"))).otherwise(F.col("id") > 1)
    with spa.debug() as run:
        assert spa.watch(spark.range(3), fails_on_one).count() == 3
    assert [hit.row.id for hit in run.hits] == [2]


def test_a_watchpoint_of_the_wrong_kind_is_refused(spark, sc):
    for dataset, when in ((sc.range(1), "id > 0"), (spark.range(1), bool), ([1], None)):
        with pytest.raises(spa.SpaError, match=r"RDD|DataFrame"):
            spa.watch(dataset, when)
