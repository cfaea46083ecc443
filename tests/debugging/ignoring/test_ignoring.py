import csv
import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from operator import add

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyspark import TaskContext

import spa_jupyter as spa
from spa_jupyter.debugging import attempts

pytestmark = pytest.mark.filterwarnings("ignore:.* ignored .* of ")


def check(n):
    """Fails on 7 of each 100."""
    if n % 100 < 7:
        raise ValueError(n)
    return n


GOOD = [n for n in range(200) if n % 100 >= 7]


@pytest.fixture
def checked(sc):
    return sc.parallelize(range(200), 4).map(check)


def figures(run):
    return run.ignored.count, run.ignored.total


@pytest.mark.smoke
def test_the_limit_is_on_the_whole_action_and_may_be_reached(checked):
    said = r"collect ignored 14 of 200 records \(7%\). Most common: ValueError in check"
    with pytest.warns(spa.SpaWarning, match=said), spa.debug(mode="ignore", threshold=7) as run:
        assert checked.collect() == GOOD
    assert figures(run) == (14, 200)
    assert run.ignored.records == [*range(7), *range(100, 107)]
    assert run.failures == []


def test_over_the_limit_it_says_how_many_why_and_what_to_do(checked):
    with pytest.raises(spa.IgnoreLimitExceeded) as raised, spa.debug(None, "ignore", 6.9) as run:
        checked.count()
    first, second, third = str(raised.value).splitlines()
    assert first == "14 of 200 records failed (7%), over the limit of 6.9%."
    assert second.startswith("Most common: ValueError in check, test_ignoring.py line")
    assert "--ignore 7" in third
    assert figures(run) == (14, 200)


def test_one_counter_covers_all_of_an_actions_transformations(checked):
    twice = checked.map(lambda n: check(n - 50))
    with pytest.raises(spa.IgnoreLimitExceeded, match="28 of 200"), spa.debug(None, "ignore", 10):
        twice.count()


def test_a_later_stage_is_held_to_its_own_input(sc):
    totals = sc.parallelize([(n % 3, 1) for n in range(3000)], 2).reduceByKey(add)
    said = "3 of 3 records entering the stage of mapValues"
    with pytest.raises(spa.IgnoreLimitExceeded, match=said), spa.debug(None, "ignore", 1) as run:
        totals.mapValues(lambda total: total["x"]).collect()
    assert figures(run) == (3, 3000)


def test_a_cache_does_not_make_a_stage_of_its_own(sc):
    rare = sc.parallelize(range(1000), 2).filter(lambda n: n < 8).cache()
    with spa.debug(mode="ignore", threshold=1) as run:
        assert rare.map(check).collect() == [7]
    assert figures(run) == (7, 1000)
    rare.unpersist()


def test_a_dropped_record_takes_back_what_its_flatmap_yielded(sc):
    def halves(n):
        yield n
        yield check(n)

    with spa.debug(mode="ignore"):
        assert sc.parallelize([3, 8], 1).flatMap(halves).collect() == [8, 8]


RECOMPUTING = {
    "sortBy": lambda rdd: rdd.sortBy(lambda n: -n).collect(),
    "self-union": lambda rdd: rdd.union(rdd).count(),
    "self-join": lambda rdd: rdd.keyBy(str).join(rdd.keyBy(str), 2).count(),
    "two actions": lambda rdd: (rdd.count(), rdd.sum()),
    "zipWithIndex": lambda rdd: rdd.zipWithIndex().collect(),
    "take first": lambda rdd: (rdd.take(2), rdd.count()),
    "iterator": lambda rdd: list(rdd.toLocalIterator()),
    "dataframe": lambda rdd: rdd.map(lambda n: (n,)).toDF("n long").groupBy().sum().collect(),
}


@pytest.mark.parametrize("name", RECOMPUTING)
def test_a_recomputed_record_counts_once(checked, name):
    with spa.debug(mode="ignore", threshold=7) as run:
        RECOMPUTING[name](checked)
    assert figures(run) == (14, 200)
    assert len(run.ignored.records) == 14


@pytest.mark.parametrize("cached", [False, True])
def test_a_retried_task_counts_once(checked, cached):
    def flaky(numbers):
        numbers = list(numbers)
        if TaskContext.get().attemptNumber() == 0:
            raise ConnectionError
        return numbers

    with spa.debug(mode="ignore") as run:
        assert (checked.cache() if cached else checked).mapPartitions(flaky).collect() == GOOD
    assert figures(run) == (14, 200)
    checked.unpersist()


