import re

from tests.docs.pages import ROOT
from tests.docs.support_table import NEEDS, PAGE, WORDING, table


def test_the_table_is_current():
    assert table() in PAGE.read_text(encoding="utf-8"), "run python -m tests.docs.support_table"


def test_every_flag_has_a_row():
    files = (ROOT / "spa_jupyter" / "spark").rglob("*.py")
    source = "".join(file.read_text(encoding="utf-8") for file in files)
    assert set(re.findall(r"^ {4}(supports_\w+):", source, re.M)) == {*WORDING, *NEEDS.values()}
