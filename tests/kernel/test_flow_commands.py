"""The panel's Flow, Look closer and Stop."""

from tests.kernel.test_presenting import press_and_wait

TWO_QUERIES = """%%spadebug -o run
keys = spark.range(6).selectExpr("id % 2 AS k")
keys.join(keys, "k").count(), spark.range(7).count()"""
SLOW_AGAIN = """%%spadebug -o run
import os
from pyspark.sql.functions import udf
@udf("long")
def slow(n):
    if os.path.exists(mark):
        os.remove(mark)
        time.sleep(600)
    return n % 2
keys = spark.range(0, 6, 1, 1).select(slow("id").alias("k"))
keys.join(keys, "k").count()
open(mark, "w").close()"""


def test_look_closer_counts_the_findings_own_query(kernel):
    panel = kernel.run(TWO_QUERIES).panel
    press_and_wait(kernel, panel, "flow", finding=0)
    kernel.wait_for(lambda: panel["run"]["flow"])
    assert panel["run"]["flow"]["steps"][-1]["count"] == "18 rows"
    kernel.press(panel, "flow")
    kernel.wait_for(lambda: panel["run"]["flow"]["steps"][-1]["count"] == "7 rows")


def test_stop_ends_a_flow(kernel, tmp_path):
    mark = tmp_path / "mark"
    kernel.run(f"mark = {str(mark)!r}")
    panel = kernel.run(SLOW_AGAIN).panel
    kernel.press(panel, "flow")
    while mark.exists():
        assert panel["run"]["activity"]["busy"]
        kernel.run("time.sleep(0.1)")
    press_and_wait(kernel, panel, "stop")
    assert panel["run"]["activity"]["text"] == "Stopped." and not panel["run"]["flow"]
