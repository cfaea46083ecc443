"""A failure group of 10,000 rows and 200 columns, for tests of the grid that need no Spark."""

from datetime import date

from IPython.display import display
from sample_runs import failed_run

from spa_jupyter.model.failures import BadValue, CheckpointData, GroupData, InputRecord
from spa_jupyter.model.masking import Masker
from spa_jupyter.model.values import Value
from spa_jupyter.notebook.panel.tables import page_request
from spa_jupyter.spark.held_rows import HeldRow, HeldRows
from spa_jupyter.spark.previews import Previewer
from spa_jupyter.spark.row_values import row_of
from spa_jupyter.views.content.tables import page_json
from spa_jupyter.views.static import static_bundle
from spa_jupyter.views.widget import Panel

LONG_NAMES = [f"minutes_between_pushback_and_takeoff_at_gate_{n}" for n in range(195)]
NAMES = ["id", "day", "note", "password", *LONG_NAMES, "delay"]
DELAYS = ["NA", None, "", " 12  ", "null"]
NOTES = {7000: '=needle("a,b")\n<b>', 9000: f"needle {'x' * 2000} the end"}


def wide_row(n):
    own = [n, date(2013, 1, 1), NOTES.get(n, "on time"), f"Zq7pw{n}-K3xv"]
    return row_of(NAMES, [*own, *range(195), DELAYS[n % 5]])


def wide_failures(count=10_000):
    masker = Masker()
    preview, rows, members = Previewer(masker).preview, [], []
    for n in range(count):
        row, id = wide_row(n), f"row-{n}" if n < 100 else None
        where = f"flights.csv, line {n + 2:,}"
        rows.append(HeldRow(row, f"offending row {n + 1}", where, "Not a number.", id))
        if id:
            value, place = Value(preview(row)), InputRecord(None, "", n, "/flights.csv", n + 2)
            facts = {"window_start": n, "row": value, "location": place}
            members.append(CheckpointData(id, "Not a number.", None, n, (value,), **facts))
    values = (BadValue(preview(row_of(["delay"], ["NA"])), count),)
    facts = {"expression": "CAST(delay AS INT)", "column": "delay", "values": values}
    group = GroupData("cast", "CAST_INVALID_INPUT", "", count, True, (), tuple(members), **facts)
    return failed_run(groups=(group,)), HeldRows(rows, masker, at_fault=("delay",))


def show_wide_failures():
    run, rows = wide_failures()

    def answer(question, arguments):
        if question != "table_page":
            return {"refusal": "No run is behind this table."}
        request = page_request(arguments)
        return page_json(rows.page(request), request.whole)

    panel = Panel(run, lambda *_: None, answer)
    display(panel)
    display(static_bundle(run), raw=True)
    return panel