def test_take_counts_what_it_read_and_is_judged_on_the_whole_input(checked):
    with spa.debug(mode="ignore") as run:
        assert checked.take(2) == [7, 8]
    assert figures(run) == (7, 9)
    with spa.debug(mode="ignore", threshold=7) as run:
        assert checked.first() == 7
    assert figures(run) == (14, 200)
    with pytest.raises(spa.IgnoreLimitExceeded, match="14 of 200"), spa.debug(None, "ignore", 5):
        checked.take(2)


def test_take_reports_the_drops_of_a_worker_further_up(checked):
    with spa.debug(mode="ignore") as run:
        assert checked.union(checked).map(str).take(1) == ["7"]
    assert run.ignored.count == 7


@pytest.mark.smoke
@pytest.mark.parametrize("method", ["saveAsTextFile", "saveAsPickleFile"])
def test_a_save_over_the_limit_commits_nothing(sc, checked, tmp_path, method):
    held = set(sc._jsc.getPersistentRDDs())
    with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(mode="ignore", threshold=5):
        getattr(checked, method)(str(tmp_path / "out"))
    assert not (tmp_path / "out").exists()
    assert set(sc._jsc.getPersistentRDDs()) <= held


def test_a_save_under_a_limit_runs_the_users_code_once(sc, checked, tmp_path):
    calls = sc.accumulator(0)
    with spa.debug(mode="ignore", threshold=7) as run:
        checked.map(lambda n: calls.add(1) or n).saveAsTextFile(str(tmp_path / "out"))
    assert sorted(sc.textFile(str(tmp_path / "out")).map(int).collect()) == GOOD
    assert (calls.value, figures(run)) == (len(GOOD), (14, 200))


KEEPING = {
    "cache": lambda rdd: rdd.cache(),
    "shuffle": lambda rdd: rdd.keyBy(str).reduceByKey(add, 2),
    "cache after a shuffle": lambda rdd: rdd.repartition(2).map(str).cache(),
}


@pytest.mark.parametrize("name", KEEPING)
def test_no_strict_action_reads_what_lacks_records(checked, failing, name):
    kept = KEEPING[name](checked)
    with spa.debug(mode="ignore") as run:
        assert kept.count() == len(GOOD)
        with failing():
            kept.count()
        assert kept.count() == len(GOOD)
    assert figures(run) == (14, 200)
    with pytest.raises(Exception, match="ValueError"):
        kept.count()
    kept.unpersist()


def test_a_loop_keeps_its_cache_and_each_pass_tells_of_the_loss(sc):
    calls = sc.accumulator(0)
    cached = sc.parallelize(range(200), 4).map(lambda n: calls.add(1) or check(n)).cache()
    with pytest.warns(spa.SpaWarning) as told, spa.debug(mode="ignore") as run:
        assert [cached.sum() for _ in range(3)] == [sum(GOOD)] * 3
        with pytest.raises(spa.IgnoreLimitExceeded), spa.debug(mode="ignore", threshold=1):
            cached.sum()
    assert sum("14 of 200" in str(warning.message) for warning in told) == 3
    assert (calls.value, figures(run)) == (200, (14, 200))
    cached.unpersist()


def test_threads_that_share_a_shuffle_are_each_held_to_the_limit(checked):
    totals = checked.keyBy(lambda n: n % 2).reduceByKey(add)
    with spa.debug(mode="ignore", threshold=1), ThreadPoolExecutor(3) as pool:
        errors = [job.exception() for job in [pool.submit(totals.count) for _ in range(3)]]
    assert [type(error) for error in errors] == [spa.IgnoreLimitExceeded] * 3


def test_a_half_read_iterator_leaves_no_cache_that_lacks_records(sc):
    cached = sc.range(100, numSlices=2).map(check).cache()
    with spa.debug(mode="ignore"):
        records = cached.toLocalIterator()
        assert next(records) == 7
    with pytest.raises(Exception, match="ValueError"):
        cached.count()
    cached.unpersist()


def test_a_failed_action_leaves_no_cache_that_lacks_records(checked, failing):
    with failing(mode="ignore") as run:
        checked.cache().mapPartitions(lambda numbers: [list(numbers)[999]]).count()
    assert "Not ignored: it could not be tied to one record" in run.failures[0].hint
    with pytest.raises(Exception, match="ValueError"):
        checked.count()
    checked.unpersist()


def test_a_checkpoint_would_keep_the_loss_and_is_refused(checked):
    checked.checkpoint()
    with pytest.raises(spa.SpaError, match=r"(?s)ValueError.*permanent"), spa.debug(None, "ignore"):
        checked.count()
    assert not checked.isCheckpointed()


@pytest.mark.parametrize("error", [MemoryError, ModuleNotFoundError, KeyboardInterrupt])
def test_a_fault_that_is_not_the_records_is_never_ignored(sc, failing, error):
    def fail(value):
        raise error

    with failing(mode="ignore") as run:
        sc.parallelize([1], 1).map(fail).count()
    assert (run.failures[0].error_type, run.ignored.count) == (error.__name__, 0)
    assert "not the record's" in run.failures[0].hint


