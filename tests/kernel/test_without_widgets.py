"""Where widgets cannot be drawn, the static report shows, with the call for each button."""

import html

import pytest

FIND_WIDGETS = (
    "from spa_jupyter.notebook.static_panel import has_widgets; has_widgets.cache_clear()"
)
CAST = """%%spadebug
spark.conf.set("spark.sql.ansi.enabled", True)
texts = spark.range(0, 4, 1, 1).selectExpr("id", "if(id = 2, 'x', string(id)) AS text")
numbers = texts.selectExpr("CAST(text AS INT) AS number").collect()
"""


@pytest.fixture
def without_widgets(kernel):
    kernel.run("import sys, anywidget; sys.modules['anywidget'] = None\n" + FIND_WIDGETS)
    kernel.run("was_ansi = spark.conf.get('spark.sql.ansi.enabled')")
    yield kernel
    kernel.run("sys.modules['anywidget'] = anywidget\n" + FIND_WIDGETS)
    kernel.run("spark.conf.set('spark.sql.ansi.enabled', was_ansi)")


def report_of(cell):
    return [each["data"] for each in cell.of_type("display_data") if each["data"]][-1]


def calls_in(report):
    script = report["text/plain"].rpartition("buttons do:\n")[2]
    assert script in html.unescape(report["text/html"])
    return script.splitlines()


@pytest.mark.smoke
def test_each_call_in_the_copy_of_a_panel_runs(kernel):
    cell = kernel.run("%%spadebug\ndirty.map(parse).collect()")
    lines = calls_in(report_of(cell))
    buttons = {line.partition("# ")[2] for line in lines}
    assert buttons >= {
        "Find all",
        "Step through",
        "Turn it into a test",
        "Locate",
        "Trace to inputs",
    }
    assert buttons >= {"Try it", "Skip", "Substitute", "Resume", "Discard", "Share"}
    kernel.run("new_record, new_source = '0', 'def parse(text):\\n    return len(text)'")
    for line in lines:
        if "resume" not in line:
            ran = kernel.run(line)
            assert ran.status == "ok", (line, ran.outputs)
            assert "as_test" not in line or "def test_parse" in ran.printed


@pytest.mark.smoke
def test_a_kernel_with_no_widgets_shows_the_report_and_its_calls_mend_the_cell(without_widgets):
    kernel = without_widgets
    cell = kernel.run(CAST)
    kernel.wait_for(lambda: "try_cast" in report_of(cell)["text/plain"].rpartition("buttons")[2])
    assert not cell.panels and "text='x'" in report_of(cell)["text/plain"]
    for line in calls_in(report_of(cell)):
        if line.startswith(("import", "run =", "run.edit", "run.resume()")):
            assert kernel.run(line).status == "ok"
    assert kernel.value("[row.number for row in numbers]") == "[0, 1, None, 3]"
    assert report_of(cell)["text/plain"].startswith("Spa: resumed.")
