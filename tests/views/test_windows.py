from sample_runs import member, value

from spa_jupyter.views.windows import window_table


def table_of(records, index=0, most_rows=None):
    return window_table(member(index, window=tuple(map(value, records)), window_start=0), most_rows)


def test_records_of_one_shape_become_columns():
    table = table_of([{"id": 1, "n": 2}, {"id": 3, "n": 4}])
    assert table.columns == ("'id'", "'n'")
    assert [row.cells for row in table.rows] == [("1", "2"), ("3", "4")]


def test_record_of_another_shape_spans_the_columns():
    table = table_of([(1, 2), None, (3, 4)])
    assert table.columns == ("[0]", "[1]")
    assert table.rows[1].cells == ("None",)


def test_records_with_no_common_shape_stay_whole():
    assert table_of([(1,), (1, 2), "text"]).columns == ()


def test_cut_window_keeps_the_failing_record():
    rows = table_of(range(100), index=99, most_rows=3).rows
    assert [(row.index, row.failing) for row in rows] == [(97, False), (98, False), (99, True)]