def test_a_missing_module_is_known_behind_a_plain_raise_but_not_behind_a_fallback(sc, failing):
    def needs(n):
        try:
            import module_that_is_nowhere  # noqa: F401
        except ImportError:
            if n < 0:
                raise RuntimeError("install it")  # noqa: B904
            return check(n)

    with spa.debug(mode="ignore"):
        assert sc.parallelize([1, 8], 1).map(needs).collect() == [8]
    with failing(mode="ignore"):
        sc.parallelize([1, -1], 1).map(needs).collect()


def test_an_action_that_fails_for_want_of_records_tells_of_the_drops(sc):
    nothing_left = sc.range(5).map(check)
    with pytest.raises(spa.IgnoreLimitExceeded, match="5 of 5"), spa.debug(None, "ignore", 50):
        nothing_left.reduce(add)
    with pytest.raises(ValueError, match="empty"), spa.debug(mode="ignore") as run:
        nothing_left.first()
    assert figures(run) == (5, 5)


def test_an_abandoned_iterator_tells_of_its_drops(checked):
    with pytest.warns(spa.SpaWarning, match="7 of 50"), spa.debug(mode="ignore", threshold=1):
        assert next(checked.toLocalIterator()) == 7


def test_a_range_beneath_a_union_is_not_the_input(sc):
    with spa.debug(mode="ignore") as run:
        sc.range(100).union(sc.range(100, 200)).map(check).count()
    assert figures(run) == (14, 200)


def test_dataframes_over_an_rdd_tell_of_its_drops(spark, checked):
    with spa.debug(mode="ignore") as run:
        assert checked.map(lambda n: (n,)).toDF("n long").take(1)[0].n == 7
    assert run.ignored.count in (7, 14)
    with spa.debug(mode="ignore") as run:
        assert spark.read.json(checked.map(lambda n: json.dumps({"n": n}))).count() == len(GOOD)
    assert figures(run) == (14, 200)


def test_a_failure_in_mllibs_own_function_is_never_ignored(sc, failing):
    from pyspark.mllib.clustering import KMeans

    with failing(mode="ignore") as run:
        KMeans.train(sc.parallelize([[1.0], [2.0], {"not": "a vector"}], 1), 1)
    assert "a library supplied" in run.failures[0].hint


def test_ignore_and_debug_gives_each_ignored_record_a_checkpoint(checked):
    with spa.debug(mode="ignore-and-debug", window=2) as run:
        checked.count()
    (group,) = run.failures
    assert (group.count, group.exact, len(group.checkpoints)) == (14, True, 14)
    last = group.checkpoints[-1]
    assert (last.window, last.frames[0].locals) == ([105, 106, 107], {"n": 106})


def test_rejects_are_saved_with_error_and_place_and_no_secret(sc, tmp_path):
    orders = [{"id": n, "api_token": "tok-123456"} for n in (1, 8)]
    with spa.debug(mode="ignore") as run:
        sc.parallelize(orders, 2).map(lambda order: check(order["id"])).count()
    run.ignored.save(tmp_path / "rejects.jsonl")
    assert json.loads((tmp_path / "rejects.jsonl").read_text()) == {
        "format": 1,
        "record": {"id": 1, "api_token": "•••"},
        "error_type": "ValueError",
        "message": "1",
        "where": f"check, test_ignoring.py line {check.__code__.co_firstlineno + 3}",
        "partition": 0,
        "index": 0,
    }
    assert run.ignored.to_pandas()["error_type"].tolist() == ["ValueError"]
    with pytest.raises(spa.SpaError, match="folder that exists"):
        run.ignored.save(tmp_path / "nowhere" / "rejects.jsonl")


@dataclass
class Note:
    body: str
    password: str


