import subprocess
import sys
from pathlib import Path

import spa_jupyter as spa

Path("job.py").write_text(
    """
import sys
from pyspark import SparkContext

try:
    SparkContext().parallelize(["1", sys.argv[1], "x"], 1).map(int).sum()
except Exception:
    print("The job failed.")
"""
)

# %% after spa run --find-all
(group,) = spa.load("last-night.spa").failures
assert (group.count, group.exact, group.checkpoints[0].record) == (2, True, "2024-03-01")

# %% instead spa_jupyter.cli.main()
Path("spa_submit.py").write_text(snippet)
shown = subprocess.check_output([sys.executable, "spa_submit.py", "show", "last-night.spa"])
assert b"2024-03-01" in shown

# %% never spark-submit --master yarn
# There is no YARN here. tests/cli/test_commands.py submits the same to a local master.
