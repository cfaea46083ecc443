from spa_jupyter.lineage.describing import Counted, masked
from spa_jupyter.model.masking import MASK


def test_a_secret_is_hidden_in_the_line_that_it_was_parsed_from():
    read, parsed = masked(
        [
            Counted(0, 1, ["ada,hunter22"], ["users.csv, line 1"]),
            Counted(1, 1, [{"user": "ada", "password": "hunter22"}], []),
        ]
    )
    assert read.records[0].text == f"'ada,{MASK}'"
    assert read.places == ("users.csv, line 1",)
    assert "hunter22" not in repr(parsed)
