"""`spa run`, `spa show` and `spa doctor`."""

import os
import subprocess
import sys
from pathlib import Path

import pyspark
import pytest

import spa_jupyter as spa
from spa_jupyter.cli import main

LAUNCHER = "import sys, spa_jupyter.cli\nsys.exit(spa_jupyter.cli.main())\n"
SAMPLE = Path(__file__).parents[1] / "sharing" / "samples" / "format-1.spa"

JOB = """
import sys
from pyspark.sql import SparkSession
from rates import RATE

def parse(line):
    pin = 1000 + 234
    return int(line) * RATE

if __name__ == "__main__":
    spark = SparkSession.builder.config("spark.ui.enabled", False).getOrCreate()
    spark.sparkContext.setLogLevel("OFF")
    try:
        spark.sparkContext.parallelize(sys.argv[1:], 1).map(parse).collect()
    except Exception:
        print("gave up on", sys.argv[1:])
        sys.exit(7)
    finally:
        spark.stop()
"""


def test_a_submitted_job_is_reported_and_saved_after_it_stops_spark(tmp_path):
    for name, text in (("job.py", JOB), ("rates.py", "RATE = 10"), ("spa_submit.py", LAUNCHER)):
        (tmp_path / name).write_text(text)
    submit = [Path(pyspark.__file__).parent / "bin" / "spark-submit", "--master", "local[1]"]
    options = "--find-all --break parse --if line=='1' --mask pin --save last.spa --live"
    ran = subprocess.run(
        [*submit, "spa_submit.py", "run", *options.split(), "job.py", "1", "[red]x", "--save"],
        cwd=tmp_path,
        env={**os.environ, "SPARK_HOME": str(Path(pyspark.__file__).parent)},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert ran.returncode == 7, ran.stdout
    for said in (
        "gave up on ['1', '[red]x', '--save']",
        "ValueError in parse, job.py line 8, on record '[red]x'",
        "2 of 3 records failed",
        "pin = •••",
        "not masked",
    ):
        assert said in ran.stdout
    run = spa.load(tmp_path / "last.spa", trust=True)
    assert [hit.record for hit in run.hits] == ["1"]
    assert run.failures[0].checkpoints[0].replay().to_action_result() == [10]


@pytest.mark.parametrize(
    "ending", ["pass", "sys.exit('no input')", "1 / 0"], ids=["end", "exit", "error"]
)
def test_a_script_ends_as_it_does_under_python(tmp_path, ending):
    seen = "__name__, __file__, sys.argv, sys.path[0], sys.modules['__main__'].sys is sys"
    (tmp_path / "job.py").write_text(f"import sys\nprint({seen})\n{ending}\n")
    plain, armed = (
        subprocess.run(
            [sys.executable, *before, "job.py", "-h"], cwd=tmp_path, capture_output=True, text=True
        )
        for before in ([], ["-c", LAUNCHER, "run"])
    )
    assert (armed.returncode, armed.stdout) == (plain.returncode, plain.stdout)
    assert armed.stderr.startswith(plain.stderr)


@pytest.mark.parametrize(
    ("words", "reason"),
    [
        ("run none.py", "no script none.py"),
        ("run --ignore 101 job.py", "0 to 100"),
        ("run --record-timeout soon job.py", "number of seconds"),
        ("run --if x job.py", "follows its own --break"),
        ("run --save none/run.spa job.py", "folder that exists"),
        ("run --live job.py", "Add --save"),
        ("show job.py", "not a .spa file"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(tmp_path, monkeypatch, capsys, words, reason):
    monkeypatch.chdir(tmp_path)
    Path("job.py").write_text("print('ran')")
    assert main(words.split()) == 1
    out, error = capsys.readouterr()
    assert (out, error.count("\n")) == ("", 1)
    assert reason in error


def test_show_is_coloured_only_for_a_terminal(monkeypatch, capsys):
    for name in ("NO_COLOR", "FORCE_COLOR"):
        monkeypatch.delenv(name, raising=False)
    assert main(["show", str(SAMPLE)]) == 0
    plain = capsys.readouterr().out
    assert plain.startswith(str(spa.load(SAMPLE)))
    assert "line = 'e'" in plain
    assert "\x1b" not in plain
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    main(["show", str(SAMPLE)])
    assert capsys.readouterr().out.startswith("\x1b[1;31mValueError")


@pytest.fixture
def doctor(capsys, monkeypatch, tmp_path):
    monkeypatch.delenv("SPARK_HOME", raising=False)

    def examine(subject, *files):
        for name, text in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
            (tmp_path / name).chmod(0o755)
        code = main(["doctor"])
        (line,) = (each for each in capsys.readouterr().out.splitlines() if f" {subject}: " in each)
        return code, " ".join(line.split())

    return examine


def test_doctor_passes_a_sound_install_and_finds_the_extension(doctor, monkeypatch, tmp_path):
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path))
    package = "labextensions/spa-jupyter/package.json", '{"version": "9.9"}'
    code, line = doctor("JupyterLab extension", package)
    assert code == 0
    assert line.startswith("ok JupyterLab extension: spa-jupyter 9.9")


def test_doctor_spots_a_second_pyspark_on_the_path(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr(sys, "path", [*sys.path, str(tmp_path)])
    files = ("pyspark/__init__.py", ""), ("pyspark/version.py", '__version__: str = "3.1.2"')
    code, line = doctor("PySpark", *files)
    assert code == 1
    assert f"hides 3.1.2 in {tmp_path}" in line


def test_doctor_spots_two_packages_that_both_provide_pyspark(doctor, monkeypatch, tmp_path):
    monkeypatch.setattr(pyspark, "__file__", str(tmp_path / "pyspark" / "__init__.py"))
    names = ("pyspark", "pyspark_client")
    files = ((f"{n}-4.0.dist-info/METADATA", f"Name: {n}\nVersion: 4.0") for n in names)
    code, line = doctor("PySpark", *files)
    assert code == 1
    assert "pyspark 4.0 and pyspark-client 4.0" in line


@pytest.mark.parametrize(
    ("variable", "subject", "file", "reason"),
    [
        ("SPARK_HOME=.", "Spark's jars", ("jars/spark-core_2.12-3.1.2.jar", ""), "Spark 3.1.2"),
        ("JAVA_HOME=.", "Java", ("bin/java", "#!/bin/sh\necho 'version \"1.7.0\"'"), "Java 7"),
        ("PYSPARK_PYTHON=py", "Workers' Python", ("py", "#!/bin/sh\necho Python 3.8.1"), "3.8"),
    ],
    ids=["spark", "java", "python"],
)
def test_doctor_spots_a_wrong_version(
    doctor, monkeypatch, tmp_path, variable, subject, file, reason
):
    name, path = variable.split("=")
    monkeypatch.setenv(name, str(tmp_path / path))
    code, line = doctor(subject, file)
    assert (code, line.split()[0]) == (1, "problem")
    assert reason in line
