"""What messages and the manual say of installing Spa agrees with `pyproject.toml`."""

import re
import tomllib

from spa_jupyter.model.installing import INSTALL_BESIDE_PYSPARK
from tests.docs.pages import ROOT

# A platform that has PySpark has these too.
THE_PLATFORMS = ("pyspark", "pandas", "pyarrow", "jupyterlab")


def test_the_command_for_a_platforms_pyspark_has_every_other_dependency():
    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    others = [each for each in needs if not each.startswith(THE_PLATFORMS)]
    assert sorted(re.findall(r'"(.*?)"', INSTALL_BESIDE_PYSPARK)) == sorted(others)


def test_the_manual_has_that_command():
    assert any(INSTALL_BESIDE_PYSPARK in page.read_text() for page in ROOT.glob("docs/**/*.md"))


def test_nothing_sends_users_to_pypi():
    kinds = ("spa_jupyter/**/*.py", "labextension/src/**/*.ts*", "docs/**/*.md", "README.md")
    files = (file for kind in kinds for file in ROOT.glob(kind))
    wrong = re.compile(r"pip install (-\S+ )*spa-jupyter(?! @)")
    assert [file.name for file in files if wrong.search(file.read_text())] == []
