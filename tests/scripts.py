"""Runs a job in a process of its own, for settings that the shared session cannot have."""

import subprocess
import sys


def run_script(source, folder, *arguments):
    """Gives the finished process, which has succeeded."""
    (folder / "job.py").write_text(source)
    command = [sys.executable, "job.py", *arguments]
    job = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    assert job.returncode == 0, job.stderr[-2000:]
    return job
