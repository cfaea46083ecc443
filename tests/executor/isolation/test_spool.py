import os
import random
import tempfile
from contextlib import closing

from spa_jupyter.executor.isolation.spool import RecordSpool, Spool


def test_any_range_reads_back_while_more_is_added():
    chance, kept = random.Random(0), b""
    with closing(Spool()) as spool:
        for size in (0, 1, 4095, 4096, 1, 20_000, 0, 8191, 7):
            kept += (data := chance.randbytes(size))
            assert spool.append(data) == len(kept)
            for _ in range(50):
                start, end = sorted(chance.choices(range(len(kept) + 1), k=2))
                assert spool.read(start, end) == kept[start:end]


def test_shelved_records_cannot_be_read_from_the_disk(tmp_path, monkeypatch):
    files = (open(tmp_path / name, "w+b") for name in "ab")  # noqa: SIM115
    monkeypatch.setattr(tempfile, "TemporaryFile", files.__next__)
    records = ["Zebulon's diagnosis " * 5] * 2000
    for _ in "ab":
        with closing(RecordSpool()) as shelf:
            for record in records:
                shelf.keep(record)
            assert list(shelf.read(range(len(shelf)))) == records
    one, other = ((tmp_path / name).read_bytes() for name in sorted(os.listdir(tmp_path)))
    assert len(one) > 200_000
    assert b"Zebulon" not in one
    assert one[:64] != other[:64]
