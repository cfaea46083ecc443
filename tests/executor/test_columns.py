import pandas as pd
import pyarrow as pa
import pytest

from spa_jupyter.executor import columns
from spa_jupyter.executor.capture.previews import Sketcher
from spa_jupyter.executor.overrides import is_same
from spa_jupyter.model.masking import MASK, Masker

USERS = pd.DataFrame({"name": [f"u{n}" for n in range(500)], "password": "abc", "score": 0.5})


def preview(value):
    return Masker().preview(Sketcher().sketch(value))


@pytest.mark.parametrize("table", [USERS, pa.table(USERS), pa.record_batch(USERS)])
def test_a_table_is_previewed_as_a_few_rows_with_secret_columns_masked(table):
    shown = preview(table)
    assert (shown.type, shown.size, len(shown.children)) == ("DataFrame", 500, 20)
    cells = {name: cell.text for name, cell in shown.children[1][1].children}
    assert cells == {"name": "'u1'", "password": MASK, "score": "0.5"}


@pytest.mark.parametrize("series", [USERS["password"], USERS.iloc[0]])
def test_a_secret_column_is_masked_in_a_series(series):
    assert "abc" not in repr(preview(series))


def test_both_sides_of_a_cogroup_are_shown():
    wide = pd.DataFrame({f"c{n}": range(50) for n in range(100)})
    assert all(side.children for _, side in preview({"left": wide, "right": wide}).children)


@pytest.mark.parametrize(
    "column",
    [
        pd.Series([2**62 + 1, 3]),
        pd.Series([True, False]),
        pd.Series([[1], [2, 3]]),
        pd.Series(pd.to_datetime(["2024-01-01", "2024-01-02"])),
        pa.array(["a", "b"]),
    ],
)
def test_a_column_is_rebuilt_from_its_values_and_takes_nulls_unharmed(column):
    values = columns.values_of(column)
    assert is_same(columns.like(columns.taken(column, []), values), column)
    first, gap, last = columns.values_of(columns.with_nulls(column, [0, None, 1]))
    assert [first, last] == values
    assert pd.isna(gap)
