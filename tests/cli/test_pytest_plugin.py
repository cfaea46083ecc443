"""`pytest --spa`, run on a small suite as its owner would run it."""

import os
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import spa_jupyter as spa

SUITE = """
import sys
import unittest

import pytest
from pyspark import cloudpickle
from pyspark.sql import SparkSession, functions as F

cloudpickle.register_pickle_by_value(sys.modules[__name__])

@pytest.fixture(scope="session")
def spark():
    settings = {"spark.ui.enabled": False, "spark.sql.ansi.enabled": True}
    spark = SparkSession.builder.master("local[1]").config(map=settings).getOrCreate()
    yield spark
    spark.stop()

@pytest.fixture
def people(spark):
    values = "VALUES (1, '5', concat('078', '05')), (2, upper('n/a'), concat('219', '09'))"
    return spark.sql(f"SELECT * FROM {values} AS t(id, age, ssn)").repartition(1)

def parse(text):
    stripped = text.strip()
    return int(stripped)

def ages(people):
    return people.select("id", "ssn", F.col("age").cast("int").alias("years"))

def test_cast(people):
    assert ages(people).collect()

def test_udf(people):
    people.select("ssn", F.udf(parse, "int")("age")).collect()

def test_wrapped(people):
    try:
        ages(people).collect()
    except Exception as error:
        raise RuntimeError("the load failed") from error

@pytest.fixture
def loaded(people):
    return ages(people).collect()

def test_fixture(loaded):
    pass

def test_misspelt(people):
    people.select("agee")

def test_expected_then_wrong(people):
    with pytest.raises(Exception, match="CAST_INVALID_INPUT"):
        ages(people).collect()
    assert people.count() == 3

@pytest.mark.xfail
def test_known(people):
    ages(people).collect()

def test_passes(people):
    assert people.count() == 2

@pytest.mark.usefixtures("spark")
class TestCase(unittest.TestCase):
    def test_case(self):
        SparkSession.active().sparkContext.parallelize(["1", "x"]).map(parse).collect()
"""


def run_pytest(folder, suite, *options, **environment):
    (folder / "test_job.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "-p", "pytest_spa", "--junitxml=report.xml"]
    return subprocess.run(
        [*command, *options],
        cwd=folder,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        check=False,
    )


def reports_in(folder):
    cases = ElementTree.parse(folder / "report.xml").iter("testcase")
    return {case.get("name"): each for case in cases for each in case if each.tag != "skipped"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("suite")


@pytest.fixture(scope="module")
def output(folder):
    (folder / "policy.toml").write_text('mask = ["ssn"]')
    ran = run_pytest(folder, SUITE, "--spa", "--spa-save", "out/runs", SPA_POLICY="policy.toml")
    assert "6 failed, 1 passed, 1 xfailed, 1 error" in ran.stdout, ran.stdout + ran.stderr
    return ran.stdout + ran.stderr


@pytest.fixture
def reports(folder, output):
    return reports_in(folder)


@pytest.mark.parametrize("name", ["test_cast", "test_wrapped", "test_fixture"])
def test_a_report_has_the_row_the_users_frames_and_the_hint(reports, name):
    for part in ("id=2", "age='N/A'", "ages(people).collect()", "Hint:", "try_cast"):
        assert part in reports[name].text


def test_the_summary_names_the_record_and_a_users_own_error_stays(reports):
    assert "age='N/A'" in reports["test_cast"].get("message")
    assert reports["test_wrapped"].get("message") == "RuntimeError: the load failed"


def test_a_report_has_the_workers_frames(reports):
    assert "stripped = 'N/A'" in reports["test_udf"].text
    assert "stripped = 'x'" in reports["test_case"].text


def test_no_trace_of_the_jvm_or_of_pyspark_is_left(output):
    for part in ("at org.apache.spark", "py4j/", "pyspark/", "spa_jupyter/", "Spa could not"):
        assert part not in output


def test_a_failure_that_is_not_sparks_is_reported_as_ever(reports):
    text = reports["test_expected_then_wrong"].text
    assert "assert 2 == 3" in text and "N/A" not in text


def test_each_failure_of_sparks_is_saved(folder, output):
    saved = {path.name.rpartition("-")[0]: path for path in folder.glob("out/runs/*.spa")}
    names = ("cast", "udf", "wrapped", "fixture", "misspelt")
    assert saved.keys() == {"TestCase-test_case", *(f"test_{name}" for name in names)}
    assert spa.load(saved["test_cast"]).failures[0].error_type == "CAST_INVALID_INPUT"
    assert "N/A" in str(spa.load(saved["test_udf"]))


def test_the_policys_masks_hold(folder, output):
    assert "ssn='•••'" in output or "ssn=•••" in output
    assert "21909" not in output
    assert not any("21909" in str(spa.load(path)) for path in folder.glob("out/runs/*"))


def test_a_worker_of_xdist_reports_and_saves_with_no_data_if_the_policy_says_so(tmp_path):
    pytest.importorskip("xdist")
    (tmp_path / "policy.toml").write_text("data = false")
    options = ("--spa-save=runs", "-n1", "-k", "test_cast or test_udf")
    ran = run_pytest(tmp_path, SUITE, *options, SPA_POLICY="policy.toml")
    assert "2 failed" in ran.stdout and "stripped = <str" in ran.stdout, ran.stdout
    assert "N/A" not in ran.stdout + ran.stderr
    assert len(list(tmp_path.glob("runs/*.spa"))) == 2


def test_without_the_flag_nothing_is_imported(tmp_path):
    suite = "import sys\ndef test():\n    assert not {'pyspark', 'spa_jupyter'} & set(sys.modules)"
    assert run_pytest(tmp_path, suite, SPA_POLICY="absent.toml").returncode == 0


def test_a_bad_policy_stops_pytest_before_any_test(tmp_path):
    (tmp_path / "policy.toml").write_text("\nmasks = []")
    ran = run_pytest(tmp_path, "def test(): pass", "--spa", SPA_POLICY="policy.toml")
    assert ran.returncode == pytest.ExitCode.USAGE_ERROR and "line 2" in ran.stderr
