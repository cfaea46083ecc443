"""`spa run --rejects`, as a nightly job runs it."""

import json
import subprocess
import sys

from tests.cli.test_commands import LAUNCHER

# Each action's rejects are several times what Spark lets its tasks send to the driver.
JOB = """
from os.path import abspath
from pyspark.sql import SparkSession, functions as F

settings = {"spark.ui.enabled": False, "spark.sql.ansi.enabled": True}
settings["spark.driver.maxResultSize"] = "1m"
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
spark.sparkContext.setLogLevel("OFF")

def rows(start, end, one_in):
    text = f"if(id % {one_in} = 0, 'n/a', '7') AS text"
    notes = "concat_ws(' ', transform(sequence(1, 200), n -> hash(id, n))) AS notes"
    return spark.range(start, end, 1, 2).selectExpr("id", "'hunter2' AS pin", text, notes)

number = F.udf(lambda text: int(text), "int")
rows(0, 4000, 2).selectExpr("id", "int(text)").write.json(abspath("good/cast"))
rows(4000, 8000, 2).select("id", "notes", number("text")).write.json(abspath("good/udf"))
rows(-2, 0, 1).selectExpr("int(text)").write.json(abspath("too_dirty"))
"""


def test_every_reject_is_in_the_file_even_those_that_end_the_job(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    (tmp_path / "rejects.jsonl").write_text("last night's\n")
    words = ["run", "--ignore", "50", "--rejects", "rejects.jsonl", "--mask", "pin", "job.py"]
    command = [sys.executable, "-c", LAUNCHER, *words]
    ran = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (ran.returncode, "Wrote 4,002 rejects" in ran.stderr) == (1, True), ran.stderr

    text = (tmp_path / "rejects.jsonl").read_text()
    rejects = [each.get("row", each["record"]) for each in map(json.loads, text.splitlines())]
    parts = (tmp_path / "good").glob("*/part-*")
    good = [json.loads(line) for each in parts for line in each.read_text().splitlines()]
    assert sorted(each["id"] for each in [*good, *rejects]) == [*range(-2, 8000)]
    assert all(len(each["notes"]) > 1000 for each in rejects)
    assert "hunter2" not in text + ran.stdout + ran.stderr
    assert not (tmp_path / "too_dirty").exists()
