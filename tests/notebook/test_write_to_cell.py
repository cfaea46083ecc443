"""An edit from the panel goes into the cell that defines the function, and changes nothing else."""

import pytest

from spa_jupyter.model.errors import Refused
from spa_jupyter.model.failures import Place, Span
from spa_jupyter.notebook.panel.fixing_commands import Cell, EditHistory, written_back

OLD = "def parse(text):\n    return int(text)"
NEW = "def parse(text):\n    return float(text)"
NEWER = "def parse(text):\n    return len(text)"
PLACE = Place("parse", "4.py", "cell 4", 2)


def write(*cells, versions=(OLD, NEW), place=PLACE, written=0):
    cells = [Cell(f"id{count}", source, count) for count, source in cells]
    return written_back(EditHistory(place, versions, written), cells)


@pytest.mark.parametrize(
    "cell",
    [
        "{}",
        "{}\n",
        "%%spadebug --ignore 5\n# café\n{}\n\nlines.map(parse).count()  # as it was",
        "%load_ext spa_jupyter\nfiles = !ls\n{}\nparse?",
        'usage = """\n%spa on\n"""\n{}',
    ],
)
def test_the_rest_of_the_cell_stays_as_it_is(cell):
    assert write((4, cell.format(OLD))).source == cell.format(NEW)


def test_a_nested_function_keeps_its_indentation():
    cell = "def job():\n    def parse(text):\n        return {}(text)\n    return parse"
    assert write((4, cell.format("int"))).source == cell.format("float")


def test_of_two_lambdas_that_are_alike_the_one_that_failed_is_replaced():
    cell = "lines.map(lambda x: int(x)).map(lambda x: {}(x))"
    place = Place("<lambda>", "4.py", "cell 4", 1, Span(1, 42, 1, 48))
    versions = ("lambda x: int(x)", "lambda x: str(x)")
    written = write((4, cell.format("int")), versions=versions, place=place)
    assert written.source == cell.format("str")


@pytest.mark.parametrize("held", [OLD, NEW], ids=["undone", "kept"])
def test_a_second_edit_follows_the_first(held):
    assert write((4, held), versions=(OLD, NEW, NEWER), written=1).source == NEWER


def test_the_cell_that_ran_is_preferred_to_a_copy():
    assert write((2, OLD), (4, OLD), (None, OLD)).id == "id4"


@pytest.mark.parametrize(
    ("cells", "reason"),
    [
        ([(7, OLD), (8, OLD)], "Several cells hold the same parse"),
        ([(4, NEWER)], "was changed or removed"),
        ([(4, f"{OLD}\nunfinished(")], "was changed or removed"),
    ],
)
def test_it_never_guesses(cells, reason):
    with pytest.raises(Refused, match=reason):
        write(*cells)
