"""Very many partitions, messages, groups, threads and failed runs."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import spa_jupyter as spa
from spa_jupyter.executor.capture import drops


def saved_lines(run, folder):
    run.ignored.save(folder / "ignored.jsonl", side_effects=True)
    with open(folder / "ignored.jsonl") as file:
        yield from map(json.loads, file)


def persisted(sc):
    return set(sc._jsc.getPersistentRDDs())


def invert(number):
    return 1 / number


def test_every_partition_fails(sc, failing, size):
    partitions = size(12, 1000)
    words = sc.parallelize([f"w{n}" for n in range(partitions * 10)], partitions)
    with failing() as run:
        words.map(int).collect()
    assert not run.failures[0].exact

    (group,) = run.find_all()
    assert (group.count, group.exact) == (partitions * 10, True)
    assert [each.record for each in group.checkpoints] == [f"w{n}" for n in range(100)]

    assert run.resume(ignore=100) == []
    assert (run.ignored.count, run.ignored.total) == (partitions * 10,) * 2
    assert run.ignored.records == [f"w{n}" for n in range(min(partitions * 10, 1000))]


def test_distinct_messages_make_one_group_and_each_is_saved(sc, size, tmp_path):
    def refuse(number):
        raise LookupError(f"no order {number}")

    count = size(5000, 1_000_000)
    with spa.debug(sc, mode="ignore-and-debug") as run:
        assert sc.range(count, numSlices=2).map(refuse).count() == 0
    (group,) = run.failures
    assert (group.count, len(group.checkpoints), len(run.ignored.records)) == (count, 100, 1000)
    assert len(repr(run)) < 10_000
    saved = ((line["record"], line["message"]) for line in saved_lines(run, tmp_path))
    assert all(line == (n, f"no order {n}") for n, line in zip(range(count), saved, strict=True))


def test_code_compiled_for_each_record_is_not_hoarded(sc):
    def compute(number):
        return eval(f"{number:09}.0 / 0") if number < count else code_in_worker()

    def code_in_worker():
        import gc

        lists = (each for each in gc.get_objects() if type(each) is list and len(each) > 1000)
        return max((len(each) for each in lists if hasattr(each[0], "co_code")), default=0)

    count = drops._MOST_ROUTES + 2000
    with spa.debug(sc, mode="ignore") as run:
        (held,) = sc.range(count + 1, numSlices=1).map(compute).collect()
    assert run.ignored.count == count
    assert 0 < held < count


def test_many_groups_are_all_counted_listed_in_part_and_saved(sc, failing, size, tmp_path):
    def classify(number):
        raise type(f"E{number % groups}", (Exception,), {})(number)

    groups = size(510, 1000)
    with failing() as run:
        sc.range(groups * 3, numSlices=2).map(classify).count()
    expected = {f"E{n}": (3, True) for n in range(groups)}
    assert {each.error_type: (each.count, each.exact) for each in run.find_all()} == expected
    assert all(
        each.error_type == f"E{each.checkpoints[0].record % groups}" for each in run.failures
    )
    assert f"{groups - 10:,} more" in repr(run)
    assert len(json.dumps(run._repr_mimebundle_())) < 500_000

    run.save(tmp_path / "run.spa")
    loaded = spa.load(tmp_path / "run.spa").failures
    assert {each.error_type: (each.count, each.exact) for each in loaded} == expected
    assert run.resume(ignore=100) == 0
    assert run.ignored.count == groups * 3


def test_threads_with_blocks_of_their_own_get_their_own_results(sc, size):
    threads, before = size(4, 16), persisted(sc)
    together = threading.Barrier(threads)

    def work(number):
        numbers = sc.parallelize([0] * number + [1, number + 2], 1).map(invert)
        together.wait()
        with spa.debug(sc, mode="ignore") as ignoring:
            total = numbers.sum()
        with pytest.raises(Exception, match="ValueError"), spa.debug(sc) as failed:
            sc.parallelize([f"thread {number}"], 1).map(int).collect()
        failed.discard()
        records = [each.record for group in failed.failures for each in group.checkpoints]
        return total, ignoring.ignored.count, records

    with ThreadPoolExecutor(threads) as pool:
        found = list(pool.map(work, range(threads)))
    assert found == [(1 + 1 / (n + 2), n, [f"thread {n}"]) for n in range(threads)]
    assert persisted(sc) <= before


def test_threads_that_fail_in_one_block_all_leave_their_records(sc, size):
    threads, before = size(4, 16), persisted(sc)

    def work(number):
        assert sc.range(number, numSlices=1).map(str).count() == number
        with pytest.raises(Exception, match=f"thread {number}'"):
            sc.parallelize([f"thread {number}"], 1).map(int).collect()

    with spa.debug(sc) as run, ThreadPoolExecutor(threads) as pool:
        list(pool.map(work, range(threads)))
    (group,) = run.failures
    assert {each.record for each in group.checkpoints} == {f"thread {n}" for n in range(threads)}
    run.discard()
    assert persisted(sc) <= before


def test_only_the_latest_failed_runs_hold_results_and_the_others_still_resume(sc, failing, capsys):
    before, runs = persisted(sc), []
    for _ in range(9):
        with failing() as run:
            sc.parallelize([4, 0], 1).map(invert).collect()
        runs.append(run)
    assert len(persisted(sc) - before) == 8
    runs[0].skip(runs[0].failures[0].checkpoints[0])
    assert runs[0].resume() == [0.25]
    assert "Only the latest 8 failed actions" in capsys.readouterr().out
    for run in runs:
        run.discard()
    assert persisted(sc) <= before
