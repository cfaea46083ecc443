"""The manual's table of what works where. `python -m tests.docs.support_table` writes it."""

import re
from dataclasses import asdict

from spa_jupyter.cli.feature_trials import NEED_RDDS
from spa_jupyter.spark.backend import CLASSIC, CONNECT
from spa_jupyter.spark.classic.plan.plan import ClassicPlan
from spa_jupyter.spark.classic.streams import ClassicStreaming
from spa_jupyter.spark.compat import features
from spa_jupyter.spark.connect.plan.plan import ConnectPlan
from spa_jupyter.spark.connect.streams import ConnectStreaming
from tests.docs.pages import ROOT

PAGE = ROOT / "docs" / "platforms.md"
MARK = "<!-- tests/docs/support_table.py -->\n\n"
WORDING = {
    "supports_rdds": "RDDs",
    "supports_sql_commands": "Ignoring a UDF's errors in a SQL command",
    "supports_task_events": "Showing a failure while Spark still retries it",
    "supports_task_profiles": "Timing each Python function",
    "supports_partial_hits": "All breakpoint hits of `show` and `take`",
    "supports_analyzed_plan": "Traces through SQL text, windows and subqueries",
    "supports_batch_gate": "Ignoring in a stream",
}
# Where a feature's name is not what a user would look for.
NAMES = {
    features.DATASET_NOTES: "Findings on caching",
    features.RDD_RECORDS: "The failing record of an RDD",
    features.UDF_RECORDS: "The failing record of a UDF",
    features.SCANS: "Find all, Fetch and Locate",
    features.PLANS: "The failing rows of an expression",
    features.KEEPING_STAGES: "Keeping finished stages on resume",
    features.LINEAGE: "`spa.trace`",
    features.FLOW: "`spa.flow`, `why_not` and `why_null`",
    features.CHECKS: "`spa.check`",
    features.SLOW_RUNS: "Explaining slow runs",
}
NEEDS = dict.fromkeys(NEED_RDDS, "supports_rdds") | {features.KEEPING_STAGES: "supports_outputs"}


def flags_of(backend, *classes):
    names = asdict(backend) | {name: value for c in classes for name, value in vars(c).items()}
    return {name: value for name, value in names.items() if name.startswith("supports_")}


COLUMNS = {
    "Classic, 3.5 to 4.x": flags_of(CLASSIC, ClassicPlan, ClassicStreaming),
    "Connect 4": flags_of(CONNECT, ConnectPlan, ConnectStreaming),
}


def table():
    names = {each: each.name[0].upper() + each.name[1:] for each in features.FEATURES} | NAMES
    rows = [(name, NEEDS.get(each)) for each, name in names.items()]
    rows += [(words, flag) for flag, words in WORDING.items()]
    cells = [
        [name, *("no" if flag and not flags[flag] else "yes" for flags in COLUMNS.values())]
        for name, flag in rows
    ]
    cells.sort(key=lambda row: row.count("no"))
    head, *body = (f"| {' | '.join(row)} |\n" for row in [["Feature", *COLUMNS], *cells])
    return "".join([head, "|---" * (len(COLUMNS) + 1) + "|\n", *body])


def current_page():
    old = PAGE.read_text(encoding="utf-8")
    return re.sub(rf"{re.escape(MARK)}(\|.*\n)*", lambda _: MARK + table(), old)


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