def test_rejects_are_saved_whole_and_ordinary_values_unmasked(sc, tmp_path):
    long = "".join(f"{number:04}-" for number in range(1000))
    records = [long.encode(), Note(long, "k9"), np.arange(2000), 2**20_000]
    records += [["token", 17], {"token_count": 5}]
    with spa.debug(mode="ignore") as run:
        sc.parallelize(records, 1).map(lambda record: 1 // 0).count()
    run.ignored.save(tmp_path / "rejects.jsonl")
    lines = (tmp_path / "rejects.jsonl").read_text().splitlines()
    assert [json.loads(line)["record"] for line in lines] == [
        repr(long.encode()),
        f"Note(body={long!r}, password='•••')",
        list(range(2000)),
        hex(2**20_000),
        *records[4:],
    ]


def test_saving_runs_code_again_only_with_consent(sc, tmp_path, monkeypatch):
    def parse(number):
        with open(tmp_path / "calls", "a") as file:
            file.write(".")
        raise ValueError(number)

    def saved(**consent):
        with spa.debug(mode="ignore") as run:
            sc.range(1500, numSlices=1).map(parse).count()
        run.ignored.save(tmp_path / "rejects.jsonl", **consent)
        return len((tmp_path / "rejects.jsonl").read_text().splitlines())

    assert (saved(side_effects=True), (tmp_path / "calls").stat().st_size) == (1500, 1500)
    monkeypatch.setattr(attempts, "KEPT_REJECTS", 1200)
    with pytest.raises(spa.SpaError, match="1,200 of its 1,500"):
        saved()
    assert (tmp_path / "calls").stat().st_size == 3000
    assert saved(side_effects=True) == 1500


def test_many_rejects_are_saved(sc, tmp_path):
    with spa.debug(mode="ignore") as run:
        sc.range(50_000, numSlices=3).map(check).keyBy(lambda n: n % 2).reduceByKey(add).count()
        run.ignored.save(tmp_path / "rejects.jsonl")
    saved = [json.loads(line) for line in (tmp_path / "rejects.jsonl").read_text().splitlines()]
    bad = [n for n in range(50_000) if n % 100 < 7]
    assert [line["record"] for line in saved] == bad
    assert run.ignored.records == bad[:1000]


def test_a_local_handler_covers_all_upstream_and_nothing_after(sc, checked):
    safe = spa.ignore_exceptions(checked.keyBy(lambda n: n % 2).reduceByKey(add).values())
    with pytest.warns(spa.SpaWarning, match="14 of 200"):
        assert safe.sum() == sum(GOOD)
    assert figures(spa.last_run()) == (14, 200)
    with pytest.raises(Exception, match="TypeError"):
        safe.map(len).count()
    with pytest.raises(Exception, match="ValueError") as raised:
        checked.count()
    assert not hasattr(raised.value, "_render_traceback_")


def test_a_local_handler_overrides_the_runs_mode(checked):
    with spa.debug(mode="ignore", threshold=0) as run:
        assert spa.ignore_exceptions(checked, 7).count() == len(GOOD)
    assert figures(run) == (14, 200)
    with pytest.raises(spa.IgnoreLimitExceeded, match="limit of 1%"), spa.debug(mode="ignore"):
        spa.ignore_exceptions(checked, 1).count()


def test_a_handlers_shuffle_is_not_read_by_the_dataset_beneath_it(checked):
    totals = checked.keyBy(lambda n: n % 2).reduceByKey(add)
    assert spa.ignore_exceptions(totals).count() == 2
    with pytest.raises(Exception, match="ValueError"):
        totals.count()


STEPS = {
    "map": (lambda rdd, f: rdd.map(f), lambda f, n: [f(n)]),
    "filter": (lambda rdd, f: rdd.filter(lambda n: f(n) % 2), lambda f, n: [n][: f(n) % 2]),
    "flatMap": (
        lambda rdd, f: rdd.flatMap(lambda n: (g(n) for g in (abs, f))),
        lambda f, n: [abs(n), f(n)],
    ),
    "shuffle": (lambda rdd, f: rdd.keyBy(f).partitionBy(2).values(), lambda f, n: [n + 0 * f(n)]),
}


@settings(max_examples=30)
@given(
    numbers=st.lists(st.integers(0, 50), min_size=5, max_size=40),
    steps=st.lists(
        st.tuples(st.sampled_from(list(STEPS)), st.integers(2, 7)), min_size=1, max_size=4
    ),
)
def test_ignoring_equals_filtering_by_hand(sc, numbers, steps):
    rdd, expected, dropped = sc.parallelize(numbers, 2), numbers, 0
    for name, divisor in steps:
        function = lambda n, divisor=divisor: n + 6 // (n % divisor)
        in_spark, by_hand = STEPS[name]
        rdd, kept = in_spark(rdd, function), [n for n in expected if n % divisor]
        dropped += len(expected) - len(kept)
        expected = [each for n in kept for each in by_hand(function, n)]
    with spa.debug(mode="ignore") as run:
        assert sorted(rdd.collect()) == sorted(expected)
    assert figures(run) == (dropped, len(numbers))


def test_real_domestic_gross_sums_with_eighteen_lines_ignored(sc, outside_data):
    movies = outside_data("data/dirty/movies.csv")
    with spa.debug(mode="ignore", threshold=2) as run:
        total = sc.textFile(str(movies)).map(lambda line: int(next(csv.reader([line]))[7])).sum()
    assert (total, run.ignored.count) == (122_847_649_792, 18)
