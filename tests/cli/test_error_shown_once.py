"""`spa run` leaves an error of Spark's to its report."""

import subprocess
import sys

JOB = """
from pyspark.sql import SparkSession, functions as F
builder = SparkSession.builder.master("local[1]").config("spark.sql.ansi.enabled", True)
spark = builder.config("spark.ui.enabled", False).getOrCreate()
spark.range(3).select(6 / F.col("id")).collect()
"""
LAUNCHER = "import sys; from spa_jupyter.cli import main; sys.exit(main())"


def test_the_error_stands_once_with_its_line_and_no_java_stack(tmp_path):
    (tmp_path / "job.py").write_text(JOB)
    command = [sys.executable, "-c", LAUNCHER, "run", str(tmp_path / "job.py")]
    ran = subprocess.run(command, capture_output=True, text=True)
    assert ran.returncode == 1 and ran.stderr.count("Division by zero") == 1, ran.stderr
    assert "DIVIDE_BY_ZERO in select, job.py line 5, on record Row(id=0)" in ran.stderr
    assert 'job.py", line 5, in <module>' in ran.stderr and "\tat " not in ran.stderr
